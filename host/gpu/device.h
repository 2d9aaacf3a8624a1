/* One CUDA device, as the GPU back end holds it. */
#ifndef FFK_HOST_GPU_DEVICE_H
#define FFK_HOST_GPU_DEVICE_H

#include <cuda_runtime_api.h>

#include "core/backend.h"
#include "cuda/launch.h"
#include "host/gpu/cublaslt.h"

typedef struct ffk_gpu {
    ffk_gpu_binding binding;
    ffk_launch launch; /* Each run copies it and sets the stream. */
    /* cudaMalloc() and cudaFree() wait for the whole device; a pool on an idle stream does not. */
    cudaMemPool_t pool; /* NULL where the device has no pools. */
    cudaStream_t pool_stream;
    ffk_cublaslt cublaslt;
    ffk_allocator allocator;
    char name[256], features[64];
} ffk_gpu;

ffk_status ffk_gpu_open(const ffk_context_desc *desc, const ffk_allocator *allocator, void **device,
                        ffk_facts *facts, ffk_context_info *info);
void ffk_gpu_close(void *device);

/* FFK_OK for cudaSuccess. Otherwise a message about `action`, with CUDA's own error cleared. */
ffk_status ffk_gpu_check(cudaError_t error, const char *action);

#endif
