// Reading and writing values whose type is known only at run time. The branches are the same for a
// whole launch and stay outside the main loops.
#pragma once

#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "core/matrix.h"
#include "cuda/ptx.cuh"

namespace ffk {

template <class To, class From> FFK_DEVICE To bit_cast(const From &from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

__host__ FFK_DEVICE int value_bytes(ffk_type type) {
    if (type == FFK_TYPE_F16 || type == FFK_TYPE_BF16)
        return 2;
    return type == FFK_TYPE_F32 || type == FFK_TYPE_I32 ? 4 : 1;
}

FFK_DEVICE char *row_of(const ffk_matrix &matrix, int64_t row) {
    return static_cast<char *>(matrix.data) + row * matrix.row_bytes;
}

// The two e4m3 codes in the low half of `codes`, exactly, as f16.
FFK_DEVICE __half2 e4m3x2_to_f16x2(uint32_t codes) {
#if __CUDA_ARCH__ >= 890
    return __nv_cvt_fp8x2_to_halfraw2(static_cast<__nv_fp8x2_storage_t>(codes), __NV_E4M3);
#else
    // Moved into an f16's fields, a code is 256 times too small, subnormals included. Only the NaN
    // code carries into bit 15, which then completes an all-ones exponent.
    const uint32_t high = __byte_perm(codes, 0, 0x1404);
    const uint32_t size = high & 0x7f007f00u;
    const uint32_t nan = (size + 0x01000100u) & 0x80008000u;
    const uint32_t bits = (high & 0x80008000u) | ((size | nan) >> 1);
    return __hmul2(bit_cast<__half2>(bits), __float2half2_rn(256.0f));
#endif
}

// 1, 2 or 4 words in one access.
template <int kWords> struct alignas(4 * kWords) Words {
    uint32_t words[kWords];
};

template <int kWords> FFK_DEVICE void load_words(uint32_t *words, const void *address) {
    const Words<kWords> loaded = *static_cast<const Words<kWords> *>(address);
#pragma unroll
    for (int i = 0; i < kWords; i++)
        words[i] = loaded.words[i];
}

template <int kWords> FFK_DEVICE void store_words(void *address, const uint32_t *words) {
    Words<kWords> stored;
#pragma unroll
    for (int i = 0; i < kWords; i++)
        stored.words[i] = words[i];
    *static_cast<Words<kWords> *>(address) = stored;
}

// ---- One value
// -----------------------------------------------------------------------------------

// Loading and converting are apart so that a kernel can do other work while the load is in flight.
FFK_DEVICE uint32_t load_bits(const void *address, int bytes) {
    if (bytes == 4)
        return *static_cast<const uint32_t *>(address);
    return bytes == 2 ? *static_cast<const uint16_t *>(address)
                      : *static_cast<const uint8_t *>(address);
}

// `type` is a float type or ue8m0.
FFK_DEVICE float float_of_bits(uint32_t bits, ffk_type type) {
    if (type == FFK_TYPE_F16)
        return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
    // ue8m0 is an f32's exponent field, but for its two ends: 2^-127 is subnormal and 255 is NaN.
    if (type == FFK_TYPE_UE8M0)
        return __uint_as_float(bits << 23 | (bits == 0 || bits == 255 ? 0x400000u : 0));
    return __uint_as_float(type == FFK_TYPE_BF16 ? bits << 16 : bits);
}

FFK_DEVICE float load_value(const void *values, ffk_type type, int64_t index) {
    const int bytes = value_bytes(type);
    return float_of_bits(load_bits(static_cast<const char *>(values) + index * bytes, bytes), type);
}

// `type` is a float type.
FFK_DEVICE void store_value(void *values, ffk_type type, int64_t index, float value) {
    if (type == FFK_TYPE_F32)
        static_cast<float *>(values)[index] = value;
    else if (type == FFK_TYPE_BF16)
        static_cast<__nv_bfloat16 *>(values)[index] = __float2bfloat16_rn(value);
    else
        static_cast<__half *>(values)[index] = __float2half_rn(value);
}

// ---- Scales
// --------------------------------------------------------------------------------------

FFK_DEVICE int64_t block_of(int64_t index, int64_t block) {
    if ((block & (block - 1)) == 0)
        return index >> (63 - __clzll(block));
    return index / block;
}

FFK_DEVICE int64_t scale_index(const ffk_grid &grid, int64_t row, int64_t col) {
    return block_of(row + grid.row_offset, grid.block_rows) * grid.row_stride +
           block_of(col + grid.col_offset, grid.block_cols) * grid.col_stride;
}

FFK_DEVICE float scale_at(const ffk_grid &grid, int64_t row, int64_t col) {
    if (grid.type == FFK_TYPE_NONE)
        return 1.0f;
    return load_value(grid.data, grid.type, scale_index(grid, row, col));
}

// ---- Pieces: 8 neighbours in a row, the unit in which threads move data
// --------------------------

constexpr int kPiece = 8;

struct Piece {
    float v[kPiece];
};

// A piece as it lies in memory: 8, 16 or 32 bytes.
struct RawPiece {
    uint4 low, high;
};

FFK_DEVICE Piece unpack(const RawPiece &raw, ffk_type type) {
    if (type == FFK_TYPE_F32)
        return bit_cast<Piece>(raw);
    const uint32_t words[4] = {raw.low.x, raw.low.y, raw.low.z, raw.low.w};
    Piece piece;
    const auto fill = [&](auto pair_at) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float2 pair = pair_at(i);
            piece.v[2 * i] = pair.x;
            piece.v[2 * i + 1] = pair.y;
        }
    };
    const auto byte_pair = [&](int i) { return words[i / 2] >> (i % 2 * 16); };
    if (type == FFK_TYPE_BF16)
        fill([&](int i) {
            return float2{__uint_as_float(words[i] << 16), __uint_as_float(words[i] & 0xffff0000u)};
        });
    else if (type == FFK_TYPE_F16)
        fill([&](int i) { return __half22float2(bit_cast<__half2>(words[i])); });
    else if (type == FFK_TYPE_E4M3)
        fill([&](int i) { return __half22float2(e4m3x2_to_f16x2(byte_pair(i))); });
    else
        fill([&](int i) {
            return float2{static_cast<float>(static_cast<int8_t>(byte_pair(i))),
                          static_cast<float>(static_cast<int8_t>(byte_pair(i) >> 8))};
        });
    return piece;
}

// `type` is a float type.
FFK_DEVICE RawPiece pack(const Piece &piece, ffk_type type) {
    if (type == FFK_TYPE_F32)
        return bit_cast<RawPiece>(piece);
    uint32_t words[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float a = piece.v[2 * i], b = piece.v[2 * i + 1];
        words[i] = type == FFK_TYPE_BF16 ? bit_cast<uint32_t>(__floats2bfloat162_rn(a, b))
                                         : bit_cast<uint32_t>(__floats2half2_rn(a, b));
    }
    return {{words[0], words[1], words[2], words[3]}, {}};
}

// Whether one or two vector accesses can move the piece at `address`.
__host__ FFK_DEVICE bool piece_aligned(const void *address, ffk_type type) {
    return (reinterpret_cast<uintptr_t>(address) & (value_bytes(type) == 1 ? 7 : 15)) == 0;
}

// The first `count` values at any element-aligned address, then zeros. Out of line: it is the slow
// path of many callers.
__device__ __noinline__ inline RawPiece load_ragged(const char *address, ffk_type type, int count) {
    const int bytes = count * value_bytes(type);
    uint32_t words[8] = {};
    if (value_bytes(type) == 1) {
#pragma unroll
        for (int i = 0; i < 8; i++)
            if (i < bytes)
                words[i / 4] |= uint32_t{static_cast<uint8_t>(address[i])} << (i % 4 * 8);
    } else {
#pragma unroll
        for (int i = 0; i < 16; i++)
            if (2 * i < bytes)
                words[i / 2] |= uint32_t{reinterpret_cast<const uint16_t *>(address)[i]}
                                << (i % 2 * 16);
    }
    return bit_cast<RawPiece>(words);
}

// Values `col` to `col + 7` of a row of `cols` values, with zeros past its end. kWhole is
// the caller's promise, here and below, that the piece is aligned and lies inside the row.
template <bool kWhole = false>
FFK_DEVICE RawPiece load_raw(const void *row, ffk_type type, int64_t col, int64_t cols) {
    const char *address = static_cast<const char *>(row) + col * value_bytes(type);
    if (!kWhole && (col + kPiece > cols || !piece_aligned(address, type)))
        return load_ragged(address, type,
                           static_cast<int>(max(min(cols - col, int64_t{kPiece}), int64_t{0})));
    RawPiece raw = {};
    if (value_bytes(type) == 1) {
        const uint2 bytes = *reinterpret_cast<const uint2 *>(address);
        raw.low = {bytes.x, bytes.y, 0, 0};
    } else {
        raw.low = *reinterpret_cast<const uint4 *>(address);
        if (type == FFK_TYPE_F32)
            raw.high = *reinterpret_cast<const uint4 *>(address + 16);
    }
    return raw;
}

template <bool kWhole = false>
FFK_DEVICE Piece load_piece(const void *row, ffk_type type, int64_t col, int64_t cols) {
    return unpack(load_raw<kWhole>(row, type, col, cols), type);
}

// A whole piece of a float type, without the code for 8-bit ones.
FFK_DEVICE Piece unpack_floats(const RawPiece &raw, ffk_type type) {
    return type == FFK_TYPE_F32    ? unpack(raw, FFK_TYPE_F32)
           : type == FFK_TYPE_BF16 ? unpack(raw, FFK_TYPE_BF16)
                                   : unpack(raw, FFK_TYPE_F16);
}

FFK_DEVICE void store_aligned(char *address, ffk_type type, const Piece &piece) {
    const RawPiece raw = pack(piece, type);
    *reinterpret_cast<uint4 *>(address) = raw.low;
    if (type == FFK_TYPE_F32)
        *reinterpret_cast<uint4 *>(address + 16) = raw.high;
}

// Writes those of the piece's values that lie inside the row. `type` is a float type.
template <bool kWhole = false>
FFK_DEVICE void store_piece(void *row, ffk_type type, int64_t col, int64_t cols,
                            const Piece &piece) {
    char *address = static_cast<char *>(row) + col * value_bytes(type);
    if (kWhole || (col + kPiece <= cols && piece_aligned(address, type))) {
        store_aligned(address, type, piece);
    } else {
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            if (col + i < cols)
                store_value(address, type, i, piece.v[i]);
    }
}

FFK_DEVICE void multiply(Piece &piece, float factor) {
#pragma unroll
    for (float &value : piece.v)
        value = __fmul_rn(value, factor);
}

// Whether every piece that starts at a multiple of 8 has a single scale.
__host__ FFK_DEVICE bool scales_whole_pieces(const ffk_grid &grid) {
    return (grid.block_cols | grid.col_offset) % kPiece == 0;
}

__device__ __noinline__ inline float scale_out_of_line(const ffk_grid &grid, int64_t row,
                                                       int64_t col) {
    return scale_at(grid, row, col);
}

// A piece of a matrix, times its scales.
template <bool kWhole = false>
FFK_DEVICE Piece scaled(Piece piece, const ffk_matrix &matrix, int64_t row, int64_t col) {
    if (matrix.scales.type == FFK_TYPE_NONE)
        return piece;
    if (kWhole || (col + kPiece <= matrix.cols && scales_whole_pieces(matrix.scales))) {
        multiply(piece, scale_at(matrix.scales, row, col));
    } else {
        // Keep this unrolled: nvcc 13.0 ends a rolled loop that selects among the values too early.
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            if (col + i < matrix.cols)
                piece.v[i] = __fmul_rn(piece.v[i], scale_out_of_line(matrix.scales, row, col + i));
    }
    return piece;
}

// With zeros past the end of the row.
template <bool kWhole = false>
FFK_DEVICE Piece load_scaled(const ffk_matrix &matrix, int64_t row, int64_t col) {
    return scaled<kWhole>(load_piece<kWhole>(row_of(matrix, row), matrix.type, col, matrix.cols),
                          matrix, row, col);
}

// Whether the functions above may be told kWhole for this matrix. An absent one is no obstacle.
inline bool has_whole_pieces(const ffk_matrix &matrix) {
    return matrix.type == FFK_TYPE_NONE ||
           (matrix.cols % kPiece == 0 &&
            ffk_rows_aligned(&matrix, value_bytes(matrix.type) == 1 ? 8 : 16) &&
            scales_whole_pieces(matrix.scales));
}

inline bool has_whole_pieces(const ffk_vector &vector) {
    return vector.type == FFK_TYPE_NONE || piece_aligned(vector.data, vector.type);
}

// Word i of lane t of a quad becomes word t of lane i.
FFK_DEVICE void transpose_quad(uint32_t (&words)[4]) {
#pragma unroll
    for (int bit = 1; bit <= 2; bit *= 2) {
        const bool high = (threadIdx.x & bit) != 0;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if ((i & bit) == 0) {
                const uint32_t got =
                    __shfl_xor_sync(kAllLanes, high ? words[i] : words[i + bit], bit);
                words[i] = high ? got : words[i];
                words[i + bit] = high ? words[i + bit] : got;
            }
        }
    }
}

// ---- Reductions over `lanes` neighbouring lanes, a power of two. All of them get the result.
// -----

FFK_DEVICE float lanes_sum(float value, int lanes = kWarpSize) {
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2)
        if (distance < lanes)
            value += __shfl_xor_sync(kAllLanes, value, distance);
    return value;
}

// Of values that are not negative. NaN wins.
FFK_DEVICE float lanes_max(float value, int lanes = kWarpSize) {
    if (lanes == kWarpSize) // Such floats order as their bits do, with NaN last.
        return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(value)));
#pragma unroll
    for (int distance = 1; distance < kWarpSize / 2; distance *= 2)
        if (distance < lanes)
            value = max_or_nan(value, __shfl_xor_sync(kAllLanes, value, distance));
    return value;
}

} // namespace ffk
