// The prepare step of FP8 checkpoints: bf16 becomes e4m3, with a scale for every 128 columns. It
// gives the bits that prepare.cu would, in a third of the instructions.
#include "cuda/input.cuh"
#include "cuda/launch.cuh"
#include "cuda/prepare_groups.cuh"

namespace ffk {
namespace {

constexpr int kWarps = 4, kGroupPieces = FFK_FP8_BLOCK / kPiece;

template <int kPieces> FFK_DEVICE float largest_in_group(const uint4 (&pieces)[kPieces]) {
    auto largest = bit_cast<__nv_bfloat162>(0u);
#pragma unroll
    for (const uint4 &piece : pieces)
#pragma unroll
        for (const uint32_t pair : {piece.x, piece.y, piece.z, piece.w})
            largest = __hmax2_nan(largest, __habs2(bit_cast<__nv_bfloat162>(pair)));
    const Piece two = unpack({{bit_cast<uint32_t>(largest), 0, 0, 0}, {}}, FFK_TYPE_BF16);
    return lanes_max(max_or_nan(two.v[0], two.v[1]), kGroupPieces / kPieces);
}

// A lane has kPieces of a group. A warp takes the same group of several tokens, whose scales are
// often neighbours.
template <int kPieces>
__global__ void __launch_bounds__(kWarps *kWarpSize)
    prepare_groups(const __grid_constant__ ffk_prepare_step step) {
    constexpr int kLanes = kGroupPieces / kPieces;
    const ffk_matrix &y = step.y;
    const unsigned token = (blockIdx.z * gridDim.y + blockIdx.y) * (kWarpSize / kLanes) +
                           lane_index() / kLanes,
                   group = blockIdx.x * kWarps + warp_index(), lane = threadIdx.x % kLanes;
    const size_t col = size_t{group} * FFK_FP8_BLOCK + lane * kPiece;
    const bool inside = token < y.rows && static_cast<int64_t>(col) < y.cols;
    const auto *from = reinterpret_cast<const uint4 *>(row_of(step.input.x, token) + col * 2);
    let_next_kernel_start();
    wait_for_previous_kernel();
    uint4 raw[kPieces] = {};
#pragma unroll
    for (int i = 0; i < kPieces && inside; i++)
        raw[i] = from[kLanes * i];
    const float scale = dynamic_scale(FFK_TYPE_E4M3, largest_in_group(raw));
    if (!inside)
        return;

    const float inverse = __frcp_rn(scale);
    auto *to = reinterpret_cast<uint2 *>(row_of(y, token) + col);
#pragma unroll
    for (int i = 0; i < kPieces; i++) {
        Piece piece = unpack({raw[i], {}}, FFK_TYPE_BF16);
        multiply(piece, inverse);
        to[kLanes * i] = isnan(scale) ? uint2{} : codes_of(FFK_TYPE_E4M3, piece);
    }
    if (const ffk_grid &grid = y.scales; lane == 0)
        static_cast<float *>(grid.data)[token * grid.row_stride + group * grid.col_stride] = scale;
}

template <int kPieces>
cudaError_t launch_with(const ffk_launch &launch, const ffk_prepare_step &step) {
    const dim3 grid = spread_grid(ffk_ceil_div(step.y.cols / FFK_FP8_BLOCK, kWarps),
                                  ffk_ceil_div(step.y.rows, kWarpSize * kPieces / kGroupPieces));
    return launch_kernel(prepare_groups<kPieces>, launch, {grid, kWarps * kWarpSize}, step);
}

} // namespace

// A scale costs a lane as much as a piece does, so it should have several. But blocks that start
// early pile up on idle multiprocessors, and a small batch would then be left to a few of them.
cudaError_t launch_prepare_groups(const ffk_launch &launch, const ffk_prepare_step &step) {
    const bool is_large = step.y.rows * step.y.cols >= int64_t{launch.processors} << 15;
    return is_large ? launch_with<4>(launch, step) : launch_with<1>(launch, step);
}

} // namespace ffk
