// What the benchmark's kernels share: launching, and streaming loads.
#pragma once

#include "bench/harness/gpu/gpu.h"
#include "bench/harness/gpu/runtime.h"

namespace bench {

// With `dependent`, the kernel may start once the one before it has called let_next_start().
template <class... Parameters, class... Arguments>
ffk_status launch(const bench_rig *rig, void (*kernel)(Parameters...), int64_t blocks, int threads,
                  bool dependent, Arguments... arguments) {
    cudaLaunchAttribute attribute{};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(threads);
    config.stream = bench_native_stream(rig);
    config.attrs = &attribute;
    config.numAttrs = dependent && rig->dependent_launch ? 1 : 0;
    BENCH_CUDA(cudaLaunchKernelEx, &config, kernel, arguments...);
    return FFK_OK;
}

__device__ inline void let_next_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_previous() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// For data that nothing writes, and that is read once.
__device__ inline uint4 stream_load(const uint4 *address) {
    uint4 value;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
                 : "l"(address));
    return value;
}

} // namespace bench
