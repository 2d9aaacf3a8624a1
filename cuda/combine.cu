// Adds up each token's experts in the order of its slots. A thread takes one piece of one token.
#include "cuda/epilogue.cuh"
#include "cuda/experts.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kThreads = 128;
constexpr int kBatch = 8; // Slots whose loads are in flight.

struct Slot {
    float weight;
    bool taken;
};

// The matmuls before this kernel have settled the ids and their weights.
FFK_DEVICE Slot load_slot(const ffk_combine_step &step, unsigned token, unsigned slot) {
    const char *weights = row_of(step.weights, token);
    const uint32_t bits = step.weights.type == FFK_TYPE_F32
                              ? load_at<true, uint32_t>(weights, slot)
                              : load_at<true, uint16_t>(weights, slot);
    const int expert =
        expert_of<true>(step.ids, load_id<true>(step.ids, token * step.ids.slots + slot));
    return {float_of_bits(bits, step.weights.type), expert >= 0};
}

FFK_DEVICE void add_scaled(Piece &sum, const Piece &piece, float factor) {
#pragma unroll
    for (int i = 0; i < kPiece; i++)
        sum.v[i] = fmaf(piece.v[i], factor, sum.v[i]);
}

template <ffk_type kPairs, bool kWhole>
__global__ void __launch_bounds__(kThreads) combine(const __grid_constant__ ffk_combine_step step) {
    extern __shared__ Slot slots[];
    const unsigned token = blockIdx.x, count = step.ids.slots;
    const int64_t cols = step.y.cols,
                  col = ((int64_t{blockIdx.z} * gridDim.y + blockIdx.y) * kThreads + threadIdx.x) *
                        kPiece;
    let_next_kernel_start();
    for (unsigned slot = threadIdx.x; slot < count; slot += kThreads)
        slots[slot] = load_slot(step, token, slot);
    __syncthreads();
    wait_for_previous_kernel();
    if (col >= cols)
        return;

    const auto load = [&](const ffk_matrix &matrix) {
        return matrix.type == FFK_TYPE_NONE
                   ? RawPiece{}
                   : load_raw<kWhole>(row_of(matrix, token), matrix.type, col, cols);
    };
    const RawPiece shared = load(step.shared), residual = load(step.residual);
    const float gate = load_optional(row_of(step.shared_gate, token), step.shared_gate.type, 0);
    Piece sum = {};
    for (unsigned first = 0; first < count; first += kBatch) {
        RawPiece raw[kBatch] = {};
#pragma unroll
        for (unsigned i = 0; i < kBatch; i++)
            if (first + i < count && slots[first + i].taken)
                raw[i] = load_raw<kWhole>(row_of(step.pairs, token * count + first + i), kPairs,
                                          col, cols);
#pragma unroll
        for (unsigned i = 0; i < kBatch; i++)
            if (first + i < count && slots[first + i].taken)
                add_scaled(sum, unpack(raw[i], kPairs), slots[first + i].weight);
    }
    if (step.shared.type != FFK_TYPE_NONE)
        add_scaled(sum, unpack(shared, step.shared.type),
                   step.shared_gate.type != FFK_TYPE_NONE ? times_sigmoid(1.0f, gate) : 1.0f);
    if (step.residual.type != FFK_TYPE_NONE)
        add_scaled(sum, unpack(residual, step.residual.type), 1.0f);
    store_piece<kWhole>(row_of(step.y, token), step.y.type, col, cols, sum);
}

template <ffk_type kPairs> auto kernel_for(const ffk_combine_step &step) {
    return has_whole_pieces(step.y) && has_whole_pieces(step.residual) ? combine<kPairs, true>
                                                                       : combine<kPairs, false>;
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_combine(const ffk_launch *launch, const ffk_combine_step *step) {
    using namespace ffk;
    const dim3 grid =
        spread_grid(step->y.rows, ffk_ceil_div(step->y.cols, int64_t{kThreads} * kPiece));
    return launch_kernel(step->pairs.type == FFK_TYPE_BF16 ? kernel_for<FFK_TYPE_BF16>(*step)
                                                           : kernel_for<FFK_TYPE_F32>(*step),
                         *launch, {grid, kThreads, step->ids.slots * sizeof(Slot)}, *step);
}
