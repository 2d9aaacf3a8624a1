// Packed weights as the bf16 operand of mma and wgmma, at 1.2 to 2.5 instructions a weight.
//
// A lane works on a row of each of two strips, the upper and the lower. The four lanes of a quad
// have the same rows, so each works out the scales of one of the step's four groups, and they pass
// them round.
#pragma once

#include "cuda/formats/codes.cuh"
#include "cuda/formats/packed.cuh"

namespace ffk::formats {

// A lane's share of one step of a strip, as it is stored.
template <class Format> struct Strip {
    uint32_t words[Format::kBits];
    typename Format::Header header; // That of group t.
};

// One group of 32 columns: the registers of two k16 instructions.
struct GroupOperands {
    uint32_t words[8];
};

// Multiplies the upper row by the low half of `scales`, and the lower row by the high half.
FFK_DEVICE void scale_rows(GroupOperands &operands, __nv_bfloat162 scales) {
#pragma unroll
    for (int i = 0; i < 8; i++)
        operands.words[i] = bit_cast<uint32_t>(
            __hmul2(bit_cast<__nv_bfloat162>(operands.words[i]),
                    i % 2 == 0 ? __low2bfloat162(scales) : __high2bfloat162(scales)));
}

#if __CUDA_ARCH__ >= 890
constexpr bool kConvertsE4m3 = true; // In one instruction.
#else
constexpr bool kConvertsE4m3 = false;
#endif

template <class Format> class Operands {
    using Pair = __nv_bfloat162;
    using Pairs = typename Packed<Format>::Pairs;
    static constexpr bool kIntegers = Format::kCode != FFK_CODE_FLOAT;
    static constexpr bool kHasZeros = Format::kIsGrouped,
                          kHasOffsets = kHasZeros || Format::kHasOffset;
    static constexpr bool kE4m3Scales = !kIntegers && Format::kGroup == 16;
    static constexpr int kScales = Format::kGroup == 16 ? 2 : 1; // Of a group.

    // As a bf16, a bit pattern n below 256 is n * 2^-133. So a masked code is a number already, and
    // one fused multiply-add scales and offsets a pair, with one rounding. The scale is raised as
    // far as the largest one, 2^23, allows, which leaves weights 2^29 too small.
    static constexpr float kRaise = 0x1p104f, kShrink = 0x1p-29f;
    // An e4m3 scale has room to make up most of the 2^127 that an e2m1 code is short of.
    static constexpr float kE4m3Raise = 0x1p118f;

  public:
    // Without scales of its own for each group, the operands are the bare codes, exactly.
    static constexpr bool kScaled = Format::kIsBlock || Format::kIsGrouped;
    // Without an instruction for it, e4m3 is converted by moving its bits, and then multiplying.
    static constexpr bool kTinyE4m3 = !kIntegers && Format::kBits == 8 && !kConvertsE4m3;
    // What the sums are multiplied by in the end.
    static constexpr float kUndo = kE4m3Scales  ? 0x1p127f / kE4m3Raise
                                   : !kIntegers ? 1.0f
                                   : kScaled    ? 1 / kShrink
                                                : 0x1p6f;

    // `source` turns a header into factors, as a decoder does.
    template <class Source>
    FFK_DEVICE Operands(const Source &source, typename Format::Header upper,
                        typename Format::Header lower, unsigned step) {
        if constexpr (kScaled) {
            const int group = Packed<Format>::group_in_block(step, threadIdx.x % 4);
#pragma unroll
            for (int i = 0; i < kScales; i++)
                set_factors(i, source.factors(upper, group, 2 * i),
                            source.factors(lower, group, 2 * i));
        }
    }

    // With kTinyE4m3, before group(). Operands will be the codes times `factors`, for the upper and
    // the lower row, which are below 2^8. Where this lane has a NaN code all its operands of that
    // row are NaN, which spoils no output that the code alone would not.
    FFK_DEVICE void set_e4m3_factors(const Strip<Format> &upper, const Strip<Format> &lower,
                                     float2 factors) {
        const auto factor_of = [](const Strip<Format> &strip, float factor) {
            uint32_t carries = 0;
#pragma unroll
            for (const uint32_t word : strip.words)
                carries |= (word & 0x7f * kEachByte) + kEachByte;
            return (carries & 0x80 * kEachByte) != 0 ? NAN : factor * 0x1p120f;
        };
        offsets_[0] =
            __floats2bfloat162_rn(factor_of(upper, factors.x), factor_of(lower, factors.y));
    }

    FFK_DEVICE GroupOperands group(const Strip<Format> &upper, const Strip<Format> &lower,
                                   int index) const {
        GroupOperands operands;
        Pair scales[kScales] = {}, offsets[kScales] = {};
        if constexpr (kTinyE4m3)
            offsets[0] = offsets_[0];
#pragma unroll
        for (int i = 0; i < kScales && kScaled; i++) {
            scales[i] = from_lane(scales_[i], index);
            if constexpr (kHasOffsets)
                offsets[i] = from_lane(offsets_[i], index);
        }
#pragma unroll
        for (int i = 0; i < 8; i++)
            operands.words[i] =
                bit_cast<uint32_t>(decode(i % 2 == 0 ? upper : lower, i % 2, 4 * index + i / 2,
                                          scales[i / 4 % kScales], offsets[i / 4 % kScales]));
        return operands;
    }

    // The scales and the offsets of integer codes, as decode() takes them. `zeros` has a zero point
    // and a sign bit in each half.
    static FFK_DEVICE Pair raised(Pair scales) { return __hmul2(scales, both(kRaise)); }
    static FFK_DEVICE Pair offsets_of(Pair raised_scales, uint32_t zeros) {
        return __hmul2(raised_scales, pair_of(zeros));
    }

    static FFK_DEVICE Pair from_lane(Pair own, int lane) {
        return pair_of(__shfl_sync(kAllLanes, bit_cast<uint32_t>(own), lane, 4));
    }

    // `half` says where in `scales` and `offsets` the strip's are. What is done to those here is
    // done once for all the pairs that they serve.
    static FFK_DEVICE Pair decode(const Strip<Format> &strip, int half, int pair,
                                  [[maybe_unused]] Pair scales, [[maybe_unused]] Pair offsets) {
        if constexpr (!kIntegers && Format::kBits == 8) {
            const Pair codes =
                kConvertsE4m3
                    ? pair_of(E4m3Codes<FFK_TYPE_BF16>::decode_pair(strip.words[pair / 2] >>
                                                                    pair % 2 * 16))
                    : __hmul2(pair_of(Pairs::tiny_bf16(strip.words, pair)), half_of(offsets, half));
            return kScaled ? __hmul2(codes, half_of(scales, half)) : codes;
        } else if constexpr (kE4m3Scales) {
            return __hmul2(pair_of(Pairs::tiny_bf16(strip.words, pair)), half_of(scales, half));
        } else if constexpr (!kIntegers) {
            // Two products, because one could not span the range of a ue8m0 scale.
            return __hmul2(__hmul2(pair_of(Pairs::tiny_bf16(strip.words, pair)), both(0x1p127f)),
                           half_of(scales, half));
        } else if constexpr (!kScaled) {
            return __hfma2(pair_of(Pairs::stored(strip.words, pair)), both(0x1p127f), both(-2.0f));
        } else {
            constexpr bool kTable = Format::kCode == FFK_CODE_TABLE;
            constexpr uint32_t kZero = Format::kSigned || kTable ? 128 : Format::kZero;
            static_assert((kZero & (kZero - 1)) == 0, "or the offset would be rounded");
            if constexpr (!kHasOffsets)
                offsets = offsets_of(scales, (0x8000 | kZero) * kEachHalf);
            // Every other nibble is left where it is, 16 times too large, which saves its shift.
            const bool high = Format::kBits == 4 && !kTable && pair % 2 == 1;
            const uint32_t codes =
                high ? strip.words[pair / 4] >> (pair % 4 - 1) * 4 & 0xf0 * kEachHalf
                     : Pairs::stored(strip.words, pair);
            return __hfma2(pair_of(codes),
                           half_of(high ? __hmul2(scales, both(0x1p-4f)) : scales, half),
                           half_of(offsets, half));
        }
    }

  private:
    static FFK_DEVICE Pair pair_of(uint32_t bits) { return bit_cast<Pair>(bits); }
    static FFK_DEVICE Pair both(float value) { return __float2bfloat162_rn(value); }
    static FFK_DEVICE Pair half_of(Pair two, int half) {
        return half == 0 ? __low2bfloat162(two) : __high2bfloat162(two);
    }

    FFK_DEVICE void set_factors(int i, Factors upper, Factors lower) {
        const Pair scales = __floats2bfloat162_rn(upper.scale, lower.scale);
        scales_[i] = kIntegers     ? raised(scales)
                     : kE4m3Scales ? __hmul2(scales, both(kE4m3Raise))
                                   : scales;
        if constexpr (kHasZeros) {
            offsets_[i] =
                offsets_of(scales_[i], 0x8000 * kEachHalf | upper.zero | lower.zero << 16);
        } else if constexpr (Format::kHasOffset) {
            // The offset makes up for the rounding of the scale at the middle code, which halves
            // it.
            constexpr float kMiddle = ((1 << Format::kBits) - 1) / 2.0f;
            const float2 rounded = __bfloat1622float2(scales);
            offsets_[i] =
                __hmul2(__floats2bfloat162_rn(fmaf(upper.scale - rounded.x, kMiddle, upper.offset),
                                              fmaf(lower.scale - rounded.y, kMiddle, lower.offset)),
                        both(kShrink));
        }
    }

    Pair scales_[kScales], offsets_[kScales];
};

} // namespace ffk::formats
