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
        : args_(args), memory_(memory), tokens_(entry.rows), next_(first_step), end_(end) {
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
        const unsigned token = kInOrder ? lane_index() % 8 : quad_index(),
                       piece = 4 * index + (kInOrder ? lane_index() / 8 : index_in_quad());
        const char *address = piece_at(stage_, token, piece) + group * 8 * kRowBytes;
        return kInOrder ? load_8x32(address) : *reinterpret_cast<const uint4 *>(address);
    }

    FFK_DEVICE unsigned row_of_token(int token) const { return rows()[token]; }

  private:
    FFK_DEVICE unsigned *rows() const {
        return reinterpret_cast<unsigned *>(memory_ + kStages * kStageBytes);
    }

    // The swizzle puts the pieces that 8 lanes read at once on different banks.
    FFK_DEVICE char *piece_at(unsigned stage, unsigned token, unsigned piece) const {
        return memory_ + stage * kStageBytes + token * kRowBytes +
               (piece ^ (kInOrder ? token % 8 : token % 2 * 4)) * 16;
    }

    // Rows past the last token repeat it or are left as they are, and their sums are dropped.
    FFK_DEVICE void fetch(unsigned stage) {
        const ffk_matrix &x = args_.input.x;
        // Eight lanes take a token, a line at a time, and a thread looks up two tokens at once.
        const unsigned piece = threadIdx.x % 8, col = next_ * FFK_PACKED_COLS + piece * kPiece;
        const unsigned tokens = next_++ < end_ ? tokens_ : 0;
        // The tensor cores wait while a warp copies, so all that can be is worked out before the
        // loop. It moves on by a multiple of 8 tokens, which leaves the swizzle as it is.
        const unsigned first = threadIdx.x / 8 * 2, stride = blockDim.x / 4;
        const bool inside[2] = {col < args_.cols, col + 64 < args_.cols};
        const char *const data = static_cast<const char *>(x.data);
        const char *const from[2] = {pinned(data + (inside[0] ? col * 2 : 0)),
                                     pinned(data + (inside[1] ? col * 2 + 128 : 0))};
        char *to[2] = {piece_at(stage, first, piece), piece_at(stage, first + 1, piece)};
#pragma unroll 1
        for (unsigned token = first; token < tokens; token += stride) {
            const uint2 two = *reinterpret_cast<const uint2 *>(rows() + token);
#pragma unroll
            for (int i = 0; i < 4; i++)
                copy_async_or_zeros(to[i / 2] + i % 2 * 128,
                                    from[i % 2] + uint64_t{i < 2 ? two.x : two.y} *
                                                      static_cast<uint32_t>(x.row_bytes),
                                    inside[i % 2]);
            to[0] += stride * kRowBytes;
            to[1] += stride * kRowBytes;
        }
        commit_copies();
    }

    const packed::Args &args_;
    char *memory_;
    int tokens_;
    unsigned next_, end_, stage_ = kStages - 1;
};

} // namespace ffk::pipelined
