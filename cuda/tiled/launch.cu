// The instantiations of the tiled kernel, and their launch.
#include "cuda/epilogue.cuh"
#include "cuda/hopper/launch.cuh"
#include "cuda/tiled/kernel.cuh"

namespace ffk::tiled {
namespace {

struct Variant {
    int token_tile, row_tile;
    void (*bf16[2])(Args), (*f16[2])(Args); // Without and with a work list.
};

template <int kTokens, int kRows> constexpr Variant variant() {
    return {kTokens,
            kRows,
            {kernel<true, kTokens, kRows, false>, kernel<true, kTokens, kRows, true>},
            {kernel<false, kTokens, kRows, false>, kernel<false, kTokens, kRows, true>}};
}

#define FFK_ROW(tokens, rows) variant<tokens, rows>(),
constexpr Variant kVariants[] = {FFK_TILED_VARIANTS(FFK_ROW)};
#undef FFK_ROW

bool fill_args(const ffk_launch &launch, const ffk_matmul_step &step, Args &args) {
    const ffk_projection &projection = step.projection;
    const ffk_epilogue &epilogue = projection.epilogue;
    const ffk_matrix &x = projection.input.x;
    const ffk_config &config = step.config;
    const bool listed = projection.experts > 0;
    args.order = hopper::order_of(step);
    args.stage_count = static_cast<uint32_t>(ffk_ceil_div(x.cols, kStageCols));
    args.split = config.split;
    args.rank_stages = static_cast<uint32_t>(ffk_ceil_div(args.stage_count, config.split));
    args.depth = config.depth;
    args.constant_weights = projection.constant_weights;
    args.simple_epilogue = is_simple(epilogue);
    // The tensor cores truncate their sums, which only a 16-bit y is too coarse to show.
    args.starts_from_residual = is_simple(epilogue, true) && !epilogue.gated && config.split == 1 &&
                                value_bytes(epilogue.residual.type) == 2 &&
                                value_bytes(epilogue.y.type) == 2 &&
                                x.scales.type == FFK_TYPE_NONE &&
                                has_whole_pieces(epilogue.residual) && has_whole_pieces(epilogue.y);
    args.direct = args.starts_from_residual ||
                  (args.simple_epilogue && config.split == 1 && has_whole_pieces(epilogue.y));
    args.token_factors = static_cast<const float *>(x.scales.data);
    args.epilogue = epilogue;
    args.work = listed ? step.work : ffk_work_list{};
    args.x_rows = hopper::gather_source(x);
    const auto encode_weights = [&](CUtensorMap *map, int side) {
        return hopper::encode_map(launch, map, projection.weights[side], config.row_tile / 2,
                                  projection.experts, projection.banks[side].stride.weights);
    };
    return (listed ||
            hopper::encode_map(launch, &args.x, x, static_cast<int>(args.order.tile_tokens))) &&
           encode_weights(&args.weights[0], FFK_UP) &&
           encode_weights(&args.weights[1], epilogue.gated ? FFK_GATE : FFK_UP);
}

} // namespace
} // namespace ffk::tiled

cudaError_t ffk::tiled::load(int shared_bytes, bool *present) {
    cudaFuncAttributes attributes;
    cudaError_t error = cudaFuncGetAttributes(&attributes, kVariants[0].bf16[0]);
    *present = error == cudaSuccess && attributes.sharedSizeBytes > 0;
    for (const Variant &variant : kVariants)
        for (const auto function :
             {variant.bf16[0], variant.bf16[1], variant.f16[0], variant.f16[1]})
            if (error == cudaSuccess && *present)
                error = cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             shared_bytes - FFK_RING_BARRIER_BYTES);
    return error;
}

cudaError_t ffk_launch_tiled(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::tiled;
    const ffk_config &config = step->config;
    Args args;
    if (!fill_args(*launch, *step, args))
        return cudaErrorInvalidValue;
    const int64_t tiles = int64_t{args.order.token_tiles} * args.order.row_tiles;
    const ffk::Shape shape = {
        ffk::spread_grid(config.split, args.direct && config.one_tile == 0
                                           ? ffk_min(tiles, launch->processors)
                                           : tiles),
        static_cast<unsigned>(block_threads(config.token_tile)),
        static_cast<size_t>(ffk_tiled_shared_bytes(&config) - FFK_RING_BARRIER_BYTES),
        static_cast<unsigned>(config.split)};
    const bool bf16 = step->projection.weights[FFK_UP].type == FFK_TYPE_BF16;
    for (const Variant &variant : kVariants)
        if (variant.token_tile == config.token_tile && variant.row_tile == config.row_tile)
            return ffk::launch_kernel(
                (bf16 ? variant.bf16 : variant.f16)[step->projection.experts > 0], *launch, shape,
                args);
    return cudaErrorInvalidDeviceFunction;
}
