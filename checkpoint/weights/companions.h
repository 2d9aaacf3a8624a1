/* The tensors that come with a weight: its scales, zero points, global scale and group index. */
#ifndef FFK_CHECKPOINT_WEIGHTS_COMPANIONS_H
#define FFK_CHECKPOINT_WEIGHTS_COMPANIONS_H

#include "checkpoint/weights/weight.h"

/* Finds those that the weight's scheme has and checks their shapes. Any other that would change
 * what the codes mean is refused, whatever the config says or omits. */
ffk_status ffk_companions_find(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight);

/* What its tensor of scales holds. */
ffk_type ffk_weight_scale_type(const ffk_stored_weight *weight);

#endif
