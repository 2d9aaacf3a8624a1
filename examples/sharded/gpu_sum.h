/* An all-reduce among one GPU of each rank, through NCCL. */
#ifndef SHARDED_GPU_SUM_H
#define SHARDED_GPU_SUM_H

#include <ffk/ffk.h>

typedef struct gpu_sum gpu_sum;

/* Whether the program was built with NCCL. */
extern const bool gpu_sum_available;

/* Every rank calls these. */
ffk_status gpu_sum_create(int ordinal, gpu_sum **sum);
ffk_status gpu_sum_queue(gpu_sum *sum, ffk_stream *stream, const float *part, float *total,
                         int64_t count);
void gpu_sum_destroy(gpu_sum *sum);

#endif
