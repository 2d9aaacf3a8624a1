#include "gpu_sum.h"

const bool gpu_sum_available = false;

static ffk_status refuse(void) {
    return ffk_set_last_error(FFK_ERROR_UNSUPPORTED, "GPUs need a build with CUDA and NCCL");
}

ffk_status gpu_sum_create(int ordinal, gpu_sum **sum) {
    (void)ordinal, (void)sum;
    return refuse();
}

/* NOLINTNEXTLINE(readability-non-const-parameter): with NCCL it is written. */
ffk_status gpu_sum_queue(gpu_sum *sum, ffk_stream *stream, const float *part, float *total,
                         int64_t count) {
    (void)sum, (void)stream, (void)part, (void)total, (void)count;
    return refuse();
}

void gpu_sum_destroy(gpu_sum *sum) {
    (void)sum;
}
