#include "host/gpu/device.h"

#include <stdio.h>

#include "core/error.h"
#include "core/matrix.h"
#include "cuda/launch.h"

enum {
    OLDEST_CAPABILITY = 80,
    LEAST_SHARED_BYTES = 24 << 10 /* Enough for the streaming kernel in every format. */
};

ffk_status ffk_gpu_check(cudaError_t error, const char *action) {
    if (error == cudaSuccess)
        return FFK_OK;
    (void)cudaGetLastError();
    return ffk_fail(error == cudaErrorMemoryAllocation ? FFK_ERROR_OUT_OF_MEMORY : FFK_ERROR_DEVICE,
                    "CUDA failed %s: %s (%s)", action, cudaGetErrorString(error),
                    cudaGetErrorName(error));
}

int32_t ffk_gpu_device_count(void) {
    int count = 0;
    if (cudaGetDeviceCount(&count) == cudaSuccess)
        return count;
    (void)cudaGetLastError();
    return 0;
}

/* For a failure that an update of the driver may cure. */
static ffk_status blame_driver(int ordinal, int driver, cudaError_t error) {
    return ffk_fail(FFK_ERROR_NO_DEVICE,
                    "CUDA device %d cannot be used: the NVIDIA driver supports CUDA %d.%d, and ffk "
                    "was built with CUDA %d.%d (%s). Update the driver, or build with an older "
                    "toolkit",
                    ordinal, driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                    CUDART_VERSION % 1000 / 10, cudaGetErrorName(error));
}

/* 0 if there is no driver. */
static int driver_version(void) {
    int version = 0;
    (void)cudaDriverGetVersion(&version);
    return version;
}

static ffk_status find_card(int ordinal, struct cudaDeviceProp *card) {
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error != cudaSuccess) {
        (void)cudaGetLastError();
        const int driver = driver_version();
        if (driver > 0 && error == cudaErrorInsufficientDriver)
            return blame_driver(ordinal, driver, error);
        return ffk_fail(FFK_ERROR_NO_DEVICE, "there is no CUDA device %d: %s", ordinal,
                        driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(error));
    }
    if (ordinal >= count)
        return ffk_fail(FFK_ERROR_NO_DEVICE, "there is no CUDA device %d: this machine has %d",
                        ordinal, count);
    FFK_TRY(ffk_gpu_check(cudaGetDeviceProperties(card, ordinal), "to describe the device"));
    if (card->major * 10 + card->minor < OLDEST_CAPABILITY)
        return ffk_fail(FFK_ERROR_NO_DEVICE,
                        "CUDA device %d (%s) has compute capability %d.%d; ffk needs 8.0 or later",
                        ordinal, card->name, card->major, card->minor);
    return FFK_OK;
}

/* With the device current. */
static ffk_status start(ffk_gpu *gpu, const struct cudaDeviceProp *card, bool *hopper) {
    const cudaError_t error = ffk_cuda_probe(hopper);
    if (error != cudaSuccess) {
        (void)cudaGetLastError();
        /* A driver of the same major version runs a newer toolkit's machine code, but not its PTX.
         */
        if (error == cudaErrorUnsupportedPtxVersion)
            return blame_driver(gpu->binding.ordinal, driver_version(), error);
        return ffk_fail(
            FFK_ERROR_NO_DEVICE,
            "this build has no code that runs on CUDA device %d (%s, compute capability "
            "%d.%d): %s. Add the card to FFK_CUDA_ARCHITECTURES",
            gpu->binding.ordinal, card->name, card->major, card->minor, cudaGetErrorString(error));
    }
    gpu->launch.processors = card->multiProcessorCount;
    gpu->launch.shared_bytes = (int)card->sharedMemPerBlockOptin;
    FFK_TRY(
        ffk_gpu_check(ffk_cuda_load_tiled(&gpu->launch.encode_map), "to load the tiled kernel"));
    if (!card->memoryPoolsSupported)
        return FFK_OK;
    const struct cudaMemPoolProps pool = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = gpu->binding.ordinal}};
    FFK_TRY(ffk_gpu_check(cudaStreamCreateWithFlags(&gpu->pool_stream, cudaStreamNonBlocking),
                          "to create a stream"));
    return ffk_gpu_check(cudaMemPoolCreate(&gpu->pool, &pool), "to create a memory pool");
}

static int attribute_of(int ordinal, enum cudaDeviceAttr attribute) {
    int value = 0;
    if (cudaDeviceGetAttribute(&value, attribute, ordinal) != cudaSuccess)
        (void)cudaGetLastError();
    return value;
}

static void describe(ffk_gpu *gpu, const struct cudaDeviceProp *card, const ffk_facts *facts,
                     ffk_context_info *info) {
    info->device = FFK_DEVICE_CUDA;
    info->ordinal = gpu->binding.ordinal;
    info->name = gpu->name;
    (void)snprintf(gpu->features, sizeof gpu->features, "mma%s%s%s", facts->hopper ? " sm_90" : "",
                   facts->tiled ? " wgmma" : "",
                   facts->dependent_launch ? " dependent-launch" : "");
    info->features = gpu->features;
    info->processors = card->multiProcessorCount;
    info->compute_capability = facts->compute_capability;
    info->memory_bytes = (int64_t)card->totalGlobalMem;
    info->cache_bytes = card->l2CacheSize;
    info->driver_version = driver_version();
    (void)cudaRuntimeGetVersion(&info->runtime_version);
}

ffk_status ffk_gpu_open(const ffk_context_desc *desc, const ffk_allocator *allocator, void **device,
                        ffk_facts *facts, ffk_context_info *info) {
    struct cudaDeviceProp card;
    if (desc->shared_memory_limit > 0 && desc->shared_memory_limit < LEAST_SHARED_BYTES)
        return ffk_fail(FFK_ERROR_INVALID, "shared_memory_limit is %d; the kernels need %d bytes",
                        (int)desc->shared_memory_limit, LEAST_SHARED_BYTES);
    FFK_TRY(find_card(desc->ordinal, &card));
    ffk_gpu_binding binding;
    FFK_TRY(ffk_gpu_check(ffk_gpu_bind(desc->ordinal, &binding), "to select the device"));
    ffk_gpu *gpu =
        allocator->allocate(allocator->user, FFK_MEMORY_HOST, sizeof *gpu, _Alignof(ffk_gpu), NULL);
    if (!gpu)
        return ffk_fail(FFK_ERROR_OUT_OF_MEMORY, "out of host memory for a GPU context");
    *gpu = (ffk_gpu){.binding = binding, .allocator = *allocator};
    (void)snprintf(gpu->name, sizeof gpu->name, "%s", card.name);
    ffk_cublaslt_init(&gpu->cublaslt);

    bool hopper = false;
    ffk_gpu_visit visit;
    ffk_status status = ffk_gpu_check(ffk_gpu_enter(&gpu->binding, &visit), "to select the device");
    ffk_gpu_ignore_captures(&visit);
    if (status == FFK_OK)
        status = start(gpu, &card, &hopper);
    ffk_gpu_leave(&visit);
    if (status != FFK_OK) {
        ffk_gpu_close(gpu);
        return status;
    }

    /* Code compiled for an older card lacks the wait that dependent launch relies on. */
    gpu->launch.dependent = hopper && !desc->no_dependent_launch;
    const int64_t shared = (int64_t)card.sharedMemPerBlockOptin, limit = desc->shared_memory_limit;
    *facts =
        (ffk_facts){.gpu = true,
                    .compute_capability = card.major * 10 + card.minor,
                    .processors = card.multiProcessorCount,
                    .block_shared_bytes = (int32_t)(limit > 0 ? ffk_min(limit, shared) : shared),
                    .processor_shared_bytes = (int32_t)card.sharedMemPerMultiprocessor,
                    .hopper = hopper,
                    .tiled = gpu->launch.encode_map != NULL,
                    .dependent_launch = gpu->launch.dependent,
                    .cublaslt = !desc->no_cublaslt,
                    .clock_khz = attribute_of(desc->ordinal, cudaDevAttrClockRate)};
    /* Memory moves data on both edges of its clock. */
    facts->memory_mb_per_s =
        (int32_t)((int64_t)attribute_of(desc->ordinal, cudaDevAttrMemoryClockRate) *
                  card.memoryBusWidth / 4000);
    describe(gpu, &card, facts, info);
    *device = gpu;
    return FFK_OK;
}

void ffk_gpu_close(void *device) {
    ffk_gpu *gpu = device;
    ffk_gpu_visit visit;
    (void)ffk_gpu_enter(&gpu->binding, &visit);
    ffk_gpu_ignore_captures(&visit);
    ffk_cublaslt_close(&gpu->cublaslt);
    if (gpu->pool)
        (void)cudaMemPoolDestroy(gpu->pool);
    if (gpu->pool_stream)
        (void)cudaStreamDestroy(gpu->pool_stream);
    ffk_gpu_leave(&visit);
    const ffk_allocator allocator = gpu->allocator;
    allocator.release(allocator.user, FFK_MEMORY_HOST, gpu, sizeof *gpu);
}
