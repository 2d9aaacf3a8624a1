// Four codes, a byte each, as two pairs of 16-bit operands. All of these are exact.
#pragma once

#include "cuda/values.cuh"

namespace ffk::formats {

template <ffk_type kType> struct E4m3Codes {
    static constexpr ffk_type kCodes = FFK_TYPE_E4M3, kOperand = kType;

    static FFK_DEVICE uint32_t decode_pair(uint32_t codes) {
        const __half2 pair = e4m3x2_to_f16x2(codes);
        if constexpr (kType == FFK_TYPE_F16)
            return bit_cast<uint32_t>(pair);
        // Three bits of mantissa survive cutting an f32 in half, and so does NaN.
        const float2 wide = __half22float2(pair);
        return __byte_perm(__float_as_uint(wide.x), __float_as_uint(wide.y), 0x7632);
    }

    static FFK_DEVICE uint2 decode(uint32_t word) {
        return {decode_pair(word), decode_pair(word >> 16)};
    }
};

// The instruction that converts integers is slow, so codes are put under a float's exponent.
template <ffk_type kType> struct I8Codes {
    static constexpr ffk_type kCodes = FFK_TYPE_I8, kOperand = kType;

    static FFK_DEVICE uint32_t decode_pair(uint32_t word, uint32_t selector) {
        if constexpr (kType == FFK_TYPE_F16) {
            // Under 0x64 a byte is 1024 + byte, and flipping its sign bit has added 128.
            const uint32_t biased = __byte_perm(word ^ 0x80808080u, 0x64646464u, selector);
            return bit_cast<uint32_t>(
                __hsub2(bit_cast<__half2>(biased), __float2half2_rn(1152.0f)));
        } else {
            // bf16 has room for 7 bits. Under 0x43 they are 128 + bits, and the sign bit alone
            // makes 128 or 256: the difference is the code.
            const uint32_t both = __byte_perm(word, 0x43434343u, selector);
            return bit_cast<uint32_t>(__hsub2(bit_cast<__nv_bfloat162>(both & 0xff7fff7fu),
                                              bit_cast<__nv_bfloat162>(both & 0xff80ff80u)));
        }
    }

    static FFK_DEVICE uint2 decode(uint32_t word) {
        return {decode_pair(word, 0x4140), decode_pair(word, 0x4342)};
    }
};

// Codes below 128, less kZero, as bf16.
template <int kZero> FFK_DEVICE uint2 decode_small(uint32_t word) {
    const auto pair = [&](uint32_t selector) {
        return bit_cast<uint32_t>(
            __hsub2(bit_cast<__nv_bfloat162>(__byte_perm(word, 0x43434343u, selector)),
                    bit_cast<__nv_bfloat162>((0x4300u + kZero) * 0x10001u)));
    };
    return {pair(0x4140), pair(0x4342)};
}

// Four places in the table of FFK_CODE_TABLE, the nibbles of one half of a word, as bytes with 128
// added. The table's first half is negative and its second positive, and all sizes are below 128.
// So a look-up in the sizes of either half gives 0 for a place in the other.
FFK_DEVICE uint32_t look_up(uint32_t nibbles, int half = 0) {
    constexpr int kTable[] = {FFK_CODE_TABLE_VALUES};
    uint32_t sizes[4] = {};
#pragma unroll
    for (int i = 0; i < 16; i++)
        sizes[i / 4] |= static_cast<uint32_t>(i < 8 ? -kTable[i] : kTable[i]) << i % 4 * 8;
    return 0x80808080u + bytes_or_signs(sizes[2], sizes[3], (nibbles ^ 0x88888888u) >> 16 * half) -
           bytes_or_signs(sizes[0], sizes[1], nibbles >> 16 * half);
}

// The same for places that have a byte each, as bf16.
FFK_DEVICE uint2 decode_places(uint32_t word) {
    const uint32_t nibbles = __byte_perm(word | word >> 4, 0, 0x4420);
    return I8Codes<FFK_TYPE_BF16>::decode(look_up(nibbles) ^ 0x80808080u);
}

// Twice the value of e2m1 codes, as bf16. With its sign in bit 15 and the rest from bit 6 on, a
// code is a bf16 that is 2^126 times too small, subnormals included.
FFK_DEVICE uint2 decode_e2m1(uint32_t word) {
    const auto pair = [&](uint32_t selector) {
        const uint32_t bits = __byte_perm(word, 0, selector) * 0x1040 & 0x81c081c0u;
        return bit_cast<uint32_t>(
            __hmul2(bit_cast<__nv_bfloat162>(bits), bit_cast<__nv_bfloat162>(0x7f007f00u)));
    };
    return {pair(0x4140), pair(0x4342)};
}

} // namespace ffk::formats
