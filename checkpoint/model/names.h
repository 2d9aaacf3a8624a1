/* Which tensors make a layer's feed-forward block, judged by their names. */
#ifndef FFK_CHECKPOINT_MODEL_NAMES_H
#define FFK_CHECKPOINT_MODEL_NAMES_H

#include "checkpoint/checkpoint.h"

/* Fills the checkpoint's `layers`. */
ffk_status ffk_layer_table_build(ffk_checkpoint *checkpoint);

/* What follows the layer's prefix in a name, or NULL if it is in no layer. */
const char *ffk_layer_table_locate(const ffk_checkpoint *checkpoint, const char *name,
                                   int64_t *layer);

/* Whether that is a part of the layer's block, under a name that ffk knows or one like it. */
bool ffk_name_is_in_block(const ffk_layer_site *site, const char *inside, bool gguf);

/* FFK_ERROR_NOT_FOUND, with the reason why the checkpoint has no layers. */
ffk_status ffk_layer_table_refuse_empty(const ffk_checkpoint *checkpoint);

#endif
