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
        const Operands decoders[kPairs] = {strips_.decoder(loaded_, 0, step),
                                           strips_.decoder(loaded_, 1, step)};
        __nv_bfloat162 scales[kPairs] = {};
#pragma unroll
        for (int pair = 0; pair < kPairs && !Operands::kScaled; pair++) {
            // A scale for a whole row waits for the epilogue, where it need not be rounded.
            const float2 own = args_.scales.whole_rows ? float2{1.0f, 1.0f} : scales_of(pair);
            scales[pair] = __floats2bfloat162_rn(own.x, own.y);
        }
#pragma unroll
        for (int index = 0; index < kStepGroups; index++) {
            GroupOperands a[kPairs];
#pragma unroll
            for (int pair = 0; pair < kPairs; pair++) {
                a[pair] =
                    decoders[pair].group(loaded_.strips[pair][0], loaded_.strips[pair][1], index);
                if constexpr (!Operands::kScaled)
                    formats::scale_rows(a[pair], scales[pair]);
            }
            if (index == kStepGroups - 1 && step + 1 < end_)
                loaded_ = strips_.fetch(step + 1);
            multiply_group<false>(a, x, index, sums);
        }
    }

    // What the sums of a pair's upper and lower row are still to be multiplied by.
    FFK_DEVICE float2 factors(int pair) const {
        const float2 own =
            !Operands::kScaled && args_.scales.whole_rows ? scales_of(pair) : float2{1.0f, 1.0f};
        return {own.x * Operands::kUndo, own.y * Operands::kUndo};
    }

  private:
    FFK_DEVICE float2 scales_of(int pair) const {
        const float own = strips_.scale(loaded_);
        return {__shfl_sync(kAllLanes, own, 2 * pair, 4),
                __shfl_sync(kAllLanes, own, 2 * pair + 1, 4)};
    }

    const packed::Args &args_;
    packed::Strips<Format, kPairs> strips_;
    typename packed::Strips<Format, kPairs>::Step loaded_;
    unsigned end_;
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
