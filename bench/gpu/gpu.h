/* The benchmark's own use of CUDA: its timer, its floor, and the kernels of its peers. Everything
 * is queued on the rig's stream. */
#ifndef FFK_BENCH_GPU_GPU_H
#define FFK_BENCH_GPU_GPU_H

#include "../rig.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the context's device current, and sets rig->dependent_launch. */
ffk_status bench_gpu_open(bench_rig *rig);

/* Captures whole rotations of the work, enough to last about `least_us`, and writes the time per
 * call of `count` replays. With `spaced`, the spacer follows each call and is part of that time. */
ffk_status bench_gpu_replay(const bench_rig *rig, const bench_work *work, bool spaced,
                            double least_us, double *samples, int count);

/* The floor, and a copy at its pace. Ranges are aligned to 16 bytes, and rounded up to them. */
ffk_status bench_gpu_read(const bench_rig *rig, const void *data, size_t bytes, bool dependent);
ffk_status bench_gpu_copy(const bench_rig *rig, void *destination, const void *source,
                          size_t bytes);

/* A small kernel that knows nothing of dependent launch. */
ffk_status bench_gpu_spacer(const bench_rig *rig);

/* The least that a launch can cost its caller. */
ffk_status bench_gpu_launch_empty(const bench_rig *rig);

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
