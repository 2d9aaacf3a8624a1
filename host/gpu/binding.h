/* Makes a device's primary context current for a while, and then the caller's again.
 *
 * This goes through the driver. Putting the caller's device back with cudaSetDevice() would create
 * a context on device 0 for a thread that never had one, and replace one that is not primary. */
#ifndef FFK_HOST_GPU_BINDING_H
#define FFK_HOST_GPU_BINDING_H

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <stdbool.h>

typedef struct ffk_gpu_binding {
    int ordinal;
    CUcontext context;
    PFN_cuCtxGetCurrent_v4000 get_current;
    PFN_cuCtxSetCurrent_v4000 set_current;
} ffk_gpu_binding;

cudaError_t ffk_gpu_bind(int ordinal, ffk_gpu_binding *binding);

typedef struct ffk_gpu_visit {
    const ffk_gpu_binding *binding; /* NULL if there is nothing to put back. */
    CUcontext previous;
} ffk_gpu_visit;

/* Leave even after a failure. */
cudaError_t ffk_gpu_enter(const ffk_gpu_binding *binding, ffk_gpu_visit *visit);
void ffk_gpu_leave(const ffk_gpu_visit *visit);

#endif
