// Finds and launches an instantiation of the streaming kernel.
#include "cuda/launch.cuh"
#include "cuda/streaming/table.cuh"

namespace ffk::streaming {
namespace {

const Variant *variants_of(ffk_type weights) {
    static const Variant kNone = {};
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
        return &kNone;
    }
}

Shape shape_of(const ffk_projection &projection, const ffk_config &config) {
    const int outputs = FFK_STREAMING_ROWS / (projection.epilogue.gated ? 2 : 1);
    const int64_t tiles = ffk_ceil_div(projection.weights[FFK_UP].rows, outputs);
    // Past the limit of y the tiles go on in z. A block past the last tile writes nothing.
    const int64_t layers = ffk_ceil_div(tiles, grid_extent(tiles));
    return {dim3(static_cast<unsigned>(ffk_ceil_div(projection.input.x.rows, config.token_tile)),
                 static_cast<unsigned>(ffk_ceil_div(tiles, layers)), static_cast<unsigned>(layers)),
            dim3(static_cast<unsigned>(config.split) * 32),
            sizeof(float) * config.split * config.token_tile * (FFK_STREAMING_ROWS + 1)};
}

} // namespace
} // namespace ffk::streaming

cudaError_t ffk_launch_streaming(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::streaming;
    const ffk_projection &projection = step->projection;
    const ffk_config &config = step->config;
    for (const Variant *variant = variants_of(projection.weights[FFK_UP].type);
         variant->x_type != FFK_TYPE_NONE; variant++)
        if (variant->x_type == projection.input.x.type && variant->loader == config.loader &&
            variant->token_tile == config.token_tile && variant->depth == config.depth)
            return ffk::launch_kernel(variant->function, *launch, shape_of(projection, config),
                                      projection);
    return cudaErrorInvalidDeviceFunction;
}
