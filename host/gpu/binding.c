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
    CUcontext previous = NULL;
    *binding = (ffk_gpu_binding){.ordinal = ordinal};
    cudaError_t error = find_in_driver("cuCtxGetCurrent", (void *)&binding->get_current);
    if (error == cudaSuccess)
        error = find_in_driver("cuCtxSetCurrent", (void *)&binding->set_current);
    if (error == cudaSuccess)
        error = as_runtime_error(binding->get_current(&previous));
    if (error != cudaSuccess)
        return error;
    error = cudaSetDevice(ordinal);
    if (error == cudaSuccess)
        error = as_runtime_error(binding->get_current(&binding->context));
    (void)binding->set_current(previous);
    return error;
}

cudaError_t ffk_gpu_enter(const ffk_gpu_binding *binding, ffk_gpu_visit *visit) {
    *visit = (ffk_gpu_visit){0};
    CUresult result = binding->get_current(&visit->previous);
    if (result != CUDA_SUCCESS || visit->previous == binding->context)
        return as_runtime_error(result);
    result = binding->set_current(binding->context);
    /* A thread without a context is on device 0 already, and keeping that one spares later calls.
     */
    if (result == CUDA_SUCCESS && (visit->previous || binding->ordinal != 0))
        visit->binding = binding;
    return as_runtime_error(result);
}

void ffk_gpu_leave(const ffk_gpu_visit *visit) {
    if (visit->binding)
        (void)visit->binding->set_current(visit->previous);
}
