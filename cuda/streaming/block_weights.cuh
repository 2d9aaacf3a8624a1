// How the streaming kernel reads block formats. Blocks are neither aligned nor a power of two long,
// so each warp copies the sectors that hold a step into shared memory, and picks its bytes from
// there.
//
// A unit is piece t of a group of 32, so that a quad works on one group and its scale can multiply
// the sums, in f32. The operands are then the bare codes, which bf16 holds exactly.
#pragma once

#include "cuda/formats/exact.cuh"
#include "cuda/streaming/sums.cuh"

namespace ffk::streaming {

template <class Format> class BlockWeights {
  public:
    static constexpr ffk_type kType = Format::kType, kOperand = FFK_TYPE_BF16;
    static constexpr int kStepCols = ffk_streaming_step_cols(kType);
    static constexpr int kUnits = kStepCols / formats::kGroupValues;
    static constexpr int kStepBytes = kStepCols / Format::kValues * Format::kBytes;
    static constexpr int kPitch = ffk_streaming_pitch(kType);
    static constexpr int kStageBytes = FFK_STREAMING_ROWS * kPitch;
    static constexpr bool kHasOffset = Format::kHasOffset && Format::kGroup != 16;

    static FFK_DEVICE int lane_col() { return index_in_quad() * kPiece; }
    static constexpr FFK_DEVICE int unit_col(int unit) { return unit * formats::kGroupValues; }
    static FFK_DEVICE bool inside(WholeStep, int) { return true; }
    static FFK_DEVICE bool inside(LastStep step, int unit) { return unit_col(unit) < step.cols; }

    // Where each of the lane's two rows starts in the stage.
    struct Raw {
        const uint8_t *rows[2];
    };

    FFK_DEVICE BlockWeights(const Tile &tile, char *stage) : slot_(stage + quad_index() * kPitch) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const char *row = tile.own_weights(half);
            leads_[half] = reinterpret_cast<uintptr_t>(row) % FFK_SECTOR_BYTES;
            sectors_[half] = pinned(row - leads_[half] + index_in_quad() * 16);
        }
    }

    // A whole step is copied up to the next multiple of 16 bytes, which the launcher allows for.
    // The last is copied exactly, and the rest of it becomes zeros, which decode as zeros.
    template <class Step> FFK_DEVICE Raw fetch(Step step) const {
        __syncwarp(); // Other lanes may still be reading the stage.
        Raw raw;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const uint32_t start = leads_[half] + step.col / kStepCols * kStepBytes;
            const int lead = static_cast<int>(start % FFK_SECTOR_BYTES);
            const char *source = sectors_[half] + (start - lead);
            char *slot = slot_ + half * 8 * kPitch;
            raw.rows[half] = reinterpret_cast<const uint8_t *>(slot) + lead;
#pragma unroll
            for (int first = 0; first < kStepBytes + FFK_SECTOR_BYTES - 1; first += 64) {
                const int at = first + index_in_quad() * 16;
                if (first + 64 > kStepBytes && at >= lead + kStepBytes)
                    continue;
                if constexpr (std::is_same_v<Step, WholeStep>) {
                    copy_async(slot + at, source + first);
                } else {
                    const int left = lead + step.cols / Format::kValues * Format::kBytes - at;
                    const uint4 low = load_raw(source + first, FFK_TYPE_I8, 0, left).low;
                    const uint4 high = load_raw(source + first, FFK_TYPE_I8, kPiece, left).low;
                    *reinterpret_cast<uint4 *>(slot + at) = {low.x, low.y, high.x, high.y};
                }
            }
        }
        return raw;
    }

    FFK_DEVICE void prefetch(WholeStep step) const {
#pragma unroll
        for (const char *row : sectors_)
            prefetch_to_l2(row + (step.col / kStepCols * kStepBytes + index_in_quad() * 32));
    }

    static FFK_DEVICE void await() {
        wait_for_own_copies();
        __syncwarp();
    }

    static FFK_DEVICE uint4 decode(const Raw &raw, int half, int unit) {
        const auto block = block_of_unit(raw, half, unit);
        const uint2 codes = Format::codes(block, unit % kBlockUnits, index_in_quad());
        const int group = unit % kBlockUnits;
        if constexpr (kIsWhole) {
            const formats::Factors own =
                Format::factors(Format::header(block, group), group, index_in_quad());
            return pack(formats::values_of<Format>(codes, own), FFK_TYPE_BF16).low;
        } else if constexpr (Format::kGroup == 16) { // The one product that is rounded.
            const __nv_bfloat162 scale = __float2bfloat162_rn(
                Format::piece_scale(Format::header(block, group), group, index_in_quad()));
            return each_word(to_bf16(codes), {}, [&](uint32_t word, uint32_t) {
                return bit_cast<uint32_t>(__hmul2(bit_cast<__nv_bfloat162>(word), scale));
            });
        } else {
            return to_bf16(codes);
        }
    }

    static FFK_DEVICE formats::Factors factors(const Raw &raw, int half, int unit) {
        const auto header = Format::header(block_of_unit(raw, half, unit), unit % kBlockUnits);
        if constexpr (kIsWhole)
            return {1.0f};
        else if constexpr (Format::kGroup == 16)
            return {Format::block_scale(header)};
        else
            return Format::factors(header, unit % kBlockUnits, 0);
    }

  private:
    static constexpr int kBlockUnits = Format::kValues / formats::kGroupValues;
    // The lanes of a quad have different offsets, so the operands are the whole weights, rounded.
    static constexpr bool kIsWhole = Format::kHasOffset && Format::kGroup == 16;

    // The planner asks for aligned rows where the blocks' length makes that natural.
    static FFK_DEVICE formats::SharedBlock<Format::kBytes % 16 == 0>
    block_of_unit(const Raw &raw, int half, int unit) {
        return {raw.rows[half], unit / kBlockUnits * Format::kBytes};
    }

    static FFK_DEVICE uint2 to_bf16(uint32_t codes) {
        if constexpr (Format::kSigned)
            return formats::I8Codes<FFK_TYPE_BF16>::decode(codes);
        else if constexpr (Format::kCode == FFK_CODE_FLOAT)
            return formats::decode_e2m1(codes);
        else if constexpr (Format::kCode == FFK_CODE_TABLE)
            return formats::decode_places(codes);
        else
            return formats::decode_small<Format::kZero>(codes);
    }

    static FFK_DEVICE uint4 to_bf16(uint2 codes) {
        const uint2 low = to_bf16(codes.x), high = to_bf16(codes.y);
        return {low.x, low.y, high.x, high.y};
    }

    const char *sectors_[2]; // Where this lane copies from, in the sector in which its row starts.
    uint32_t leads_[2];
    char *slot_;
};

// As TensorSums, but with scales, and perhaps offsets, for every unit.
template <class Weights, int kGroups> class BlockSums : public LaneSums<kGroups> {
  public:
    FFK_DEVICE void add(const Weights &, const typename Weights::Raw &raw,
                        const Operands<Weights> (&x)[kGroups], int) {
        Weights::await();
#pragma unroll
        for (int unit = 0; unit < Weights::kUnits; unit++) {
            const uint4 upper = Weights::decode(raw, 0, unit),
                        lower = Weights::decode(raw, 1, unit);
            const formats::Factors factors[2] = {Weights::factors(raw, 0, unit),
                                                 Weights::factors(raw, 1, unit)};
#pragma unroll
            for (int group = 0; group < kGroups; group++) {
                float products[4] = {}, totals[4] = {};
                mma_unit<FFK_TYPE_BF16>(products, upper, lower, x[group].units[unit]);
                if constexpr (Weights::kHasOffset) { // An offset multiplies the sum of x.
                    constexpr uint32_t kOnes = 0x3f803f80;
                    const uint4 ones = {kOnes, kOnes, kOnes, kOnes};
                    mma_unit<FFK_TYPE_BF16>(totals, ones, ones, x[group].units[unit]);
                }
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    float &sum = this->sums_[group][i];
                    sum = fmaf(products[i], factors[i / 2].scale, sum);
                    if constexpr (Weights::kHasOffset)
                        sum = fmaf(totals[i], factors[i / 2].offset, sum);
                }
            }
        }
    }
};

template <class Format, int kGroups> struct SumsFor<BlockWeights<Format>, kGroups> {
    using Type = BlockSums<BlockWeights<Format>, kGroups>;
};

} // namespace ffk::streaming
