// How the streaming kernel reads x. Every block reads all of it, through L1, straight into mma's
// registers. So a loader does only what is nearly free; the rest is a prepare step's. It has:
//
//   Raw, fetch()  a lane's share of one step. Nothing waits for the loads.
//   begin()       runs once in every thread, after the warp's first whole step, if any, is fetched
//   operands()    what is multiplied
//   end()         leaves in `notes`, one float for each warp and token, what factor() needs
//   factor()      what a token's sums are multiplied by, after a barrier. The lanes of a quad
//                 always ask about the same token, so they can share out the notes.
#pragma once

#include "cuda/input.cuh"
#include "cuda/streaming/sums.cuh"

namespace ffk::streaming {

// `kParts` loads of 16 bytes for each unit: more than one if x is wider than the operand.
template <class Weights, int kGroups, int kParts = 1> class RowLoader {
  public:
    static constexpr int kValueBytes = 4 * Weights::kUnits * 16 * kParts / Weights::kStepCols;

    struct Values {
        uint4 units[kGroups][Weights::kUnits * kParts];
    };
    using Raw = Values;

    FFK_DEVICE explicit RowLoader(const Tile &tile) : input_(tile.args.input), tile_(tile) {
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            rows_[group] =
                pinned(tile.args.x + uint64_t{tile.own_x_row(group)} * tile.args.x_pitch +
                       Weights::lane_col() * kValueBytes);
    }

    template <class Step> FFK_DEVICE Values fetch(Step step) const {
        Values values;
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            fetch_row(values.units[group], rows_[group], step);
        return values;
    }

    template <class Any> FFK_DEVICE void begin(const Any &, const Steps &, float *) {}
    FFK_DEVICE void end(float *) const {}
    FFK_DEVICE float factor(const float *, int) const { return 1.0f; }

  protected:
    template <class Step>
    static FFK_DEVICE void fetch_row(uint4 (&units)[Weights::kUnits * kParts], const char *row,
                                     Step step) {
        row += size_t{step.col} * kValueBytes;
#pragma unroll
        for (int i = 0; i < Weights::kUnits * kParts; i++)
            units[i] =
                load_cached_if(Weights::inside(step, i / kParts),
                               row + Weights::unit_col(i / kParts) * kValueBytes + i % kParts * 16);
    }

    static FFK_DEVICE int note_index(int warp, int token) {
        return warp * kGroups * kGroupTokens + token;
    }

    const ffk_input &input_;
    const Tile &tile_;
    const char *rows_[kGroups];
};

// A lane loads token g, but holds the sums of tokens 2t and 2t + 1.
FFK_DEVICE float2 of_own_sums(float of_own_token) {
    return {__shfl_sync(kAllLanes, of_own_token, index_in_quad() * 8),
            __shfl_sync(kAllLanes, of_own_token, index_in_quad() * 8 + 4)};
}

template <class Weights, int kGroups> struct PlainLoader : RowLoader<Weights, kGroups> {
    static constexpr ffk_loader kKind = FFK_LOADER_PLAIN;
    static constexpr ffk_type kType = Weights::kOperand;
    using Base = RowLoader<Weights, kGroups>;
    using Base::Base;

    FFK_DEVICE Operands<Weights> operands(const typename Base::Raw &raw, int group) const {
        Operands<Weights> x;
#pragma unroll
        for (int unit = 0; unit < Weights::kUnits; unit++)
            x.units[unit] = raw.units[group][unit];
        return x;
    }

    FFK_DEVICE float factor(const float *, int token) const {
        if constexpr (kType == FFK_TYPE_I8)
            return scale_at(this->input_.x.scales, this->tile_.x_row(token), 0);
        else
            return 1.0f;
    }
};

// Multiplies by the norm's weight and sums the squares. The root goes into the epilogue.
template <class Weights, int kGroups> class NormedLoader : public RowLoader<Weights, kGroups> {
    using Base = RowLoader<Weights, kGroups>;

  public:
    static constexpr ffk_loader kKind = FFK_LOADER_NORMED;
    static constexpr ffk_type kType = Weights::kOperand;
    using Base::Base;

    struct Raw {
        typename Base::Values x;
        uint4 weights[Weights::kUnits];
    };

    template <class Step> FFK_DEVICE Raw fetch(Step step) const {
        Raw raw = {Base::fetch(step), {}};
        this->fetch_row(raw.weights,
                        static_cast<const char *>(this->input_.norm.data) +
                            Weights::lane_col() * Base::kValueBytes,
                        step);
        return raw;
    }

    FFK_DEVICE Operands<Weights> operands(const Raw &raw, int group) {
        Operands<Weights> x;
        float shrink = 1.0f, boost = 1.0f;
        if constexpr (kType == FFK_TYPE_F16) {
            // Weights go just below 1 and x near the top of the range, by powers of two, so that
            // their products neither overflow nor lose bits as subnormals.
            const float bound = power_above(largest_f16(raw.weights) + this->input_.norm_offset);
            shrink = inverse_of_power(bound);
            boost = fminf(
                fmaxf(0x1p15f * inverse_of_power(power_above(largest_f16(raw.x.units[group]))),
                      1.0f),
                0x1p15f);
            x.scales = of_own_sums(bound * inverse_of_power(boost));
        }
#pragma unroll
        for (int unit = 0; unit < Weights::kUnits; unit++) {
            add_squares(squares_[group], raw.x.units[group][unit]);
            x.units[unit] =
                each_word(raw.x.units[group][unit], raw.weights[unit],
                          [&](uint32_t a, uint32_t b) { return weigh(a, b, boost, shrink); });
        }
        return x;
    }

    FFK_DEVICE void end(float *notes) const {
#pragma unroll
        for (int group = 0; group < kGroups; group++) {
            const float (&own)[4] = squares_[group];
            const float sum = kType == FFK_TYPE_F32 ? lanes_sum(own[0], 4)
                                                    : (quad_index() % 2 == 0 ? own[0] : own[1]);
            if (index_in_quad() == quad_index() / 2) // The lane that holds the diagonal.
                notes[Base::note_index(warp_index(), group * kGroupTokens + quad_index())] = sum;
        }
    }

    FFK_DEVICE float factor(const float *notes, int token) const {
        float squares = 0.0f;
#pragma unroll
        for (int first = 0; first < FFK_STREAMING_MAX_WARPS; first += 4)
            if (first + index_in_quad() < warp_count())
                squares += notes[Base::note_index(first + index_in_quad(), token)];
        return rms_factor(this->input_, lanes_sum(squares, 4));
    }

  private:
    // For 16-bit types, the diagonal of x times its transpose costs no unpacking.
    static FFK_DEVICE void add_squares(float (&sums)[4], uint4 x) {
        if constexpr (kType == FFK_TYPE_F32) {
            for (const uint32_t word : {x.x, x.y, x.z, x.w})
                sums[0] = fmaf(__uint_as_float(word), __uint_as_float(word), sums[0]);
        } else {
            mma_unit<kType>(sums, x, x, x);
        }
    }

    // Over the whole quad's share of the step.
    static FFK_DEVICE float largest_f16(const uint4 (&units)[Weights::kUnits]) {
        __half2 largest = {};
#pragma unroll
        for (const uint4 unit : units)
            for (const uint32_t word : {unit.x, unit.y, unit.z, unit.w})
                largest = __hmax2(largest, __habs2(bit_cast<__half2>(word)));
        return lanes_max(__half2float(__hmax(largest.x, largest.y)), 4);
    }

    // From 2^-14 to 2^17, so that the inverse is an f16 too.
    static FFK_DEVICE float power_above(float value) {
        return __uint_as_float(
            (__float_as_uint(fminf(fmaxf(value, 0x1p-15f), 0x1p16f)) & 0x7f800000u) + 0x00800000u);
    }
    static FFK_DEVICE float inverse_of_power(float power) {
        return __uint_as_float(0x7f000000u - __float_as_uint(power));
    }

    // x * offset is exact, so x * (weight + offset) is rounded once.
    FFK_DEVICE uint32_t weigh(uint32_t x, uint32_t weight, float boost, float shrink) const {
        const float offset = this->input_.norm_offset;
        if constexpr (kType == FFK_TYPE_F32) {
            return __float_as_uint(__uint_as_float(x) * (__uint_as_float(weight) + offset));
        } else if constexpr (kType == FFK_TYPE_BF16) {
            return bit_cast<uint32_t>(__hfma2(bit_cast<__nv_bfloat162>(x),
                                              bit_cast<__nv_bfloat162>(weight),
                                              bit_cast<__nv_bfloat162>(offset != 0.0f ? x : 0u)));
        } else {
            const __half2 value = __hmul2(bit_cast<__half2>(x), __float2half2_rn(boost));
            return bit_cast<uint32_t>(
                __hfma2(value, __hmul2(bit_cast<__half2>(weight), __float2half2_rn(shrink)),
                        __hmul2(value, __float2half2_rn(offset * shrink))));
        }
    }

    float squares_[kGroups][4] = {};
};

// Each unit has a scale of its own, but an mma needs one for the whole step: the largest.
template <class Weights, int kGroups> class ScaledLoader : public RowLoader<Weights, kGroups> {
    using Base = RowLoader<Weights, kGroups>;
    static_assert(Weights::kOperand == FFK_TYPE_F16);

  public:
    static constexpr ffk_loader kKind = FFK_LOADER_SCALED;
    static constexpr ffk_type kType = FFK_TYPE_F16;

    struct Raw {
        typename Base::Values x;
        int exponents[kGroups][Weights::kUnits];
    };

    FFK_DEVICE explicit ScaledLoader(const Tile &tile) : Base(tile) {
#pragma unroll
        for (int group = 0; group < kGroups; group++) // The planner's scratch is far below 2 GiB.
            first_scale_[group] =
                tile.own_x_row(group) * static_cast<unsigned>(this->input_.x.scales.row_stride) +
                Weights::lane_col() / FFK_F16_GROUP;
    }

    template <class Step> FFK_DEVICE Raw fetch(Step step) const {
        Raw raw = {Base::fetch(step), {}};
#pragma unroll
        for (int group = 0; group < kGroups; group++) {
            const uint8_t *scales = static_cast<const uint8_t *>(this->input_.x.scales.data) +
                                    (first_scale_[group] + step.col / FFK_F16_GROUP);
#pragma unroll
            for (int unit = 0; unit < Weights::kUnits; unit++)
                if (Weights::inside(step, unit))
                    raw.exponents[group][unit] = scales[Weights::unit_col(unit) / FFK_F16_GROUP];
        }
        return raw;
    }

    FFK_DEVICE Operands<Weights> operands(const Raw &raw, int group) const {
        int top = 0;
#pragma unroll
        for (const int exponent : raw.exponents[group])
            top = max(top, exponent);
        top = max(top, __shfl_xor_sync(kAllLanes, top, 1));
        top = max(top, __shfl_xor_sync(kAllLanes, top, 2));
        Operands<Weights> x;
#pragma unroll
        for (int unit = 0; unit < Weights::kUnits; unit++) {
            const __half2 ratio = __float2half2_rn(
                __int_as_float(max(127 + raw.exponents[group][unit] - top, 0) << 23));
            x.units[unit] = each_word(raw.x.units[group][unit], {}, [&](uint32_t word, uint32_t) {
                return bit_cast<uint32_t>(__hmul2(bit_cast<__half2>(word), ratio));
            });
        }
        x.scales = of_own_sums(__int_as_float(top << 23));
        return x;
    }

  private:
    unsigned first_scale_[kGroups];
};

// Rounds bf16 to int8. Each block first reads the tokens through to find their scales, which for a
// few short tokens is cheaper than a launch that does it once.
template <class Weights, int kGroups> class RoundingLoader : public RowLoader<Weights, kGroups, 2> {
    using Base = RowLoader<Weights, kGroups, 2>;
    static_assert(Weights::kOperand == FFK_TYPE_I8);

  public:
    static constexpr ffk_loader kKind = FFK_LOADER_ROUNDING;
    static constexpr ffk_type kType = FFK_TYPE_BF16;
    using Base::Base;

    FFK_DEVICE void begin(const typename Base::Raw &first, const Steps &steps, float *notes) {
        __nv_bfloat162 largest[kGroups] = {};
        if (steps.first < steps.end)
            widen(largest, first);
        for (unsigned col = steps.first + steps.stride; col < steps.end; col += steps.stride)
            widen(largest, this->fetch(WholeStep{col}));
        if (steps.has_last())
            widen(largest, this->fetch(steps.last));
#pragma unroll
        for (int group = 0; group < kGroups; group++) {
            const float own = lanes_max(
                fabsf(__bfloat162float(__hmax_nan(largest[group].x, largest[group].y))), 4);
            if (index_in_quad() == 0)
                notes[Base::note_index(warp_index(), group * kGroupTokens + quad_index())] = own;
        }
        __syncthreads();
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            inverses_[group] = __frcp_rn(factor(notes, group * kGroupTokens + quad_index()));
    }

    // The low byte of 1.5 * 2^23 + v is v rounded to nearest even, in two's complement.
    FFK_DEVICE Operands<Weights> operands(const typename Base::Raw &raw, int group) const {
        const auto round_pair = [&](uint32_t word) {
            const auto round = [&](uint32_t bits) {
                return __float_as_uint(
                    __fadd_rn(__fmul_rn(__uint_as_float(bits), inverses_[group]), kRounder));
            };
            return __byte_perm(round(word << 16), round(word & 0xffff0000u), 0x0040);
        };
        Operands<Weights> x;
#pragma unroll
        for (int unit = 0; unit < Weights::kUnits; unit++) {
            const uint4 a = raw.units[group][2 * unit], b = raw.units[group][2 * unit + 1];
            x.units[unit] = each_word(
                {a.x, a.z, b.x, b.z}, {a.y, a.w, b.y, b.w}, [&](uint32_t low, uint32_t high) {
                    return __byte_perm(round_pair(low), round_pair(high), 0x5410);
                });
        }
        return x;
    }

    FFK_DEVICE float factor(const float *notes, int token) const {
        float largest = 0.0f;
#pragma unroll
        for (int first = 0; first < FFK_STREAMING_MAX_WARPS; first += 4)
            if (first + index_in_quad() < warp_count())
                largest =
                    max_or_nan(largest, notes[Base::note_index(first + index_in_quad(), token)]);
        return dynamic_scale(FFK_TYPE_I8, lanes_max(largest, 4));
    }

  private:
    static FFK_DEVICE void widen(__nv_bfloat162 (&largest)[kGroups],
                                 const typename Base::Raw &raw) {
#pragma unroll
        for (int group = 0; group < kGroups; group++)
#pragma unroll
            for (const uint4 unit : raw.units[group])
                for (const uint32_t word : {unit.x, unit.y, unit.z, unit.w})
                    largest[group] =
                        __hmax2_nan(largest[group], __habs2(bit_cast<__nv_bfloat162>(word)));
    }

    float inverses_[kGroups];
};

} // namespace ffk::streaming
