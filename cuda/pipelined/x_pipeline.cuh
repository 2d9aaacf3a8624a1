// A tile's tokens on their way through shared memory, a step of 128 columns to a stage. All threads
// of a block copy them, with cp.async, and all its warps read them.
#pragma once

#include "cuda/packed/args.cuh"

namespace ffk::pipelined {

// With kInOrder, a lane reads x as ldmatrix gives it, which is the order of packed weights.
// Otherwise it reads 8 neighbouring columns, as it does of weights in the file's layout.
template <int kTokens, bool kInOrder> class XPipeline {
    static constexpr int kStages = FFK_PIPELINED_STAGES, kRowBytes = FFK_PACKED_COLS * 2,
                         kStageBytes = kTokens * kRowBytes;

  public:
    // Only after the wait for the previous kernel. It starts on the first steps.
    FFK_DEVICE XPipeline(const packed::Args &args, const ffk_tile &entry, char *memory,
                         unsigned first_step, unsigned end)
        : args_(args), memory_(memory), tokens_(entry.rows),
          col_(first_step * FFK_PACKED_COLS + threadIdx.x % 8 * kPiece),
          end_col_(end * FFK_PACKED_COLS), to_(held(place_of(first_token(), threadIdx.x % 8))),
          from_(held(kInOrder ? place_of(lane_index() % 8, lane_index() / 8)
                              : place_of(quad_index(), index_in_quad()))) {
#pragma unroll 1
        for (int token = static_cast<int>(threadIdx.x); token < kTokens;
             token += static_cast<int>(blockDim.x))
            rows()[token] = args.listed ? x_row_at(args.work, entry, min(token, tokens_ - 1))
                                        : entry.first + min(token, tokens_ - 1);
        __syncthreads();
#pragma unroll 1
        for (int stage = 0; stage < kStages - 1; stage++)
            fetch(stage);
    }

    // Makes the next step readable, and refills the stage of the one before.
    FFK_DEVICE void advance() {
        wait_for_groups_of_copies<kStages - 2>();
        __syncthreads(); // Everyone's copies have landed, and no one still reads that stage.
        fetch(stage_);
        stage_ = stage_ == kStages - 1 ? 0 : stage_ + 1;
    }

    // Columns 32 * index on of a group of 8 tokens: the second operands of two mma.
    FFK_DEVICE uint4 operands(int group, int index) const {
        const char *address = memory_ + stage_ * kStageBytes + (from_ ^ index % 2 * 64) +
                              (index / 2 * 128 + group * 8 * kRowBytes);
        return kInOrder ? load_8x32(address) : *reinterpret_cast<const uint4 *>(address);
    }

    FFK_DEVICE unsigned row_of_token(int token) const { return rows()[token]; }

  private:
    FFK_DEVICE unsigned *rows() const {
        return reinterpret_cast<unsigned *>(memory_ + kStages * kStageBytes);
    }

    // The swizzle puts the pieces that 8 lanes read at once on different banks.
    static FFK_DEVICE unsigned swizzle_of(unsigned token) {
        return (kInOrder ? token % 8 : token % 2 * 4) * 16;
    }
    static FFK_DEVICE unsigned place_of(unsigned token, unsigned piece) {
        return token * kRowBytes + (piece * 16 ^ swizzle_of(token));
    }

    // Eight lanes copy four tokens, a line at a time.
    static FFK_DEVICE unsigned first_token() { return threadIdx.x / 8 * 4; }

    // Rows past the last token repeat it or are left as they are, and their sums are dropped. The
    // tensor cores wait while a warp copies, so every instruction here counts.
    FFK_DEVICE void fetch(unsigned stage) {
        const ffk_matrix &x = args_.input.x;
        const unsigned tokens = col_ < end_col_ ? tokens_ : 0;
        const bool inside[2] = {col_ < args_.cols, col_ + 64 < args_.cols};
        const char *const from = pinned(static_cast<const char *>(x.data) + size_t{col_} * 2);
        col_ += FFK_PACKED_COLS;
        // A multiple of 8 tokens leaves the swizzle as it is.
        const unsigned stride = blockDim.x / 2;
#pragma unroll 1
        for (unsigned to = to_; to < tokens * kRowBytes; to += stride * kRowBytes) {
            const uint4 four = *reinterpret_cast<const uint4 *>(rows() + to / kRowBytes);
            const uint32_t own[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int i = 0; i < 8; i++)
                copy_async_or_zeros(
                    memory_ + stage * kStageBytes + (to ^ swizzle_of(i / 2)) + i * 128,
                    pinned(from + uint64_t{own[i / 2]} * static_cast<uint32_t>(x.row_bytes)) +
                        i % 2 * 128,
                    inside[i % 2]);
        }
        commit_copies();
    }

    const packed::Args &args_;
    char *memory_;
    int tokens_;
    unsigned col_, end_col_; // Of this thread's next copy, and of the block's share.
    unsigned to_, from_;     // Where in a stage it starts to copy, and to read.
    unsigned stage_ = kStages - 1;
};

} // namespace ffk::pipelined
