/* The tensors of a layer, by each family's names for them. */
#ifndef FFK_CHECKPOINT_MODEL_LAYER_H
#define FFK_CHECKPOINT_MODEL_LAYER_H

#include "checkpoint/bounds.h"
#include "checkpoint/weights/weight.h"

typedef struct ffk_stored_layer {
    const ffk_checkpoint *checkpoint;
    const ffk_layer_site *site;
    int64_t index;
    int32_t experts; /* Routed ones; 0 if the layer is dense. */
} ffk_stored_layer;

ffk_status ffk_layer_find(const ffk_checkpoint *checkpoint, int64_t index, ffk_stored_layer *layer);

typedef struct ffk_stored_ffn {
    bool gated; /* Otherwise `gate` is all zeros. */
    ffk_stored_weight gate, up, down;
} ffk_stored_ffn;

/* A routed expert, or as expert 0 a dense layer's FFN. Its matrices are checked against each other
 * and the config. */
ffk_status ffk_layer_ffn(const ffk_stored_layer *layer, int64_t expert, ffk_stored_ffn *ffn);

/* Whether the files have any matrix of a shared expert. */
bool ffk_layer_has_shared(const ffk_stored_layer *layer);
ffk_status ffk_layer_shared(const ffk_stored_layer *layer, ffk_stored_ffn *ffn);

/* Another matrix of the block, such as the router, with its bias if it has one. */
ffk_status ffk_layer_module(const ffk_stored_layer *layer, const char *module, bool needs_bias,
                            ffk_stored_weight *weight);

typedef struct ffk_tensor_name {
    char text[FFK_MAX_NAME_BYTES + 64];
} ffk_tensor_name;

/* `rest` after the prefix of the layer or of its block; see ffk_layer_site. */
ffk_tensor_name ffk_layer_name(const ffk_stored_layer *layer, bool in_block, const char *rest);

/* Of the RMSNorm before the block. The architecture must be known. */
ffk_tensor_name ffk_layer_norm_name(const ffk_stored_layer *layer);

/* A tensor of `length` floats, one for each of what `of` says. */
ffk_status ffk_layer_vector(const ffk_stored_layer *layer, const char *name, int64_t length,
                            const char *of, const ffk_stored_tensor **vector);

/* Refuses with both tensors' names and shapes, and the rule that they break. */
ffk_status ffk_refuse_misfit(ffk_status status, const ffk_stored_tensor *tensor,
                             const ffk_stored_tensor *other, const char *rule);

#endif
