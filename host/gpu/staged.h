/* Products whose kernel cannot read the weights as they are. A chunk of them at a time is decoded
 * or packed into scratch and multiplied, which bounds the scratch. */
#ifndef FFK_HOST_GPU_STAGED_H
#define FFK_HOST_GPU_STAGED_H

#include "host/gpu/device.h"

/* For a step with a config.chunk, with the device current. */
ffk_status ffk_gpu_run_staged(ffk_gpu *gpu, const ffk_launch *launch, const ffk_matmul_step *step);

#endif
