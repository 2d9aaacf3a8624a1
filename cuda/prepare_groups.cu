// The prepare step of FP8 checkpoints: bf16 becomes e4m3, with a scale for every 128 columns. It
// gives the bits that prepare.cu would. There a lane has 8 values of a group, and spends most of
// its instructions on the scale. Here it has 32.
#include "cuda/input.cuh"
#include "cuda/launch.cuh"
#include "cuda/prepare_groups.cuh"

namespace ffk {
namespace {

// A quad takes a group, and a warp that of 8 tokens, whose scales are often neighbours.
constexpr int kTokens = kWarpSize / 4, kWarps = 4, kPieces = FFK_FP8_BLOCK / 4 / kPiece;

FFK_DEVICE float largest_in_quad(const uint4 (&pieces)[kPieces]) {
    __nv_bfloat162 largest = {};
#pragma unroll
    for (const uint4 &piece : pieces)
#pragma unroll
        for (const uint32_t pair : {piece.x, piece.y, piece.z, piece.w})
            largest = __hmax2_nan(largest, __habs2(bit_cast<__nv_bfloat162>(pair)));
    return lanes_max(max_or_nan(__low2float(largest), __high2float(largest)), 4);
}

__global__ void __launch_bounds__(kWarps *kWarpSize)
    prepare_groups(const __grid_constant__ ffk_prepare_step step) {
    const ffk_matrix &y = step.y;
    const unsigned token = (blockIdx.z * gridDim.y + blockIdx.y) * kTokens + quad_index(),
                   group = blockIdx.x * kWarps + warp_index();
    const size_t col = size_t{group} * FFK_FP8_BLOCK + index_in_quad() * kPiece;
    const bool inside = token < y.rows && static_cast<int64_t>(col) < y.cols;
    const auto *from = reinterpret_cast<const uint4 *>(row_of(step.input.x, token) + col * 2);
    let_next_kernel_start();
    wait_for_previous_kernel();
    uint4 raw[kPieces] = {};
#pragma unroll
    for (int i = 0; i < kPieces && inside; i++)
        raw[i] = from[4 * i];
    const float scale = dynamic_scale(FFK_TYPE_E4M3, largest_in_quad(raw));
    if (!inside)
        return;

    const float inverse = __frcp_rn(scale);
    auto *to = reinterpret_cast<uint2 *>(row_of(y, token) + col);
#pragma unroll
    for (int i = 0; i < kPieces; i++) {
        Piece piece = unpack({raw[i], {}}, FFK_TYPE_BF16);
        multiply(piece, inverse);
        to[4 * i] = isnan(scale) ? uint2{} : codes_of(FFK_TYPE_E4M3, piece);
    }
    if (const ffk_grid &grid = y.scales; index_in_quad() == 0)
        static_cast<float *>(grid.data)[token * grid.row_stride + group * grid.col_stride] = scale;
}

} // namespace

bool suits_prepare_groups(const ffk_prepare_step &step) {
    const ffk_input &input = step.input;
    ffk_matrix y = step.y;
    y.scales = {};
    return input.x.type == FFK_TYPE_BF16 && input.x.scales.type == FFK_TYPE_NONE &&
           input.norm.type == FFK_TYPE_NONE && input.smoothing.type == FFK_TYPE_NONE &&
           input.quant_group == FFK_FP8_BLOCK && input.quant_scale == 0.0f &&
           y.type == FFK_TYPE_E4M3 && y.cols % FFK_FP8_BLOCK == 0 &&
           ffk_max(y.rows, y.cols) <= INT32_MAX && has_whole_pieces(input.x) && has_whole_pieces(y);
}

cudaError_t launch_prepare_groups(const ffk_launch &launch, const ffk_prepare_step &step) {
    const dim3 grid = spread_grid(ffk_ceil_div(step.y.cols / FFK_FP8_BLOCK, kWarps),
                                  ffk_ceil_div(step.y.rows, kTokens));
    return launch_kernel(prepare_groups, launch, {grid, kWarps * kWarpSize}, step);
}

} // namespace ffk
