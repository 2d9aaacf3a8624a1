#include "host/gpu/cublaslt.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>

#include "core/error.h"
#include "core/matrix.h"

#define TEXT_OF(value) #value
#define LIBRARY_NAME(major) "libcublasLt.so." TEXT_OF(major)

void ffk_cublaslt_init(ffk_cublaslt *lt) {
    (void)pthread_mutex_init(&lt->opening, NULL);
}

/* The library itself stays loaded: its kernels may be in the caller's graphs. */
void ffk_cublaslt_close(ffk_cublaslt *lt) {
    if (lt->handle)
        (void)lt->Destroy(lt->handle);
    (void)pthread_mutex_destroy(&lt->opening);
}

/* C has no cast from dlsym()'s result to a function pointer. */
static bool find(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    memcpy(function, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

static bool load(ffk_cublaslt *lt) {
    void *library = dlopen(LIBRARY_NAME(CUBLAS_VER_MAJOR), RTLD_LAZY | RTLD_LOCAL);
    if (!library) /* Toolkits are often not on the loader's path. */
        library =
            dlopen(FFK_CUDA_LIBRARY_DIR "/" LIBRARY_NAME(CUBLAS_VER_MAJOR), RTLD_LAZY | RTLD_LOCAL);
#define FIND(name) &&find(library, "cublasLt" #name, (void *)&lt->name)
    return library FFK_CUBLASLT_FUNCTIONS(FIND);
#undef FIND
}

bool ffk_cublaslt_open(ffk_cublaslt *lt, const ffk_gpu_binding *binding) {
    if (atomic_load(&lt->tried))
        return lt->handle != NULL;
    (void)pthread_mutex_lock(&lt->opening);
    if (!atomic_load(&lt->tried)) {
        ffk_gpu_visit visit;
        const cudaError_t error = ffk_gpu_enter(binding, &visit);
        ffk_gpu_ignore_captures(&visit);
        if (error != cudaSuccess || !load(lt) || lt->Create(&lt->handle) != CUBLAS_STATUS_SUCCESS)
            lt->handle = NULL;
        ffk_gpu_leave(&visit);
        atomic_store(&lt->tried, true);
    }
    (void)pthread_mutex_unlock(&lt->opening);
    return lt->handle != NULL;
}

/* ---- Multiplying. cuBLASLt is column-major, so it is given y^T = weights * x^T. ---------------
 */

#define LT_TRY(call)                                                                               \
    do {                                                                                           \
        const cublasStatus_t tried = (call);                                                       \
        if (tried != CUBLAS_STATUS_SUCCESS)                                                        \
            return tried;                                                                          \
    } while (0)

/* All on the stack, so that a run allocates nothing. */
typedef struct problem {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t weights, x, y;
    cublasLtMatmulPreferenceOpaque_t preference;
} problem;

static cudaDataType data_type(ffk_type type) {
    static const cudaDataType types[] = {
        [FFK_TYPE_F32] = CUDA_R_32F,   [FFK_TYPE_F16] = CUDA_R_16F,
        [FFK_TYPE_BF16] = CUDA_R_16BF, [FFK_TYPE_E4M3] = CUDA_R_8F_E4M3,
        [FFK_TYPE_I8] = CUDA_R_8I,     [FFK_TYPE_I32] = CUDA_R_32I};
    return types[type];
}

static cublasStatus_t attach_block_scales(const ffk_cublaslt *lt, problem *p, const ffk_matrix *x,
                                          const ffk_matrix *weights) {
    const int32_t squares = CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F,
                  groups = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
    cublasLtMatmulDesc_t operation = &p->operation;
    LT_TRY(lt->MatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, &squares,
                                      sizeof squares));
    LT_TRY(lt->MatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, &groups,
                                      sizeof groups));
    LT_TRY(lt->MatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                                      (const void *)&weights->scales.data, sizeof(void *)));
    return lt->MatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                                      (const void *)&x->scales.data, sizeof(void *));
}

static cublasStatus_t lay_out(const ffk_cublaslt *lt, const ffk_matrix *matrix,
                              cublasLtMatrixLayoutOpaque_t *layout) {
    return lt->MatrixLayoutInit_internal(layout, sizeof *layout, data_type(matrix->type),
                                         (uint64_t)matrix->cols, (uint64_t)matrix->rows,
                                         matrix->row_bytes / ffk_bytes_of(matrix->type, 1));
}

static cublasStatus_t prefer(const ffk_cublaslt *lt, problem *p,
                             cublasLtMatmulPreferenceAttributes_t attribute, uint32_t value) {
    return lt->MatmulPreferenceSetAttribute(&p->preference, attribute, &value, sizeof value);
}

/* The heuristic assumes 256 bytes unless it is told the truth. */
static uint32_t alignment_of(const ffk_matrix *matrix) {
    const uint64_t bits = (uintptr_t)matrix->data | (uint64_t)matrix->row_bytes | 256;
    return (uint32_t)(bits & (~bits + 1));
}

static cublasStatus_t pose(const ffk_cublaslt *lt, const ffk_matrix *x, const ffk_matrix *weights,
                           const ffk_matrix *y, uint64_t workspace_bytes, problem *p) {
    const cublasOperation_t transpose = CUBLAS_OP_T;
    const bool integer = y->type == FFK_TYPE_I32;
    LT_TRY(lt->MatmulDescInit_internal(&p->operation, sizeof p->operation,
                                       integer ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                                       integer ? CUDA_R_32I : CUDA_R_32F));
    if (x->scales.type != FFK_TYPE_NONE)
        LT_TRY(attach_block_scales(lt, p, x, weights));
    LT_TRY(lt->MatmulDescSetAttribute(&p->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                                      sizeof transpose));
    LT_TRY(lay_out(lt, weights, &p->weights));
    LT_TRY(lay_out(lt, x, &p->x));
    LT_TRY(lay_out(lt, y, &p->y));
    LT_TRY(lt->MatmulPreferenceInit_internal(&p->preference, sizeof p->preference));
    LT_TRY(lt->MatmulPreferenceSetAttribute(&p->preference,
                                            CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                            &workspace_bytes, sizeof workspace_bytes));
    /* The other schemes add partial sums in the type of y. */
    LT_TRY(prefer(lt, p, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    LT_TRY(prefer(lt, p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(weights)));
    LT_TRY(prefer(lt, p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(x)));
    LT_TRY(prefer(lt, p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(y)));
    return prefer(lt, p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(y));
}

static cublasStatus_t multiply(const ffk_cublaslt *lt, cudaStream_t stream, const ffk_matrix *x,
                               const ffk_matrix *weights, const ffk_matrix *y,
                               const ffk_matmul_step *step) {
    problem p;
    cublasLtMatmulHeuristicResult_t list[FFK_CUBLASLT_ALGORITHMS];
    int found = 0;
    const float float_one = 1;
    const int32_t integer_one = 1, zero = 0; /* The bits of 0.0f too. */
    const void *one = y->type == FFK_TYPE_I32 ? (const void *)&integer_one : &float_one;
    LT_TRY(pose(lt, x, weights, y, step->scratch_bytes, &p));
    LT_TRY(lt->MatmulAlgoGetHeuristic(lt->handle, &p.operation, &p.weights, &p.x, &p.y, &p.y,
                                      &p.preference, step->config.algorithm + 1, list, &found));
    if (found == 0)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    return lt->Matmul(lt->handle, &p.operation, one, weights->data, &p.weights, x->data, &p.x,
                      &zero, y->data, &p.y, y->data, &p.y, &list[found - 1].algo, step->scratch,
                      step->scratch_bytes, stream);
}

ffk_status ffk_cublaslt_matmul(const ffk_cublaslt *lt, cudaStream_t stream, const ffk_matrix *x,
                               const ffk_matrix *weights, const ffk_matrix *y,
                               const ffk_matmul_step *step) {
    const cublasStatus_t status = multiply(lt, stream, x, weights, y, step);
    if (status == CUBLAS_STATUS_SUCCESS)
        return FFK_OK;
    return ffk_fail(FFK_ERROR_DEVICE,
                    "cuBLASLt failed on %" PRId64 " tokens by %s weights of [%" PRId64 ", %" PRId64
                    "]: %s",
                    x->rows, ffk_type_describe(weights->type)->name, weights->rows, weights->cols,
                    lt->GetStatusName(status));
}
