// Which rows, tokens and columns a thread of the streaming kernel works on.
//
// Lane 4g + t of a warp holds rows g and g + 8 of the block's 16, and token g of each group of 8.
// The four lanes of a quad share out a step: 128 bytes of each row. A dot product does not care in
// which order its columns come, so they take 16 contiguous bytes at a time, not mma's own pattern.
// 16 bytes of operands are a unit.
#pragma once

#include "cuda/experts.cuh"
#include "cuda/streaming/table.cuh"

namespace ffk::streaming {

constexpr int kGroupTokens = 8;

// Of this block among those of its cluster, which share out k.
FFK_DEVICE unsigned cluster_rank(const Args &args) {
    return blockIdx.x & ((1u << args.cluster_shift) - 1);
}

// `listed` is a compile-time constant. Dense kernels are short of registers, so they recompute the
// tile where they need it. MoE kernels keep it.
struct Tile {
    const Args &args;
    const bool listed;
    unsigned first_row; // Counts outputs.
    unsigned tokens;
    ffk_tile entry; // That of a dense layer has its first token, and expert 0.

    // Blocks that read the same weights for other tokens are neighbours, so that they meet in L2.
    // An expert's tiles follow each other closely enough in a list.
    FFK_DEVICE Tile(const Args &all, unsigned token_tile, bool is_listed)
        : args(all), listed(is_listed) {
        const unsigned down = blockIdx.z * gridDim.y + blockIdx.y;
        if (listed) {
            entry = load_tile(args.work, down);
            first_row = blockIdx.x * args.tile_outputs;
            tokens = entry.rows;
        } else {
            first_row = down * args.tile_outputs;
            entry = {0, static_cast<int>((blockIdx.x >> args.cluster_shift) * token_tile), 0, 0};
            tokens = min(token_tile, args.tokens - entry.first);
        }
    }

    // Half 0 is this lane's row g, and half 1 its row g + 8. Lanes past the last row or token
    // repeat it, and their sums are dropped.
    FFK_DEVICE unsigned own_row(int half) const {
        return min(first_row + quad_index() + half * (args.tile_outputs - 8), args.rows - 1);
    }
    FFK_DEVICE unsigned own_x_row(int group) const {
        return x_row(min(group * kGroupTokens + quad_index(), tokens - 1));
    }

    FFK_DEVICE ffk_offsets offsets(int half) const {
        return listed ? ffk_expert_offsets(&args.banks[half], entry.expert) : ffk_offsets{};
    }
    FFK_DEVICE const char *own_weights(int half) const {
        return args.weights[half] + offsets(half).weights +
               uint64_t{own_row(half)} * args.weight_pitch[half];
    }

    FFK_DEVICE unsigned x_row(unsigned token) const {
        return listed ? x_row_at(args.work, entry, static_cast<int>(token)) : entry.first + token;
    }
    FFK_DEVICE unsigned y_row(unsigned token) const {
        return listed ? y_row_at(args.work, entry, static_cast<int>(token)) : entry.first + token;
    }
};

// A step that starts at column `col`. Only a row's last can be short, and checking for that costs
// registers, so the two are told apart at compile time.
struct WholeStep {
    unsigned col;
};
struct LastStep {
    unsigned col;
    int cols;
};

// The warps take the whole steps in turn. The last warp, which never has more than the others, also
// takes the short one.
struct Steps {
    unsigned first, stride, end;
    LastStep last;

    FFK_DEVICE Steps(const Args &args, unsigned step_cols)
        : first((cluster_rank(args) * warp_count() + uniform(warp_index())) * step_cols),
          stride((warp_count() << args.cluster_shift) * step_cols), end(args.whole_cols),
          last{end, static_cast<int>(args.cols - end)}, is_last_warp_(first + step_cols == stride) {
    }

    FFK_DEVICE bool has_last() const { return last.cols > 0 && is_last_warp_; }

  private:
    bool is_last_warp_;
};

// Where a lane's units lie in a step of `kCols` columns, of which a unit covers `kUnitCols`.
template <int kCols, int kUnitCols> struct StepLayout {
    static constexpr int kStepCols = kCols;
    static constexpr int kUnits = kCols / (4 * kUnitCols);

    static FFK_DEVICE int lane_col() { return index_in_quad() * (kCols / 8); }
    // From lane_col().
    static constexpr FFK_DEVICE int unit_col(int unit) {
        return unit / (kUnits / 2) * (kCols / 2) + unit % (kUnits / 2) * kUnitCols;
    }

    // Rows end on a multiple of 16 bytes, so a half of a lane's share is all inside or all outside.
    static FFK_DEVICE bool inside(WholeStep, int) { return true; }
    static FFK_DEVICE bool inside(LastStep step, int unit) {
        return unit / (kUnits / 2) * (kCols / 2) + lane_col() < step.cols;
    }
};

} // namespace ffk::streaming
