/* The kernels of the peers, queued on the rig's stream. */
#ifndef FFK_BENCH_PEERS_GPU_KERNELS_H
#define FFK_BENCH_PEERS_GPU_KERNELS_H

#include "bench/harness/rig.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What int32 sums are multiplied by, in this order. A stride of 0 gives all of them one scale. */
typedef struct bench_sum_scales {
    const float *channel, *token;
    int channel_stride, token_stride;
} bench_sum_scales;

/* The one kernel between two products. Matrices are dense and aligned to 16 bytes. */
typedef struct bench_glue {
    int64_t tokens, cols; /* Of the target. */
    const void *source;
    ffk_type source_type;    /* A float type, or int32. */
    bool gated;              /* A source row is gate and then up, and gives silu(gate) * up. */
    bench_sum_scales scales; /* Of an int32 source. */
    void *target;
    ffk_type target_type; /* A float type, int32, int8 or e4m3. */
    /* int8 gets a scale for each token. e4m3 gets one for each token and 128 columns, at
     * [group * group_stride + token], as cuBLASLt reads them. */
    float *target_scales;
    int64_t group_stride;
} bench_glue;

ffk_status bench_gpu_glue(const bench_rig *rig, const bench_glue *glue);

enum {
    BENCH_DP4A_MAX_TOKENS = 4
};

/* y[tokens, rows] = x[tokens, cols] * weights[rows, cols]^T in int8, scaled. */
typedef struct bench_dp4a {
    int64_t tokens, rows, cols;
    const void *x, *weights;
    bench_sum_scales scales;
    void *y;
    ffk_type y_type;
} bench_dp4a;

ffk_status bench_gpu_dp4a(const bench_rig *rig, const bench_dp4a *args, bool dependent);

#ifdef __cplusplus
}
#endif

#endif
