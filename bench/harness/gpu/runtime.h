/* The CUDA runtime's errors as statuses. */
#ifndef FFK_BENCH_HARNESS_GPU_RUNTIME_H
#define FFK_BENCH_HARNESS_GPU_RUNTIME_H

#include "bench/harness/rig.h"
#include "bench/harness/status.h"

#include <cuda_runtime_api.h>

static inline ffk_status bench_cuda_status(cudaError_t error, const char *what) {
    if (error == cudaSuccess)
        return FFK_OK;
    (void)cudaGetLastError(); /* Or a later call would be blamed for it. */
    return bench_fail(FFK_ERROR_DEVICE, "%s: %s", what, cudaGetErrorString(error));
}

#define BENCH_CUDA(function, ...) BENCH_TRY(bench_cuda_status(function(__VA_ARGS__), #function))

static inline cudaStream_t bench_native_stream(const bench_rig *rig) {
    return (cudaStream_t)ffk_stream_get_native(rig->stream);
}

#endif
