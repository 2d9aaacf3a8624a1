#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {
namespace {

template <ffk_type kType> struct E4m3Codes {
    static constexpr ffk_type kOperand = kType;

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

using AsBf16 = ByteWeights<E4m3Codes<FFK_TYPE_BF16>>;
using AsF16 = ByteWeights<E4m3Codes<FFK_TYPE_F16>>;

} // namespace

const Variant kE4m3Variants[] = {
    FFK_STREAMING_VARIANTS(AsBf16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsBf16, NormedLoader, 1),
    FFK_STREAMING_VARIANTS(AsF16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsF16, NormedLoader, 1),
    {},
};

} // namespace ffk::streaming
