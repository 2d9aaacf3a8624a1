// Which rows, tokens and columns a thread of the streaming kernel works on.
//
// Lane 4g + t of a warp holds rows g and g + 8 of the block's 16, and token g of each group of 8.
// The four lanes of a quad share out a step: 128 bytes of each row. A dot product does not care in
// which order its columns come, so they take 16 contiguous bytes at a time, not mma's own pattern.
// 16 bytes of operands are a unit.
#pragma once

#include "cuda/values.cuh"

namespace ffk::streaming {

constexpr int kGroupTokens = 8;

FFK_DEVICE int quad_index() {
    return lane_index() / 4;
}
FFK_DEVICE int index_in_quad() {
    return lane_index() % 4;
}
FFK_DEVICE int warp_count() {
    return static_cast<int>(blockDim.x / kWarpSize);
}

struct Tile {
    int first_row;  // Counts outputs, of which a tile with a gate has 8.
    int rows, cols; // Of the whole weight matrix.
    int first_token, tokens;
    bool gated;

    // Blocks that read the same weights for other tokens are neighbours, so that they meet in L2.
    FFK_DEVICE Tile(const ffk_projection &projection, int token_tile)
        : rows(static_cast<int>(projection.weights[FFK_UP].rows)),
          cols(static_cast<int>(projection.weights[FFK_UP].cols)),
          first_token(static_cast<int>(blockIdx.x) * token_tile), gated(projection.epilogue.gated) {
        first_row = static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y) *
                    (gated ? FFK_STREAMING_ROWS / 2 : FFK_STREAMING_ROWS);
        tokens = min(token_tile, static_cast<int>(projection.input.x.rows) - first_token);
    }

    // Half 0 is this lane's row g, and half 1 its row g + 8.
    FFK_DEVICE int matrix_of(int half) const { return gated ? half : FFK_UP; }

    // Lanes past the last row or token repeat it, and their sums are dropped.
    FFK_DEVICE int own_row(int half) const {
        return min(first_row + quad_index() + (gated ? 0 : 8 * half), rows - 1);
    }
    FFK_DEVICE int own_token(int group) const {
        return first_token + min(group * kGroupTokens + quad_index(), tokens - 1);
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

    FFK_DEVICE Steps(int cols, int step_cols)
        : first(warp_index() * step_cols), stride(warp_count() * step_cols),
          end(static_cast<unsigned>(cols) / step_cols * step_cols),
          last{end, cols - static_cast<int>(end)} {}

    FFK_DEVICE bool has_last() const { return last.cols > 0 && warp_index() == warp_count() - 1; }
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
