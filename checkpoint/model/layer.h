/* The tensors of a layer, by each family's names for them. */
#ifndef FFK_CHECKPOINT_MODEL_LAYER_H
#define FFK_CHECKPOINT_MODEL_LAYER_H

#include "checkpoint/model/search.h"

typedef struct ffk_stored_layer {
    const ffk_checkpoint *checkpoint;
    const ffk_layer_site *site;
    int64_t index;
    int32_t experts; /* Routed ones; 0 if the layer is dense. */
    /* The site's, unless the config alone says that the layer has experts. */
    const char *block;
    ffk_stacking stacking;
} ffk_stored_layer;

ffk_status ffk_layer_find(const ffk_checkpoint *checkpoint, int64_t index, ffk_stored_layer *layer);

/* A routed expert, or as expert 0 a dense layer's FFN. Its matrices are checked against each other
 * and the config. */
ffk_status ffk_layer_ffn(const ffk_stored_layer *layer, int64_t expert, ffk_stored_ffn *ffn);

/* Whether the files have any matrix of a shared expert. */
bool ffk_layer_has_shared(const ffk_stored_layer *layer);
ffk_status ffk_layer_shared(const ffk_stored_layer *layer, ffk_stored_ffn *ffn);

/* Another matrix of the block, such as the router, with its bias if it has one. */
ffk_status ffk_layer_module(const ffk_stored_layer *layer, const char *module, bool needs_bias,
                            ffk_stored_weight *weight);

/* `rest` after the prefix of the layer or of its block; see ffk_layer_site. */
ffk_tensor_name ffk_layer_name(const ffk_stored_layer *layer, bool in_block, const char *rest);

/* What the names of a separate expert start with, and in safetensors those of the shared one. */
ffk_tensor_name ffk_layer_expert_prefix(const ffk_stored_layer *layer, int64_t expert);
ffk_tensor_name ffk_layer_shared_prefix(const ffk_stored_layer *layer);

/* Of the weight of the RMSNorm before that part. Empty if ffk knows of none. */
ffk_tensor_name ffk_layer_norm_name(const ffk_stored_layer *layer, ffk_layer_part part);

/* A tensor of `length` floats, one for each of what `of` says. */
ffk_status ffk_layer_vector(const ffk_stored_layer *layer, const char *name, int64_t length,
                            const char *of, const ffk_stored_tensor **vector);

#endif
