#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {
namespace {

// The instruction that converts integers is slow, so codes are put under a float's exponent.
template <ffk_type kType> struct I8Codes {
    static constexpr ffk_type kOperand = kType;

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

using AsBf16 = ByteWeights<I8Codes<FFK_TYPE_BF16>>;
using AsF16 = ByteWeights<I8Codes<FFK_TYPE_F16>>;
using AsI8 = ByteWeights<I8Codes<FFK_TYPE_I8>>;

} // namespace

const Variant kI8Variants[] = {
    FFK_STREAMING_VARIANTS(AsBf16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsBf16, NormedLoader, 1),
    FFK_STREAMING_VARIANTS(AsF16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsF16, NormedLoader, 1),
    FFK_STREAMING_VARIANTS(AsI8, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsI8, RoundingLoader, 1),
    {},
};

} // namespace ffk::streaming
