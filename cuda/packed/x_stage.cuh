// How x reaches mma in the packed streaming kernel. Each warp puts a step of its tokens into shared
// memory of its own, as bf16, and ldmatrix takes it from there in the order of the packed weights.
// Rows past the last token are left as they are, and their sums are dropped.
#pragma once

#include "cuda/packed/output.cuh"

namespace ffk::packed {

template <int kGroups> class XStage {
  public:
    static constexpr int kTokens = kGroups * kGroupTokens;
    static constexpr int kBytes = ffk_packed_streaming_warp_bytes(kTokens, false);

    // With a work list, only after the wait for the previous kernel.
    FFK_DEVICE XStage(const Args &args, const ffk_tile &entry, char *memory)
        : args_(args), memory_(memory), tokens_(entry.rows) {
        const int token = min(lane_index(), tokens_ - 1);
        row_ = args.listed ? x_row_at(args.work, entry, token) : entry.first + token;
    }

    FFK_DEVICE void fetch(unsigned step) const {
        __syncwarp(); // Other lanes may still be reading the last step.
        if ((step + 1) * FFK_PACKED_COLS <= args_.cols)
            copy<true>(step);
        else
            copy<false>(step);
    }

    static FFK_DEVICE void await() {
        wait_for_own_copies();
        __syncwarp();
    }

    // 32 columns of a group of tokens: the second operands of two mma.
    FFK_DEVICE uint4 operands(int group, int first_col) const {
        return load_8x32(memory_ + (group * kGroupTokens + lane_index() % 8) * FFK_PACKED_X_PITCH +
                         (first_col + lane_index() / 8 * kPiece) * 2);
    }

    // What a loader that applies a norm has more to do.
    static FFK_DEVICE void prefetch(const Args &) {}
    FFK_DEVICE void settle() const {}
    static FFK_DEVICE float2 factors(const Args &, char *) { return {1.0f, 1.0f}; }

  protected:
    // All lanes must call it.
    FFK_DEVICE const char *x_of(int token) const {
        const ffk_matrix &x = args_.input.x;
        return static_cast<const char *>(x.data) +
               uint64_t{__shfl_sync(kAllLanes, row_, token)} * static_cast<uint32_t>(x.row_bytes);
    }

    // Eight lanes take a token, and so a whole line of L1 and every bank of shared memory.
    template <bool kWhole> FFK_DEVICE void copy(unsigned step) const {
        const unsigned piece = lane_index() % 8, col = step * FFK_PACKED_COLS + piece * kPiece;
#pragma unroll
        for (int first = 0; first < kTokens; first += 4) {
            if (first > 0 && first >= tokens_)
                break;
            const int token = first + lane_index() / 8;
            char *to = memory_ + token * FFK_PACKED_X_PITCH + piece * 16;
            const char *from = x_of(token) + size_t{col} * 2;
#pragma unroll
            for (int i = 0; i < 2 && token < tokens_; i++) {
                if (kWhole || col + 64 * i < args_.cols)
                    copy_async_cached(to + 128 * i, from + size_t{128} * i);
                else
                    *reinterpret_cast<uint4 *>(to + 128 * i) = {};
            }
        }
    }

    const Args &args_;
    char *memory_;
    int tokens_;
    unsigned row_; // Of x, for the token that has this lane's number.
};

} // namespace ffk::packed
