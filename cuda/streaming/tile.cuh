// Which rows, tokens and columns a thread of the streaming kernel works on.
//
// Lane 4g + t of a warp holds rows g and g + 8 of the block's 16, and token g of each group of 8.
// The four lanes of a quad share out a step: 128 bytes of each row. A dot product does not care in
// which order its columns come, so they take 16 contiguous bytes at a time, not mma's own pattern.
// 16 bytes of operands are a unit.
#pragma once

#include "cuda/streaming/table.cuh"
#include "cuda/values.cuh"

namespace ffk::streaming {

constexpr int kGroupTokens = 8;

FFK_DEVICE int quad_index() {
    return static_cast<int>(threadIdx.x % kWarpSize / 4);
}
FFK_DEVICE int index_in_quad() {
    return static_cast<int>(threadIdx.x % 4);
}
FFK_DEVICE int warp_count() {
    return static_cast<int>(blockDim.x / kWarpSize);
}

// Of this block among those of its cluster, which share out k.
FFK_DEVICE unsigned cluster_rank(const Args &args) {
    return blockIdx.x & ((1u << args.cluster_shift) - 1);
}

struct Tile {
    const Args &args;
    unsigned first_row; // Counts outputs.
    unsigned first_token, tokens;

    // Blocks that read the same weights for other tokens are neighbours, so that they meet in L2.
    FFK_DEVICE Tile(const Args &all, unsigned token_tile)
        : args(all), first_row((blockIdx.z * gridDim.y + blockIdx.y) * all.tile_outputs),
          first_token((blockIdx.x >> all.cluster_shift) * token_tile),
          tokens(min(token_tile, all.tokens - first_token)) {}

    // Half 0 is this lane's row g, and half 1 its row g + 8. Lanes past the last row or token
    // repeat it, and their sums are dropped.
    FFK_DEVICE unsigned own_row(int half) const {
        return min(first_row + quad_index() + half * (args.tile_outputs - 8), args.rows - 1);
    }
    FFK_DEVICE unsigned own_token(int group) const {
        return min(first_token + group * kGroupTokens + quad_index(), args.tokens - 1);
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
