// Weights times their scales, rounded once to a float type: ffk_dequantize(), the conversions of a
// copy, and the first half of a quantised product through cuBLASLt.
#include "cuda/formats/exact.cuh"
#include "cuda/launch.cuh"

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
            piece = formats::load_weights(source, row, col);
        }
        store_piece(row_of(y, row), y.type, col, y.cols, piece);
    }
}

template <class Format, ffk_layout kLayout>
__global__ void __launch_bounds__(kThreads)
    decode_format(const __grid_constant__ ffk_decode_step step) {
    const ffk_matrix &source = step.source, &y = step.y;
    const int64_t col = own_col();
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (int64_t first = int64_t{blockIdx.y} * kRows; first < y.rows && col < y.cols;
         first += int64_t{gridDim.y} * kRows) {
        Piece pieces[kRows];
#pragma unroll
        for (int i = 0; i < kRows; i++)
            pieces[i] = formats::decode_piece<Format, kLayout>(source, min(first + i, y.rows - 1),
                                                               static_cast<unsigned>(col));
#pragma unroll
        for (int i = 0; i < kRows; i++)
            if (first + i < y.rows)
                store_piece<true>(row_of(y, first + i), y.type, col, y.cols, pieces[i]);
    }
}

template <ffk_type kFrom> auto aligned_kernel(ffk_type to) {
    if (to == FFK_TYPE_F32)
        return decode_aligned<kFrom, FFK_TYPE_F32>;
    return to == FFK_TYPE_F16 ? decode_aligned<kFrom, FFK_TYPE_F16>
                              : decode_aligned<kFrom, FFK_TYPE_BF16>;
}

// One of the kernels that take kRows rows at once, or null.
auto fast_kernel(const ffk_decode_step &step) -> void (*)(ffk_decode_step) {
    if (!has_whole_pieces(step.y) || ffk_has_extras(&step.source) || ffk_holds_scales(&step.source))
        return nullptr;
    const ffk_type type = step.source.type;
#define FFK_PACKED(ID, ...)                                                                        \
    if (type == FFK_TYPE_##ID && ffk_is_packed(&step.source))                                      \
        return decode_format<formats::ID, FFK_LAYOUT_PACKED>;
#define FFK_BLOCKS(ID, ...)                                                                        \
    if (type == FFK_TYPE_##ID)                                                                     \
        return decode_format<formats::ID, FFK_LAYOUT_ROWS>;
#define FFK_BYTES(ID, ...)                                                                         \
    if (type == FFK_TYPE_##ID && has_whole_pieces(step.source))                                    \
        return aligned_kernel<FFK_TYPE_##ID>(step.y.type);
    FFK_SCALED_FORMATS(FFK_PACKED)
    FFK_BLOCK_FORMATS(FFK_PACKED)
    FFK_BLOCK_FORMATS(FFK_BLOCKS)
    FFK_SCALED_FORMATS(FFK_BYTES)
#undef FFK_PACKED
#undef FFK_BLOCKS
#undef FFK_BYTES
    return nullptr;
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_decode(const ffk_launch *launch, const ffk_decode_step *step) {
    using namespace ffk;
    const auto fast = fast_kernel(*step);
    const dim3 grid(static_cast<unsigned>(ffk_ceil_div(step->y.cols, int64_t{kThreads} * kPiece)),
                    grid_extent(ffk_ceil_div(step->y.rows, fast != nullptr ? kRows : 1)));
    return launch_kernel(fast != nullptr ? fast : decode_any, *launch, {grid, kThreads}, *step);
}
