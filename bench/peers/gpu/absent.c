/* Stands in for this folder in a build without CUDA, where no suite asks for these peers. */
#include "bench/peers/gpu/gemm.h"
#include "bench/peers/gpu/kernels.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

ffk_status bench_gpu_glue(const bench_rig *rig, const bench_glue *glue) {
    return FFK_ERROR_UNSUPPORTED;
}

ffk_status bench_gpu_dp4a(const bench_rig *rig, const bench_dp4a *args, bool dependent) {
    return FFK_ERROR_UNSUPPORTED;
}

ffk_status bench_gemm_choose(bench_rig *rig, const bench_product *product,
                             const bench_operands *first, const bench_pool *pool,
                             const bench_gemm **gemm) {
    return FFK_ERROR_UNSUPPORTED;
}

ffk_status bench_gemm_run(const bench_rig *rig, const bench_gemm *gemm,
                          const bench_operands *operands) {
    return FFK_ERROR_UNSUPPORTED;
}

const char *bench_gemm_name(const bench_gemm *gemm) {
    return "";
}

void bench_cublaslt_close(struct bench_cublaslt *cublaslt) {}
