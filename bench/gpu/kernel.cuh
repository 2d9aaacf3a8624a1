// What the benchmark's kernels share: launching, and turning sums into outputs.
#pragma once

#include "gpu.h"
#include "runtime.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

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

__device__ inline float scale_sum(int sum, const bench_sum_scales &scales, int64_t token,
                                  int64_t channel) {
    return static_cast<float>(sum) * scales.channel[channel * scales.channel_stride] *
           scales.token[token * scales.token_stride];
}

// N values that move as one load or store, or as few as 16-byte ones allow.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
    T values[N];
};

template <class T, int N>
__device__ void store_as(void *data, int64_t index, const float (&values)[N]) {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; i++)
        pack.values[i] = static_cast<T>(values[i]);
    *reinterpret_cast<Pack<T, N> *>(static_cast<T *>(data) + index) = pack;
}

// `type` is a float type or int32. On a GPU the cast to int32 truncates and saturates.
template <int N>
__device__ void store(void *data, ffk_type type, int64_t index, const float (&values)[N]) {
    if (type == FFK_TYPE_BF16)
        store_as<__nv_bfloat16>(data, index, values);
    else if (type == FFK_TYPE_F16)
        store_as<__half>(data, index, values);
    else if (type == FFK_TYPE_F32)
        store_as<float>(data, index, values);
    else
        store_as<int>(data, index, values);
}

} // namespace bench
