#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {

Instance float_instance(const ffk_streaming_variant &wanted) {
    if (wanted.weights == FFK_TYPE_F16)
        return find_among<FloatWeights<FFK_TYPE_F16>, PlainLoader, NormedLoader, ScaledLoader>(
            wanted);
    return wanted.weights == FFK_TYPE_BF16
               ? find_among<FloatWeights<FFK_TYPE_BF16>, PlainLoader, NormedLoader>(wanted)
               : find_among<FloatWeights<FFK_TYPE_F32>, PlainLoader, NormedLoader>(wanted);
}

} // namespace ffk::streaming
