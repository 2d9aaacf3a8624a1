// The tiled kernel for 16-bit floats.
#include "cuda/tiled/kernel.cuh"

namespace ffk::tiled {
template Kernel kernel_for<FFK_TYPE_BF16>(const ffk_config &, bool);
template Kernel kernel_for<FFK_TYPE_F16>(const ffk_config &, bool);
} // namespace ffk::tiled
