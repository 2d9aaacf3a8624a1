/* Settings and files that change a block's answer in a way that ffk does not compute. */
#ifndef FFK_CHECKPOINT_MODEL_OBSTACLES_H
#define FFK_CHECKPOINT_MODEL_OBSTACLES_H

#include "checkpoint/model/layer.h"

/* Picks them out of the config once, so that loading a layer need not walk it. */
ffk_status ffk_obstacles_collect(ffk_model_config *config);

/* Looks in the model's folder for a rotation and an adapter. The layers must have been found. */
ffk_status ffk_obstacles_find_in_folder(ffk_checkpoint *checkpoint, const char *folder);

/* Refuses a family that ffk knows and cannot run, at all or with the caller's activation. */
ffk_status ffk_obstacles_check_family(const ffk_checkpoint *checkpoint, ffk_activation activation);

/* Refuses what changes every FFN of the layer, or its norm if the options ask for that. */
ffk_status ffk_obstacles_check(const ffk_stored_layer *layer, const ffk_load_options *options);

/* Refuses what changes only how the layer combines its experts. */
ffk_status ffk_obstacles_check_routing(const ffk_stored_layer *layer);

#endif
