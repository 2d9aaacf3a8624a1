/* A PEFT adapter beside the weights, which transformers applies without being asked. */
#ifndef FFK_CHECKPOINT_MODEL_ADAPTER_H
#define FFK_CHECKPOINT_MODEL_ADAPTER_H

#include "checkpoint/model/layer.h"

/* Notes which of the checkpoint's layers the folder's adapter changes, if it has one. */
ffk_status ffk_adapter_find(ffk_checkpoint *checkpoint, const char *folder);

/* Refuses a layer whose block the adapter changes, or with `norm` the norm before it. */
ffk_status ffk_adapter_check(const ffk_stored_layer *layer, bool norm);

#endif
