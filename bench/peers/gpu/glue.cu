// What a cuBLASLt pipeline needs around its products: scaling, the activation, and rounding to 8
// bits. To be a fair peer, each is one launch with wide accesses that overlaps its neighbours.
#include "bench/peers/gpu/output.cuh"

#include <cuda_fp8.h>

#include <algorithm>
#include <cinttypes>

namespace bench {
namespace {

constexpr int span = 8; // Columns that a thread handles at once.
constexpr int threads = 256;
constexpr int row_threads = 1024;
constexpr int group_cols = 128;

using Span = float[span];

template <class T> __device__ Pack<T, span> load_pack(const void *data, int64_t index) {
    return *reinterpret_cast<const Pack<T, span> *>(static_cast<const T *>(data) + index);
}

template <class T> __device__ void load_as(const void *data, int64_t index, Span &values) {
    Pack<T, span> pack = load_pack<T>(data, index);
#pragma unroll
    for (int i = 0; i < span; i++)
        values[i] = static_cast<float>(pack.values[i]);
}

__device__ void load(const bench_glue &glue, int64_t token, int64_t col, Span &values) {
    int64_t index = token * glue.cols * (glue.gated ? 2 : 1) + col;
    if (glue.source_type == FFK_TYPE_BF16) {
        load_as<__nv_bfloat16>(glue.source, index, values);
    } else if (glue.source_type == FFK_TYPE_F16) {
        load_as<__half>(glue.source, index, values);
    } else if (glue.source_type == FFK_TYPE_F32) {
        load_as<float>(glue.source, index, values);
    } else {
        Pack<int, span> sums = load_pack<int>(glue.source, index);
#pragma unroll
        for (int i = 0; i < span; i++)
            values[i] = scale_sum(sums.values[i], glue.scales, token, col + i);
    }
}

__device__ void compute(const bench_glue &glue, int64_t token, int64_t col, Span &values) {
    load(glue, token, col, values);
    if (!glue.gated)
        return;
    Span up;
    load(glue, token, glue.cols + col, up);
#pragma unroll
    for (int i = 0; i < span; i++)
        values[i] = __fdividef(values[i], 1 + __expf(-values[i])) * up[i];
}

__device__ float largest_of(const Span &values, float largest) {
#pragma unroll
    for (int i = 0; i < span; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    return largest;
}

// Across each aligned run of `lanes` lanes. The whole warp must call it.
__device__ float largest_across(int lanes, float largest) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, distance));
    return largest;
}

__device__ float scale_for(float largest, float top) {
    return fmaxf(largest / top, 0x1p-126f);
}

// Writes every target type but int8. A token takes `blocks_per_token` blocks.
__global__ void __launch_bounds__(threads) span_kernel(bench_glue glue, unsigned blocks_per_token) {
    let_next_start();
    int64_t token = blockIdx.x / blocks_per_token;
    int64_t col = (blockIdx.x % blocks_per_token * threads + threadIdx.x) * int64_t{span};
    bool inside = col < glue.cols;
    Span values = {};
    wait_for_previous();
    if (inside)
        compute(glue, token, col, values);
    if (glue.target_type != FFK_TYPE_E4M3) {
        if (inside)
            store(glue.target, glue.target_type, token * glue.cols + col, values);
        return;
    }
    float scale = scale_for(largest_across(group_cols / span, largest_of(values, 0)), 448);
    if (!inside)
        return;
    float inverse = 1 / scale;
#pragma unroll
    for (int i = 0; i < span; i++)
        values[i] *= inverse;
    store_as<__nv_fp8_e4m3>(glue.target, token * glue.cols + col, values);
    if (col % group_cols == 0)
        glue.target_scales[col / group_cols * glue.group_stride + token] = scale;
}

// A block sees a whole token, to find its scale. The second pass finds the source in the cache.
__global__ void __launch_bounds__(row_threads) int8_kernel(bench_glue glue) {
    __shared__ float warp_largest[row_threads / 32];
    let_next_start();
    int64_t token = blockIdx.x, first = int64_t{threadIdx.x} * span,
            step = int64_t{blockDim.x} * span;
    unsigned lane = threadIdx.x % 32;
    float largest = 0;
    Span values = {};
    wait_for_previous();
    for (int64_t col = first; col < glue.cols; col += step) {
        compute(glue, token, col, values);
        largest = largest_of(values, largest);
    }
    largest = largest_across(32, largest);
    if (lane == 0)
        warp_largest[threadIdx.x / 32] = largest;
    __syncthreads(); // Every warp reads what the others have just written.
    largest = largest_across(32, lane < blockDim.x / 32 ? warp_largest[lane] : 0);
    float scale = scale_for(largest, 127), inverse = 1 / scale;
    if (threadIdx.x == 0)
        glue.target_scales[token] = scale;
    for (int64_t col = first; col < glue.cols; col += step) {
        if (glue.cols > step) // Otherwise the values are still in registers.
            compute(glue, token, col, values);
#pragma unroll
        for (int i = 0; i < span; i++)
            values[i] = rintf(values[i] * inverse);
        store_as<int8_t>(glue.target, token * glue.cols + col, values);
    }
}

} // namespace
} // namespace bench

ffk_status bench_gpu_glue(const bench_rig *rig, const bench_glue *glue) {
    using namespace bench;
    if (glue->cols % span != 0)
        return bench_fail(FFK_ERROR_UNSUPPORTED,
                          "a row has %" PRId64 " values; this peer needs a multiple of %d",
                          glue->cols, span);
    int64_t spans = glue->cols / span;
    if (glue->target_type == FFK_TYPE_I8) {
        int block = static_cast<int>(std::min<int64_t>((spans + 31) / 32 * 32, row_threads));
        return launch(rig, int8_kernel, glue->tokens, block, true, *glue);
    }
    auto blocks_per_token = static_cast<unsigned>((spans + threads - 1) / threads);
    return launch(rig, span_kernel, glue->tokens * blocks_per_token, threads, true, *glue,
                  blocks_per_token);
}
