// What a launch of the packed tiled kernel is told.
#pragma once

#include "cuda/hopper/launch.cuh"
#include "cuda/packed/args.cuh"

namespace ffk::packed {

constexpr int kWarpgroupThreads = 128;

struct TiledArgs {
    CUtensorMap x_map; // Of a dense layer; a work list gathers x_rows.
    hopper::TileOrder order;
    uint32_t warpgroups, depth, x_depth;
    Chunk chunk;
    uint32_t first_steps[FFK_PACKED_TILED_MAX_SPLIT + 1]; // Of each rank of the cluster; the end.
    bool transposes;                                      // See can_write_transposed().
    hopper::GatherSource x_rows;
    Args product;
};

using TiledKernel = void (*)(TiledArgs);

// The variants are instantiated in several files, so that they compile in parallel.
template <int kTokens> TiledKernel tiled_kernel_for(const ffk_matrix &weights);

} // namespace ffk::packed
