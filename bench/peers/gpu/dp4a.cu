// The baseline for the int8 GEMV, in the launch shape of TensorRT-LLM's SmoothQuant kernel: 128
// threads, two outputs for each block, and 16-byte loads.
#include "bench/peers/gpu/output.cuh"

namespace bench {
namespace {

constexpr int threads = 128;
constexpr int block_rows = 2;

__device__ int dot16(int4 a, int4 b, int sum) {
    return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}

template <int Tokens> __global__ void __launch_bounds__(threads) dp4a_kernel(bench_dp4a args) {
    __shared__ int warp_sums[threads / 32][Tokens * block_rows];
    let_next_start();
    int vectors = static_cast<int>(args.cols / sizeof(int4));
    int64_t first_row = int64_t{blockIdx.x} * block_rows;
    const int4 *weights = static_cast<const int4 *>(args.weights) + first_row * vectors;
    const int4 *x = static_cast<const int4 *>(args.x);
    int sums[Tokens * block_rows] = {};
    wait_for_previous();
    for (int at = threadIdx.x; at < vectors; at += threads) {
#pragma unroll
        for (int i = 0; i < Tokens * block_rows; i++)
            sums[i] = dot16(weights[i % block_rows * vectors + at],
                            x[i / block_rows * vectors + at], sums[i]);
    }
#pragma unroll
    for (int i = 0; i < Tokens * block_rows; i++) {
        int sum = __reduce_add_sync(~0u, sums[i]);
        if (threadIdx.x % 32 == 0)
            warp_sums[threadIdx.x / 32][i] = sum;
    }
    __syncthreads(); // The first warp adds up what the others have just written.
    if (threadIdx.x >= Tokens * block_rows)
        return;
    int sum = 0;
#pragma unroll
    for (int warp = 0; warp < threads / 32; warp++)
        sum += warp_sums[warp][threadIdx.x];
    int64_t token = threadIdx.x / block_rows, row = first_row + threadIdx.x % block_rows;
    const float value[1] = {scale_sum(sum, args.scales, token, row)};
    store(args.y, args.y_type, token * args.rows + row, value);
}

} // namespace
} // namespace bench

ffk_status bench_gpu_dp4a(const bench_rig *rig, const bench_dp4a *args, bool dependent) {
    using namespace bench;
    void (*const kernels[BENCH_DP4A_MAX_TOKENS])(bench_dp4a) = {dp4a_kernel<1>, dp4a_kernel<2>,
                                                                dp4a_kernel<3>, dp4a_kernel<4>};
    if (args->tokens > BENCH_DP4A_MAX_TOKENS || args->rows % block_rows || args->cols % 16)
        return bench_fail(FFK_ERROR_UNSUPPORTED, "this peer needs at most 4 tokens, an even number "
                                                 "of outputs and a multiple of 16 inputs");
    return launch(rig, kernels[args->tokens - 1], args->rows / block_rows, threads, dependent,
                  *args);
}
