#include "tests/host/gpu/stand_in.h"

#include <cstdlib>
#include <cstring>
#include <utility>

namespace ffk_test {

StandIn stand_in;

ThreadState &this_thread_state() {
    static thread_local ThreadState state;
    return state;
}

CUcontext primary_context(int device) {
    static char contexts[2];
    return reinterpret_cast<CUcontext>(&contexts[device]);
}

namespace {

cudaError_t record(const char *call) {
    ThreadState &thread = this_thread_state();
    if (!thread.context)
        thread.context = primary_context(0);
    stand_in.calls_on[thread.context == primary_context(1)].insert(call);
    if (thread.capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        stand_in.calls_heeding_captures.insert(call);
    return cudaSuccess;
}

template <typename Handle> cudaError_t create(const char *call, Handle *handle) {
    static char object;
    *handle = reinterpret_cast<Handle>(&object);
    return record(call);
}

cudaError_t allocate(const char *call, void **pointer, size_t bytes) {
    *pointer = std::aligned_alloc(256, bytes / 256 * 256 + 256);
    std::memset(*pointer, 0, bytes);
    return record(call);
}

cudaError_t release(const char *call, void *pointer) {
    std::free(pointer);
    return record(call);
}

// The driver API never creates a context unasked.
CUresult get_current(CUcontext *context) {
    *context = this_thread_state().context;
    return CUDA_SUCCESS;
}

CUresult set_current(CUcontext context) {
    this_thread_state().context = context;
    return CUDA_SUCCESS;
}

CUresult exchange_capture_mode(CUstreamCaptureMode *mode) {
    std::swap(*mode, this_thread_state().capture_mode);
    return CUDA_SUCCESS;
}

} // namespace
} // namespace ffk_test

using namespace ffk_test;

// Defines a function whose arguments do not matter, under its name for the linker.
#define IGNORING_ARGUMENTS(name, result)                                                           \
    cudaError_t stand_in_for_##name() asm(#name);                                                  \
    cudaError_t stand_in_for_##name() {                                                            \
        return result;                                                                             \
    }
#define NEEDS_CONTEXT(name) IGNORING_ARGUMENTS(name, record(#name))
#define NEEDS_NO_CONTEXT(name) IGNORING_ARGUMENTS(name, cudaSuccess)

// The same for one that returns a handle through its first argument.
#define CREATES_HANDLE(name)                                                                       \
    cudaError_t stand_in_for_##name(void **handle) asm(#name);                                     \
    cudaError_t stand_in_for_##name(void **handle) {                                               \
        return create(#name, handle);                                                              \
    }

// CUDA and the linker choose these names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
NEEDS_NO_CONTEXT(__cudaGetKernel)
NEEDS_NO_CONTEXT(__cudaInitModule)
NEEDS_NO_CONTEXT(__cudaPopCallConfiguration)
NEEDS_NO_CONTEXT(__cudaPushCallConfiguration)
NEEDS_NO_CONTEXT(__cudaRegisterFatBinary)
NEEDS_NO_CONTEXT(__cudaRegisterFatBinaryEnd)
NEEDS_NO_CONTEXT(__cudaRegisterFunction)
NEEDS_NO_CONTEXT(__cudaRegisterVar)
NEEDS_NO_CONTEXT(__cudaUnregisterFatBinary)
NEEDS_NO_CONTEXT(cudaGetLastError)

NEEDS_CONTEXT(__cudaLaunchKernel)
NEEDS_CONTEXT(cudaEventDestroy)
NEEDS_CONTEXT(cudaEventElapsedTime)
NEEDS_CONTEXT(cudaEventQuery)
NEEDS_CONTEXT(cudaEventRecord)
NEEDS_CONTEXT(cudaEventSynchronize)
NEEDS_CONTEXT(cudaFuncSetAttribute)
NEEDS_CONTEXT(cudaGraphAddDependencies)
NEEDS_CONTEXT(cudaGraphAddDependencies_v2)
NEEDS_CONTEXT(cudaGraphDestroy)
NEEDS_CONTEXT(cudaGraphExecDestroy)
NEEDS_CONTEXT(cudaGraphExecKernelNodeSetParams)
NEEDS_CONTEXT(cudaGraphKernelNodeSetAttribute)
NEEDS_CONTEXT(cudaGraphLaunch)
NEEDS_CONTEXT(cudaLaunchHostFunc)
NEEDS_CONTEXT(cudaLaunchKernel)
NEEDS_CONTEXT(cudaLaunchKernelExC)
NEEDS_CONTEXT(cudaMemPoolDestroy)
NEEDS_CONTEXT(cudaMemcpy2DAsync)
NEEDS_CONTEXT(cudaMemcpyAsync)
NEEDS_CONTEXT(cudaMemsetAsync)
NEEDS_CONTEXT(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
NEEDS_CONTEXT(cudaOccupancyMaxActiveClusters)
NEEDS_CONTEXT(cudaStreamBeginCapture)
NEEDS_CONTEXT(cudaStreamDestroy)
NEEDS_CONTEXT(cudaStreamEndCapture)
NEEDS_CONTEXT(cudaStreamIsCapturing)
NEEDS_CONTEXT(cudaStreamQuery)
NEEDS_CONTEXT(cudaStreamSynchronize)
NEEDS_CONTEXT(cudaStreamWaitEvent)

CREATES_HANDLE(cudaEventCreate)
CREATES_HANDLE(cudaEventCreateWithFlags)
CREATES_HANDLE(cudaGraphAddKernelNode)
CREATES_HANDLE(cudaGraphCreate)
CREATES_HANDLE(cudaGraphInstantiateWithFlags)
CREATES_HANDLE(cudaMemPoolCreate)
CREATES_HANDLE(cudaStreamCreateWithFlags)

extern "C" {

// cuBLASLt is missing. Had it been found, its handle would be created in the current context.
void *__wrap_dlopen(const char *, int) {
    record("cublasLtCreate");
    return nullptr;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 2;
    const bool too_old = stand_in.driver_version / 1000 < CUDART_VERSION / 1000;
    return too_old ? cudaErrorInsufficientDriver : cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = stand_in.driver_version;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t) {
    return "the error's name";
}

const char *cudaGetErrorString(cudaError_t) {
    return "the error's text";
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *card, int) {
    *card = {.name = "Stand-in"};
    card->major = stand_in.compute_capability / 10;
    card->minor = stand_in.compute_capability % 10;
    card->multiProcessorCount = 132;
    card->sharedMemPerBlockOptin = 227 << 10;
    card->memoryPoolsSupported = stand_in.has_pools;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult *) {
    const std::pair<std::string, void *> known[] = {
        {"cuCtxGetCurrent", reinterpret_cast<void *>(get_current)},
        {"cuCtxSetCurrent", reinterpret_cast<void *>(set_current)},
        {"cuThreadExchangeStreamCaptureMode", reinterpret_cast<void *>(exchange_capture_mode)}};
    *function = nullptr;
    for (const auto &[known_name, address] : known)
        if (known_name == name)
            *function = address;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    set_current(primary_context(device));
    return record(__func__);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    ThreadState &thread = this_thread_state();
    *mode = cudaStreamCaptureMode(std::exchange(thread.capture_mode, CUstreamCaptureMode(*mode)));
    return record(__func__);
}

// As for a build with machine code for the card.
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int) {
    *value = 0;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *) {
    *attributes = {};
    attributes->ptxVersion = attributes->binaryVersion = stand_in.compute_capability;
    record(__func__);
    return stand_in.kernel_error;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
    return allocate(__func__, pointer, bytes);
}

cudaError_t cudaMallocFromPoolAsync(void **pointer, size_t bytes, cudaMemPool_t, cudaStream_t) {
    return allocate(__func__, pointer, bytes);
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned) {
    return allocate(__func__, pointer, bytes);
}

cudaError_t cudaFree(void *pointer) {
    return release(__func__, pointer);
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t) {
    return release(__func__, pointer);
}

cudaError_t cudaFreeHost(void *pointer) {
    return release(__func__, pointer);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
