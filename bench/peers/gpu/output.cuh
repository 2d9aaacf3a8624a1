// How the peers' kernels turn sums into outputs.
#pragma once

#include "bench/harness/gpu/kernel.cuh"
#include "bench/peers/gpu/kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace bench {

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
