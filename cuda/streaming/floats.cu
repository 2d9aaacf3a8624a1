#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {

using Bf16 = FloatWeights<FFK_TYPE_BF16, 2>;
using F16 = FloatWeights<FFK_TYPE_F16, 2>;
using F32 = FloatWeights<FFK_TYPE_F32, 4>;

const Variant kBf16Variants[] = {
    FFK_STREAMING_ALL_VARIANTS(Bf16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(Bf16, PlainLoader, 2),
    FFK_STREAMING_VARIANTS(Bf16, NormedLoader, 1),
    variant<Bf16, NormedLoader, 8, 2>(),
    {},
};

const Variant kF16Variants[] = {
    FFK_STREAMING_ALL_VARIANTS(F16, PlainLoader, 1),
    FFK_STREAMING_VARIANTS(F16, PlainLoader, 2),
    FFK_STREAMING_VARIANTS(F16, NormedLoader, 1),
    variant<F16, NormedLoader, 8, 2>(),
    FFK_STREAMING_ALL_VARIANTS(F16, ScaledLoader, 1),
    FFK_STREAMING_VARIANTS(F16, ScaledLoader, 2),
    {},
};

const Variant kF32Variants[] = {
    variant<F32, PlainLoader, 8, 1>(),  variant<F32, PlainLoader, 8, 1, true>(),
    variant<F32, PlainLoader, 8, 2>(),  variant<F32, NormedLoader, 8, 1>(),
    variant<F32, NormedLoader, 8, 2>(), {},
};

} // namespace ffk::streaming
