#include "cuda/packed/tiled.cuh"

namespace ffk::packed {
FFK_PACKED_TILED_MIDDLE(FFK_INSTANTIATE)
} // namespace ffk::packed
