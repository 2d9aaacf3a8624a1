// Weights of any type and layout as f32, exactly: for the generic kernel and ffk_dequantize().
#pragma once

#include "cuda/formats/packed.cuh"

namespace ffk::formats {

template <class Format> FFK_DEVICE float value_of_code(uint32_t code) {
    if constexpr (Format::kCode == FFK_CODE_FLOAT) { // Sizes 0, 1, 2, 3, 4, 6, 8, 12; and no -0.
        static_assert(Format::kBits == 4);
        const int size = static_cast<int>(0xc8643210u >> (code % 8 * 4) & 15);
        return static_cast<float>(code < 8 ? size : -size);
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
    FFK_QUANTISED_FORMATS(FFK_CASE)
#undef FFK_CASE
    __trap();
}

FFK_DEVICE Piece load_weights(const ffk_matrix &weights, int64_t row, int64_t col) {
    if (weights.layout == FFK_LAYOUT_PACKED)
        return decode_packed_piece(weights, row, static_cast<unsigned>(col));
    if (ffk_is_block(weights.type))
        return decode_block_piece(row_of(weights, row), weights.type, static_cast<unsigned>(col));
    return load_scaled(weights, row, col);
}

} // namespace ffk::formats
