// What a launch of the tiled kernel is told.
#pragma once

#include <cuda.h>

#include "cuda/hopper/order.cuh"

namespace ffk::tiled {

using hopper::Tile;

constexpr int kStageCols = FFK_SWIZZLE_COLS;
constexpr int kGroupTokens = 64; // Of a warpgroup.
constexpr int kGroupThreads = 128;

constexpr int kFeeders = 2; // Warps.

constexpr int block_threads(int tokens) {
    return tokens / kGroupTokens * kGroupThreads + kFeeders * kWarpSize;
}

struct Args {
    // A tile's rows come as two boxes: up and gate, or two runs of the same matrix.
    CUtensorMap weights[2], x;
    hopper::TileOrder order;
    uint32_t stage_count, split, rank_stages; // Stages of k, ranks of split-K, and a rank's stages.
    uint32_t depth;
    bool constant_weights;
    bool simple_epilogue;
    // Sums go from registers to y. Otherwise they pass through the ring, and a block takes one
    // tile.
    bool direct;
    bool starts_from_residual;
    const float *token_factors; // For f16 that was scaled into range; or null.
    ffk_epilogue epilogue;

    // With experts, the token tiles are those of the list, and x is gathered without its map.
    ffk_work_list work;
    hopper::GatherSource x_rows;
};

// Where a tile's token goes, and what its sums are multiplied by.
struct Destination {
    int row; // Of y; -1 past the tile's last token.
    float factor;
};

template <bool kListed>
FFK_DEVICE Destination destination_of(const Args &args, const Tile &tile, int token) {
    if (token >= tile.entry.rows)
        return {-1, 1.0f};
    const unsigned dense = tile.entry.first + token;
    return {static_cast<int>(kListed ? y_row_at(args.work, tile.entry, token) : dense),
            args.token_factors == nullptr
                ? 1.0f
                : args.token_factors[kListed ? x_row_at(args.work, tile.entry, token) : dense]};
}

} // namespace ffk::tiled
