/* cuBLASLt, opened only when a plan needs it: that takes a second, and it may not be installed. */
#ifndef FFK_HOST_GPU_CUBLASLT_H
#define FFK_HOST_GPU_CUBLASLT_H

#include <cublasLt.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/step.h"
#include "host/gpu/binding.h"

#define FFK_CUBLASLT_FUNCTIONS(X)                                                                  \
    X(Create)                                                                                      \
    X(Destroy)                                                                                     \
    X(GetStatusName)                                                                               \
    X(MatmulDescInit_internal)                                                                     \
    X(MatmulDescSetAttribute)                                                                      \
    X(MatrixLayoutInit_internal)                                                                   \
    X(MatmulPreferenceInit_internal)                                                               \
    X(MatmulPreferenceSetAttribute)                                                                \
    X(MatmulAlgoGetHeuristic)                                                                      \
    X(Matmul)

typedef struct ffk_cublaslt {
    pthread_mutex_t opening;
    atomic_bool tried;
    cublasLtHandle_t handle; /* NULL unless it was opened. Threads may share it. */
#define FFK_CUBLASLT_POINTER(name)                                                                 \
    __typeof__(cublasLt##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FFK_CUBLASLT_FUNCTIONS(FFK_CUBLASLT_POINTER)
#undef FFK_CUBLASLT_POINTER
} ffk_cublaslt;

void ffk_cublaslt_init(ffk_cublaslt *lt);
void ffk_cublaslt_close(ffk_cublaslt *lt);

/* Only the first call does anything. */
bool ffk_cublaslt_open(ffk_cublaslt *lt, const ffk_gpu_binding *binding);

/* y = x * weights^T, with the config and the scratch of `step`. x and the weights have one type.
 * int8 gives int32. e4m3 has either no scales, or f32 blocks of 1 x 128 whose tokens are contiguous
 * on x and of 128 x 128 on the weights. */
ffk_status ffk_cublaslt_matmul(const ffk_cublaslt *lt, cudaStream_t stream, const ffk_matrix *x,
                               const ffk_matrix *weights, const ffk_matrix *y,
                               const ffk_matmul_step *step);

#endif
