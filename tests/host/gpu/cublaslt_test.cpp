// The int8 GEMV against the int32 sums of cuBLASLt.
#include "tests/host/gpu/runtime.h"
#include "tests/support/fixture.h"
#include "tests/support/standalone.h"

#include <cublasLt.h>
#include <dlfcn.h>

namespace ffk_test {
namespace {

// Opened here and not linked, so that other tests see ffk do without it.
void *find_in_cublaslt(const char *function) {
    static void *const library = [] {
        const std::string name = text("libcublasLt.so.%d", CUBLAS_VER_MAJOR);
        void *found = dlopen(name.c_str(), RTLD_NOW);
        return found ? found : dlopen((FFK_CUDA_LIBRARY_DIR "/" + name).c_str(), RTLD_NOW);
    }();
    void *address = library ? dlsym(library, function) : nullptr;
    if (!address)
        throw std::runtime_error(text("cannot find %s in libcublasLt", function));
    return address;
}

void require_cublas(cublasStatus_t status, const char *function) {
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(text("%s failed with status %d", function, status));
}

#define CUBLAS(function, ...)                                                                      \
    require_cublas(                                                                                \
        reinterpret_cast<decltype(&function)>(find_in_cublaslt(#function))(__VA_ARGS__),           \
        #function)

// cuBLASLt is column-major, so it sees every matrix transposed and computes weights * x^T.
Matrix cublaslt_sums(const Device &device, cublasLtHandle_t handle, const Matrix &x,
                     const Matrix &weights) {
    const PlacedMatrix a(device, weights), b(device, x);
    const PlacedMatrix sums(device, Matrix(I32, x.rows, weights.rows));
    const Buffer workspace(device, 4 << 20);
    const cublasOperation_t transpose = CUBLAS_OP_T;
    const int32_t one = 1, zero = 0;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t a_layout, b_layout, sums_layout;
    CUBLAS(cublasLtMatmulDescCreate, &product, CUBLAS_COMPUTE_32I, CUDA_R_32I);
    CUBLAS(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
           sizeof transpose);
    CUBLAS(cublasLtMatrixLayoutCreate, &a_layout, CUDA_R_8I, x.cols, weights.rows, x.cols);
    CUBLAS(cublasLtMatrixLayoutCreate, &b_layout, CUDA_R_8I, x.cols, x.rows, x.cols);
    CUBLAS(cublasLtMatrixLayoutCreate, &sums_layout, CUDA_R_32I, weights.rows, x.rows,
           weights.rows);
    CUBLAS(cublasLtMatmul, handle, product, &one, a.view.data, a_layout, b.view.data, b_layout,
           &zero, sums.view.data, sums_layout, sums.view.data, sums_layout, nullptr,
           workspace.data(), workspace.size(), native_stream(device));
    for (cublasLtMatrixLayout_t layout : {a_layout, b_layout, sums_layout})
        CUBLAS(cublasLtMatrixLayoutDestroy, layout);
    CUBLAS(cublasLtMatmulDescDestroy, product);
    return sums.read();
}

FFK_GPU_SUITE(Int8GemvAgainstCublasLt);

TEST_P(Int8GemvAgainstCublasLt, ModelSizesInEachScaleModeAndOutputType) {
    require_cuda(cudaSetDevice(0));
    cublasLtHandle_t handle;
    CUBLAS(cublasLtCreate, &handle);
    EXPECT_TRUE(gemv_matches_at_model_sizes(device, [&](const Matrix &x, const Matrix &weights) {
        return cublaslt_sums(device, handle, x, weights);
    }));
    CUBLAS(cublasLtDestroy, handle);
}

} // namespace
} // namespace ffk_test
