// Weights of any type and layout as f32, exactly: for the generic kernel and ffk_dequantize().
#pragma once

#include "cuda/formats/packed.cuh"

namespace ffk::formats {

template <class Format> FFK_DEVICE float value_of_code(uint32_t code) {
    if constexpr (Format::kCode == FFK_CODE_FLOAT) { // Sizes 0, 1, 2, 3, 4, 6, 8, 12; and no -0.
        static_assert(Format::kBits == 4);
        const int size = static_cast<int>(0xc8643210u >> (code % 8 * 4) & 15);
        return static_cast<float>(code < 8 ? size : -size);
    } else if constexpr (Format::kCode == FFK_CODE_TABLE) {
        return static_cast<float>(static_cast<int>(look_up(code) & 255) - 128);
    } else {
        // Under 2^23's exponent a byte is an integer, without the slow conversion instruction.
        constexpr int kFlip = Format::kSigned ? 128 : 0;
        return __uint_as_float((code ^ kFlip) | 0x4b000000) - (0x1p23f + kFlip + Format::kZero);
    }
}

template <class Format> FFK_DEVICE Piece values_of(uint2 codes, Factors factors) {
    Piece piece;
#pragma unroll
    for (int i = 0; i < kPiece; i++) {
        const float code = value_of_code<Format>((i < 4 ? codes.x : codes.y) >> (i % 4 * 8) & 255);
        // Adding an offset of zero would lose the sign of a product of zero.
        piece.v[i] = Format::kHasOffset ? fmaf(factors.scale, code, factors.offset)
                                        : __fmul_rn(factors.scale, code);
    }
    return piece;
}

// Values `col` to `col + 7` of a row, with zeros past its end.
template <class Format, ffk_layout kLayout>
FFK_DEVICE Piece decode_piece(const ffk_matrix &matrix, int64_t row, unsigned col) {
    const int t = static_cast<int>(col / kPiece % 4);
    if constexpr (kLayout == FFK_LAYOUT_PACKED) {
        const PackedPiece<Format> piece(matrix, row, col);
        const uint2 codes = piece.codes();
        if constexpr (Format::kIsBlock) {
            const auto header = Packed<Format>::load_header(piece.header(), piece.group());
            return values_of<Format>(codes, Format::factors(header, piece.group(), t));
        } else {
            return scaled(unpack({{codes.x, codes.y, 0, 0}, {}}, Format::kType), matrix, row, col);
        }
    } else {
        const BlockAt<Format::kAlignment> read = {
            reinterpret_cast<const uint8_t *>(row_of(matrix, row)) +
            size_t{col / Format::kValues} * Format::kBytes};
        const int group = static_cast<int>(col % Format::kValues / kGroupValues);
        return values_of<Format>(Format::codes(read, group, t),
                                 Format::factors(Format::header(read, group), group, t));
    }
}

// Out of line, because it holds every decoder. It takes its matrix apart to keep it in registers.
__device__ __noinline__ inline Piece decode_block_piece(char *row, ffk_type type, unsigned col) {
    const ffk_matrix matrix = {row};
#define FFK_CASE(ID, ...)                                                                          \
    if (type == FFK_TYPE_##ID)                                                                     \
        return decode_piece<ID, FFK_LAYOUT_ROWS>(matrix, 0, col);
    FFK_BLOCK_FORMATS(FFK_CASE)
#undef FFK_CASE
    __trap();
}

__device__ __noinline__ inline Piece decode_packed_piece(const ffk_matrix &matrix, int64_t row,
                                                         unsigned col) {
#define FFK_CASE(ID, ...)                                                                          \
    if (matrix.type == FFK_TYPE_##ID)                                                              \
        return decode_piece<ID, FFK_LAYOUT_PACKED>(matrix, row, col);
    FFK_SCALED_FORMATS(FFK_CASE)
    FFK_BLOCK_FORMATS(FFK_CASE)
#undef FFK_CASE
    __trap();
}

// A byte of a grouped format's row, as FFK_LAYOUT_ROWS has it, from any layout of a file. `order`
// is as in ffk_pack_step.
FFK_DEVICE uint32_t byte_of_row(const ffk_matrix &matrix, int64_t row, int64_t byte,
                                const int32_t *order = nullptr) {
    const auto code = [&](int64_t col) {
        return ffk_code_at(&matrix, row, order != nullptr ? order[col] : col);
    };
    return ffk_code_bits(matrix.type) == 8 ? code(byte) : code(2 * byte) | code(2 * byte + 1) << 4;
}

// Of a format with a plane of scales, a byte each.
FFK_DEVICE uint64_t plane_codes(const ffk_matrix &matrix, int64_t row, unsigned col) {
#define FFK_CASE(ID, ...)                                                                          \
    if (matrix.type == FFK_TYPE_##ID && matrix.layout == FFK_LAYOUT_PACKED)                        \
        return bit_cast<uint64_t>(PackedPiece<ID>(matrix, row, col).codes());
    FFK_SCALED_FORMATS(FFK_CASE)
    FFK_GROUPED_FORMATS(FFK_CASE)
#undef FFK_CASE
    uint64_t codes = 0;
#pragma unroll 1
    for (int i = 0; i < kPiece && col + i < matrix.cols; i++)
        codes |= uint64_t{ffk_code_at(&matrix, row, col + i)} << 8 * i;
    return codes;
}

struct Group {
    float scale;
    int zero;
};

// A scale as it is stored, and its zero point.
struct StoredGroup {
    uint32_t scale, zero;
};

// In any layout. A group index must be in range.
FFK_DEVICE StoredGroup stored_group_at(const ffk_matrix &matrix, int64_t row, int64_t col) {
    const ffk_grid &grid = matrix.scales;
    const int bytes = value_bytes(grid.type);
    if (ffk_holds_scales(&matrix)) {
        const Slot slot = slot_at(matrix, row, col);
        return {load_bits(slot.scale, bytes), matrix.extras.has_zeros
                                                  ? load_bits(slot.zero, 1)
                                                  : ffk_default_zero_point(matrix.type)};
    }
    const int64_t grid_row = block_of(row + grid.row_offset, grid.block_rows),
                  group = ffk_group_of(&matrix, col);
    return {load_bits(static_cast<const char *>(grid.data) +
                          (grid_row * grid.row_stride + group * grid.col_stride) * bytes,
                      bytes),
            ffk_zero_point_at(&matrix, grid_row, group)};
}

__device__ __noinline__ inline Group group_at(const ffk_matrix &matrix, int64_t row, int64_t col) {
    if (matrix.extras.groups > 0 && ffk_group_of(&matrix, col) < 0)
        return {__uint_as_float(0x7fffffffu), 0};
    const auto [bits, zero] = stored_group_at(matrix, row, col);
    const ffk_type type = matrix.scales.type;
    const float scale =
        type == FFK_TYPE_E4M3 ? __low2float(e4m3x2_to_f16x2(bits)) : float_of_bits(bits, type);
    return {ffk_apply_global_scale(&matrix, scale), static_cast<int>(zero)};
}

// Any such format, with all that it may have beside its scales.
__device__ __noinline__ inline Piece decode_plane_piece(const ffk_matrix &matrix, int64_t row,
                                                        unsigned col) {
    const ffk_grid &grid = matrix.scales;
    const uint64_t codes = plane_codes(matrix, row, col);
    const bool one_group = matrix.extras.groups == 0 && scales_whole_pieces(grid);
    Piece piece =
        ffk_is_grouped(matrix.type)
            ? Piece{}
            : unpack({{static_cast<uint32_t>(codes), static_cast<uint32_t>(codes >> 32), 0, 0}, {}},
                     matrix.type);
    Group group = {};
#pragma unroll
    for (int i = 0; i < kPiece; i++) {
        const bool inside = col + i < matrix.cols;
        if (inside && (i == 0 || !one_group))
            group = group_at(matrix, row, col + i);
        const uint32_t code = codes >> 8 * i & 255;
        const float value = !ffk_is_grouped(matrix.type) ? piece.v[i]
                            : ffk_has_zero_point(matrix.type)
                                ? static_cast<float>(static_cast<int>(code) - group.zero)
                                : ffk_from_e2m1(code);
        piece.v[i] = inside ? __fmul_rn(value, group.scale) : 0.0f;
    }
    return piece;
}

FFK_DEVICE Piece load_weights(const ffk_matrix &weights, int64_t row, int64_t col) {
    const bool global = weights.extras.global_power != 0, is_block = ffk_is_block(weights.type);
    const auto first = static_cast<unsigned>(col);
    if (ffk_is_grouped(weights.type) || ffk_holds_scales(&weights) || (global && !is_block))
        return decode_plane_piece(weights, row, first);
    Piece piece = weights.layout == FFK_LAYOUT_PACKED ? decode_packed_piece(weights, row, first)
                  : is_block ? decode_block_piece(row_of(weights, row), weights.type, first)
                             : load_scaled(weights, row, col);
    if (global)
#pragma unroll
        for (float &value : piece.v)
            value = ffk_apply_global_scale(&weights, value);
    return piece;
}

} // namespace ffk::formats
