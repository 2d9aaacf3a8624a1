#include "cuda/hopper/launch.cuh"

#include <cudaTypedefs.h>

bool ffk::hopper::encode_map(const ffk_launch &launch, CUtensorMap *map, const ffk_matrix &matrix,
                             int box_rows, int64_t count, int64_t stride) {
    const cuuint64_t size[3] = {static_cast<cuuint64_t>(matrix.cols),
                                static_cast<cuuint64_t>(matrix.rows),
                                static_cast<cuuint64_t>(count)};
    const cuuint64_t pitches[2] = {static_cast<cuuint64_t>(matrix.row_bytes),
                                   static_cast<cuuint64_t>(count > 1 ? stride : matrix.row_bytes)};
    const bool bytes = value_bytes(matrix.type) == 1;
    const cuuint32_t box[3] = {FFK_SWIZZLE_COLS * (bytes ? 2u : 1u),
                               static_cast<cuuint32_t>(box_rows), 1},
                     dense[3] = {1, 1, 1};
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(launch.encode_map)(
               map, bytes ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
               count > 0 ? 3 : 2, matrix.data, size, pitches, box, dense,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

namespace ffk::hopper {
namespace {

// Only the code that has wgmma has its shared memory.
__global__ void witness([[maybe_unused]] uint32_t *address) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    __shared__ uint32_t word;
    *address = shared_address(&word);
#endif
}

} // namespace
} // namespace ffk::hopper

cudaError_t ffk_cuda_load_tiled(void **encode_map) {
    cudaFuncAttributes attributes;
    *encode_map = nullptr;
    const cudaError_t error = cudaFuncGetAttributes(&attributes, ffk::hopper::witness);
    if (error != cudaSuccess || attributes.sharedSizeBytes == 0)
        return error;
    return cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", encode_map, 12000,
                                            cudaEnableDefault);
}
