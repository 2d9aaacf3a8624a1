#include "cuda/streaming/block_weights.cuh"
#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {
namespace {

template <class Format>
const Variant kVariants[5] = {FFK_STREAMING_ALL_VARIANTS(BlockWeights<Format>, PlainLoader, 1), {}};

} // namespace

const Variant *block_variants(ffk_type weights) {
    switch (weights) {
#define FFK_CASE(id, Format)                                                                       \
    case id:                                                                                       \
        return kVariants<blocks::Format>;
        FFK_GPU_BLOCKS(FFK_CASE)
#undef FFK_CASE
    default:
        return nullptr;
    }
}

} // namespace ffk::streaming
