// Which tiles each block of a tiled kernel takes, and in which order.
#pragma once

#include "cuda/experts.cuh"

namespace ffk::hopper {

struct TileOrder {
    uint32_t token_tiles, row_tiles; // With experts, the token tiles are those of the work list.
    uint32_t tile_outputs;
    // A dense batch is shared out evenly, because TMA is slow to fill a box with zeros. The rest of
    // a stage holds leftovers, whose sums are dropped.
    uint32_t tokens, tile_tokens;
    // The blocks of a cluster that take the same weights, 1 or 2. Their tiles count as one above.
    uint32_t sharers;
};

// The rows of x that a work list picks from.
struct GatherSource {
    const char *data;
    uint32_t pitch, row_bytes;
};

struct Tile {
    ffk_tile entry; // That of a dense layer has its tokens, and expert 0.
    unsigned first_output;
};

// The blocks that run at once take the tiles of a few experts, so that what they read between them
// stays in L2. Past the last, tiles are empty.
FFK_DEVICE Tile listed_tile_at(const TileOrder &order, const ffk_work_list &work, unsigned index) {
    return {load_listed_tile(work.list, index / order.row_tiles),
            index % order.row_tiles * order.tile_outputs};
}

// For the same reason they take a patch of 8 token tiles by 16 or so row tiles.
FFK_DEVICE Tile dense_tile_at(const TileOrder &order, unsigned index) {
    constexpr unsigned kPatch = 8;
    const unsigned patch = index / (kPatch * order.row_tiles),
                   inside = index % (kPatch * order.row_tiles);
    const unsigned height = min(kPatch, order.token_tiles - patch * kPatch);
    const unsigned place = (patch * kPatch + inside % height) * order.sharers;
    const unsigned first = (place + (blockIdx.x & (order.sharers - 1))) * order.tile_tokens;
    const unsigned tokens = min(order.tile_tokens, order.tokens - first);
    return {{0, static_cast<int>(first), static_cast<int>(tokens), 0},
            inside / height * order.tile_outputs};
}

// Calls visit(tile) for each of this block's tiles. In a work list, kAhead looks the next tile up
// while this one runs, at the price of five registers. ptxas must see that the loop is uniform, or
// it keeps the rings' cursors and wgmma's descriptors in vector registers.
template <bool kAhead, class Visit>
FFK_DEVICE void visit_tiles(const TileOrder &order, const ffk_work_list &work, bool listed,
                            Visit visit) {
    const unsigned stride = gridDim.y * gridDim.z;
    unsigned index = blockIdx.z * gridDim.y + blockIdx.y;
    Tile next = listed ? listed_tile_at(order, work, index) : Tile{};
    while (listed ? uniform(next.entry.rows) > 0 : index < order.token_tiles * order.row_tiles) {
        const Tile tile = listed ? next : dense_tile_at(order, index);
        index += stride;
        if (kAhead)
            next = listed ? listed_tile_at(order, work, index) : Tile{};
        visit(tile);
        if (!kAhead)
            next = listed ? listed_tile_at(order, work, index) : Tile{};
    }
}

} // namespace ffk::hopper
