// Finds and launches an instantiation of the streaming kernel.
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"
#include "cuda/streaming/table.cuh"

namespace ffk::streaming {
namespace {

const Variant *variants_of(ffk_type weights) {
    switch (weights) {
    case FFK_TYPE_BF16:
        return kBf16Variants;
    case FFK_TYPE_F16:
        return kF16Variants;
    case FFK_TYPE_F32:
        return kF32Variants;
    case FFK_TYPE_E4M3:
        return kE4m3Variants;
    case FFK_TYPE_I8:
        return kI8Variants;
    default:
        return block_variants(weights);
    }
}

// A whole block is FFK_BLOCK_WHOLE long, and rows and columns are below 2^31.
uint32_t shift_of(int64_t block) {
    return std::min(__builtin_ctzll(block), 31);
}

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
    return static_cast<uint32_t>((upper.cols - ragged) / step_cols * step_cols);
}

Args args_of(const ffk_matmul_step &step, const Variant &variant) {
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
            whole_cols(upper, lower, variant.step_cols),
            static_cast<uint32_t>(config.ahead),
            config.cluster > 0 ? shift_of(config.cluster) : 0,
            y.type,
            epilogue.gated,
            projection.constant_weights,
            is_simple(epilogue, true),
            epilogue.residual.type != FFK_TYPE_NONE,
            scales_of(upper.scales, lower.scales),
            variant.listed ? step.work : ffk_work_list{},
            {projection.banks[FFK_UP], projection.banks[lower_side]},
            projection.input,
            epilogue};
}

cudaError_t launch_variant(const ffk_launch &launch, const ffk_matmul_step &step,
                           const Variant &variant) {
    const ffk_config &config = step.config;
    const Args args = args_of(step, variant);
    // A block past the last tile writes nothing.
    const int64_t row_tiles = ffk_ceil_div(args.rows, args.tile_outputs);
    const dim3 grid = variant.listed ? spread_grid(row_tiles, args.work.list.length)
                                     : spread_grid(ffk_ceil_div(args.tokens, config.token_tile)
                                                       << args.cluster_shift,
                                                   row_tiles);
    const Shape shape = {grid, static_cast<unsigned>(config.split) * kWarpSize,
                         static_cast<size_t>(config.split) * variant.warp_bytes,
                         1u << args.cluster_shift};
    return launch_kernel(variant.function, launch, shape, args);
}

} // namespace
} // namespace ffk::streaming

cudaError_t ffk_launch_streaming(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::streaming;
    const ffk_projection &projection = step->projection;
    const ffk_config &config = step->config;
    for (const Variant *variant = variants_of(projection.weights[FFK_UP].type);
         variant != nullptr && variant->x_type != FFK_TYPE_NONE; variant++)
        if (variant->x_type == projection.input.x.type && variant->loader == config.loader &&
            variant->token_tile == config.token_tile && variant->depth == config.depth &&
            variant->listed == (projection.experts > 0))
            return launch_variant(*launch, *step, *variant);
    return cudaErrorInvalidDeviceFunction;
}
