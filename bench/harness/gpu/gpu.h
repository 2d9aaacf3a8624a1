/* The benchmark's own use of CUDA: its timer and its floor. Everything is queued on the rig's
 * stream. */
#ifndef FFK_BENCH_HARNESS_GPU_GPU_H
#define FFK_BENCH_HARNESS_GPU_GPU_H

#include "bench/harness/rig.h"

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

#ifdef __cplusplus
}
#endif

#endif
