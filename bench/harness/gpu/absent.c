/* Stands in for this folder in a build without CUDA, where no context is a GPU's. */
#include "bench/harness/gpu/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static ffk_status absent(void) {
    return ffk_set_last_error(FFK_ERROR_UNSUPPORTED, "the benchmarks were built without CUDA");
}

ffk_status bench_gpu_open(bench_rig *rig) {
    return absent();
}

ffk_status bench_gpu_replay(const bench_rig *rig, const bench_work *work, bool spaced,
                            double least_us, double *samples, int count) {
    return absent();
}

ffk_status bench_gpu_read(const bench_rig *rig, const void *data, size_t bytes, bool dependent) {
    return absent();
}

ffk_status bench_gpu_copy(const bench_rig *rig, void *destination, const void *source,
                          size_t bytes) {
    return absent();
}

ffk_status bench_gpu_spacer(const bench_rig *rig) {
    return absent();
}

ffk_status bench_gpu_launch_empty(const bench_rig *rig) {
    return absent();
}
