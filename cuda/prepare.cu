// Applies to whole tokens what ffk_input describes. It is ffk_quantize(), and the first step of
// plans whose matmul kernel cannot do that itself. A block takes one token.
#include "cuda/input.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kMaxThreads = 1024;

FFK_DEVICE int64_t own_col() {
    return int64_t{threadIdx.x} * kPiece;
}
FFK_DEVICE int64_t block_cols() {
    return int64_t{blockDim.x} * kPiece;
}

// What must be known of the whole token before any of it can be written.
struct RowFacts {
    float norm_factor = 1.0f;
    float largest = 0.0f; // After the norm and smoothing.
};

FFK_DEVICE RowFacts scan_row(const ffk_input &input, int64_t token, const Piece &first) {
    __shared__ float2 of_warp[kMaxThreads / kWarpSize];
    float squares = 0.0f, largest = 0.0f;
    for (int64_t col = own_col(); col < input.x.cols; col += block_cols()) {
        Piece piece = col == own_col() ? first : load_scaled(input.x, token, col);
        squares += sum_of_squares(piece);
        weigh_columns(piece, input, col);
        largest = max_or_nan(largest, largest_magnitude(piece));
    }
    const unsigned lane = threadIdx.x % kWarpSize;
    const float2 mine = {lanes_sum(squares), lanes_max(largest)};
    if (lane == 0)
        of_warp[threadIdx.x / kWarpSize] = mine;
    __syncthreads();
    const float2 theirs = lane < blockDim.x / kWarpSize ? of_warp[lane] : float2{};
    const float factor =
        input.norm.type == FFK_TYPE_NONE ? 1.0f : rms_factor(input, lanes_sum(theirs.x));
    return {factor, fabsf(lanes_max(theirs.y) * factor)};
}

FFK_DEVICE void store_scale(const ffk_grid &scales, int64_t token, int64_t col, float scale) {
    static_cast<float *>(scales.data)[scale_index(scales, token, col)] = scale;
}

FFK_DEVICE void store_codes(char *row, ffk_type type, int64_t col, int64_t end,
                            const Piece &codes) {
    uint64_t bytes = 0;
#pragma unroll
    for (int i = 0; i < kPiece; i++) {
        const uint8_t byte = type == FFK_TYPE_I8
                                 ? static_cast<uint8_t>(__float2int_rn(codes.v[i]))
                                 : __nv_cvt_float_to_fp8(codes.v[i], __NV_SATFINITE, __NV_E4M3);
        bytes |= uint64_t{byte} << (8 * i);
    }
    if (col + kPiece <= end && piece_aligned(row + col, type))
        *reinterpret_cast<uint64_t *>(row + col) = bytes;
    else
        for (int i = 0; i < kPiece && col + i < end; i++)
            row[col + i] = static_cast<char>(bytes >> (8 * i));
}

class Token {
  public:
    FFK_DEVICE Token(const ffk_prepare_step &step, int64_t token, const Piece &first)
        : input_(step.input), y_(step.y), token_(token), keeps_codes_(value_bytes(y_.type) == 1) {
        const bool has_factor = !keeps_codes_ && y_.scales.type == FFK_TYPE_F32;
        if (input_.norm.type != FFK_TYPE_NONE || has_factor ||
            (rounds() && input_.quant_scale == 0.0f && input_.quant_group == FFK_BLOCK_WHOLE))
            row_ = scan_row(input_, token, first);
        if (has_factor) {
            // The headroom covers a static scale, which can round a value up to twice its size.
            const F16Scale range = f16_scale(row_.largest);
            inverse_ = range.inverse;
            if (threadIdx.x == 0)
                store_scale(y_.scales, token, 0, range.scale);
        }
    }

    FFK_DEVICE bool rounds() const { return input_.quant_type != FFK_TYPE_NONE; }

    // Threads take the row's pieces in turn. Whole warps stay in the loop for their shuffles.
    FFK_DEVICE void write_by_pieces(const Piece &first) const {
        const int64_t cols = input_.x.cols, group = input_.quant_group;
        for (int64_t base = 0; base < cols; base += block_cols()) {
            const int64_t col = base + own_col();
            const Piece piece =
                weighted(base == 0 ? first : load_scaled(input_.x, token_, col), col, cols);
            const float largest =
                rounds() && group != FFK_BLOCK_WHOLE
                    ? lanes_max(largest_magnitude(piece), static_cast<int>(group) / kPiece)
                    : row_.largest;
            if (col < cols)
                write(piece, col, cols, largest, (col & (group - 1)) == 0);
        }
    }

    // For groups of any size: a warp takes a group, and reads it twice.
    FFK_DEVICE void write_by_groups() const {
        const int64_t cols = input_.x.cols, group = input_.quant_group;
        const int64_t own = int64_t{lane_index()} * kPiece, stride = int64_t{kWarpSize} * kPiece;
        for (int64_t start = threadIdx.x / kWarpSize * group; start < cols;
             start += blockDim.x / kWarpSize * group) {
            const int64_t end = min(start + group, cols);
            const auto piece_at = [&](int64_t col) {
                const Piece piece = load_piece(row_of(input_.x, token_), input_.x.type, col, end);
                return weighted(piece, col,
                                end); // x has no scales where it is still to be rounded.
            };
            float largest = 0.0f;
            for (int64_t col = start + own; col < end; col += stride)
                largest = max_or_nan(largest, largest_magnitude(piece_at(col)));
            largest = lanes_max(largest);
            for (int64_t col = start + own; col < end; col += stride)
                write(piece_at(col), col, end, largest, col == start);
        }
    }

  private:
    FFK_DEVICE Piece weighted(Piece piece, int64_t col, int64_t end) const {
        weigh_columns(piece, input_, col);
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            piece.v[i] = col + i < end ? piece.v[i] * row_.norm_factor : 0.0f;
        return piece;
    }

    FFK_DEVICE void write(Piece piece, int64_t col, int64_t end, float largest,
                          bool leads_group) const {
        if (rounds()) {
            const float scale = quantization_scale(input_, largest);
            round_to_codes(piece, input_, scale);
            if (keeps_codes_) {
                store_codes(row_of(y_, token_), y_.type, col, end, isnan(scale) ? Piece{} : piece);
                if (leads_group && (token_ == 0 || y_.scales.block_rows != FFK_BLOCK_WHOLE))
                    store_scale(y_.scales, token_, col, scale);
                return;
            }
            multiply(piece, scale);
        }
        if (y_.scales.type == FFK_TYPE_UE8M0) {
            static_assert(FFK_F16_GROUP == kPiece);
            const F16Scale range = f16_scale(largest_magnitude(piece));
            multiply(piece, range.inverse);
            store_f16_scale(y_.scales, token_, col, range);
        } else {
            multiply(piece, inverse_);
        }
        store_piece(row_of(y_, token_), y_.type, col, end, piece);
    }

    const ffk_input &input_;
    const ffk_matrix &y_;
    int64_t token_;
    bool keeps_codes_;
    RowFacts row_;
    float inverse_ = 1.0f;
};

__global__ void __launch_bounds__(kMaxThreads)
    prepare(const __grid_constant__ ffk_prepare_step step) {
    const ffk_input &input = step.input;
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (int64_t index = blockIdx.x; index < input.x.rows; index += gridDim.x) {
        // Most rows have no more pieces than the block has threads, and so are read only once.
        const Piece first = load_scaled(input.x, index, own_col());
        const Token token(step, index, first);
        if (!token.rounds() || input.quant_group == FFK_BLOCK_WHOLE ||
            group_fits_warp(input.quant_group))
            token.write_by_pieces(first);
        else
            token.write_by_groups();
        __syncthreads(); // The next token's scan reuses the shared memory.
    }
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_prepare(const ffk_launch *launch, const ffk_prepare_step *step) {
    using namespace ffk;
    // The order of the norm's sum follows from the block's size, so that depends on the row alone.
    const int64_t threads =
        ffk_min(ffk_round_up(ffk_ceil_div(step->y.cols, kPiece), kWarpSize), kMaxThreads);
    return launch_kernel(prepare, *launch,
                         {grid_extent(step->y.rows), static_cast<unsigned>(threads)}, *step);
}
