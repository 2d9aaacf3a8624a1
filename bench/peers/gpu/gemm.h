/* cuBLASLt's products at their best: its heuristic's candidates are timed, and the fastest kept. */
#ifndef FFK_BENCH_PEERS_GPU_GEMM_H
#define FFK_BENCH_PEERS_GPU_GEMM_H

#include "bench/harness/rig.h"

/* y[tokens, rows] = x[tokens, cols] * weights[rows, cols]^T. Sums are never narrower than 32 bits
 * before the end. An int8 product may be padded to a multiple of 32 tokens if that is faster, so
 * its x and y need room for them. */
typedef struct bench_product {
    ffk_type type, sum_type;
    int64_t tokens, rows, cols;
} bench_product;

/* Dense, and aligned to 256 bytes. Only e4m3 reads the scales: of 128 x 128 weights, and of 128
 * inputs of a token. */
typedef struct bench_operands {
    const char *weights;
    const void *weight_scales, *x, *x_scales;
    void *y;
} bench_operands;

typedef struct bench_gemm bench_gemm;

/* `first` points into the first copy in `pool`. The rig keeps the result, and gives it again for
 * the same product. */
ffk_status bench_gemm_choose(bench_rig *rig, const bench_product *product,
                             const bench_operands *first, const bench_pool *pool,
                             const bench_gemm **gemm);
ffk_status bench_gemm_run(const bench_rig *rig, const bench_gemm *gemm,
                          const bench_operands *operands);
const char *bench_gemm_name(const bench_gemm *gemm);

void bench_cublaslt_close(struct bench_cublaslt *cublaslt);

#endif
