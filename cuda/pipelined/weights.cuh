// A warp's 32 rows of weights, as two pairs of strips, and their products with a step of x. No
// other warp has the same rows, so they go from L2 straight to registers, and are asked into L2
// ahead.
#pragma once

#include "cuda/packed/strips.cuh"
#include "cuda/pipelined/x_pipeline.cuh"

namespace ffk::pipelined {

using formats::GroupOperands;
using formats::kStepGroups;
using formats::kStripRows;

constexpr int kPairs = FFK_PIPELINED_WARP_ROWS / (2 * kStripRows);
constexpr unsigned kStepsAhead = 2;

template <int kTokens> using Sums = float[kPairs][kTokens / 8][4];

// Where a warp's strips are, and which steps of them its block takes.
struct Share {
    int expert;
    int64_t offsets[2];
    unsigned upper_row, lower_row, first_step, end;
};

template <bool kF16, int kTokens, bool kInOrder>
FFK_DEVICE void multiply_group(const GroupOperands (&a)[kPairs],
                               const XPipeline<kTokens, kInOrder> &x, int index,
                               Sums<kTokens> &sums) {
#pragma unroll
    for (int group = 0; group < kTokens / 8; group++) {
        // Without a barrier ptxas loads all of the widest tile's x first, and spills for it.
        if (kTokens == 128 && group % 4 == 0)
            __syncwarp();
        const uint4 b = x.operands(group, index);
#pragma unroll
        for (int i = 0; i < 2 * kPairs; i++) {
            const uint32_t *words = a[i % kPairs].words + i / kPairs * 4;
            (kF16 ? mma_f16 : mma_bf16)(sums[i % kPairs][group],
                                        {words[0], words[1], words[2], words[3]},
                                        i < kPairs ? b.x : b.z, i < kPairs ? b.y : b.w);
        }
    }
}

template <class Format> class PackedWeights {
    using Operands = formats::Operands<Format>;
    // The product that converts such codes can apply their scale too, if that is small enough.
    static constexpr bool kFolds = Operands::kTinyE4m3 && !Operands::kScaled;

  public:
    static constexpr ffk_type kType = Format::kType;
    static constexpr bool kInOrder = true;

    FFK_DEVICE PackedWeights(const packed::Args &args, const Share &share)
        : args_(args), strips_(args, share.expert, share.offsets, share.upper_row, share.lower_row),
          loaded_(strips_.fetch(share.first_step)), end_(share.end) {
#pragma unroll 1
        for (unsigned i = 1; i < kStepsAhead && share.first_step + i < end_; i++)
            strips_.prefetch(share.first_step + i);
    }

    template <int kTokens>
    FFK_DEVICE void multiply(unsigned step, const XPipeline<kTokens, true> &x,
                             Sums<kTokens> &sums) {
        if (step + kStepsAhead < end_)
            strips_.prefetch(step + kStepsAhead);
        // A scale for a whole row waits for the epilogue, where it need not be rounded.
        float own = Operands::kScaled || args_.scales.whole_rows ? 1.0f : strips_.scale(loaded_);
        if constexpr (kFolds)
            own = in_units<kTokens>(own, sums);
        const float2 scales[kPairs] = {of_pair(own, 0), of_pair(own, 1)};
        decltype(strips_.decoder(loaded_, 0, step)) decoders[kPairs] = {
            strips_.decoder(loaded_, 0, step, scales[0]),
            strips_.decoder(loaded_, 1, step, scales[1])};
#pragma unroll
        for (int index = 0; index < kStepGroups; index++) {
            GroupOperands a[kPairs];
#pragma unroll
            for (int pair = 0; pair < kPairs; pair++) {
                a[pair] =
                    decoders[pair].group(loaded_.strips[pair][0], loaded_.strips[pair][1], index);
                if constexpr (!Operands::kScaled && !kFolds)
                    formats::scale_rows(a[pair], __float22bfloat162_rn(scales[pair]));
            }
            if (index == kStepGroups - 1 && step + 1 < end_)
                loaded_ = strips_.fetch(step + 1);
            multiply_group<false>(a, x, index, sums);
        }
    }

    // What the sums of a pair's upper and lower row are still to be multiplied by.
    FFK_DEVICE float2 factors(int pair) const {
        const float own =
            !Operands::kScaled && args_.scales.whole_rows ? strips_.scale(loaded_) : 1.0f;
        return of_pair(own * (kFolds ? unit_ : Operands::kUndo), pair);
    }

  private:
    // Lane t of a quad has the value of strip t, unless all are the same.
    static FFK_DEVICE float2 of_pair(float own, int pair) {
        if (Operands::kScaled)
            return {own, own};
        return {__shfl_sync(kAllLanes, own, 2 * pair, 4),
                __shfl_sync(kAllLanes, own, 2 * pair + 1, 4)};
    }

    // A row's sums count in a power of two, which rises to meet a scale that is far above it. That
    // happens in the first step, and hardly ever again.
    template <int kTokens> FFK_DEVICE float in_units(float scale, Sums<kTokens> &sums) {
        const auto inverse = [](float power) {
            return __uint_as_float(0x7f000000u - __float_as_uint(power));
        };
        if (__any_sync(kAllLanes, fabsf(scale) > 128.0f * unit_)) {
            const float power = __uint_as_float(__float_as_uint(scale) & 0x7f800000u);
            const float raised = fmaxf(unit_, fminf(power, 0x1p126f));
#pragma unroll
            for (int pair = 0; pair < kPairs; pair++) {
                const float2 ratio = of_pair(unit_ * inverse(raised), pair);
#pragma unroll
                for (int i = 0; i < kTokens / 2; i++)
                    sums[pair][i / 4][i % 4] *= i % 4 < 2 ? ratio.x : ratio.y;
            }
            unit_ = raised;
        }
        return scale * inverse(unit_);
    }

    const packed::Args &args_;
    packed::Strips<Format, kPairs> strips_;
    typename packed::Strips<Format, kPairs>::Step loaded_;
    unsigned end_;
    float unit_ = 0x1p-126f;
};

// bf16 or f16 in the file's layout. A whole step would take too many registers, so half of one is
// on its way at any time.
template <ffk_type kFloat> class FloatWeights {
  public:
    static constexpr ffk_type kType = kFloat;
    static constexpr bool kInOrder = false;

    FFK_DEVICE FloatWeights(const packed::Args &args, const Share &share)
        : cols_(min(args.cols, share.end * FFK_PACKED_COLS)) {
#pragma unroll
        for (int i = 0; i < 2 * kPairs; i++) {
            const unsigned row = (i % 2 == 0 ? share.upper_row : share.lower_row) +
                                 i / 2 * kStripRows + quad_index();
            rows_[i] = pinned(args.weights[i % 2] + share.offsets[i % 2] +
                              min(row, args.rows - 1) * (args.band_bytes / FFK_PACKED_ROWS));
        }
        fetch(share.first_step, 0);
        fetch(share.first_step, 1);
#pragma unroll 1
        for (unsigned i = 1; i < kStepsAhead; i++)
            prefetch(share.first_step + i);
    }

    template <int kTokens>
    FFK_DEVICE void multiply(unsigned step, const XPipeline<kTokens, false> &x,
                             Sums<kTokens> &sums) {
        prefetch(step + kStepsAhead);
#pragma unroll
        for (int index = 0; index < kStepGroups; index++) {
            GroupOperands a[kPairs];
#pragma unroll
            for (int pair = 0; pair < kPairs; pair++) {
                const uint4 upper = held_[index % 2][2 * pair],
                            lower = held_[index % 2][2 * pair + 1];
                a[pair] = {
                    {upper.x, lower.x, upper.y, lower.y, upper.z, lower.z, upper.w, lower.w}};
                // mma wants them in neighbouring registers. ptxas would move them there again for
                // every mma, but not if it takes this zero for work.
#pragma unroll
                for (uint32_t &word : a[pair].words)
                    word ^= cols_ >> 31;
            }
            fetch(step, index + 2);
            multiply_group<kType == FFK_TYPE_F16>(a, x, index, sums);
        }
    }

    static FFK_DEVICE float2 factors(int) { return {1.0f, 1.0f}; }

  private:
    // `index` counts groups from the start of the step, and may pass its end.
    FFK_DEVICE void fetch(unsigned step, int index) {
        const unsigned col =
            step * FFK_PACKED_COLS + index * formats::kGroupValues + index_in_quad() * kPiece;
#pragma unroll
        for (int i = 0; i < 2 * kPairs; i++)
            held_[index % 2][i] = load_weights_if(col < cols_, rows_[i] + size_t{col} * 2);
    }

    FFK_DEVICE void prefetch(unsigned step) const {
        const unsigned col = step * FFK_PACKED_COLS + index_in_quad() * formats::kGroupValues;
#pragma unroll
        for (int i = 0; i < 2 * kPairs && col < cols_; i++)
            prefetch_to_l2(rows_[i] + size_t{col} * 2);
    }

    const char *rows_[2 * kPairs]; // Of each pair, the upper and the lower.
    uint4 held_[2][2 * kPairs];
    unsigned cols_;
};

} // namespace ffk::pipelined
