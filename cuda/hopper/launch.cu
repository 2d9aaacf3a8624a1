#include "cuda/hopper/launch.cuh"

#include <cudaTypedefs.h>

bool ffk::hopper::encode_map(const ffk_launch &launch, CUtensorMap *map, const ffk_matrix &matrix,
                             int box_rows, int64_t count, int64_t stride) {
    const cuuint64_t size[3] = {static_cast<cuuint64_t>(matrix.cols),
                                static_cast<cuuint64_t>(matrix.rows),
                                static_cast<cuuint64_t>(count)};
    const cuuint64_t pitches[2] = {static_cast<cuuint64_t>(matrix.row_bytes),
                                   static_cast<cuuint64_t>(count > 1 ? stride : matrix.row_bytes)};
    const cuuint32_t box[3] = {FFK_SWIZZLE_COLS, static_cast<cuuint32_t>(box_rows), 1},
                     dense[3] = {1, 1, 1};
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(launch.encode_map)(
               map, CU_TENSOR_MAP_DATA_TYPE_UINT16, count > 0 ? 3 : 2, matrix.data, size, pitches,
               box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

cudaError_t ffk_cuda_load_tiled(int shared_bytes, void **encode_map) {
    bool present = false;
    *encode_map = nullptr;
    const cudaError_t error = ffk::tiled::load(shared_bytes, &present);
    if (error != cudaSuccess || !present)
        return error;
    return cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", encode_map, 12000,
                                            cudaEnableDefault);
}
