// A tile's tokens on their way through shared memory, a step of 128 columns to a stage. All threads
// of a block copy them, with cp.async, and all its warps read them.
#pragma once

#include "cuda/packed/args.cuh"

namespace ffk::pipelined {

// With kInOrder, a lane reads x as ldmatrix gives it, which is the order of packed weights.
// Otherwise it reads 8 neighbouring columns, as it does of weights in the file's layout.
template <int kTokens, bool kInOrder> class XPipeline {
    static constexpr int kStages = FFK_PIPELINED_STAGES, kRowBytes = FFK_PACKED_COLS * 2,
                         kRowPieces = kRowBytes / 16, kStageBytes = kTokens * kRowBytes;

  public:
    // Only after the wait for the previous kernel. It starts on the first steps.
    FFK_DEVICE XPipeline(const packed::Args &args, const ffk_tile &entry, char *memory,
                         unsigned first_step, unsigned end)
        : args_(args), memory_(memory), tokens_(entry.rows), next_(first_step), end_(end) {
        if (const int token = static_cast<int>(threadIdx.x); token < tokens_)
            rows()[token] = args.listed ? x_row_at(args.work, entry, token) : entry.first + token;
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

    // Rows past the last token are left as they are, and their sums are dropped.
    FFK_DEVICE void fetch(unsigned stage) {
        const ffk_matrix &x = args_.input.x;
        const unsigned piece = threadIdx.x % kRowPieces,
                       col = next_ * FFK_PACKED_COLS + piece * kPiece;
        const char *const column = static_cast<const char *>(x.data) + size_t{col} * 2;
        const unsigned tokens = next_++ < end_ ? tokens_ : 0;
#pragma unroll 4
        for (unsigned token = threadIdx.x / kRowPieces; token < tokens;
             token += blockDim.x / kRowPieces) {
            if (col < args_.cols)
                copy_async(piece_at(stage, token, piece),
                           column + uint64_t{rows()[token]} * static_cast<uint32_t>(x.row_bytes));
            else
                copy_zeros_async(piece_at(stage, token, piece), x.data);
        }
        commit_copies();
    }

    const packed::Args &args_;
    char *memory_;
    int tokens_;
    unsigned next_, end_, stage_ = kStages - 1;
};

} // namespace ffk::pipelined
