/* Makes a device's primary context current for a while, and then the caller's again.
 *
 * This goes through the driver API. Most runtime calls create a context on device 0 if the thread
 * has none, and cudaSetDevice() would also replace a caller's context that is not primary. So a
 * runtime call that needs a context belongs between ffk_gpu_enter() and ffk_gpu_leave(). */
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
    PFN_cuThreadExchangeStreamCaptureMode_v10010 exchange_capture_mode;
} ffk_gpu_binding;

cudaError_t ffk_gpu_bind(int ordinal, ffk_gpu_binding *binding);

/* What ffk_gpu_leave() has to restore on this thread. */
typedef struct ffk_gpu_visit {
    const ffk_gpu_binding *binding;
    bool restores_context, restores_capture_mode;
    CUcontext context;
    CUstreamCaptureMode capture_mode;
} ffk_gpu_visit;

/* Leave even after a failure. */
cudaError_t ffk_gpu_enter(const ffk_gpu_binding *binding, ffk_gpu_visit *visit);
void ffk_gpu_leave(const ffk_gpu_visit *visit);

/* Until the visit ends, lets this thread make calls that CUDA forbids while any thread captures in
 * the global mode. They must touch no captured stream. */
void ffk_gpu_ignore_captures(ffk_gpu_visit *visit);

#endif
