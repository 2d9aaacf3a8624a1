/* What the GPU back end calls: one launcher for each kernel. They queue work and choose nothing. */
#ifndef FFK_CUDA_LAUNCH_H
#define FFK_CUDA_LAUNCH_H

#include <cuda_runtime_api.h>

#include "core/step.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A launch that was written down rather than made. */
typedef struct ffk_kernel_call {
    void *function;
    dim3 grid, block;
    unsigned shared_bytes, cluster;
    size_t argument_bytes;
    uint64_t argument[160];
} ffk_kernel_call;

typedef struct ffk_launch {
    cudaStream_t stream;
    bool dependent;               /* The kernel may start before the previous one has ended. */
    int processors, shared_bytes; /* Multiprocessors, and the most that a block can have. */
    ffk_kernel_call *record;      /* If not NULL, it gets the launch, and nothing is queued. */
    void *encode_map;             /* From ffk_cuda_load_tiled(). */
} ffk_launch;

/* Fails if the build has no code for the current device. `hopper` says whether the code that it
 * does have was compiled with Hopper's instructions, dependent launch among them. */
cudaError_t ffk_cuda_probe(bool *hopper);

/* Finds the driver's function that the tiled kernels need. That is NULL if the code that the
 * current device has loaded lacks them. */
cudaError_t ffk_cuda_load_tiled(void **encode_map);

cudaError_t ffk_launch_tiled(const ffk_launch *launch, const ffk_matmul_step *step);
cudaError_t ffk_launch_streaming(const ffk_launch *launch, const ffk_matmul_step *step);
cudaError_t ffk_launch_packed_tiled(const ffk_launch *launch, const ffk_matmul_step *step);
cudaError_t ffk_launch_packed_streaming(const ffk_launch *launch, const ffk_matmul_step *step);
cudaError_t ffk_launch_pipelined(const ffk_launch *launch, const ffk_matmul_step *step);
cudaError_t ffk_launch_generic(const ffk_launch *launch, const ffk_matmul_step *step);
cudaError_t ffk_launch_prepare(const ffk_launch *launch, const ffk_prepare_step *step);
cudaError_t ffk_launch_decode(const ffk_launch *launch, const ffk_decode_step *step);
cudaError_t ffk_launch_reorder(const ffk_launch *launch, const ffk_reorder_step *step);
cudaError_t ffk_launch_permute(const ffk_launch *launch, const ffk_permute_step *step);
cudaError_t ffk_launch_pack(const ffk_launch *launch, const ffk_pack_step *step);
cudaError_t ffk_launch_activate(const ffk_launch *launch, const ffk_activate_step *step);
cudaError_t ffk_launch_int8_gemv(const ffk_launch *launch, const ffk_int8_gemv_step *step);
cudaError_t ffk_launch_route(const ffk_launch *launch, const ffk_route_step *step);
cudaError_t ffk_launch_sort(const ffk_launch *launch, const ffk_sort_step *step);
cudaError_t ffk_launch_combine(const ffk_launch *launch, const ffk_combine_step *step);
cudaError_t ffk_launch_move(const ffk_launch *launch, const ffk_move_step *step);

#ifdef __cplusplus
}
#endif

#endif
