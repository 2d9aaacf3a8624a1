// The instantiations of the tiled kernel, which host/plan/tiled.c knows, and their launch.
#include <cudaTypedefs.h>

#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"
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

constexpr Variant kVariants[] = {
    variant<64, 32>(),  variant<64, 64>(),  variant<64, 128>(),  variant<64, 256>(),
    variant<128, 32>(), variant<128, 64>(), variant<128, 128>(), variant<128, 256>(),
};

// A map of `count` matrices that lie `stride` bytes apart, or without a count of one alone.
bool encode_map(const ffk_launch &launch, CUtensorMap *map, const ffk_matrix &matrix, int box_rows,
                int64_t count = 0, int64_t stride = 0) {
    const cuuint64_t size[3] = {static_cast<cuuint64_t>(matrix.cols),
                                static_cast<cuuint64_t>(matrix.rows),
                                static_cast<cuuint64_t>(count)};
    const cuuint64_t pitches[2] = {static_cast<cuuint64_t>(matrix.row_bytes),
                                   static_cast<cuuint64_t>(count > 1 ? stride : matrix.row_bytes)};
    const cuuint32_t box[3] = {kStageCols, static_cast<cuuint32_t>(box_rows), 1},
                     dense[3] = {1, 1, 1};
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(launch.encode_map)(
               map, CU_TENSOR_MAP_DATA_TYPE_UINT16, count > 0 ? 3 : 2, matrix.data, size, pitches,
               box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

bool fill_args(const ffk_launch &launch, const ffk_matmul_step &step, Args &args) {
    const ffk_projection &projection = step.projection;
    const ffk_epilogue &epilogue = projection.epilogue;
    const ffk_matrix &x = projection.input.x;
    const ffk_config &config = step.config;
    args.tile_outputs = config.row_tile / (epilogue.gated ? 2 : 1);
    const bool listed = projection.experts > 0;
    args.token_tiles = static_cast<uint32_t>(listed ? step.work.list.length
                                                    : ffk_ceil_div(x.rows, config.token_tile));
    args.tile_tokens = static_cast<uint32_t>(ffk_ceil_div(x.rows, args.token_tiles));
    args.row_tiles = static_cast<uint32_t>(ffk_ceil_div(epilogue.y.cols, args.tile_outputs));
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
    args.x_data = static_cast<const char *>(x.data);
    args.x_pitch = static_cast<uint32_t>(x.row_bytes);
    args.x_bytes = static_cast<uint32_t>(ffk_bytes_of(x.type, x.cols));
    const auto encode_weights = [&](CUtensorMap *map, int side) {
        return encode_map(launch, map, projection.weights[side], config.row_tile / 2,
                          projection.experts, projection.banks[side].stride.weights);
    };
    return (listed || encode_map(launch, &args.x, x, static_cast<int>(args.tile_tokens))) &&
           encode_weights(&args.weights[0], FFK_UP) &&
           encode_weights(&args.weights[1], epilogue.gated ? FFK_GATE : FFK_UP);
}

} // namespace
} // namespace ffk::tiled

cudaError_t ffk_cuda_load_tiled(int shared_bytes, void **encode_map) {
    using namespace ffk::tiled;
    cudaFuncAttributes attributes;
    *encode_map = nullptr;
    cudaError_t error = cudaFuncGetAttributes(&attributes, kVariants[0].bf16[0]);
    if (error != cudaSuccess || attributes.sharedSizeBytes == 0)
        return error;
    for (const Variant &variant : kVariants)
        for (const auto function :
             {variant.bf16[0], variant.bf16[1], variant.f16[0], variant.f16[1]})
            if (error == cudaSuccess)
                error = cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             shared_bytes -
                                                 static_cast<int>(attributes.sharedSizeBytes));
    if (error != cudaSuccess)
        return error;
    return cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", encode_map, 12000,
                                            cudaEnableDefault);
}

cudaError_t ffk_launch_tiled(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::tiled;
    const ffk_config &config = step->config;
    Args args;
    if (!fill_args(*launch, *step, args))
        return cudaErrorInvalidValue;
    const int64_t tiles = int64_t{args.token_tiles} * args.row_tiles;
    const ffk::Shape shape = {
        ffk::spread_grid(config.split, args.direct && config.one_tile == 0
                                           ? ffk_min(tiles, launch->processors)
                                           : tiles),
        static_cast<unsigned>(block_threads(config.token_tile)),
        static_cast<size_t>(ffk_tiled_shared_bytes(&config) - FFK_TILED_BARRIER_BYTES),
        static_cast<unsigned>(config.split)};
    const bool bf16 = step->projection.weights[FFK_UP].type == FFK_TYPE_BF16;
    for (const Variant &variant : kVariants)
        if (variant.token_tile == config.token_tile && variant.row_tile == config.row_tile)
            return ffk::launch_kernel(
                (bf16 ? variant.bf16 : variant.f16)[step->projection.experts > 0], *launch, shape,
                args);
    return cudaErrorInvalidDeviceFunction;
}
