// What the launchers of the tiled kernels share.
#pragma once

#include <cuda.h>

#include "cuda/hopper/order.cuh"
#include "cuda/launch.cuh"

namespace ffk::hopper {

// A TMA map of `count` 8-bit or 16-bit matrices that lie `stride` bytes apart, or without a count
// of one.
bool encode_map(const ffk_launch &launch, CUtensorMap *map, const ffk_matrix &matrix, int box_rows,
                int64_t count = 0, int64_t stride = 0);

inline TileOrder order_of(const ffk_matmul_step &step) {
    const ffk_epilogue &epilogue = step.projection.epilogue;
    const int64_t tokens = epilogue.y.rows,
                  outputs = step.config.row_tile / (epilogue.gated ? 2 : 1);
    const int64_t sharers = ffk_max(step.config.cluster, 1);
    const int64_t token_tiles = step.projection.experts > 0
                                    ? step.work.list.length
                                    : ffk_ceil_div(tokens, step.config.token_tile * sharers);
    return {static_cast<uint32_t>(token_tiles),
            static_cast<uint32_t>(ffk_ceil_div(epilogue.y.cols, outputs)),
            static_cast<uint32_t>(outputs),
            static_cast<uint32_t>(tokens),
            static_cast<uint32_t>(ffk_ceil_div(tokens, token_tiles * sharers)),
            static_cast<uint32_t>(sharers)};
}

inline GatherSource gather_source(const ffk_matrix &x) {
    return {static_cast<const char *>(x.data), static_cast<uint32_t>(x.row_bytes),
            static_cast<uint32_t>(ffk_bytes_of(x.type, x.cols))};
}

} // namespace ffk::hopper
