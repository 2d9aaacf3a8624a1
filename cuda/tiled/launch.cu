// The launch of the tiled kernel.
#include "cuda/epilogue.cuh"
#include "cuda/hopper/launch.cuh"
#include "cuda/tiled/tile.cuh"

namespace ffk::tiled {
namespace {

Kernel kernel_for(ffk_type type, const ffk_config &config, bool listed) {
    switch (type) {
    case FFK_TYPE_BF16:
        return tiled::kernel_for<FFK_TYPE_BF16>(config, listed);
    case FFK_TYPE_F16:
        return tiled::kernel_for<FFK_TYPE_F16>(config, listed);
    case FFK_TYPE_E4M3:
        return tiled::kernel_for<FFK_TYPE_E4M3>(config, listed);
    case FFK_TYPE_I8:
        return tiled::kernel_for<FFK_TYPE_I8>(config, listed);
    default:
        return nullptr;
    }
}

uint32_t pitch_of(const ffk_grid &grid, int64_t block, int64_t stride) {
    return block == FFK_BLOCK_WHOLE ? 0 : static_cast<uint32_t>(stride * value_bytes(grid.type));
}

Scales scales_of(const ffk_projection &projection) {
    const ffk_grid &x = projection.input.x.scales;
    Scales scales = {static_cast<const char *>(x.data), pitch_of(x, x.block_rows, x.row_stride),
                     pitch_of(x, x.block_cols, x.col_stride)};
    for (int half = 0; half < 2; half++) {
        const int side = projection.epilogue.gated ? half : FFK_UP;
        const ffk_grid &grid = projection.weights[side].scales;
        scales.weights[half] = {static_cast<const char *>(grid.data),
                                pitch_of(grid, grid.block_rows, grid.row_stride),
                                pitch_of(grid, grid.block_cols, grid.col_stride),
                                static_cast<uint32_t>(grid.row_offset),
                                shift_of(grid.block_rows),
                                grid.type,
                                projection.banks[side]};
        scales.whole_rows = grid.block_cols == FFK_BLOCK_WHOLE;
    }
    return scales;
}

bool fill_args(const ffk_launch &launch, const ffk_matmul_step &step, Args &args) {
    const ffk_projection &projection = step.projection;
    const ffk_epilogue &epilogue = projection.epilogue;
    const ffk_matrix &x = projection.input.x;
    const ffk_config &config = step.config;
    const bool listed = projection.experts > 0, bytes = value_bytes(x.type) == 1;
    args.order = hopper::order_of(step);
    args.stage_count = static_cast<uint32_t>(ffk_ceil_div(ffk_bytes_of(x.type, x.cols), kRowBytes));
    args.split = config.split;
    args.rank_stages = static_cast<uint32_t>(ffk_ceil_div(args.stage_count, config.split));
    args.depth = config.depth;
    args.constant_weights = projection.constant_weights;
    args.simple_epilogue = is_simple(epilogue);
    // The tensor cores truncate their sums, which only a 16-bit y is too coarse to show.
    args.adds_residual = is_simple(epilogue, true) && !epilogue.gated && config.split == 1 &&
                         value_bytes(epilogue.residual.type) == 2 &&
                         value_bytes(epilogue.y.type) == 2 &&
                         (bytes || x.scales.type == FFK_TYPE_NONE) &&
                         has_whole_pieces(epilogue.residual) && has_whole_pieces(epilogue.y);
    args.direct = args.adds_residual ||
                  (args.simple_epilogue && config.split == 1 && has_whole_pieces(epilogue.y));
    args.boxed = args.direct && !listed && value_bytes(epilogue.y.type) == 2 &&
                 ffk_tiled_box_bytes(config.token_tile, config.row_tile) > 0 &&
                 ffk_tma_takes_pitch(epilogue.y.row_bytes);
    args.barriers_at = ffk_tiled_shared_bytes(x.type, &config) - 2 * FFK_RING_BARRIER_BYTES;
    args.token_factors = bytes ? nullptr : static_cast<const float *>(x.scales.data);
    args.scales = bytes ? scales_of(projection) : Scales{};
    args.epilogue = epilogue;
    args.work = listed ? step.work : ffk_work_list{};
    args.x_rows = hopper::gather_source(x);
    const auto encode_weights = [&](CUtensorMap *map, int side) {
        return hopper::encode_map(launch, map, projection.weights[side], config.row_tile / 2,
                                  projection.experts, projection.banks[side].stride.weights);
    };
    return (listed ||
            hopper::encode_map(launch, &args.x, x, static_cast<int>(args.order.tile_tokens))) &&
           (!args.boxed || hopper::encode_map(launch, &args.y, epilogue.y, kWarpTokens)) &&
           encode_weights(&args.weights[0], FFK_UP) &&
           encode_weights(&args.weights[1], epilogue.gated ? FFK_GATE : FFK_UP);
}

} // namespace
} // namespace ffk::tiled

cudaError_t ffk_launch_tiled(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::tiled;
    const ffk_config &config = step->config;
    const ffk_type type = step->projection.weights[FFK_UP].type;
    Args args;
    if (!fill_args(*launch, *step, args))
        return cudaErrorInvalidValue;
    const int64_t tiles = int64_t{args.order.token_tiles} * args.order.row_tiles;
    const unsigned cluster = args.split * args.order.sharers;
    const ffk::Shape shape = {
        ffk::spread_grid(cluster, args.direct && config.one_tile == 0
                                      ? ffk_min(tiles, launch->processors / args.order.sharers)
                                      : tiles),
        static_cast<unsigned>(block_threads(type, config.token_tile, config.row_tile)),
        args.barriers_at + FFK_RING_BARRIER_BYTES, cluster};
    return launch_with_shared(kernel_for(type, config, step->projection.experts > 0), *launch,
                              shape, args);
}
