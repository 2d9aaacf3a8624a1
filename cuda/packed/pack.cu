// From the file's layout to the packed one, at the speed of a copy, and back.
#include "cuda/experts.cuh"
#include "cuda/formats/exact.cuh"
#include "cuda/launch.cuh"

namespace ffk::formats {
namespace {

// A block packs two steps of a band. A thread takes the place of one lane of one strip.
constexpr int kCols = 2 * FFK_PACKED_COLS, kSlots = kStrips * kWarpSize, kThreads = 2 * kSlots;

FFK_DEVICE ffk_matrix source_of(const ffk_pack_step &job) {
    return ffk_shift_matrix(&job.from,
                            ffk_expert_offsets(&job.from_bank, int64_t{job.first} + blockIdx.z));
}

FFK_DEVICE ffk_matrix target_of(const ffk_pack_step &job) {
    const ffk_bank stacked = {job.to_stride};
    return ffk_shift_matrix(&job.to, ffk_expert_offsets(&stacked, blockIdx.z));
}

// The file's bytes of a block's rows, in shared memory. Each row keeps its place among 16 bytes, so
// that it can be copied in whole vectors. What lies outside the matrix becomes zeros.
template <class Format> class Rows {
  public:
    static constexpr int kBytes = kCols / Format::kValues * Format::kBytes;
    static constexpr int kPitch =
        ((kBytes + 15 + 15) / 16 + 1 | 1) * 16; // Readers look a word ahead.

    FFK_DEVICE Rows(const ffk_matrix &matrix, const char *band, int64_t rows, unsigned across,
                    uint8_t *shared)
        : band_(band), pitch_(matrix.row_bytes), start_(int64_t{across} * kBytes), shared_(shared) {
        const int64_t width =
            matrix.cols / ffk_block_values(Format::kType) * ffk_block_bytes(Format::kType);
        for (unsigned i = threadIdx.x; i < FFK_PACKED_ROWS * kPitch / 16; i += kThreads) {
            const unsigned row = i / (kPitch / 16);
            const int inside = static_cast<int>(i % (kPitch / 16) * 16) - lead(row);
            const int64_t at = start_ + inside, end = row < rows ? width : 0;
            const char *from = band_ + row * pitch_ + at;
            if (inside >= kBytes)
                continue;
            if (at >= 0 && at + 16 <= end) {
                copy_async(shared + i * 16, from);
            } else {
#pragma unroll
                for (int byte = 0; byte < 16; byte++)
                    shared[i * 16 + byte] = at + byte >= 0 && at + byte < end ? from[byte] : 0;
            }
        }
        wait_for_own_copies();
        __syncthreads();
    }

    // The same a code at a time: from GPTQ's or AWQ's layout, whose words run across the rows, or
    // in another order.
    FFK_DEVICE Rows(const ffk_matrix &matrix, const int32_t *order, int64_t first, unsigned across,
                    uint8_t *shared)
        : band_(nullptr), pitch_(0), start_(0), shared_(shared) {
        const int64_t row = first + lane_index(), width = matrix.cols * Format::kBits / 8;
        for (int i = warp_index(); i < kBytes; i += kThreads / kWarpSize) {
            const int64_t at = int64_t{across} * kBytes + i;
            shared[lane_index() * kPitch + i] =
                row < matrix.rows && at < width ? byte_of_row(matrix, row, at, order) : 0;
        }
        __syncthreads();
    }

    FFK_DEVICE const uint8_t *row(unsigned index) const {
        return shared_ + index * kPitch + lead(index);
    }

  private:
    FFK_DEVICE int lead(unsigned row) const {
        return static_cast<int>(reinterpret_cast<uintptr_t>(band_ + row * pitch_ + start_) % 16);
    }

    const char *band_;
    int64_t pitch_, start_;
    uint8_t *shared_;
};

template <class Format>
FFK_DEVICE Rows<Format> stage_rows(const ffk_pack_step &job, int64_t first, uint8_t *shared) {
    const ffk_matrix from = source_of(job);
    if (Format::kIsGrouped && (from.layout != FFK_LAYOUT_ROWS || job.order != nullptr))
        return {from, job.order, first, blockIdx.x, shared};
    return {from, row_of(from, first), from.rows - first, blockIdx.x, shared};
}

FFK_DEVICE void store_scale_bits(void *address, uint32_t bits, int bytes) {
    if (bytes == 2)
        *static_cast<uint16_t *>(address) = static_cast<uint16_t>(bits);
    else
        *static_cast<uint8_t *>(address) = static_cast<uint8_t>(bits);
}

// The lanes of a quad share out the slots of their row and step. Padding gets zeros.
__device__ __noinline__ void pack_scales(const ffk_pack_step &job, int64_t row, unsigned step) {
    const ffk_matrix from = source_of(job), to = target_of(job);
    const ffk_slots slots = ffk_slots_of(&to);
    for (int i = index_in_quad(); i < slots.per_row; i += 4) {
        const int64_t col = int64_t{step} * FFK_PACKED_COLS + int64_t{i} * slots.cols;
        const StoredGroup group =
            row < from.rows && col < from.cols ? stored_group_at(from, row, col) : StoredGroup{};
        const Slot slot = slot_at(to, row, col);
        store_scale_bits(slot.scale, group.scale, slots.scale_bytes);
        if (to.extras.has_zeros)
            *slot.zero = static_cast<char>(group.zero);
    }
}

// A decoder gives lane t all of piece t, but it is to hold pair t of every piece.
template <class Format>
FFK_DEVICE void pack_codes(const uint8_t *row, unsigned step_in_block,
                           uint32_t (&words)[Format::kBits]) {
#pragma unroll
    for (int first = 0; first < kStepGroups; first += 2) {
        uint2 codes[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const unsigned col = step_in_block * FFK_PACKED_COLS + (first + i) * kGroupValues;
            const SharedBlock<false> block = {row + col / Format::kValues * Format::kBytes, 0};
            codes[i] = Format::codes(block, col % Format::kValues / kGroupValues, index_in_quad());
        }
        uint32_t pairs[4] = {__byte_perm(codes[0].x, codes[1].x, 0x5410),
                             __byte_perm(codes[0].x, codes[1].x, 0x7632),
                             __byte_perm(codes[0].y, codes[1].y, 0x5410),
                             __byte_perm(codes[0].y, codes[1].y, 0x7632)};
        transpose_quad(pairs);
#pragma unroll
        for (int i = 0; i < 8; i++)
            Packed<Format>::Pairs::insert(words, 4 * first + i,
                                          __byte_perm(pairs[i % 4], 0, i < 4 ? 0x4140 : 0x4342));
    }
}

template <class Format>
__global__ void __launch_bounds__(kThreads) pack_band(const __grid_constant__ ffk_pack_step job) {
    using Layout = Packed<Format>;
    __shared__ __align__(16) uint8_t shared[FFK_PACKED_ROWS * Rows<Format>::kPitch];
    const unsigned own_step = threadIdx.x / kSlots, slot = threadIdx.x % kSlots;
    const unsigned step = 2 * blockIdx.x + own_step;
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (int64_t first = int64_t{blockIdx.y} * FFK_PACKED_ROWS; first < job.from.rows;
         first += int64_t{gridDim.y} * FFK_PACKED_ROWS) {
        const Rows<Format> rows = stage_rows<Format>(job, first, shared);
        const uint8_t *row = rows.row(slot / 4);
        char *window = row_of(target_of(job), first) + Layout::window_at(step, job.to);
        if (int64_t{step} * FFK_PACKED_COLS < job.from.cols) {
            uint32_t words[Format::kBits] = {};
            pack_codes<Format>(row, own_step, words);
            char *const codes = window + Layout::codes_at(step);
            constexpr int kFirst = Layout::kFirstWords;
            store_words<kFirst>(codes + Layout::word_at(slot, 0), words);
            if constexpr (Layout::kRestWords > 0)
                store_words<Layout::kRestWords>(codes + Layout::word_at(slot, kFirst),
                                                words + kFirst);
            // The threads of a row share out the headers of a unit.
            constexpr int kUnitHeaders = Layout::kUnitBlocks * Layout::kHeaderBytes;
            const uint8_t *blocks =
                row + own_step / Layout::kUnitSteps * Layout::kUnitBlocks * Format::kBytes;
            char *headers = window + Layout::headers_at(step) + Layout::header_at(slot / 4, 0);
            if constexpr (kUnitHeaders > 0)
                for (unsigned i = own_step % Layout::kUnitSteps * 4 + slot % 4; i < kUnitHeaders;
                     i += 4 * Layout::kUnitSteps)
                    headers[i] =
                        static_cast<char>(blocks[i / Layout::kHeaderBytes * Format::kBytes +
                                                 Layout::place_in_block(i % Layout::kHeaderBytes)]);
            else if (ffk_holds_scales(&job.to))
                pack_scales(job, first + slot / 4, step);
        }
        __syncthreads(); // The next band reuses the shared memory.
    }
}

// A thread puts one block together, a code at a time. Nothing waits for this, so it is kept simple.
template <class Format>
__global__ void __launch_bounds__(kThreads)
    unpack_blocks(const __grid_constant__ ffk_pack_step job) {
    constexpr int kLowBits = Format::kBits == 8 ? 8 : Format::kBits < 4 ? 2 : 4;
    const int64_t first = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * Format::kValues;
    let_next_kernel_start();
    wait_for_previous_kernel();
    const ffk_matrix source = source_of(job);
    for (int64_t row = blockIdx.y; row < source.rows && first < source.cols; row += gridDim.y) {
        uint8_t block[Format::kBytes] = {};
#pragma unroll 1
        for (int col = 0; col < Format::kValues; col += kPiece) {
            const auto codes =
                bit_cast<uint64_t>(PackedPiece<Format>(source, row, first + col).codes());
#pragma unroll 1
            for (int i = 0; i < kPiece; i++) {
                const unsigned code = codes >> 8 * i & 255;
                const Place place = Format::place(col + i);
                block[place.low / 8] |= code % (1 << kLowBits) << place.low % 8;
                if constexpr (Format::kBits > kLowBits)
                    block[place.high / 8] |= code >> kLowBits << place.high % 8;
            }
        }
        const char *header = PackedPiece<Format>(source, row, first).header();
        for (int i = 0; i < Packed<Format>::kHeaderBytes; i++)
            block[Packed<Format>::place_in_block(i)] = header[i];
        // A row of bare codes may end inside a group.
        const int64_t at = first / Format::kValues * Format::kBytes;
        const int64_t bytes = min(int64_t{Format::kBytes}, job.to.row_bytes - at);
        memcpy(row_of(target_of(job), row) + at, block, bytes);
    }
}

// A thread takes one scale, from the slot of its first weight.
__global__ void __launch_bounds__(kThreads)
    unpack_scales(const __grid_constant__ ffk_pack_step job) {
    const ffk_matrix from = source_of(job), to = target_of(job);
    const ffk_grid &grid = to.scales;
    const int64_t group = int64_t{blockIdx.x} * kThreads + threadIdx.x;
    const int64_t rows = block_of(to.rows - 1 + grid.row_offset, grid.block_rows) + 1;
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (int64_t row = blockIdx.y; row < rows && group < grid.row_stride; row += gridDim.y) {
        const auto [scale, zero] =
            stored_group_at(from, max(row * grid.block_rows - grid.row_offset, int64_t{0}),
                            max(group * grid.block_cols - grid.col_offset, int64_t{0}));
        const int64_t index = row * grid.row_stride + group;
        const int bytes = value_bytes(grid.type);
        store_scale_bits(ffk_advance(grid.data, index * bytes), scale, bytes);
        if (to.extras.has_zeros)
            static_cast<uint8_t *>(to.extras.zeros)[index] = static_cast<uint8_t>(zero);
    }
}

template <class Format>
cudaError_t launch_format(const ffk_launch &launch, const ffk_pack_step &step) {
    const bool packs = ffk_is_packed(&step.to);
    const dim3 grid(static_cast<unsigned>(
                        ffk_ceil_div(step.from.cols, packs ? kCols : kThreads * Format::kValues)),
                    grid_extent(ffk_ceil_div(step.from.rows, packs ? FFK_PACKED_ROWS : 1)),
                    step.count);
    return launch_kernel(packs ? pack_band<Format> : unpack_blocks<Format>, launch,
                         {grid, kThreads}, step);
}

} // namespace
} // namespace ffk::formats

cudaError_t ffk_launch_pack(const ffk_launch *launch, const ffk_pack_step *step) {
    using namespace ffk::formats;
    if (step->scales_only) {
        const dim3 grid(static_cast<unsigned>(ffk_ceil_div(step->to.scales.row_stride, kThreads)),
                        ffk::grid_extent(step->to.rows), step->count);
        return ffk::launch_kernel(unpack_scales, *launch, {grid, kThreads}, *step);
    }
#define FFK_CASE(ID, ...)                                                                          \
    if (step->from.type == FFK_TYPE_##ID)                                                          \
        return launch_format<ID>(*launch, *step);
    FFK_QUANTISED_FORMATS(FFK_CASE)
#undef FFK_CASE
    return cudaErrorInvalidDeviceFunction;
}
