// A kernel of its own for the commonest prepare step of FP8 layers.
#pragma once

#include "cuda/launch.h"

namespace ffk {

// Takes plain bf16 rows of whole groups, with no norm, smoothing or static scale.
cudaError_t launch_prepare_groups(const ffk_launch &launch, const ffk_prepare_step &step);

} // namespace ffk
