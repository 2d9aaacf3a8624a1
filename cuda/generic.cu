// The generic matmul kernel: any type, shape, stride, alignment and scale block, so that the other
// kernels need no such cases. A warp takes one output and a few tokens, and multiplies in f32.
#include "cuda/epilogue.cuh"
#include "cuda/experts.cuh"
#include "cuda/formats/exact.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kWarps = 4, kTokens = FFK_GENERIC_TOKENS;

FFK_DEVICE float dot(const Piece &a, const Piece &b) {
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < kPiece; i++)
        sum = fmaf(a.v[i], b.v[i], sum);
    return sum;
}

FFK_DEVICE ffk_matrix matrix_of(const ffk_projection &projection, int side, int expert) {
    return ffk_shift_matrix(&projection.weights[side],
                            ffk_expert_offsets(&projection.banks[side], expert));
}

__global__ void __launch_bounds__(kWarps *kWarpSize)
    generic(const __grid_constant__ ffk_matmul_step step) {
    const ffk_projection &projection = step.projection;
    const ffk_matrix &x = projection.input.x;
    const ffk_epilogue &epilogue = projection.epilogue;
    const bool listed = projection.experts > 0;
    if (listed)
        open_work_list(step.work);
    else
        let_next_kernel_start();
    wait_for_previous_kernel();
    const int first = static_cast<int>(blockIdx.y) * kTokens;
    const ffk_tile tile =
        listed ? load_tile(step.work, blockIdx.y)
               : ffk_tile{0, first, min(kTokens, static_cast<int>(x.rows) - first), 0};
    if (tile.expert < 0) {
        clear_tile(step.work, epilogue.y, tile, blockIdx.x * kWarps, kWarps, blockDim.x);
        return;
    }
    const int64_t row = int64_t{blockIdx.x} * kWarps + warp_index();
    if (row >= epilogue.y.cols)
        return;

    const ffk_matrix weights[2] = {matrix_of(projection, FFK_UP, tile.expert),
                                   matrix_of(projection, FFK_GATE, tile.expert)};
    float up[kTokens] = {}, gate[kTokens] = {};
    for (int col = lane_index() * kPiece; col < x.cols; col += kWarpSize * kPiece) {
        const Piece up_weights = formats::load_weights(weights[FFK_UP], row, col);
        const Piece gate_weights =
            epilogue.gated ? formats::load_weights(weights[FFK_GATE], row, col) : Piece{};
#pragma unroll
        for (int i = 0; i < kTokens; i++) {
            if (i < tile.rows) {
                const Piece values =
                    load_scaled(x, listed ? x_row_at(step.work, tile, i) : first + i, col);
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
    if (lane_index() >= tile.rows)
        return;
    const unsigned token = listed ? y_row_at(step.work, tile, lane_index()) : first + lane_index();
    store_output(epilogue, token, row,
                 finish(epilogue, own.x, own.y, load_addends(epilogue, tile.expert, token, row)));
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_generic(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk;
    const ffk_matrix &y = step->projection.epilogue.y;
    const int64_t tiles =
        step->projection.experts > 0 ? step->work.list.length : ffk_ceil_div(y.rows, kTokens);
    const dim3 grid(static_cast<unsigned>(ffk_ceil_div(y.cols, kWarps)),
                    static_cast<unsigned>(tiles));
    return launch_kernel(generic, *launch, {grid, kWarps * kWarpSize}, *step);
}
