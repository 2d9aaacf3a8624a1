// Weights times their scales, rounded once to a float type: ffk_dequantize(), the conversions of a
// copy, and the first half of a quantised product through cuBLASLt.
#include "cuda/launch.cuh"
#include "cuda/values.cuh"

namespace ffk {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = 4; // For each thread, so that four loads are in flight.

FFK_DEVICE int64_t own_col() {
    return (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kPiece;
}

// 8-bit rows of whole, aligned pieces with one scale each, and y as aligned. This runs at the rate
// of memory only with the types fixed at compile time.
template <ffk_type kFrom, ffk_type kTo>
__global__ void __launch_bounds__(kThreads)
    decode_aligned(const __grid_constant__ ffk_decode_step step) {
    const ffk_matrix &source = step.source;
    const ffk_grid &grid = source.scales;
    const int64_t col = own_col();
    const int scale_bytes = value_bytes(grid.type);
    const char *scales =
        static_cast<const char *>(grid.data) +
        block_of(col + grid.col_offset, grid.block_cols) * grid.col_stride * scale_bytes;
    let_next_kernel_start();
    wait_for_previous_kernel();
    if (col >= source.cols)
        return;
    for (int64_t first = int64_t{blockIdx.y} * kRows; first < source.rows;
         first += int64_t{gridDim.y} * kRows) {
        uint2 codes[kRows];
        uint32_t scale_bits[kRows];
#pragma unroll
        for (int i = 0; i < kRows; i++)
            codes[i] = *reinterpret_cast<const uint2 *>(
                row_of(source, min(first + i, source.rows - 1)) + col);
#pragma unroll
        for (int i = 0; i < kRows; i++) {
            const int64_t block =
                block_of(min(first + i, source.rows - 1) + grid.row_offset, grid.block_rows);
            scale_bits[i] = load_bits(scales + block * grid.row_stride * scale_bytes, scale_bytes);
        }
#pragma unroll
        for (int i = 0; i < kRows; i++) {
            Piece piece = unpack({{codes[i].x, codes[i].y, 0, 0}, {}}, kFrom);
            multiply(piece, float_of_bits(scale_bits[i], grid.type));
            if (first + i < source.rows)
                store_aligned(row_of(step.y, first + i) + col * value_bytes(kTo), kTo, piece);
        }
    }
}

__global__ void __launch_bounds__(kThreads)
    decode_any(const __grid_constant__ ffk_decode_step step) {
    const ffk_matrix &source = step.source, &y = step.y;
    const int64_t col = own_col();
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (int64_t row = blockIdx.y; row < y.rows && col < y.cols; row += gridDim.y) {
        Piece piece = {};
        if (step.transposed) { // Neighbouring blocks share the sectors, in L2.
#pragma unroll
            for (int i = 0; i < kPiece; i++)
                if (col + i < y.cols)
                    piece.v[i] = load_value(row_of(source, col + i), source.type, row);
        } else {
            piece = load_scaled(source, row, col);
        }
        store_piece(row_of(y, row), y.type, col, y.cols, piece);
    }
}

template <ffk_type kFrom> auto aligned_kernel(ffk_type to) {
    if (to == FFK_TYPE_F32)
        return decode_aligned<kFrom, FFK_TYPE_F32>;
    return to == FFK_TYPE_F16 ? decode_aligned<kFrom, FFK_TYPE_F16>
                              : decode_aligned<kFrom, FFK_TYPE_BF16>;
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_decode(const ffk_launch *launch, const ffk_decode_step *step) {
    using namespace ffk;
    const ffk_matrix &source = step->source, &y = step->y;
    const auto col_blocks = static_cast<unsigned>(ffk_ceil_div(y.cols, int64_t{kThreads} * kPiece));
    if (value_bytes(source.type) != 1 || y.cols % kPiece != 0 ||
        !ffk_rows_aligned(&source, kPiece) || !ffk_rows_aligned(&y, 16) ||
        !scales_whole_pieces(source.scales))
        return launch_kernel(decode_any, *launch, {dim3(col_blocks, grid_extent(y.rows)), kThreads},
                             *step);
    const auto kernel = source.type == FFK_TYPE_I8 ? aligned_kernel<FFK_TYPE_I8>(y.type)
                                                   : aligned_kernel<FFK_TYPE_E4M3>(y.type);
    return launch_kernel(kernel, *launch,
                         {dim3(col_blocks, grid_extent(ffk_ceil_div(y.rows, kRows))), kThreads},
                         *step);
}
