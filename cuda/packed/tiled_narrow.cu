#include "cuda/packed/tiled.cuh"

namespace ffk::packed {
FFK_PACKED_TILED_NARROW(FFK_INSTANTIATE)
} // namespace ffk::packed
