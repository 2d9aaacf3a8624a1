#include "cuda/streaming/codes.cuh"
#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {
namespace {

using AsBf16 = ByteWeights<I8Codes<FFK_TYPE_BF16>>;
using AsF16 = ByteWeights<I8Codes<FFK_TYPE_F16>>;
using AsI8 = ByteWeights<I8Codes<FFK_TYPE_I8>>;

} // namespace

const Variant kI8Variants[] = {
    FFK_STREAMING_ALL_VARIANTS(AsBf16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsBf16, NormedLoader, 1),
    FFK_STREAMING_ALL_VARIANTS(AsF16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsF16, NormedLoader, 1),
    FFK_STREAMING_ALL_VARIANTS(AsI8, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsI8, RoundingLoader, 1),
    {},
};

} // namespace ffk::streaming
