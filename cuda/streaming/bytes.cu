#include "cuda/formats/codes.cuh"
#include "cuda/streaming/kernel.cuh"

namespace ffk::streaming {
namespace {

// Codes become whichever 16-bit type x has.
template <template <ffk_type> class Codes>
Instance find_in_16_bits(const ffk_streaming_variant &wanted) {
    return wanted.x == FFK_TYPE_F16
               ? find_among<ByteWeights<Codes<FFK_TYPE_F16>>, PlainLoader, NormedLoader>(wanted)
               : find_among<ByteWeights<Codes<FFK_TYPE_BF16>>, PlainLoader, NormedLoader>(wanted);
}

} // namespace

Instance byte_instance(const ffk_streaming_variant &wanted) {
    if (wanted.x == FFK_TYPE_I8 || wanted.loader == FFK_LOADER_ROUNDING)
        return find_among<ByteWeights<formats::I8Codes<FFK_TYPE_I8>>, PlainLoader, RoundingLoader>(
            wanted);
    return wanted.weights == FFK_TYPE_I8 ? find_in_16_bits<formats::I8Codes>(wanted)
                                         : find_in_16_bits<formats::E4m3Codes>(wanted);
}

} // namespace ffk::streaming
