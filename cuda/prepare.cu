// Applies to whole tokens what ffk_input describes. It is ffk_quantize(), and the first step of
// plans whose matmul kernel cannot do that itself. A block takes one token, or part of one.
#include "cuda/input.cuh"
#include "cuda/launch.cuh"
#include "cuda/prepare_groups.cuh"

namespace ffk {
namespace {

// With 64 registers each, that leaves half a multiprocessor for the next kernel to start loading
// in.
constexpr int kMaxThreads = 512;
constexpr int kHeldPieces = 4;

// Whether a piece of y depends on the rest of its row: through a norm, or a scale for the token.
__host__ FFK_DEVICE bool pools_row(const ffk_input &input, const ffk_matrix &y) {
    return input.norm.type != FFK_TYPE_NONE ||
           (input.quant_type != FFK_TYPE_NONE && input.quant_group == FFK_BLOCK_WHOLE) ||
           (y.type == FFK_TYPE_F16 && y.scales.type == FFK_TYPE_F32);
}

// Turns one token's pieces into y's. Every thread of the block makes one.
template <bool kWhole> class Token {
  public:
    FFK_DEVICE Token(const ffk_prepare_step &step, int64_t token)
        : input_(step.input), y_(step.y), token_(token) {}

    FFK_DEVICE Piece load(int64_t col) const { return load_scaled<kWhole>(input_.x, token_, col); }

    // Takes note of a loaded piece, and applies all that does not depend on the rest of the row.
    FFK_DEVICE void scan(Piece &piece, int64_t col) {
        if (input_.norm.type != FFK_TYPE_NONE)
            squares_ += sum_of_squares(piece);
        weigh_columns<kWhole>(piece, input_, col);
        if (pools_row(input_, y_))
            largest_ = max_or_nan(largest_, largest_magnitude(piece));
    }

    // Pools what the threads have scanned.
    FFK_DEVICE void settle() {
        __shared__ float2 of_warp[kMaxThreads / kWarpSize];
        if (!pools_row(input_, y_))
            return;
        const bool normed = input_.norm.type != FFK_TYPE_NONE;
        const float2 mine = {normed ? lanes_sum(squares_) : 0.0f, lanes_max(largest_)};
        if (lane_index() == 0)
            of_warp[warp_index()] = mine;
        __syncthreads();
        const float2 theirs = lane_index() < static_cast<int>(blockDim.x / kWarpSize)
                                  ? of_warp[lane_index()]
                                  : float2{};
        norm_factor_ = normed ? rms_factor(input_, lanes_sum(theirs.x)) : 1.0f;
        const float largest = fabsf(lanes_max(theirs.y) * norm_factor_);
        if (rounds() && !has_groups())
            set_scale(largest);
        if (y_.type == FFK_TYPE_F16 && y_.scales.type == FFK_TYPE_F32) {
            // The headroom covers a static scale, which can round a value up to twice its size.
            const F16Scale range = f16_scale(largest);
            shrink_ = range.inverse;
            if (threadIdx.x == 0)
                store_scale(0, range.scale);
        }
    }

    FFK_DEVICE bool rounds() const { return input_.quant_type != FFK_TYPE_NONE; }
    FFK_DEVICE bool has_groups() const { return rounds() && input_.quant_group != FFK_BLOCK_WHOLE; }

    // For a scanned piece, whose group, if any, lies in neighbouring lanes. All lanes call this.
    FFK_DEVICE void write_in_turn(Piece piece, int64_t col) {
        if (input_.norm.type != FFK_TYPE_NONE)
            multiply(piece, norm_factor_);
        if (has_groups())
            set_scale(
                lanes_max(largest_magnitude(piece), static_cast<int>(input_.quant_group) / kPiece));
        if (col < y_.cols)
            write(piece, col, y_.cols, (col & (input_.quant_group - 1)) == 0);
    }

    // For groups of any size: a warp takes a group, and reads it twice.
    FFK_DEVICE void write_group(int64_t start) {
        const int64_t end = min(start + input_.quant_group, y_.cols);
        const int64_t first = start + int64_t{lane_index()} * kPiece,
                      stride = int64_t{kWarpSize} * kPiece;
        const auto piece_at = [&](int64_t col) { // x has no scales where it is still to be rounded.
            Piece piece = load_piece(row_of(input_.x, token_), input_.x.type, col, end);
            weigh_columns<false>(piece, input_, col);
#pragma unroll
            for (int i = 0; i < kPiece; i++)
                piece.v[i] = col + i < end ? piece.v[i] * norm_factor_ : 0.0f;
            return piece;
        };
        float largest = 0.0f;
        for (int64_t col = first; col < end; col += stride)
            largest = max_or_nan(largest, largest_magnitude(piece_at(col)));
        set_scale(lanes_max(largest));
        for (int64_t col = first; col < end; col += stride)
            write(piece_at(col), col, end, col == start);
    }

  private:
    FFK_DEVICE void set_scale(float largest) {
        scale_ = quantization_scale(input_, largest);
        inverse_scale_ = __frcp_rn(scale_);
    }

    FFK_DEVICE void store_scale(int64_t col, float scale) const {
        const ffk_grid &grid = y_.scales; // Its rows are tokens, or it has one.
        const int64_t block =
            kWhole ? col >> (63 - __clzll(grid.block_cols)) : block_of(col, grid.block_cols);
        static_cast<float *>(grid.data)[token_ * grid.row_stride + block * grid.col_stride] = scale;
    }

    FFK_DEVICE void store_codes(const Piece &codes, int64_t col, int64_t end) const {
        const uint64_t bytes = isnan(scale_) ? 0 : bit_cast<uint64_t>(codes_of(y_.type, codes));
        char *address = row_of(y_, token_) + col;
        if (kWhole || (col + kPiece <= end && piece_aligned(address, y_.type)))
            *reinterpret_cast<uint64_t *>(address) = bytes;
        else
            for (int i = 0; i < kPiece && col + i < end; i++)
                address[i] = static_cast<char>(bytes >> (8 * i));
    }

    FFK_DEVICE void write(Piece piece, int64_t col, int64_t end, bool leads_group) const {
        if (rounds()) {
            if (y_.type == FFK_TYPE_E4M3) // Storing them rounds them.
                multiply(piece, inverse_scale_);
            else
                round_to_codes(piece, input_, inverse_scale_);
            if (value_bytes(y_.type) == 1) {
                store_codes(piece, col, end);
                if (leads_group && (token_ == 0 || y_.scales.block_rows != FFK_BLOCK_WHOLE))
                    store_scale(col, scale_);
                return;
            }
            multiply(piece, scale_);
        }
        if (y_.scales.type == FFK_TYPE_UE8M0) {
            static_assert(FFK_F16_GROUP == kPiece);
            const F16Scale range = f16_scale(largest_magnitude(piece));
            multiply(piece, range.inverse);
            store_f16_scale(y_.scales, token_, col, range);
        } else if (y_.type == FFK_TYPE_F16) {
            multiply(piece, shrink_);
        }
        store_piece<kWhole>(row_of(y_, token_), y_.type, col, end, piece);
    }

    const ffk_input &input_;
    const ffk_matrix &y_;
    int64_t token_;
    float squares_ = 0.0f, largest_ = 0.0f;
    float norm_factor_ = 1.0f, scale_ = 1.0f, inverse_scale_ = 1.0f, shrink_ = 1.0f;
};

// Asking about types takes more instructions than the work does. A common kind of step therefore
// has a kernel of its own, which is the same code with the answers given to the compiler.
template <ffk_type kFrom, ffk_type kRounding, ffk_type kTo, bool kNormed> struct Kind {
    static constexpr ffk_type kScales = kTo == FFK_TYPE_BF16 ? FFK_TYPE_NONE : FFK_TYPE_F32;

    static bool matches(const ffk_prepare_step &step) {
        const ffk_input &input = step.input;
        return input.x.type == kFrom && input.x.scales.type == FFK_TYPE_NONE &&
               (input.norm.type != FFK_TYPE_NONE) == kNormed &&
               input.smoothing.type == FFK_TYPE_NONE && input.quant_type == kRounding &&
               input.quant_scale == 0.0f && step.y.type == kTo && step.y.scales.type == kScales;
    }

    static FFK_DEVICE ffk_prepare_step known(ffk_prepare_step step) {
        ffk_input &input = step.input;
        input.x.type = kFrom;
        input.x.scales.type = input.smoothing.type = FFK_TYPE_NONE;
        input.norm.type = kNormed ? input.norm.type : FFK_TYPE_NONE;
        input.quant_type = kRounding;
        input.quant_scale = 0.0f;
        step.y.type = kTo;
        step.y.scales.type = kScales;
        return step;
    }
};

using Bf16ToFp8 = Kind<FFK_TYPE_BF16, FFK_TYPE_E4M3, FFK_TYPE_E4M3, false>;

struct AnyKind {
    static bool matches(const ffk_prepare_step &) { return true; }
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is a kernel's own parameter.
    static FFK_DEVICE const ffk_prepare_step &known(const ffk_prepare_step &step) { return step; }
};

// For rows of whole pieces that fit in the block's registers, which are read once. Several blocks
// may share a row that they need not pool.
template <class Kind>
__global__ void __launch_bounds__(kMaxThreads, 2)
    prepare_held(const __grid_constant__ ffk_prepare_step given) {
    const ffk_prepare_step &step = Kind::known(given);
    const auto cols = static_cast<unsigned>(step.y.cols);
    const auto first_of = [](int i) { return (i * gridDim.y + blockIdx.y) * blockDim.x * kPiece; };
    const auto col_of = [&](int i) { return first_of(i) + threadIdx.x * kPiece; };
    Token<true> token(step, blockIdx.x);
    let_next_kernel_start();
    // They would otherwise come from memory, one after the other, once x is here.
    const auto prefetch = [&](const ffk_vector &vector) {
#pragma unroll
        for (int i = 0; i < kHeldPieces; i++)
            if (vector.type != FFK_TYPE_NONE && col_of(i) < cols)
                prefetch_to_l2(static_cast<const char *>(vector.data) +
                               size_t{col_of(i)} * value_bytes(vector.type));
    };
    prefetch(step.input.norm);
    prefetch(step.input.smoothing);
    wait_for_previous_kernel();
    RawPiece raw[kHeldPieces] = {};
#pragma unroll
    for (int i = 0; i < kHeldPieces; i++)
        if (col_of(i) < cols)
            raw[i] = load_raw<true>(row_of(step.input.x, blockIdx.x), step.input.x.type, col_of(i),
                                    cols);
    Piece pieces[kHeldPieces] = {};
#pragma unroll
    for (int i = 0; i < kHeldPieces; i++) {
        if (col_of(i) < cols) {
            pieces[i] = unpack(raw[i], step.input.x.type);
            if (step.input.x.scales.type != FFK_TYPE_NONE)
                multiply(pieces[i], scale_out_of_line(given.input.x.scales, blockIdx.x, col_of(i)));
            token.scan(pieces[i], col_of(i));
        }
    }
    token.settle();
#pragma unroll
    for (int i = 0; i < kHeldPieces; i++)
        if (first_of(i) < cols)
            token.write_in_turn(pieces[i], col_of(i));
}

__global__ void __launch_bounds__(kMaxThreads)
    prepare_any(const __grid_constant__ ffk_prepare_step step) {
    const int64_t cols = step.y.cols, group = step.input.quant_group;
    const int64_t own = int64_t{threadIdx.x} * kPiece, stride = int64_t{blockDim.x} * kPiece;
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (int64_t index = blockIdx.x; index < step.y.rows; index += gridDim.x) {
        Token<false> token(step, index);
        for (int64_t col = own; col < cols; col += stride) {
            Piece piece = token.load(col);
            token.scan(piece, col);
        }
        token.settle();
        if (token.has_groups() && !group_fits_warp(group)) {
            for (int64_t start = warp_index() * group; start < cols;
                 start += blockDim.x / kWarpSize * group)
                token.write_group(start);
        } else {
            for (int64_t base = 0; base < cols; base += stride) {
                Piece piece = token.load(base + own);
                token.scan(piece, base + own);
                token.write_in_turn(piece, base + own);
            }
        }
        __syncthreads(); // The next token reuses the shared memory.
    }
}

template <class... Kinds> auto first_match(const ffk_prepare_step &step) {
    void (*kernel)(ffk_prepare_step) = nullptr;
    ((kernel = kernel == nullptr && Kinds::matches(step) ? prepare_held<Kinds> : kernel), ...);
    return kernel;
}

auto held_kernel(const ffk_prepare_step &step) {
    constexpr ffk_type kNone = FFK_TYPE_NONE, kBf16 = FFK_TYPE_BF16, kI8 = FFK_TYPE_I8,
                       kE4m3 = FFK_TYPE_E4M3;
    return first_match<Kind<kBf16, kNone, kBf16, true>, Kind<kBf16, kI8, kI8, false>,
                       Kind<kBf16, kI8, kI8, true>, Bf16ToFp8, Kind<kBf16, kE4m3, kE4m3, true>,
                       Kind<kBf16, kI8, kBf16, false>, Kind<kBf16, kI8, kBf16, true>,
                       Kind<kBf16, kE4m3, kBf16, false>, Kind<kBf16, kE4m3, kBf16, true>,
                       Kind<FFK_TYPE_F32, kNone, kBf16, false>,
                       Kind<FFK_TYPE_F32, kNone, kBf16, true>,
                       Kind<FFK_TYPE_F32, kNone, FFK_TYPE_F16, false>, AnyKind>(step);
}

// What every kernel but prepare_any() assumes.
bool is_regular(const ffk_prepare_step &step) {
    const ffk_input &input = step.input;
    ffk_matrix y = step.y;
    y.scales = {};
    return ffk_max(y.rows, y.cols) <= INT32_MAX && has_whole_pieces(input.x) &&
           has_whole_pieces(y) && has_whole_pieces(input.norm) && has_whole_pieces(input.smoothing);
}

bool can_hold(const ffk_prepare_step &step) {
    const ffk_input &input = step.input;
    return is_regular(step) && step.y.cols <= int64_t{kMaxThreads} * kHeldPieces * kPiece &&
           (input.quant_type == FFK_TYPE_NONE || input.quant_group == FFK_BLOCK_WHOLE ||
            group_fits_warp(input.quant_group));
}

bool suits_prepare_groups(const ffk_prepare_step &step) {
    return is_regular(step) && Bf16ToFp8::matches(step) &&
           step.input.quant_group == FFK_FP8_BLOCK && step.y.cols % FFK_FP8_BLOCK == 0;
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_prepare(const ffk_launch *launch, const ffk_prepare_step *step) {
    using namespace ffk;
    if (suits_prepare_groups(*step))
        return launch_prepare_groups(*launch, *step);
    // A small batch wants many threads, for latency. One that fills the card wants few, because
    // most of a thread's work does not depend on its share. But the norm's sum must keep its order
    // whatever the batch.
    const int64_t pieces = ffk_ceil_div(step->y.cols, kPiece);
    const int64_t fills = step->y.rows * pieces / (int64_t{launch->processors} * kMaxThreads);
    const int64_t share =
        step->input.norm.type != FFK_TYPE_NONE ? 2 : ffk_min(ffk_max(fills, 1), kHeldPieces);
    const int64_t wanted = ffk_ceil_div(pieces, share);
    const bool held = can_hold(*step);
    const auto blocks = static_cast<unsigned>(
        held && !pools_row(step->input, step->y) ? ffk_ceil_div(wanted, kMaxThreads) : 1);
    const auto threads = static_cast<unsigned>(
        ffk_min(ffk_round_up(ffk_ceil_div(wanted, blocks), kWarpSize), kMaxThreads));
    if (held)
        return launch_kernel(held_kernel(*step), *launch,
                             {{static_cast<unsigned>(step->y.rows), blocks}, threads}, *step);
    return launch_kernel(prepare_any, *launch, {grid_extent(step->y.rows), threads}, *step);
}
