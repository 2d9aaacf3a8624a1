// The one place where kernels are launched.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/matrix.h"
#include "cuda/launch.h"

namespace ffk {

struct Shape {
    dim3 grid, block;
    size_t shared_bytes = 0;
    unsigned cluster = 1; // Blocks along x.
};

// For kernels that loop over the grid: as many blocks as there is work, up to CUDA's limit in y.
inline unsigned grid_extent(int64_t blocks) {
    return static_cast<unsigned>(std::min<int64_t>(blocks, 65535));
}

// A grid of `across` by at least `down` blocks, which go on in z past the limit of y.
inline dim3 spread_grid(int64_t across, int64_t down) {
    const int64_t layers = ffk_ceil_div(down, grid_extent(down));
    return {static_cast<unsigned>(across), static_cast<unsigned>(ffk_ceil_div(down, layers)),
            static_cast<unsigned>(layers)};
}

// For a block of scales that is a power of two. A whole block is FFK_BLOCK_WHOLE long, and rows and
// columns are below 2^31.
inline uint32_t shift_of(int64_t block) {
    return std::min(__builtin_ctzll(block), 31);
}

template <class Args>
cudaError_t launch_kernel(void (*kernel)(Args), const ffk_launch &launch, const Shape &shape,
                          const Args &args) {
    if (ffk_kernel_call *call = launch.record) {
        static_assert(sizeof args <= sizeof call->argument);
        call->function = reinterpret_cast<void *>(kernel);
        call->grid = shape.grid;
        call->block = shape.block;
        call->shared_bytes = static_cast<unsigned>(shape.shared_bytes);
        call->cluster = shape.cluster;
        call->argument_bytes = sizeof args;
        memcpy(call->argument, &args, sizeof args);
        return cudaSuccess;
    }
    cudaLaunchAttribute attributes[2];
    unsigned count = 0;
    if (launch.dependent) {
        attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
        attributes[count].id = cudaLaunchAttributeClusterDimension;
        attributes[count++].val.clusterDim = {shape.cluster, 1, 1};
    }
    const cudaLaunchConfig_t config = {shape.grid,    shape.block, shape.shared_bytes,
                                       launch.stream, attributes,  count};
    void *arguments[] = {const_cast<Args *>(&args)};
    return cudaLaunchKernelExC(&config, reinterpret_cast<const void *>(kernel), arguments);
}

// There are too many kernels to load them all when a context opens, so each is given its
// shared memory when it first needs it. The value is always the same, so threads cannot race.
template <class KernelArgs>
cudaError_t launch_with_shared(void (*kernel)(KernelArgs), const ffk_launch &launch,
                               const Shape &shape, const KernelArgs &args) {
    constexpr int kStaticBytes = 2 * FFK_RING_BARRIER_BYTES, kWithoutAsking = 48 << 10;
    if (kernel == nullptr)
        return cudaErrorInvalidDeviceFunction;
    if (shape.shared_bytes + kStaticBytes > kWithoutAsking)
        if (const cudaError_t error =
                cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     launch.shared_bytes - kStaticBytes))
            return error;
    return launch_kernel(kernel, launch, shape, args);
}

} // namespace ffk
