// The generic matmul kernel: any type, shape, stride, alignment and scale block, so that the other
// kernels need no such cases. A warp takes one output and a few tokens, and multiplies in f32.
#include "cuda/blocks.cuh"
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kWarps = 4, kTokens = 4;

FFK_DEVICE float dot(const Piece &a, const Piece &b) {
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < kPiece; i++)
        sum = fmaf(a.v[i], b.v[i], sum);
    return sum;
}

__global__ void __launch_bounds__(kWarps *kWarpSize)
    generic(const __grid_constant__ ffk_projection projection) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    const ffk_matrix &x = projection.input.x;
    const ffk_epilogue &epilogue = projection.epilogue;
    const int64_t row = int64_t{blockIdx.x} * kWarps + warp_index();
    const int64_t first_token = int64_t{blockIdx.y} * kTokens;
    if (row >= epilogue.y.cols)
        return;

    float up[kTokens] = {}, gate[kTokens] = {};
    for (int col = lane_index() * kPiece; col < x.cols; col += kWarpSize * kPiece) {
        const Piece up_weights = blocks::load_weights(projection.weights[FFK_UP], row, col);
        const Piece gate_weights =
            epilogue.gated ? blocks::load_weights(projection.weights[FFK_GATE], row, col) : Piece{};
#pragma unroll
        for (int i = 0; i < kTokens; i++) {
            if (first_token + i < x.rows) {
                const Piece values = load_scaled(x, first_token + i, col);
                up[i] += dot(up_weights, values);
                gate[i] += dot(gate_weights, values);
            }
        }
    }

    float2 own = {}; // Lane i finishes token i.
#pragma unroll
    for (int i = 0; i < kTokens; i++) {
        const float2 sums = {lanes_sum(up[i]), lanes_sum(gate[i])};
        own = lane_index() == i ? sums : own;
    }
    const int64_t token = first_token + lane_index();
    if (lane_index() < kTokens && token < x.rows)
        store_output(epilogue, token, row,
                     finish(epilogue, own.x, own.y, load_addends(epilogue, token, row)));
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_generic(const ffk_launch *launch, const ffk_projection *projection) {
    using namespace ffk;
    const ffk_matrix &y = projection->epilogue.y;
    const dim3 grid(static_cast<unsigned>(ffk_ceil_div(y.cols, kWarps)),
                    static_cast<unsigned>(ffk_ceil_div(y.rows, kTokens)));
    return launch_kernel(generic, *launch, {grid, kWarps * kWarpSize}, *projection);
}

// Every kernel of a build is compiled for the same cards, so one speaks for all.
cudaError_t ffk_cuda_probe(bool *hopper) {
    cudaFuncAttributes attributes;
    const cudaError_t error = cudaFuncGetAttributes(&attributes, ffk::generic);
    *hopper = error == cudaSuccess && attributes.ptxVersion >= 90;
    return error;
}
