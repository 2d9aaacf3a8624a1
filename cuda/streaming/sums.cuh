// One warp's sums for 16 rows and its groups of 8 tokens.
#pragma once

#include <initializer_list>

#include "cuda/streaming/tile.cuh"

namespace ffk::streaming {

// One group's x for one step.
template <class Weights> struct Operands {
    uint4 units[Weights::kUnits];
    float2 scales = {1.0f, 1.0f}; // Of tokens 2t and 2t + 1.
};

template <class Function> FFK_DEVICE uint4 each_word(uint4 a, uint4 b, Function function) {
    return {function(a.x, b.x), function(a.y, b.y), function(a.z, b.z), function(a.w, b.w)};
}

// One unit of rows g and g + 8, times one unit of token g.
template <ffk_type kOperand, class Sum>
FFK_DEVICE void mma_unit(Sum (&sums)[4], uint4 upper, uint4 lower, uint4 x) {
    const auto mma = [&](uint4 a, uint32_t b0, uint32_t b1) {
        if constexpr (kOperand == FFK_TYPE_BF16)
            mma_bf16(sums, a, b0, b1);
        else if constexpr (kOperand == FFK_TYPE_F16)
            mma_f16(sums, a, b0, b1);
        else
            mma_i8(sums, a, b0, b1);
    };
    mma({upper.x, lower.x, upper.y, lower.y}, x.x, x.y);
    mma({upper.z, lower.z, upper.w, lower.w}, x.z, x.w);
}

// Sums in mma's own layout.
template <int kGroups> class LaneSums {
  public:
    // Rows g and g + 8 of token 2t, then of token 2t + 1.
    FFK_DEVICE float4 result(int group) const {
        return {sums_[group][0], sums_[group][2], sums_[group][1], sums_[group][3]};
    }

  protected:
    float sums_[kGroups][4] = {};
};

// Weights are mma's large operand and tokens its small one, so 8 tokens cost what one does.
template <class Weights, int kGroups> class TensorSums : public LaneSums<kGroups> {
  public:
    FFK_DEVICE void add(const Weights &format, const typename Weights::Raw &weights,
                        const Operands<Weights> (&x)[kGroups], int) {
        const float2 scales = format.scales(weights);
        // Each step starts from zero, so that it can have its own scales, and so that the long sum
        // is rounded to nearest, which the tensor cores do not do.
        std::conditional_t<Weights::kOperand == FFK_TYPE_I8, int32_t, float> products[kGroups][4] =
            {};
#pragma unroll
        for (int unit = 0; unit < Weights::kUnits; unit++) {
            const uint4 upper = Weights::decode(weights, 0, unit);
            const uint4 lower = Weights::decode(weights, 1, unit);
#pragma unroll
            for (int group = 0; group < kGroups; group++)
                mma_unit<Weights::kOperand>(products[group], upper, lower, x[group].units[unit]);
        }
#pragma unroll
        for (int group = 0; group < kGroups; group++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                this->sums_[group][i] =
                    fmaf(static_cast<float>(products[group][i]) *
                             (i % 2 == 0 ? x[group].scales.x : x[group].scales.y),
                         i < 2 ? scales.x : scales.y, this->sums_[group][i]);
    }
};

// f32 has no tensor-core instruction that keeps all its bits. x goes round by shuffles instead.
template <class Weights> class FmaSums {
  public:
    FFK_DEVICE void add(const Weights &, const typename Weights::Raw &weights,
                        const Operands<Weights> (&x)[1], int tokens) {
        const Piece own = bit_cast<Piece>(x[0].units);
        const Piece rows[2] = {bit_cast<Piece>(weights.halves[0]),
                               bit_cast<Piece>(weights.halves[1])};
#pragma unroll
        for (int token = 0; token < kGroupTokens; token++) {
            if (token >= tokens)
                break;
            float products[2] = {};
#pragma unroll
            for (int i = 0; i < kPiece; i++) {
                const float value = __shfl_sync(kAllLanes, own.v[i], token * 4 + index_in_quad());
                products[0] = fmaf(rows[0].v[i], value, products[0]);
                products[1] = fmaf(rows[1].v[i], value, products[1]);
            }
            sums_[token][0] += products[0];
            sums_[token][1] += products[1];
        }
    }

    // Two exchanges within the quad add up its lanes and leave lane t with tokens 2t and 2t + 1.
    FFK_DEVICE float4 result(int) const {
        const auto exchange = [](float low, float high, int bit) {
            const bool is_high = (lane_index() & bit) != 0;
            return (is_high ? high : low) + __shfl_xor_sync(kAllLanes, is_high ? low : high, bit);
        };
        const auto total = [&](int odd, int half) {
            return exchange(exchange(sums_[odd][half], sums_[2 + odd][half], 1),
                            exchange(sums_[4 + odd][half], sums_[6 + odd][half], 1), 2);
        };
        return {total(0, 0), total(0, 1), total(1, 0), total(1, 1)};
    }

  private:
    float sums_[kGroupTokens][2] = {};
};

template <class Weights, int kGroups> struct SumsFor {
    using Type = std::conditional_t<Weights::kOperand == FFK_TYPE_F32, FmaSums<Weights>,
                                    TensorSums<Weights, kGroups>>;
};

template <class Weights, int kGroups> using Sums = typename SumsFor<Weights, kGroups>::Type;

} // namespace ffk::streaming
