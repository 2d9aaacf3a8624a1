/* The FFN as it is built on cuBLASLt: one product for gate and up, one kernel for the activation,
 * and one product for down. Converting weights or activations is part of every call. */
#ifndef FFK_BENCH_PEERS_PIPELINE_H
#define FFK_BENCH_PEERS_PIPELINE_H

#include "bench/harness/layer.h"
#include "bench/peers/gpu/gemm.h"

typedef enum bench_pipeline_kind {
    BENCH_PIPELINE_NATIVE, /* Multiplies the stored weights; 8-bit ones need 8-bit activations. */
    BENCH_PIPELINE_DECODE, /* Decodes quantised weights to bf16 first. */
    BENCH_PIPELINE_BF16,   /* Starts from bf16 weights, decoded beforehand. */
    BENCH_PIPELINE_COUNT
} bench_pipeline_kind;

typedef struct bench_pipeline {
    const struct bench_pipelines *shared;
    bench_pipeline_kind kind;
    int64_t tokens;
    const bench_gemm *gate_up, *down;
} bench_pipeline;

/* The pipelines of one layer. Start from zeros and the layer; the memory is the rig's. */
typedef struct bench_pipelines {
    const bench_layer *layer;
    bench_layer_weights bf16;
    bool has_bf16;
    void *sums, *operand; /* What a product writes, and what the next one reads. */
    float *scales[2];     /* Of x and of the intermediate, once they are rounded to 8 bits. */
    bench_pipeline each[BENCH_PIPELINE_COUNT];
} bench_pipelines;

/* Adds a trial for each pipeline that suits the layer's format. One that cannot be set up is added
 * as missing. `floats_only` keeps the one whose weights are stored as floats. */
void bench_pipelines_add(bench_pipelines *self, bool floats_only, bench_case *target);

#endif
