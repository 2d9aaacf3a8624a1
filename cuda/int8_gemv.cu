// ffk_int8_gemv(). It has the shape of the streaming kernel, but its sums stay in int32 to the end,
// which makes it exact, and it takes rows of any length and alignment.
#include "cuda/launch.cuh"
#include "cuda/streaming/sums.cuh"

namespace ffk {
namespace {

constexpr int kRows = 16, kTokens = 8, kMaxWarps = 16;
constexpr int kLoads = 4;              // Of 16 bytes, from each of a lane's rows, at once.
constexpr int kStepCols = kLoads * 64; // So 16 warps hold rows of 4096 before x is ready.

template <bool kAligned, bool kWeights>
FFK_DEVICE void fetch(uint4 (&units)[kLoads], const char *row, int first, int cols) {
#pragma unroll
    for (int i = 0; i < kLoads; i++) {
        const int col = first + i * 64 + index_in_quad() * 16;
        if constexpr (kAligned) {
            units[i] = kWeights ? load_weights_if(col < cols, row + col)
                                : load_cached_if(col < cols, row + col);
        } else {
            const uint4 low = load_raw(row, FFK_TYPE_I8, col, cols).low;
            const uint4 high = load_raw(row, FFK_TYPE_I8, col + kPiece, cols).low;
            units[i] = {low.x, low.y, high.x, high.y};
        }
    }
}

// The scale of a row, still as its bits.
FFK_DEVICE uint32_t fetch_scale(const ffk_grid &grid, int64_t row) {
    const int bytes = value_bytes(grid.type);
    const int64_t index = grid.block_rows == 1 ? row * grid.row_stride : 0;
    return load_bits(static_cast<const char *>(grid.data) + index * bytes, bytes);
}

FFK_DEVICE void store(const ffk_matrix &y, int64_t token, int64_t col, float value) {
    if (y.type == FFK_TYPE_I32) // The instruction saturates, and turns NaN into 0.
        reinterpret_cast<int32_t *>(row_of(y, token))[col] = __float2int_rz(value);
    else
        store_value(row_of(y, token), y.type, col, value);
}

template <bool kAligned>
__global__ void __launch_bounds__(kMaxWarps *kWarpSize, kAligned ? 2 : 1)
    int8_gemv(const __grid_constant__ ffk_int8_gemv_step step) {
    __shared__ int32_t totals[kTokens][kRows + 4]; // Padded so that a warp's adds use every bank.
    const ffk_matrix &x = step.x, &weights = step.weights;
    const int cols = static_cast<int>(x.cols),
              stride = static_cast<int>(blockDim.x) / kWarpSize * kStepCols;
    const int first = uniform(warp_index()) * kStepCols;
    const int64_t first_row = int64_t{blockIdx.x} * kRows,
                  first_token = int64_t{blockIdx.y} * kTokens;
    const char *upper_row = row_of(weights, min(first_row + quad_index(), weights.rows - 1));
    const char *lower_row = row_of(weights, min(first_row + quad_index() + 8, weights.rows - 1));
    const char *x_row = row_of(x, min(first_token + quad_index(), x.rows - 1));
    // Thread 16 * token + row finishes that output.
    const int own_token = static_cast<int>(threadIdx.x) / kRows,
              own_row = static_cast<int>(threadIdx.x) % kRows;
    const bool finishes = own_token < kTokens && first_token + own_token < x.rows &&
                          first_row + own_row < weights.rows;

    let_next_kernel_start();
    if (!step.constant_weights)
        wait_for_previous_kernel();
    uint4 upper[kLoads], lower[kLoads];
    fetch<kAligned, true>(upper, upper_row, first, cols);
    fetch<kAligned, true>(lower, lower_row, first, cols);
    const uint32_t channel_scale = finishes ? fetch_scale(weights.scales, first_row + own_row) : 0;
    if (own_token < kTokens)
        totals[own_token][own_row] = 0;
    __syncthreads();
    wait_for_previous_kernel();

    const uint32_t token_scale = finishes ? fetch_scale(x.scales, first_token + own_token) : 0;
    int32_t sums[4] = {};
    for (int col = first; col < cols; col += stride) {
        uint4 values[kLoads];
        fetch<kAligned, false>(values, x_row, col, cols);
#pragma unroll
        for (int i = 0; i < kLoads; i++)
            streaming::mma_unit<FFK_TYPE_I8>(sums, upper[i], lower[i], values[i]);
        if (col + stride < cols) {
            fetch<kAligned, true>(upper, upper_row, col + stride, cols);
            fetch<kAligned, true>(lower, lower_row, col + stride, cols);
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++) // Integer sums are the same in any order.
        atomicAdd(&totals[index_in_quad() * 2 + i % 2][quad_index() + i / 2 * 8], sums[i]);
    __syncthreads();
    if (!finishes)
        return;
    const float scaled = __fmul_rn(static_cast<float>(totals[own_token][own_row]),
                                   float_of_bits(channel_scale, weights.scales.type));
    store(step.y, first_token + own_token, first_row + own_row,
          __fmul_rn(scaled, float_of_bits(token_scale, x.scales.type)));
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_int8_gemv(const ffk_launch *launch, const ffk_int8_gemv_step *step) {
    using namespace ffk;
    const int64_t cols = step->x.cols;
    const bool aligned =
        cols % 16 == 0 && ffk_rows_aligned(&step->x, 16) && ffk_rows_aligned(&step->weights, 16);
    const int64_t warps =
        std::clamp<int64_t>(step->split > 0 ? step->split : ffk_ceil_div(cols, kStepCols),
                            kTokens * kRows / kWarpSize, kMaxWarps);
    cudaError_t error = cudaSuccess;
    for (int64_t first = 0; first < step->x.rows && error == cudaSuccess;) {
        const unsigned passes = grid_extent(ffk_ceil_div(step->x.rows - first, kTokens));
        const int64_t tokens = ffk_min(int64_t{passes} * kTokens, step->x.rows - first);
        const ffk_int8_gemv_step part = {ffk_slice_rows(&step->x, first, tokens), step->weights,
                                         ffk_slice_rows(&step->y, first, tokens),
                                         step->constant_weights};
        const Shape shape = {
            dim3(static_cast<unsigned>(ffk_ceil_div(step->weights.rows, kRows)), passes),
            static_cast<unsigned>(warps * kWarpSize)};
        error = launch_kernel(aligned ? int8_gemv<true> : int8_gemv<false>, *launch, shape, part);
        first += tokens;
    }
    return error;
}
