// How the streaming kernel reads weights. A format is a StepLayout with:
//
//   kType        its ffk_type
//   kOperand     the type in which weights and x are multiplied
//   kStageBytes  shared memory that each warp needs for it
//   Raw, fetch() a lane's share of one step, as it is stored. Nothing waits for the loads.
//   decode()     one unit of one of the lane's two rows
//   scales()     what the step's sums for the two rows are multiplied by
#pragma once

#include "cuda/streaming/tile.cuh"

namespace ffk::streaming {

// A lane's 32 bytes of each of its two rows.
struct RowBytes {
    uint4 halves[2][2];
};

template <class Layout> class RowReader : public Layout {
  public:
    static constexpr int kStageBytes = 0;

    FFK_DEVICE RowReader(const Tile &tile, char *) {
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows_[half] = pinned(tile.own_weights(half) + index_in_quad() * 16);
    }

    template <class Step> FFK_DEVICE RowBytes fetch(Step step) const {
        RowBytes bytes;
#pragma unroll
        for (int half = 0; half < 2; half++)
#pragma unroll
            for (int i = 0; i < 2; i++)
                bytes.halves[half][i] = load_weights_if(
                    Layout::inside(step, i * Layout::kUnits / 2),
                    rows_[half] + size_t{step.col} * (128 / Layout::kStepCols) + i * 64);
        return bytes;
    }

    FFK_DEVICE void prefetch(WholeStep step) const {
#pragma unroll
        for (const char *row : rows_)
            prefetch_to_l2(row + size_t{step.col} * (128 / Layout::kStepCols) +
                           index_in_quad() * 16);
    }

  private:
    const char *rows_[2];
};

// Floats are operands as they stand.
template <ffk_type kFloat, int kValueBytes = ffk_block_bytes(kFloat)>
struct FloatWeights : RowReader<StepLayout<128 / kValueBytes, 16 / kValueBytes>> {
    static constexpr ffk_type kType = kFloat, kOperand = kFloat;
    using Raw = RowBytes;
    using RowReader<StepLayout<128 / kValueBytes, 16 / kValueBytes>>::RowReader;

    static FFK_DEVICE uint4 decode(const Raw &raw, int half, int unit) {
        return raw.halves[half][unit];
    }
    FFK_DEVICE float2 scales(const Raw &) const { return {1.0f, 1.0f}; }
};

// 8-bit codes with a grid of scales whose blocks hold whole steps. Codes::decode(word) gives the
// four codes of a word, exactly, as two pairs of Codes::kOperand. int8 can also be its own operand.
template <class Codes>
class ByteWeights : public RowReader<StepLayout<128, Codes::kOperand == FFK_TYPE_I8 ? 16 : 8>> {
    using Reader = RowReader<StepLayout<128, Codes::kOperand == FFK_TYPE_I8 ? 16 : 8>>;

  public:
    static constexpr ffk_type kType = Codes::kCodes, kOperand = Codes::kOperand;

    struct Raw {
        RowBytes codes;
        uint32_t scale;
    };

    // Even lanes fetch the scale of row g and odd lanes that of row g + 8, which saves registers.
    FFK_DEVICE ByteWeights(const Tile &tile, char *)
        : Reader(tile, nullptr), grid_(tile.args.scales) {
        const bool odd = threadIdx.x % 2 == 1;
        const uint32_t block =
            ((odd ? tile.own_row(1) : tile.own_row(0)) + grid_.row_offset) >> grid_.row_shift;
        scales_ = pinned((odd ? grid_.data[1] + tile.offsets(1).scales
                              : grid_.data[0] + tile.offsets(0).scales) +
                         uint64_t{block} * grid_.row_pitch);
    }

    template <class Step> FFK_DEVICE Raw fetch(Step step) const {
        const uint32_t block = (step.col + grid_.col_offset) >> grid_.col_shift;
        return {Reader::fetch(step),
                load_bits(scales_ + uint64_t{block} * grid_.col_pitch, grid_.bytes)};
    }

    static FFK_DEVICE uint4 decode(const Raw &raw, int half, int unit) {
        if constexpr (kOperand == FFK_TYPE_I8) {
            return raw.codes.halves[half][unit];
        } else {
            const uint4 words = raw.codes.halves[half][unit / 2];
            const uint2 low = Codes::decode(unit % 2 == 0 ? words.x : words.z);
            const uint2 high = Codes::decode(unit % 2 == 0 ? words.y : words.w);
            return {low.x, low.y, high.x, high.y};
        }
    }

    FFK_DEVICE float2 scales(const Raw &raw) const {
        const float own = float_of_bits(raw.scale, grid_.type);
        return {__shfl_sync(kAllLanes, own, 0, 2), __shfl_sync(kAllLanes, own, 1, 2)};
    }

  private:
    const Args::Scales &grid_;
    const char *scales_;
};

} // namespace ffk::streaming
