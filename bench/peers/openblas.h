/* The f32 FFN as it is built on OpenBLAS: one product for gate and up, a loop for the activation,
 * and one product for down. The library is opened at run time, so no build needs it. */
#ifndef FFK_BENCH_PEERS_OPENBLAS_H
#define FFK_BENCH_PEERS_OPENBLAS_H

#include "bench/harness/layer.h"

typedef struct bench_openblas {
    void *library;
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int a_stride, const float *b, int b_stride, float beta, float *c,
                  int c_stride);
    const char *name;
    const bench_layer *layer;
    int tokens;
    float *sums;
} bench_openblas;

/* Close it even if opening failed. That also ends its threads, which spin for a while after a call
 * and would slow whatever is measured next. */
ffk_status bench_openblas_open(int threads, bench_openblas *self);
void bench_openblas_close(bench_openblas *self);

/* `layer` is in f32, on a CPU, and the same in every call. */
void bench_openblas_add(bench_openblas *self, const bench_layer *layer, bench_case *target);

/* After that: the two products without the activation, whose plain loop is not OpenBLAS's work. */
void bench_openblas_add_products(const bench_openblas *self, bench_case *target);

#endif
