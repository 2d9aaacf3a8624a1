// The tiled kernel for 8-bit operands.
#include "cuda/tiled/kernel.cuh"

namespace ffk::tiled {
template Kernel kernel_for<FFK_TYPE_E4M3>(const ffk_config &, bool);
template Kernel kernel_for<FFK_TYPE_I8>(const ffk_config &, bool);
} // namespace ffk::tiled
