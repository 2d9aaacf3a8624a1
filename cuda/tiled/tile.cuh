// What a launch of the tiled kernel is told.
#pragma once

#include <cuda.h>

#include "cuda/hopper/order.cuh"

namespace ffk::tiled {

using hopper::Tile;

constexpr int kRowBytes = FFK_SWIZZLE_COLS * 2; // Of a stage.
constexpr int kGroupTokens = 64;                // Of a warpgroup.
constexpr int kGroupThreads = 128;
constexpr int kWarpTokens = 16;

// Beside the warpgroups, one warp feeds the weights and another x.
constexpr int block_threads(ffk_type type, int tokens, int rows) {
    return tokens / kGroupTokens * kGroupThreads +
           (ffk_tiled_trades_registers(type, tokens, rows) ? 4 : 2) * kWarpSize;
}

// The scales of 8-bit operands. Pitches are in bytes, and 0 where one scale serves all.
struct Scales {
    const char *x; // f32.
    uint32_t token_pitch, x_stage_pitch;
    // Of each half of a tile's rows. They are in blocks that hold a half and a stage, or else each
    // holds for a whole row.
    struct Weights {
        const char *data;
        uint32_t row_pitch, stage_pitch, row_offset, row_shift;
        ffk_type type;
        ffk_bank bank;
    } weights[2];
    bool whole_rows;
};

struct Args {
    // A tile's rows come as two boxes: up and gate, or two runs of the same matrix.
    CUtensorMap weights[2], x, y;
    hopper::TileOrder order;
    uint32_t stage_count, split, rank_stages; // Stages of k, ranks of split-K, and a rank's stages.
    uint32_t depth;
    uint32_t barriers_at; // In shared memory, after the boxes, the ring and its scales.
    bool constant_weights;
    bool simple_epilogue;
    // Sums go from registers to y. Otherwise they pass through the ring, and a block takes one
    // tile.
    bool direct;
    bool boxed;                 // They go there as boxes.cuh says.
    bool adds_residual;         // To the sums, in their registers.
    const float *token_factors; // For f16 that was scaled into range; or null.
    ffk_epilogue epilogue;

    // With experts, the token tiles are those of the list, and x is gathered without its map.
    ffk_work_list work;
    hopper::GatherSource x_rows;
    Scales scales;
};

using Kernel = void (*)(Args);

// The types are instantiated in two files, so that they compile in parallel.
template <ffk_type kType> Kernel kernel_for(const ffk_config &config, bool listed);

// The row of x of a tile's token, or past its end of the last.
template <bool kListed>
FFK_DEVICE unsigned x_row_of(const Args &args, const Tile &tile, int token) {
    token = min(token, tile.entry.rows - 1);
    return kListed ? x_row_at(args.work, tile.entry, token) : tile.entry.first + token;
}

// The first row of a half of the tile's weights, in up or in gate.
template <int kRows>
FFK_DEVICE unsigned first_row_of(const Args &args, const Tile &tile, int half) {
    return tile.first_output + half * (args.order.tile_outputs - kRows / 2);
}

// Where this lane points ldmatrix or stmatrix in a row that is in TMA's swizzle, for the first 32
// bytes. The next 32 lie at that place ^ 32, and so on.
FFK_DEVICE unsigned swizzled_place(unsigned row) {
    return row * kRowBytes + (lane_index() / kWarpTokens ^ row % 8) * 16;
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
                : args.token_factors[x_row_of<kListed>(args, tile, token)]};
}

} // namespace ffk::tiled
