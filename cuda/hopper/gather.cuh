// Copies the scattered rows of x that a work list names, which spares a sorted copy of them.
#pragma once

#include "cuda/hopper/order.cuh"
#include "cuda/hopper/ptx.cuh"

namespace ffk::hopper {

// One warp's kTokens tokens of a tile. Eight lanes take a row, and put its pieces where TMA's
// swizzle would. The warp keeps up only at two instructions a copy, so it tests for the tile's end
// once in 16 rows and repeats the last row until then.
template <int kTokens> class Gather {
  public:
    FFK_DEVICE Gather(const GatherSource &source, const ffk_work_list &work, const ffk_tile &entry,
                      int first_token)
        : source_(source), tokens_(uniform(entry.rows - first_token)) {
#pragma unroll
        for (int i = 0; i < kTurns; i += 8) {
            const unsigned own =
                x_row_at(work, entry, min(first_token + 4 * i + lane_index(), entry.rows - 1));
#pragma unroll
            for (int j = 0; j < 8 && i + j < kTurns; j++)
                rows_[i + j] = __shfl_sync(kAllLanes, own, lane_index() / 8 + 4 * j);
        }
    }

    // 128 bytes from `byte` on, with zeros past the end of a row. `shared` is for the first token.
    FFK_DEVICE void copy(char *shared, unsigned byte) const {
        const unsigned piece = lane_index() % 8, first = lane_index() / 8;
        char *const row = shared + first * kRowBytes;
        char *const slots[2] = {row + (piece ^ first) * 16, row + (piece ^ (first + 4)) * 16};
        const auto each_turn = [&](auto copy_piece) {
#pragma unroll
            for (int i = 0; i < kTurns; i++) {
                if (i % 4 == 0 && 4 * i >= tokens_)
                    break;
                copy_piece(slots[i % 2] + 4 * i * kRowBytes, rows_[i]);
            }
        };
        const char *from = pinned(source_.data + byte + piece * 16);
        if (byte + piece * 16 < source_.row_bytes)
            each_turn(
                [&](char *to, unsigned i) { copy_async(to, from + uint64_t{i} * source_.pitch); });
        else
            each_turn([&](char *to, unsigned) { copy_async_or_zeros(to, source_.data, false); });
    }

  private:
    static_assert(kTokens % 16 == 0);
    static constexpr int kTurns = kTokens / 4, kRowBytes = FFK_SWIZZLE_COLS * 2;

    const GatherSource &source_;
    int tokens_;
    unsigned rows_[kTurns];
};

} // namespace ffk::hopper
