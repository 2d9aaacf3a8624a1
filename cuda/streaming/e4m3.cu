#include "cuda/streaming/codes.cuh"
#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {
namespace {

using AsBf16 = ByteWeights<E4m3Codes<FFK_TYPE_BF16>>;
using AsF16 = ByteWeights<E4m3Codes<FFK_TYPE_F16>>;

} // namespace

const Variant kE4m3Variants[] = {
    FFK_STREAMING_ALL_VARIANTS(AsBf16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsBf16, NormedLoader, 1),
    FFK_STREAMING_ALL_VARIANTS(AsF16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(AsF16, NormedLoader, 1),
    {},
};

} // namespace ffk::streaming
