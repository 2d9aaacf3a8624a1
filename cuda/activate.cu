// The epilogue as a kernel of its own, after cuBLASLt or after gate and up ran apart.
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kThreads = 128;

FFK_DEVICE Piece load_optional_piece(const void *row, ffk_type type, int64_t col, int64_t cols) {
    return type == FFK_TYPE_NONE ? Piece{} : load_piece(row, type, col, cols);
}

__global__ void __launch_bounds__(kThreads)
    activate_any(const __grid_constant__ ffk_activate_step step) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    const ffk_epilogue &epilogue = step.epilogue;
    const int64_t col = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kPiece,
                  cols = epilogue.y.cols;
    const int64_t token = blockIdx.y;
    if (col >= cols)
        return;
    const auto bias = [&](int i) {
        return load_optional_piece(epilogue.bias[i].data, epilogue.bias[i].type, col, cols);
    };
    const Piece up = load_scaled(step.sums[FFK_UP], token, col);
    const Piece gate = epilogue.gated ? load_scaled(step.sums[FFK_GATE], token, col) : Piece{};
    const Piece up_bias = bias(FFK_UP), gate_bias = bias(FFK_GATE);
    Piece y =
        load_optional_piece(row_of(epilogue.residual, token), epilogue.residual.type, col, cols);
#pragma unroll
    for (int i = 0; i < kPiece; i++)
        y.v[i] = finish(epilogue, up.v[i], gate.v[i], {up_bias.v[i], gate_bias.v[i], y.v[i]});
    store_piece(row_of(epilogue.y, token), epilogue.y.type, col, cols, y);
}

// Between the two products of a bf16 layer without biases, where this must keep up with memory.
__global__ void __launch_bounds__(kThreads)
    activate_bf16(const __grid_constant__ ffk_activate_step step) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    const int64_t at = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * sizeof(uint4);
    if (at >= step.epilogue.y.cols * 2)
        return;
    const auto load = [&](int i) {
        return unpack({*reinterpret_cast<const uint4 *>(row_of(step.sums[i], blockIdx.y) + at), {}},
                      FFK_TYPE_BF16);
    };
    const Piece up = load(FFK_UP), gate = load(FFK_GATE);
    Piece y;
#pragma unroll
    for (int i = 0; i < kPiece; i++)
        y.v[i] = activate(step.epilogue, gate.v[i], up.v[i]);
    store_aligned(row_of(step.epilogue.y, blockIdx.y) + at, FFK_TYPE_BF16, y);
}

bool is_plain_bf16(const ffk_matrix &matrix) {
    return matrix.type == FFK_TYPE_BF16 && matrix.scales.type == FFK_TYPE_NONE &&
           matrix.cols % kPiece == 0 && ffk_rows_aligned(&matrix, 16);
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_activate(const ffk_launch *launch, const ffk_activate_step *step) {
    using namespace ffk;
    const ffk_epilogue &epilogue = step->epilogue;
    const bool plain = epilogue.gated && !has_addends(epilogue) && is_plain_bf16(epilogue.y) &&
                       is_plain_bf16(step->sums[FFK_UP]) && is_plain_bf16(step->sums[FFK_GATE]);
    const dim3 grid(
        static_cast<unsigned>(ffk_ceil_div(epilogue.y.cols, int64_t{kThreads} * kPiece)),
        static_cast<unsigned>(epilogue.y.rows));
    return launch_kernel(plain ? activate_bf16 : activate_any, *launch, {grid, kThreads}, *step);
}
