// Finds and launches an instantiation of the streaming kernel.
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"
#include "cuda/streaming/table.cuh"

namespace ffk::streaming {
namespace {

Args::Scales scales_of(const ffk_grid &upper, const ffk_grid &lower) {
    if (upper.type == FFK_TYPE_NONE)
        return {};
    const int bytes = value_bytes(upper.type);
    return {{static_cast<const char *>(upper.data), static_cast<const char *>(lower.data)},
            static_cast<uint32_t>(upper.row_stride * bytes),
            static_cast<uint32_t>(upper.col_stride * bytes),
            static_cast<uint32_t>(upper.row_offset),
            static_cast<uint32_t>(upper.col_offset),
            shift_of(upper.block_rows),
            shift_of(upper.block_cols),
            upper.type,
            bytes};
}

// Whole steps read in multiples of 16 bytes, so they must stop short of a row that ends between
// two.
uint32_t whole_cols(const ffk_matrix &upper, const ffk_matrix &lower, int step_cols) {
    const bool ragged =
        (ffk_bytes_of(upper.type, upper.cols) | upper.row_bytes | lower.row_bytes) % 16 != 0;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no block has more than 128 bytes a value.
    return static_cast<uint32_t>((upper.cols - ragged) / step_cols * step_cols);
}

Args args_of(const ffk_matmul_step &step) {
    const ffk_projection &projection = step.projection;
    const ffk_config &config = step.config;
    const ffk_epilogue &epilogue = projection.epilogue;
    const ffk_matrix &x = projection.input.x, &y = epilogue.y, &upper = projection.weights[FFK_UP];
    const int lower_side = epilogue.gated ? FFK_GATE : FFK_UP;
    const ffk_matrix &lower = projection.weights[lower_side];
    return {{static_cast<const char *>(upper.data), static_cast<const char *>(lower.data)},
            {static_cast<uint32_t>(upper.row_bytes), static_cast<uint32_t>(lower.row_bytes)},
            static_cast<char *>(y.data),
            y.row_bytes,
            static_cast<const char *>(x.data),
            static_cast<uint32_t>(x.row_bytes),
            static_cast<uint32_t>(upper.rows),
            static_cast<uint32_t>(upper.cols),
            static_cast<uint32_t>(x.rows),
            FFK_STREAMING_ROWS / (epilogue.gated ? 2u : 1u),
            whole_cols(upper, lower, ffk_streaming_step_cols(upper.type)),
            static_cast<uint32_t>(config.ahead),
            config.cluster > 0 ? shift_of(config.cluster) : 0,
            y.type,
            epilogue.gated,
            projection.constant_weights,
            is_simple(epilogue, true),
            epilogue.residual.type != FFK_TYPE_NONE,
            scales_of(upper.scales, lower.scales),
            projection.experts > 0 ? step.work : ffk_work_list{},
            {projection.banks[FFK_UP], projection.banks[lower_side]},
            projection.input,
            epilogue};
}

cudaError_t launch_instance(const ffk_launch &launch, const ffk_matmul_step &step,
                            const Instance &instance) {
    const ffk_config &config = step.config;
    const Args args = args_of(step);
    // A block past the last tile writes nothing.
    const int64_t row_tiles = ffk_ceil_div(args.rows, args.tile_outputs);
    const dim3 grid =
        step.projection.experts > 0
            ? spread_grid(row_tiles, args.work.list.length)
            : spread_grid(ffk_ceil_div(args.tokens, config.token_tile) << args.cluster_shift,
                          row_tiles);
    const Shape shape = {grid, static_cast<unsigned>(config.split) * kWarpSize,
                         static_cast<size_t>(config.split) * instance.warp_bytes,
                         1u << args.cluster_shift};
    return launch_kernel(instance.function, launch, shape, args);
}

} // namespace
} // namespace ffk::streaming

cudaError_t ffk_launch_streaming(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::streaming;
    const ffk_projection &projection = step->projection;
    const ffk_config &config = step->config;
    const ffk_type type = projection.weights[FFK_UP].type;
    const ffk_streaming_variant wanted = {type,          projection.input.x.type,
                                          config.loader, config.token_tile,
                                          config.depth,  projection.experts > 0};
    const Instance instance = ffk_is_float(type)   ? float_instance(wanted)
                              : ffk_is_block(type) ? block_instance(wanted)
                                                   : byte_instance(wanted);
    return instance.function != nullptr ? launch_instance(*launch, *step, instance)
                                        : cudaErrorInvalidDeviceFunction;
}
