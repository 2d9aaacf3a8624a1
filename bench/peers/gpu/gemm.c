/* cuBLASLt is column-major, so it computes y^T = weights * x^T: A is the weights, transposed, and B
 * is x. That is also the only form in which it takes int8 and FP8. */
#include "bench/peers/gpu/gemm.h"

#include "bench/harness/gpu/gpu.h"
#include "bench/harness/measure.h"
#include "bench/peers/gpu/cublaslt.h"
#include "reference/reference.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_CANDIDATES = 8,
    CANDIDATE_REPLAYS = 3
};

struct bench_gemm {
    bench_gemm *next;
    bench_product product;
    cublasLtMatmulDesc_t desc;
    cublasLtMatrixLayout_t weights, x, y;
    cublasLtMatmulAlgo_t algo;
    double us; /* Infinite until a candidate has run. */
    char name[96];
};

static cudaDataType data_type(ffk_type type) {
    static const cudaDataType types[] = {
        [FFK_TYPE_F32] = CUDA_R_32F,   [FFK_TYPE_F16] = CUDA_R_16F,
        [FFK_TYPE_BF16] = CUDA_R_16BF, [FFK_TYPE_E4M3] = CUDA_R_8F_E4M3,
        [FFK_TYPE_I8] = CUDA_R_8I,     [FFK_TYPE_I32] = CUDA_R_32I,
    };
    return types[type];
}

static ffk_status set_option(const bench_cublaslt *lt, const bench_gemm *gemm,
                             cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    BENCH_CUBLASLT(lt, MatmulDescSetAttribute, gemm->desc, attribute, &value, sizeof value);
    return FFK_OK;
}

static ffk_status use_block_scales(const bench_cublaslt *lt, const bench_gemm *gemm) {
#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1209
    BENCH_TRY(set_option(lt, gemm, CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
                         CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F));
    return set_option(lt, gemm, CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
                      CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
#else
    (void)lt;
    (void)gemm;
    return bench_fail(FFK_ERROR_UNSUPPORTED, "block-scaled FP8 needs cuBLASLt 12.9 or later");
#endif
}

static ffk_status point_at_scales(const bench_cublaslt *lt, const bench_gemm *gemm,
                                  const bench_operands *operands) {
    if (gemm->product.type != FFK_TYPE_E4M3)
        return FFK_OK;
    BENCH_CUBLASLT(lt, MatmulDescSetAttribute, gemm->desc, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                   (const void *)&operands->weight_scales, sizeof(void *));
    BENCH_CUBLASLT(lt, MatmulDescSetAttribute, gemm->desc, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                   (const void *)&operands->x_scales, sizeof(void *));
    return FFK_OK;
}

static ffk_status describe(const bench_cublaslt *lt, bench_gemm *gemm) {
    const bench_product *product = &gemm->product;
    bool integer = product->type == FFK_TYPE_I8;
    cudaDataType type = data_type(product->type);
    uint64_t tokens = (uint64_t)gemm->product.tokens;
    uint64_t rows = (uint64_t)product->rows, cols = (uint64_t)product->cols;
    BENCH_CUBLASLT(lt, MatmulDescCreate, &gemm->desc,
                   integer ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                   integer ? CUDA_R_32I : CUDA_R_32F);
    BENCH_TRY(set_option(lt, gemm, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
    BENCH_CUBLASLT(lt, MatrixLayoutCreate, &gemm->weights, type, cols, rows, product->cols);
    BENCH_CUBLASLT(lt, MatrixLayoutCreate, &gemm->x, type, cols, tokens, product->cols);
    BENCH_CUBLASLT(lt, MatrixLayoutCreate, &gemm->y, data_type(product->sum_type), rows, tokens,
                   product->rows);
    return product->type == FFK_TYPE_E4M3 ? use_block_scales(lt, gemm) : FFK_OK;
}

static void destroy(const bench_cublaslt *lt, bench_gemm *gemm) {
    const cublasLtMatrixLayout_t layouts[] = {gemm->weights, gemm->x, gemm->y};
    for (int i = 0; i < BENCH_COUNT(layouts); i++)
        if (layouts[i])
            lt->MatrixLayoutDestroy(layouts[i]);
    if (gemm->desc)
        lt->MatmulDescDestroy(gemm->desc);
    free(gemm);
}

ffk_status bench_gemm_run(const bench_rig *rig, const bench_gemm *gemm,
                          const bench_operands *operands) {
    static const float real_one = 1;
    static const int32_t integer_one = 1, zero = 0;
    const bench_cublaslt *lt = rig->cublaslt;
    const void *one =
        gemm->product.type == FFK_TYPE_I8 ? (const void *)&integer_one : (const void *)&real_one;
    BENCH_TRY(point_at_scales(lt, gemm, operands));
    BENCH_CUBLASLT(lt, Matmul, lt->handle, gemm->desc, one, operands->weights, gemm->weights,
                   operands->x, gemm->x, &zero, operands->y, gemm->y, operands->y, gemm->y,
                   &gemm->algo, lt->workspace, BENCH_CUBLASLT_WORKSPACE_BYTES,
                   bench_native_stream(rig));
    return FFK_OK;
}

typedef struct contest {
    const bench_rig *rig;
    const bench_operands *first;
    const bench_pool *pool;
    bench_gemm entrant;
} contest;

static ffk_status call_entrant(const void *user, int copy) {
    const contest *self = user;
    size_t offset = (size_t)copy * self->pool->stride;
    bench_operands operands = *self->first;
    operands.weights += offset;
    if (operands.weight_scales)
        operands.weight_scales = (const char *)operands.weight_scales + offset;
    return bench_gemm_run(self->rig, &self->entrant, &operands);
}

static ffk_status time_entrant(contest *self) {
    double samples[CANDIDATE_REPLAYS];
    bench_work work = {call_entrant, self, self->pool->copies};
    BENCH_TRY(call_entrant(self, 0)); /* Loads the kernel outside the capture. */
    BENCH_TRY(bench_gpu_replay(self->rig, &work, false, 0, samples, CANDIDATE_REPLAYS));
    self->entrant.us = bench_median(samples, CANDIDATE_REPLAYS);
    return FFK_OK;
}

/* Leaves the fastest candidate in `gemm`, and fails only if none of them runs. */
static ffk_status hold_contest(contest *self, bench_gemm *gemm) {
    const bench_cublaslt *lt = self->rig->cublaslt;
    const char *type = ffk_type_describe(gemm->product.type)->name;
    /* The other schemes add up the parts of a split k in the type of y. */
    uint32_t schemes = reference_bytes(gemm->product.sum_type, 1) == 4
                           ? CUBLASLT_REDUCTION_SCHEME_MASK
                           : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    cublasLtMatmulHeuristicResult_t candidates[MAX_CANDIDATES];
    int count = 0;
    BENCH_TRY(describe(lt, gemm));
    BENCH_TRY(point_at_scales(lt, gemm, self->first));
    BENCH_CUBLASLT(lt, MatmulPreferenceSetAttribute, lt->preference,
                   CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes);
    BENCH_CUBLASLT(lt, MatmulAlgoGetHeuristic, lt->handle, gemm->desc, gemm->weights, gemm->x,
                   gemm->y, gemm->y, lt->preference, MAX_CANDIDATES, candidates, &count);
    bench_fail(FFK_ERROR_UNSUPPORTED, "cuBLASLt has no kernel for this %s product", type);
    for (int i = 0; i < count; i++) {
        self->entrant = *gemm;
        self->entrant.algo = candidates[i].algo;
        if (candidates[i].state != CUBLAS_STATUS_SUCCESS || time_entrant(self) != FFK_OK ||
            self->entrant.us >= gemm->us)
            continue;
        *gemm = self->entrant;
        snprintf(gemm->name, sizeof gemm->name, "%s gemm(%" PRId64 " tokens; #%d of %d; %.1f us)",
                 type, gemm->product.tokens, i + 1, count, gemm->us);
    }
    return isfinite(gemm->us) ? FFK_OK : FFK_ERROR_UNSUPPORTED;
}

static bool same_product(const bench_product *a, const bench_product *b) {
    return a->type == b->type && a->sum_type == b->sum_type && a->tokens == b->tokens &&
           a->rows == b->rows && a->cols == b->cols;
}

/* The best candidate for exactly this product, or NULL with the reason in ffk_last_error(). */
static const bench_gemm *best_for(contest *self, const bench_product *product) {
    bench_cublaslt *lt = self->rig->cublaslt;
    for (const bench_gemm *known = lt->gemms; known; known = known->next)
        if (same_product(&known->product, product))
            return known;
    bench_gemm *gemm = malloc(sizeof *gemm);
    if (!gemm) {
        bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no memory for a cuBLASLt product");
        return NULL;
    }
    *gemm = (bench_gemm){.next = lt->gemms, .product = *product, .us = INFINITY};
    if (hold_contest(self, gemm) != FFK_OK) {
        destroy(lt, gemm);
        return NULL;
    }
    return lt->gemms = gemm;
}

ffk_status bench_gemm_choose(bench_rig *rig, const bench_product *product,
                             const bench_operands *first, const bench_pool *pool,
                             const bench_gemm **gemm) {
    if (!rig->cublaslt)
        rig->cublaslt = calloc(1, sizeof *rig->cublaslt);
    if (!rig->cublaslt)
        return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no memory to open cuBLASLt");
    BENCH_TRY(bench_cublaslt_load(rig->cublaslt));
    contest self = {.rig = rig, .first = first, .pool = pool};
    *gemm = best_for(&self, product);
    if (product->type == FFK_TYPE_I8) {
        bench_product padded = *product;
        padded.tokens = bench_round_up(product->tokens, 32);
        const bench_gemm *rival = best_for(&self, &padded);
        if (rival && (!*gemm || rival->us < (*gemm)->us))
            *gemm = rival;
    }
    return *gemm ? FFK_OK : FFK_ERROR_UNSUPPORTED;
}

const char *bench_gemm_name(const bench_gemm *gemm) {
    return gemm->name;
}

void bench_cublaslt_close(bench_cublaslt *lt) {
    if (!lt)
        return;
    while (lt->gemms) {
        bench_gemm *gemm = lt->gemms;
        lt->gemms = gemm->next;
        destroy(lt, gemm);
    }
    bench_cublaslt_unload(lt);
    free(lt);
}
