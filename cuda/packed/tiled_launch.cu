// The launch of the packed tiled kernel.
#include "cuda/packed/output.cuh"
#include "cuda/packed/tiled_args.cuh"

namespace ffk::packed {
namespace {

TiledKernel kernel_for(const ffk_matrix &weights, int token_tile) {
#define FFK_CASE(tokens, ...)                                                                      \
    if (token_tile == (tokens))                                                                    \
        return tiled_kernel_for<tokens>(weights);
    FFK_PACKED_TILED_VARIANTS(FFK_CASE)
#undef FFK_CASE
    return nullptr;
}

} // namespace
} // namespace ffk::packed

cudaError_t ffk_launch_packed_tiled(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk;
    using namespace ffk::packed;
    const ffk_projection &projection = step->projection;
    const ffk_config &config = step->config;
    const ffk_matrix &weights = projection.weights[FFK_UP];
    const int warpgroups = config.row_tile / FFK_WARPGROUP_ROWS;
    TiledArgs args;
    args.product = args_of(*step);
    args.order = hopper::order_of(*step);
    args.warpgroups = warpgroups;
    args.depth = config.depth;
    args.x_depth = config.x_depth;
    args.chunk = chunk_of(*step);
    for (int rank = 0; rank <= FFK_PACKED_TILED_MAX_SPLIT; rank++)
        args.first_steps[rank] = args.product.steps * std::min(rank, config.split) / config.split;
    args.transposes = can_write_transposed(projection.epilogue);
    args.x_rows = hopper::gather_source(projection.input.x);
    if (!args.product.listed && !hopper::encode_map(*launch, &args.x_map, projection.input.x,
                                                    static_cast<int>(args.order.tile_tokens)))
        return cudaErrorInvalidValue;

    const int64_t tiles = int64_t{args.order.token_tiles} * args.order.row_tiles;
    const int64_t blocks = config.one_tile != 0
                               ? tiles
                               : ffk_min(tiles, int64_t{launch->processors} * config.resident);
    const Shape shape = {
        spread_grid(config.split, blocks),
        static_cast<unsigned>(
            kWarpSize *
            ffk_packed_tiled_warps(ffk_packed_tiled_variant_for(config.token_tile), warpgroups)),
        static_cast<size_t>(ffk_packed_tiled_shared_bytes(ffk_window_bytes(&weights), &config) -
                            2 * FFK_RING_BARRIER_BYTES),
        static_cast<unsigned>(config.split)};
    return launch_with_shared(kernel_for(weights, config.token_tile), *launch, shape, args);
}
