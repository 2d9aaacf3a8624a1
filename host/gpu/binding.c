#include "host/gpu/binding.h"

#include <string.h>

static cudaError_t find_in_driver(const char *name, void *function) {
    void *found = NULL;
    const cudaError_t error =
        cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, NULL);
    memcpy(function, (const void *)&found, sizeof found);
    return error == cudaSuccess && !found ? cudaErrorSymbolNotFound : error;
}

/* The driver's codes for what can go wrong here are the runtime's too. */
static cudaError_t as_runtime_error(CUresult result) {
    return (cudaError_t)result;
}

cudaError_t ffk_gpu_bind(int ordinal, ffk_gpu_binding *binding) {
    ffk_gpu_visit visit = {.binding = binding, .restores_context = true};
    *binding = (ffk_gpu_binding){.ordinal = ordinal};
    cudaError_t error = find_in_driver("cuCtxGetCurrent", (void *)&binding->get_current);
    if (error == cudaSuccess)
        error = find_in_driver("cuCtxSetCurrent", (void *)&binding->set_current);
    if (error == cudaSuccess)
        error = find_in_driver("cuThreadExchangeStreamCaptureMode",
                               (void *)&binding->exchange_capture_mode);
    if (error == cudaSuccess)
        error = as_runtime_error(binding->get_current(&visit.context));
    if (error != cudaSuccess)
        return error;
    ffk_gpu_ignore_captures(&visit);
    error = cudaSetDevice(ordinal);
    if (error == cudaSuccess)
        error = as_runtime_error(binding->get_current(&binding->context));
    ffk_gpu_leave(&visit);
    return error;
}

cudaError_t ffk_gpu_enter(const ffk_gpu_binding *binding, ffk_gpu_visit *visit) {
    *visit = (ffk_gpu_visit){.binding = binding};
    CUresult result = binding->get_current(&visit->context);
    if (result != CUDA_SUCCESS || visit->context == binding->context)
        return as_runtime_error(result);
    result = binding->set_current(binding->context);
    /* A thread without a context counts as being on device 0, so that one may stay current. */
    visit->restores_context = result == CUDA_SUCCESS && (visit->context || binding->ordinal != 0);
    return as_runtime_error(result);
}

void ffk_gpu_leave(const ffk_gpu_visit *visit) {
    CUstreamCaptureMode mode = visit->capture_mode;
    if (visit->restores_capture_mode)
        (void)visit->binding->exchange_capture_mode(&mode);
    if (visit->restores_context)
        (void)visit->binding->set_current(visit->context);
}

void ffk_gpu_ignore_captures(ffk_gpu_visit *visit) {
    if (visit->restores_capture_mode)
        return;
    visit->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    visit->restores_capture_mode =
        visit->binding->exchange_capture_mode(&visit->capture_mode) == CUDA_SUCCESS;
}
