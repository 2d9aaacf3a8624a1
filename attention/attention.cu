// A block takes one head of one token. Its warps share out the positions, and their lanes the
// pairs.
#include "attention/attention_steps.h"

#include <cuda_runtime.h>

#include <cstdio>

namespace {

constexpr int lanes = 32, warps = 16;
constexpr int max_pairs = ATTENTION_MAX_HEAD_SIZE / 2, pairs_per_lane = max_pairs / lanes;
static_assert(lanes * warps >= max_pairs, "the last step has a thread for each pair");

// What each warp found at its own positions.
struct Partials {
    softmax weights[warps];
    attention_pair sums[warps][max_pairs];
};

__device__ float warp_sum(float value) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(0xFFFFFFFF, value, distance);
    return value;
}

// Pairs past the end of the head are zeros, so that all lanes take the same path.
__device__ void scan_positions(const attention_args &args, query_head at, Partials &partials) {
    const int pairs = args.shape.head_size / 2;
    const int lane = threadIdx.x % lanes, warp = threadIdx.x / lanes;
    attention_pair query[pairs_per_lane] = {}, sums[pairs_per_lane] = {};
#pragma unroll
    for (int i = 0; i < pairs_per_lane; i++)
        if (i * lanes + lane < pairs)
            query[i] = load_query(&args, at, i * lanes + lane);

    softmax weights = empty_softmax();
    for (int position = warp; position <= at.start + at.token; position += warps) {
        key_value loaded[pairs_per_lane] = {};
#pragma unroll
        for (int i = 0; i < pairs_per_lane; i++)
            if (i * lanes + lane < pairs)
                loaded[i] = load_key_value(&args, at, position, i * lanes + lane);
        float score = 0;
#pragma unroll
        for (int i = 0; i < pairs_per_lane; i++)
            score += dot(query[i], loaded[i].key);
        const blend factors = add_score(&args, &weights, warp_sum(score));
#pragma unroll
        for (int i = 0; i < pairs_per_lane; i++)
            accumulate(&sums[i], factors, loaded[i].value);
    }

    if (lane == 0)
        partials.weights[warp] = weights;
#pragma unroll
    for (int i = 0; i < pairs_per_lane; i++)
        partials.sums[warp][i * lanes + lane] = sums[i];
}

__global__ void __launch_bounds__(lanes *warps) attention_kernel(const attention_args args) {
    __shared__ Partials partials;
    const query_head at = find_head(&args, blockIdx.x, blockIdx.y);
    scan_positions(args, at, partials);
    __syncthreads(); // Each thread now reads what every warp wrote.

    const int pair = threadIdx.x;
    if (pair >= args.shape.head_size / 2)
        return;
    // Warp 0 saw position 0, so it has a score even if the others have none.
    softmax weights = partials.weights[0];
    attention_pair sum = partials.sums[0][pair];
    for (int warp = 1; warp < warps; warp++)
        accumulate(&sum, merge_softmax(&weights, partials.weights[warp]),
                   partials.sums[warp][pair]);
    store_output(&args, at, pair, sum, weights);
    append_to_cache(&args, at, pair);
}

ffk_status check(cudaError_t error) {
    if (error == cudaSuccess)
        return FFK_OK;
    char message[256];
    snprintf(message, sizeof message, "the attention kernel: %s", cudaGetErrorString(error));
    return ffk_set_last_error(FFK_ERROR_DEVICE, message);
}

} // namespace

ffk_status attention_open_gpu(int ordinal) {
    cudaFuncAttributes attributes;
    const cudaError_t error = cudaSetDevice(ordinal);
    return check(error == cudaSuccess ? cudaFuncGetAttributes(&attributes, attention_kernel)
                                      : error);
}

ffk_status attention_on_gpu(ffk_stream *stream, const attention_args *args) {
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(args->tokens, args->shape.heads);
    config.blockDim = dim3(lanes * warps);
    config.stream = static_cast<cudaStream_t>(ffk_stream_get_native(stream));
    return check(cudaLaunchKernelEx(&config, attention_kernel, *args));
}
