// ggml's block formats, taken apart a piece at a time: piece `t` of a group of 32 values. The same
// code reads global memory for the generic kernels and shared memory for the streaming one. A
// format has:
//
//   kValues, kBytes  of a block
//   codes()          the piece's 8 codes, a byte each
//   kZero            the code that stands for 0
//   factors()        a value is scale * (code - kZero), plus offset if kHasOffset
//
// `read` takes offsets from the start of the block. eight(at, lane_at, shift) gives the 8 bytes at
// at + lane_at, shifted right as one number; `at` is a constant, and `lane_at` a multiple of 8.
// Products here are exact, so the CPU's decoders give the same bits.
#pragma once

#include "cuda/values.cuh"

namespace ffk::blocks {

constexpr int kGroupValues = 32;
constexpr uint32_t kEachByte = 0x01010101;

struct Factors {
    float scale, offset = 0.0f;
};

FFK_DEVICE uint2 masked(uint2 words, uint32_t byte_mask) {
    return {words.x & byte_mask * kEachByte, words.y & byte_mask * kEachByte};
}

FFK_DEVICE uint2 merged(uint2 low, uint2 high, int shift) {
    return {low.x | high.x << shift, low.y | high.y << shift};
}

template <class Read> FFK_DEVICE float half_at(const Read &read, int at) {
    return __half2float(__ushort_as_half(read.two(at)));
}

// The low nibbles of 16 bytes are the first half of a group, and the high nibbles the second.
template <class Read> FFK_DEVICE uint2 nibbles(const Read &read, int at, int t) {
    return masked(read.eight(at, t % 2 * 8, t / 2 * 4), 15);
}

// d, then m if there is an offset, then a fifth bit for each code if there are five, then nibbles.
template <int kBits, bool kOffset> struct Small {
    static constexpr int kValues = 32, kHeader = kOffset ? 4 : 2, kBytes = kHeader + 4 * kBits;
    static constexpr int kZero = kOffset ? 0 : 1 << (kBits - 1);
    static constexpr bool kHasOffset = kOffset;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        const uint2 low = nibbles(read, kBytes - 16, t);
        // The product puts copies of four bits 7 apart, which leaves bit i at the start of byte i.
        const uint32_t bits = kBits == 5 ? read.one(kHeader + t) : 0;
        return merged(low, masked({bits % 16 * 0x204081, bits / 16 * 0x204081}, 1), 4);
    }

    template <class Read> static FFK_DEVICE Factors factors(const Read &read, int) {
        return {half_at(read, 0), kOffset ? half_at(read, 2) : 0.0f};
    }
};

using Q4_0 = Small<4, false>;
using Q4_1 = Small<4, true>;
using Q5_0 = Small<5, false>;
using Q5_1 = Small<5, true>;

// d, then codes. They are signed.
struct Q8_0 {
    static constexpr int kValues = 32, kBytes = 34, kZero = 0;
    static constexpr bool kHasOffset = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        return read.eight(2, t * 8, 0);
    }
    template <class Read> static FFK_DEVICE Factors factors(const Read &read, int) {
        return {half_at(read, 0)};
    }
};

// e, then nibbles. A code stands for twice its e2m1 value, and the scale is 2^(e - 128).
struct Mxfp4 {
    static constexpr int kValues = 32, kBytes = 17, kZero = 0;
    static constexpr bool kHasOffset = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        return nibbles(read, 1, t);
    }
    template <class Read> static FFK_DEVICE Factors factors(const Read &read, int) {
        const uint32_t e = read.one(0);
        return {__uint_as_float(e < 2 ? 0x200000u << e : (e - 1) << 23)};
    }
};

// d, dmin, 12 bytes of scales and mins, 32 bytes of fifth bits if there are five, then nibbles.
template <int kBits> struct WithMins {
    static constexpr int kValues = 256, kBytes = 16 + 32 * kBits, kZero = 0;
    static constexpr bool kHasOffset = true;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        const uint2 low =
            masked(read.eight(kBytes - 128 + group / 2 * 32, t * 8, group % 2 * 4), 15);
        return kBits == 4 ? low : merged(low, masked(read.eight(16, t * 8, group), 1), 4);
    }

    // Scales and mins have 6 bits. Those of the first four groups have a byte each, whose top two
    // bits belong to the last four.
    template <class Read> static FFK_DEVICE Factors factors(const Read &read, int group) {
        const uint2 head = read.eight(0, 0, 0), tail = read.eight(8, 0, 0);
        const auto six_bits = [&](uint32_t own, uint32_t shared) {
            const uint32_t four = group < 4
                                      ? own & 63 * kEachByte
                                      : (shared & 15 * kEachByte) | (own >> 2 & 48 * kEachByte);
            return static_cast<float>(static_cast<uint8_t>(four >> (group % 4 * 8)));
        };
        const float2 d = __half22float2(bit_cast<__half2>(head.x));
        return {d.x * six_bits(head.y, tail.y), -(d.y * six_bits(tail.x, tail.y >> 4))};
    }
};

using Q4_K = WithMins<4>;
using Q5_K = WithMins<5>;

// 128 bytes of nibbles, 64 of top bits, a further signed scale for each half of a group, then d.
struct Q6_K {
    static constexpr int kValues = 256, kBytes = 210, kZero = 32;
    static constexpr bool kHasOffset = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        return merged(
            masked(read.eight(group / 4 * 64 + group % 2 * 32, t * 8, group % 4 / 2 * 4), 15),
            masked(read.eight(128 + group / 4 * 32, t * 8, group % 4 * 2), 3), 4);
    }
    template <class Read> static FFK_DEVICE Factors factors(const Read &read, int) {
        return {half_at(read, 208)};
    }
    template <class Read> static FFK_DEVICE float piece_scale(const Read &read, int group, int t) {
        return static_cast<int8_t>(read.one(192 + 2 * group + t / 2));
    }
};

// ---- From global memory, exactly
// -----------------------------------------------------------------

// kAlignment is 1 or 2: all that a block's address promises.
template <int kAlignment> struct GlobalBlock {
    const uint8_t *bytes;

    FFK_DEVICE uint32_t one(int at) const { return bytes[at]; }
    FFK_DEVICE uint16_t two(int at) const {
        return kAlignment == 2 ? *reinterpret_cast<const uint16_t *>(bytes + at)
                               : static_cast<uint16_t>(one(at) | one(at + 1) << 8);
    }
    FFK_DEVICE uint2 eight(int at, int lane_at, int shift) const {
        const auto word = [&](int i) {
            return two(at + lane_at + i) | uint32_t{two(at + lane_at + i + 2)} << 16;
        };
        return {word(0) >> shift, word(4) >> shift};
    }
};

template <class Format> FFK_DEVICE float value_of_code(uint32_t code) {
    if constexpr (std::is_same_v<Format, Mxfp4>) { // Sizes 0, 1, 2, 3, 4, 6, 8, 12; and no -0.
        const int size = static_cast<int>(0xc8643210u >> (code % 8 * 4) & 15);
        return static_cast<float>(code < 8 ? size : -size);
    } else {
        // Under 2^23's exponent a byte is an integer, without the slow conversion instruction.
        constexpr int kFlip = std::is_same_v<Format, Q8_0> ? 128 : 0;
        return __uint_as_float((code ^ kFlip) | 0x4b000000) - (0x1p23f + kFlip + Format::kZero);
    }
}

// Values `col` to `col + 7` of a row.
template <class Format> FFK_DEVICE Piece decode_piece(const char *row, unsigned col) {
    const GlobalBlock<Format::kBytes % 2 == 0 ? 2 : 1> read = {
        reinterpret_cast<const uint8_t *>(row) + size_t{col / Format::kValues} * Format::kBytes};
    const int group = static_cast<int>(col % Format::kValues / kGroupValues),
              t = static_cast<int>(col / kPiece % 4);
    const uint2 codes = Format::codes(read, group, t);
    Factors factors = Format::factors(read, group);
    if constexpr (std::is_same_v<Format, Q6_K>)
        factors.scale *= Format::piece_scale(read, group, t);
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

// Every block format, as X(its ffk_type, its struct).
// clang-format off
#define FFK_GPU_BLOCKS(X)                                                                       \
    X(FFK_TYPE_Q4_0, Q4_0) X(FFK_TYPE_Q4_1, Q4_1) X(FFK_TYPE_Q5_0, Q5_0) X(FFK_TYPE_Q5_1, Q5_1)    \
    X(FFK_TYPE_Q8_0, Q8_0) X(FFK_TYPE_Q4_K, Q4_K) X(FFK_TYPE_Q5_K, Q5_K) X(FFK_TYPE_Q6_K, Q6_K)    \
    X(FFK_TYPE_MXFP4, Mxfp4)
// clang-format on

__device__ __noinline__ inline Piece decode_piece(const char *row, ffk_type type, unsigned col) {
    switch (type) {
#define FFK_CASE(id, Format)                                                                       \
    case id:                                                                                       \
        return decode_piece<Format>(row, col);
        FFK_GPU_BLOCKS(FFK_CASE)
#undef FFK_CASE
    default:
        return {};
    }
}

// A piece of weights of any type, with zeros past the end of the row.
FFK_DEVICE Piece load_weights(const ffk_matrix &weights, int64_t row, int64_t col) {
    if (weights.type >= FFK_TYPE_Q4_0)
        return decode_piece(row_of(weights, row), weights.type, static_cast<unsigned>(col));
    return load_scaled(weights, row, col);
}

} // namespace ffk::blocks
