// The decoder of each quantised format, which all kernels share. A block is taken apart a piece at
// a time: piece `t` of a group of 32 values. A format has its Row, and:
//
//   codes()          the piece's 8 codes, a byte each
//   kZero, kSigned   the code that stands for 0, and whether codes are two's complement
//   place()          where in the block the bits of one code lie
//   kHeaderAt        where the bytes that are not codes start. They may wrap round the end.
//   header()         those of them that a group needs. Nothing waits for the loads.
//   factors()        a value is scale * (code - kZero), plus offset if kHasOffset
//
// `read` takes offsets from the start of the block. eight(at, lane_at, shift) gives the 8 bytes at
// at + lane_at, shifted right as one number; `lane_at` is a multiple of 8. Products here are exact,
// so the CPU's decoders give the same bits.
#pragma once

#include "cuda/formats/row.cuh"

namespace ffk::formats {

constexpr int kGroupValues = 32;
constexpr uint32_t kEachByte = 0x01010101;

struct Factors {
    float scale, offset = 0.0f;
    uint32_t zero = 0; // Of a grouped format, in place of kZero.
};

// Counted in bits: where a code's low part starts, and where the rest does. The low part is two
// bits of a code under four, a nibble, or the whole of an 8-bit code.
struct Place {
    int low, high = 0;
};

// Nibbles come in runs of bytes: first the low ones of a run, and then its high ones.
FFK_DEVICE int nibble_place(int at, int run, int i) {
    return (at + i / (2 * run) * run + i % run) * 8 + i / run % 2 * 4;
}

FFK_DEVICE uint2 masked(uint2 words, uint32_t byte_mask) {
    return {words.x & byte_mask * kEachByte, words.y & byte_mask * kEachByte};
}

FFK_DEVICE uint2 merged(uint2 low, uint2 high, int shift) {
    return {low.x | high.x << shift, low.y | high.y << shift};
}

FFK_DEVICE float float_of_f16(uint32_t bits) {
    return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
}

// The low nibbles of 16 bytes are the first half of a group, and the high nibbles the second.
template <class Read> FFK_DEVICE uint2 nibbles(const Read &read, int at, int t) {
    return masked(read.eight(at, t % 2 * 8, t / 2 * 4), 15);
}

// d, then m if there is an offset, then a fifth bit for each code if there are five, then nibbles.
template <ffk_type kType, class Facts = Row<kType>> struct Small : Facts {
    static constexpr int kHeaderAt = 0, kFifthAt = Facts::kHasOffset ? 4 : 2;
    static constexpr int kZero = Facts::kHasOffset ? 0 : 1 << (Facts::kBits - 1);
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        const uint2 low = nibbles(read, Facts::kBytes - 16, t);
        // The product puts copies of four bits 7 apart, which leaves bit i at the start of byte i.
        const uint32_t bits = Facts::kBits == 5 ? read.one(kFifthAt + t) : 0;
        return merged(low, masked({bits % 16 * 0x204081, bits / 16 * 0x204081}, 1), 4);
    }
    static FFK_DEVICE Place place(int i) {
        return {nibble_place(Facts::kBytes - 16, 16, i), kFifthAt * 8 + i};
    }

    struct Header {
        uint32_t d, m;
    };
    template <class Read> static FFK_DEVICE Header header(const Read &read, int) {
        return {read.two(0), Facts::kHasOffset ? read.two(2) : 0u};
    }
    static FFK_DEVICE Factors factors(Header header, int, int) {
        return {float_of_f16(header.d), float_of_f16(header.m)};
    }
};

using Q4_0 = Small<FFK_TYPE_Q4_0>;
using Q4_1 = Small<FFK_TYPE_Q4_1>;
using Q5_0 = Small<FFK_TYPE_Q5_0>;
using Q5_1 = Small<FFK_TYPE_Q5_1>;

// d, then codes.
struct Q8_0 : Small<FFK_TYPE_Q8_0> {
    static constexpr int kZero = 0;
    static constexpr bool kSigned = true;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        return read.eight(2, t * 8, 0);
    }
    static FFK_DEVICE Place place(int i) { return {(2 + i) * 8}; }
};

// e, then nibbles. A code stands for twice its e2m1 value, and the scale is 2^(e - 128).
struct MXFP4 : Row<FFK_TYPE_MXFP4> {
    static constexpr int kHeaderAt = 0, kZero = 0;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        return nibbles(read, 1, t);
    }
    static FFK_DEVICE Place place(int i) { return {nibble_place(1, 16, i)}; }

    using Header = uint32_t;
    template <class Read> static FFK_DEVICE Header header(const Read &read, int) {
        return read.one(0);
    }
    static FFK_DEVICE Factors factors(Header e, int, int) {
        return {__uint_as_float(e < 2 ? 0x200000u << e : (e - 1) << 23)};
    }
};

// d, dmin, 12 bytes of scales and mins, 32 bytes of fifth bits if there are five, then nibbles.
template <ffk_type kType, class Facts = Row<kType>> struct WithMins : Facts {
    static constexpr int kHeaderAt = 0, kNibblesAt = Facts::kBytes - 128, kZero = 0;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        const uint2 low = masked(read.eight(kNibblesAt + group / 2 * 32, t * 8, group % 2 * 4), 15);
        return Facts::kBits == 4 ? low : merged(low, masked(read.eight(16, t * 8, group), 1), 4);
    }
    static FFK_DEVICE Place place(int i) {
        return {nibble_place(kNibblesAt, 32, i), (16 + i % 32) * 8 + i / 32};
    }

    struct Header {
        uint2 head, tail;
    };
    template <class Read> static FFK_DEVICE Header header(const Read &read, int) {
        return {read.eight(0, 0, 0), read.eight(8, 0, 0)};
    }

    // Scales and mins have 6 bits. Those of the first four groups have a byte each, whose top two
    // bits belong to the last four.
    static FFK_DEVICE Factors factors(Header header, int group, int) {
        const auto six_bits = [&](uint32_t own, uint32_t shared) {
            const uint32_t four = group < 4
                                      ? own & 63 * kEachByte
                                      : (shared & 15 * kEachByte) | (own >> 2 & 48 * kEachByte);
            return static_cast<float>(static_cast<uint8_t>(four >> ((group & 3) * 8)));
        };
        const float2 d = __half22float2(bit_cast<__half2>(header.head.x));
        return {d.x * six_bits(header.head.y, header.tail.y),
                -(d.y * six_bits(header.tail.x, header.tail.y >> 4))};
    }
};

using Q4_K = WithMins<FFK_TYPE_Q4_K>;
using Q5_K = WithMins<FFK_TYPE_Q5_K>;

// 128 bytes of nibbles, 64 of top bits, a further signed scale for each half of a group, then d.
// Formats with groups of 16 also give the two factors of their scale apart.
struct Q6_K : Row<FFK_TYPE_Q6_K> {
    static constexpr int kHeaderAt = 192, kZero = 32;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        return merged(
            masked(read.eight(group / 4 * 64 + group % 2 * 32, t * 8, group % 4 / 2 * 4), 15),
            masked(read.eight(128 + group / 4 * 32, t * 8, group % 4 * 2), 3), 4);
    }
    static FFK_DEVICE Place place(int i) {
        return {nibble_place(0, 64, i), (128 + i / 128 * 32 + i % 32) * 8 + i % 128 / 32 * 2};
    }

    struct Header {
        uint32_t d, halves;
    };
    template <class Read> static FFK_DEVICE Header header(const Read &read, int group) {
        return {read.two(208), read.two(192 + 2 * group)};
    }
    static FFK_DEVICE float block_scale(Header header) { return float_of_f16(header.d); }
    static FFK_DEVICE float piece_scale(Header header, int, int t) {
        return static_cast<int8_t>(header.halves >> t / 2 * 8);
    }
    static FFK_DEVICE Factors factors(Header header, int group, int t) {
        return {block_scale(header) * piece_scale(header, group, t)};
    }
};

// In 32 bytes, bits 2j and 2j + 1 belong to group j of four.
template <class Read> FFK_DEVICE uint2 bit_pairs(const Read &read, int at, int group, int t) {
    return masked(read.eight(at + group / 4 * 32, t * 8, group % 4 * 2), 3);
}

FFK_DEVICE int bit_pair_place(int at, int i) {
    return (at + i / 128 * 32 + i % 32) * 8 + i % 128 / 32 * 2;
}

// A scale and a min in one byte for each half of a group, 64 bytes of codes, d, then dmin.
struct Q2_K : Row<FFK_TYPE_Q2_K> {
    static constexpr int kHeaderAt = 80, kZero = 0;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        return bit_pairs(read, 16, group, t);
    }
    static FFK_DEVICE Place place(int i) { return {bit_pair_place(16, i)}; }

    struct Header {
        uint32_t d, dmin, halves;
    };
    template <class Read> static FFK_DEVICE Header header(const Read &read, int group) {
        return {read.two(80), read.two(82), read.two(2 * (group & 7))};
    }
    static FFK_DEVICE Factors factors(Header header, int, int t) {
        const uint32_t both = header.halves >> t / 2 * 8 & 255;
        return {float_of_f16(header.d) * static_cast<float>(both % 16),
                -(float_of_f16(header.dmin) * static_cast<float>(both >> 4))};
    }
};

// 32 bytes of third bits, 64 of low bits, sixteen 6-bit scales in 12 bytes, then d.
struct Q3_K : Row<FFK_TYPE_Q3_K> {
    static constexpr int kHeaderAt = 96, kZero = 4;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        return merged(bit_pairs(read, 32, group, t), masked(read.eight(0, t * 8, group), 1), 2);
    }
    static FFK_DEVICE Place place(int i) { return {bit_pair_place(32, i), i % 32 * 8 + i / 32}; }

    struct Header {
        uint32_t d, low, high;
    };
    template <class Read> static FFK_DEVICE Header header(const Read &read, int group) {
        return {read.two(108), read.two(96 + group % 4 * 2), read.two(104 + group % 2 * 2)};
    }
    static FFK_DEVICE float block_scale(Header header) { return float_of_f16(header.d); }
    static FFK_DEVICE float piece_scale(Header header, int group, int t) {
        const uint32_t low = header.low >> (t / 2 * 8 + group / 4 * 4) & 15,
                       high = header.high >> (t / 2 * 8 + group / 2 * 2) & 3;
        return static_cast<float>(static_cast<int>(low + 16 * high) - 32);
    }
    static FFK_DEVICE Factors factors(Header header, int group, int t) {
        return {block_scale(header) * piece_scale(header, group, t)};
    }
};

// As Q4_0, with codes that are places in a table.
struct IQ4_NL : Small<FFK_TYPE_IQ4_NL> {
    static constexpr int kZero = 0;
};

// d, the top two bits of eight scales, their low nibbles, then each group's nibbles.
struct IQ4_XS : Row<FFK_TYPE_IQ4_XS> {
    static constexpr int kHeaderAt = 0, kZero = 0;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        return nibbles(read, 8 + 16 * group, t);
    }
    static FFK_DEVICE Place place(int i) { return {nibble_place(8, 16, i)}; }

    using Header = uint2;
    template <class Read> static FFK_DEVICE Header header(const Read &read, int) {
        return read.eight(0, 0, 0);
    }
    static FFK_DEVICE Factors factors(Header header, int group, int) {
        const uint32_t scale =
            (header.y >> 4 * group & 15) + 16 * (header.x >> (16 + 2 * group) & 3);
        return {float_of_f16(header.x) * static_cast<float>(static_cast<int>(scale) - 32)};
    }
};

// Four scales, then 8 bytes of nibbles for each. A code stands for twice its e2m1 value. A scale is
// an e4m3 whose sign counts for nothing and which has no NaN, and 0x7f is 0.
struct NVFP4 : Row<FFK_TYPE_NVFP4> {
    static constexpr int kHeaderAt = 0, kZero = 0;
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int group, int t) {
        return masked(read.eight(4 + 16 * group, t / 2 * 8, t % 2 * 4), 15);
    }
    static FFK_DEVICE Place place(int i) { return {nibble_place(4, 8, i)}; }

    using Header = uint32_t;
    template <class Read> static FFK_DEVICE Header header(const Read &read, int group) {
        return read.two(2 * group);
    }
    static FFK_DEVICE float block_scale(Header) { return 1.0f; }
    static FFK_DEVICE float piece_scale(Header halves, int, int t) {
        const uint32_t bits = halves >> t / 2 * 8 & 255;
        return bits == 0x7f ? 0.0f : __uint_as_float((bits & 0x7f) << 20) * 0x1p119f;
    }
    static FFK_DEVICE Factors factors(Header halves, int group, int t) {
        return {piece_scale(halves, group, t)};
    }
};

// Bare bytes, whose scales are a plane of their own. A group of 32 serves as their block.
template <ffk_type kType> struct Bytes : Row<kType> {
    static constexpr int kValues = kGroupValues, kBytes = kGroupValues, kHeaderAt = 0, kZero = 0;
    static constexpr bool kSigned = Row<kType>::kCode == FFK_CODE_INTEGER;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        return read.eight(0, t * 8, 0);
    }
    static FFK_DEVICE Place place(int i) { return {i * 8}; }

    struct Header {};
    template <class Read> static FFK_DEVICE Header header(const Read &, int) { return {}; }
};

using E4M3 = Bytes<FFK_TYPE_E4M3>;
using I8 = Bytes<FFK_TYPE_I8>;

// The same with small groups, and with the even column in the low nibble if two share a byte.
template <ffk_type kType, class Facts = Row<kType>> struct Grouped : Facts {
    static constexpr int kValues = kGroupValues, kBytes = kGroupValues * Facts::kBits / 8,
                         kHeaderAt = 0, kZero = 0;
    static constexpr int kGroup = 32; // The smallest.
    static constexpr bool kSigned = false;

    template <class Read> static FFK_DEVICE uint2 codes(const Read &read, int, int t) {
        if constexpr (Facts::kBits == 8)
            return read.eight(0, t * 8, 0);
        const uint2 words = read.eight(0, t / 2 * 8, 0);
        const uint32_t own = t % 2 == 0 ? words.x : words.y;
        return masked({__byte_perm(own, own >> 4, 0x5140), __byte_perm(own, own >> 4, 0x7362)}, 15);
    }
    static FFK_DEVICE Place place(int i) { return {i * Facts::kBits}; }

    // From a slot, for integers. Its size is known only at run time.
    struct Header {
        uint32_t scale, zero;
    };
};

using U4 = Grouped<FFK_TYPE_U4>;
using U8 = Grouped<FFK_TYPE_U8>;
using E2M1 = Grouped<FFK_TYPE_E2M1>;

// Once float codes are packed with a byte of scale for every kSlotCols columns, the matmul kernels
// take each 32 of them for a block. e2m1 with ue8m0 needs no such format, since it is then MXFP4.
template <ffk_type kType, int kSlotCols> struct Slotted : Row<kType> {
    static constexpr int kValues = kGroupValues, kGroup = kSlotCols, kAlignment = kValues / kGroup;
    static constexpr int kBytes = kValues * Row<kType>::kBits / 8 + kAlignment, kHeaderAt = 0;
    static constexpr bool kSigned = false, kIsBlock = true, kIsGrouped = false;

    using Header = uint32_t;
    template <class Read> static FFK_DEVICE Header header(const Read &read, int) {
        return kAlignment == 2 ? read.two(0) : read.one(0);
    }
};

struct E2M1WithE4m3 : Slotted<FFK_TYPE_E2M1, 16> {
    static FFK_DEVICE Factors factors(Header halves, int, int t) {
        const __half2 both = e4m3x2_to_f16x2(halves); // A code stands for twice its value.
        return {0.5f * (t < 2 ? __low2float(both) : __high2float(both))};
    }
};

struct MXFP8 : Slotted<FFK_TYPE_E4M3, 32> {
    static FFK_DEVICE Factors factors(Header e, int, int) {
        return {float_of_bits(e, FFK_TYPE_UE8M0)};
    }
};

// Returns visit(format) for the format in which the matmul kernels see a packed matrix.
template <class Visit> auto visit_packed(const ffk_matrix &matrix, Visit visit) {
    if (matrix.type == FFK_TYPE_E2M1)
        return matrix.scales.type == FFK_TYPE_E4M3 ? visit(E2M1WithE4m3{}) : visit(MXFP4{});
    if (matrix.type == FFK_TYPE_E4M3 && ffk_holds_scales(&matrix))
        return visit(MXFP8{});
#define FFK_CASE(ID, ...)                                                                          \
    if constexpr (FFK_TYPE_##ID != FFK_TYPE_E2M1)                                                  \
        if (matrix.type == FFK_TYPE_##ID)                                                          \
            return visit(ID{});
    FFK_QUANTISED_FORMATS(FFK_CASE)
#undef FFK_CASE
    return decltype(visit(MXFP4{})){};
}

} // namespace ffk::formats
