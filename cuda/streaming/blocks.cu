#include "cuda/streaming/block_weights.cuh"
#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {

Instance block_instance(const ffk_streaming_variant &wanted) {
#define FFK_CASE(ID, ...)                                                                          \
    if (wanted.weights == FFK_TYPE_##ID)                                                           \
        return find_among<BlockWeights<formats::ID>, PlainLoader>(wanted);
    FFK_BLOCK_FORMATS(FFK_CASE)
#undef FFK_CASE
    return {};
}

} // namespace ffk::streaming
