// What a launch of the tiled kernel is told, and which tiles each of its blocks takes.
#pragma once

#include <cuda.h>

#include "cuda/experts.cuh"

namespace ffk::tiled {

constexpr int kStageCols = 64;   // 128 bytes, the width of the swizzle.
constexpr int kGroupTokens = 64; // Of a warpgroup.
constexpr int kGroupThreads = 128;

constexpr int kFeeders = 2; // Warps.

constexpr int block_threads(int tokens) {
    return tokens / kGroupTokens * kGroupThreads + kFeeders * kWarpSize;
}

struct Args {
    // A tile's rows come as two boxes: up and gate, or two runs of the same matrix.
    CUtensorMap weights[2], x;
    uint32_t token_tiles, row_tiles, tile_outputs;
    // The batch is shared out evenly, because the copy engine is slow to fill a box with zeros. The
    // rest of a stage holds leftovers, whose sums are dropped.
    uint32_t tile_tokens;
    uint32_t stage_count, split,
        rank_stages; // k has stage_count stages, rank_stages for each rank.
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
    const char *x_data;
    uint32_t x_pitch, x_bytes;
};

struct Tile {
    ffk_tile entry; // That of a dense layer has its tokens, and expert 0.
    unsigned first_output;
};

// The blocks that run at once take the tiles of a few experts, so that what they read between them
// stays in L2. Past the last, tiles are empty.
FFK_DEVICE Tile listed_tile_at(const Args &args, unsigned index) {
    return {load_listed_tile(args.work.list, index / args.row_tiles),
            index % args.row_tiles * args.tile_outputs};
}

// For the same reason they take a patch of 8 token tiles by 16 or so row tiles.
FFK_DEVICE Tile dense_tile_at(const Args &args, unsigned index) {
    constexpr unsigned kBand = 8;
    const unsigned band = index / (kBand * args.row_tiles),
                   inside = index % (kBand * args.row_tiles);
    const unsigned height = min(kBand, args.token_tiles - band * kBand);
    const unsigned first = (band * kBand + inside % height) * args.tile_tokens;
    const unsigned tokens =
        min(args.tile_tokens, static_cast<unsigned>(args.epilogue.y.rows) - first);
    return {{0, static_cast<int>(first), static_cast<int>(tokens), 0},
            inside / height * args.tile_outputs};
}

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

// A position in the ring of stages, and how often it has gone round, modulo 2.
struct Cursor {
    unsigned stage = 0, lap = 0;

    FFK_DEVICE void advance(unsigned depth) {
        if (++stage == depth) {
            stage = 0;
            lap ^= 1;
        }
    }
};

} // namespace ffk::tiled
