/* cuBLASLt, opened at run time so that the program starts without it. */
#ifndef FFK_BENCH_PEERS_GPU_CUBLASLT_H
#define FFK_BENCH_PEERS_GPU_CUBLASLT_H

#include "bench/harness/gpu/runtime.h"

#include <cublasLt.h>

#define BENCH_CUBLASLT_FUNCTIONS(X)                                                                \
    X(Create)                                                                                      \
    X(Destroy)                                                                                     \
    X(GetStatusName)                                                                               \
    X(Matmul)                                                                                      \
    X(MatmulAlgoGetHeuristic)                                                                      \
    X(MatmulDescCreate)                                                                            \
    X(MatmulDescDestroy)                                                                           \
    X(MatmulDescSetAttribute)                                                                      \
    X(MatmulPreferenceCreate)                                                                      \
    X(MatmulPreferenceDestroy)                                                                     \
    X(MatmulPreferenceSetAttribute)                                                                \
    X(MatrixLayoutCreate)                                                                          \
    X(MatrixLayoutDestroy)

/* What NVIDIA advises for Hopper. */
#define BENCH_CUBLASLT_WORKSPACE_BYTES ((size_t)32 << 20)

typedef struct bench_cublaslt {
#define DECLARE(name) __typeof__(cublasLt##name) *(name);
    BENCH_CUBLASLT_FUNCTIONS(DECLARE)
#undef DECLARE
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    void *workspace;
    struct bench_gemm *gemms; /* A list of all that were chosen. */
} bench_cublaslt;

/* Starts from zeros, and may be tried again after a failure. */
ffk_status bench_cublaslt_load(bench_cublaslt *lt);
void bench_cublaslt_unload(bench_cublaslt *lt);

static inline ffk_status bench_cublaslt_status(const bench_cublaslt *lt, cublasStatus_t status,
                                               const char *what) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return FFK_OK;
    return bench_fail(FFK_ERROR_DEVICE, "cublasLt%s: %s", what, lt->GetStatusName(status));
}

#define BENCH_CUBLASLT(lt, name, ...)                                                              \
    BENCH_TRY(bench_cublaslt_status(lt, (lt)->name(__VA_ARGS__), #name))

#endif
