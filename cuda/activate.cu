// The epilogue as a kernel of its own, after cuBLASLt, split-K, or gate and up that ran apart.
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kThreads = 128;

// Whether a grid of scales for the rows of weights is an aligned vector.
bool is_vector(const ffk_grid &grid) {
    return grid.block_rows == 1 && grid.row_stride == 1 && grid.type != FFK_TYPE_UE8M0 &&
           piece_aligned(grid.data, grid.type);
}

template <bool kWhole>
FFK_DEVICE Piece scale_sums(const RawPiece &raw, const ffk_activate_step &step, int matrix,
                            int64_t token, int64_t col) {
    const ffk_matrix &sums = step.sums[matrix];
    const ffk_grid &channels = step.channel_scales[matrix];
    Piece piece = unpack(raw, sums.type == FFK_TYPE_I32 ? FFK_TYPE_F32 : sums.type);
#pragma unroll 4
    for (int part = 1; sums.type == FFK_TYPE_F32 && part <= step.more_parts; part++) {
        const Piece next = load_piece<kWhole>(row_of(sums, part * sums.rows + token), FFK_TYPE_F32,
                                              col, sums.cols);
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            piece.v[i] += next.v[i];
    }
    if (sums.type == FFK_TYPE_I32) {
#pragma unroll
        for (float &value : piece.v)
            value = static_cast<float>(__float_as_int(value));
    }
    if (kWhole && channels.type != FFK_TYPE_NONE && channels.block_rows == 1) {
        const Piece scales = load_piece<true>(channels.data, channels.type, col, sums.cols);
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            piece.v[i] = __fmul_rn(piece.v[i], scales.v[i]);
    } else if (kWhole && channels.type != FFK_TYPE_NONE) {
        multiply(piece, load_value(channels.data, channels.type, 0));
    } else if (channels.type != FFK_TYPE_NONE) {
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            piece.v[i] =
                __fmul_rn(piece.v[i], scale_out_of_line(channels, min(col + i, sums.cols - 1), 0));
    }
    if (sums.scales.type != FFK_TYPE_NONE)
        multiply(piece,
                 load_value(sums.scales.data, sums.scales.type,
                            sums.scales.block_rows == 1 ? token * sums.scales.row_stride : 0));
    return piece;
}

template <bool kWhole, bool kSimple> FFK_DEVICE void activate_piece(const ffk_activate_step &step) {
    const ffk_epilogue &epilogue = step.epilogue;
    const int64_t col = (int64_t{blockIdx.y} * kThreads + threadIdx.x +
                         int64_t{blockIdx.z} * gridDim.y * kThreads) *
                        kPiece;
    const int64_t token = blockIdx.x, cols = epilogue.y.cols;
    let_next_kernel_start();
    wait_for_previous_kernel();
    if (col >= cols)
        return;
    const auto fetch = [&](int i) {
        const ffk_type type = step.sums[i].type;
        return load_raw<kWhole>(row_of(step.sums[i], token),
                                type == FFK_TYPE_I32 ? FFK_TYPE_F32 : type, col, cols);
    };
    const RawPiece raw_up = fetch(FFK_UP), raw_gate = epilogue.gated ? fetch(FFK_GATE) : RawPiece{};
    Piece y = scale_sums<kWhole>(raw_up, step, FFK_UP, token, col);
    const Piece gate =
        epilogue.gated ? scale_sums<kWhole>(raw_gate, step, FFK_GATE, token, col) : Piece{};
    y = kSimple ? finish_simple(epilogue, y, gate)
                : finish_piece<kWhole>(epilogue, y, gate, 0, token, col);
    if (epilogue.y.type == FFK_TYPE_I32) {
#pragma unroll
        for (float &value : y.v) // The instruction saturates, and turns NaN into 0.
            value = __int_as_float(__float2int_rz(value));
    }
    store_piece<kWhole>(row_of(epilogue.y, token),
                        epilogue.y.type == FFK_TYPE_I32 ? FFK_TYPE_F32 : epilogue.y.type, col, cols,
                        y);
}

template <bool kWhole, bool kSimple>
__global__ void __launch_bounds__(kThreads)
    activate_rows(const __grid_constant__ ffk_activate_step step) {
    activate_piece<kWhole, kSimple>(step);
}

// The usual steps after cuBLASLt give bf16, from bf16 sums or from int32 ones with f32 scales. They
// keep up with memory only if the compiler is told those types.
template <ffk_type kSums>
constexpr ffk_type kScalesOf = kSums == FFK_TYPE_I32 ? FFK_TYPE_F32 : FFK_TYPE_NONE;

template <ffk_type kSums> bool is_usual(const ffk_activate_step &step) {
    for (int i = 0; i <= step.epilogue.gated; i++)
        if (step.sums[i].type != kSums || step.sums[i].scales.type != kScalesOf<kSums> ||
            step.channel_scales[i].type != kScalesOf<kSums>)
            return false;
    return is_simple(step.epilogue) && step.epilogue.y.type == FFK_TYPE_BF16;
}

template <ffk_type kSums>
__global__ void __launch_bounds__(kThreads)
    activate_usual(const __grid_constant__ ffk_activate_step given) {
    ffk_activate_step step = given;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        step.sums[i].type = kSums;
        step.sums[i].scales.type = step.channel_scales[i].type = kScalesOf<kSums>;
    }
    step.epilogue.y.type = FFK_TYPE_BF16;
    activate_piece<true, true>(step);
}

bool all_whole(const ffk_activate_step &step) {
    const ffk_epilogue &epilogue = step.epilogue;
    for (int i = 0; i <= epilogue.gated; i++) {
        const ffk_grid &channels = step.channel_scales[i];
        if (!has_whole_pieces(step.sums[i]) || !has_whole_pieces(epilogue.bias[i]) ||
            !(channels.type == FFK_TYPE_NONE || channels.block_rows == FFK_BLOCK_WHOLE ||
              is_vector(channels)))
            return false;
    }
    return has_whole_pieces(epilogue.y) && has_whole_pieces(epilogue.residual);
}

auto kernel_for(const ffk_activate_step &step) {
    const bool simple = is_simple(step.epilogue);
    if (!all_whole(step))
        return simple ? activate_rows<false, true> : activate_rows<false, false>;
    if (is_usual<FFK_TYPE_BF16>(step))
        return activate_usual<FFK_TYPE_BF16>;
    if (is_usual<FFK_TYPE_I32>(step))
        return activate_usual<FFK_TYPE_I32>;
    return simple ? activate_rows<true, true> : activate_rows<true, false>;
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_activate(const ffk_launch *launch, const ffk_activate_step *step) {
    using namespace ffk;
    const ffk_matrix &y = step->epilogue.y;
    const dim3 grid = spread_grid(y.rows, ffk_ceil_div(y.cols, int64_t{kThreads} * kPiece));
    return launch_kernel(kernel_for(*step), *launch, {grid, kThreads}, *step);
}
