/* Finds the matrices of one FFN under a prefix, whichever of the known names they have. */
#ifndef FFK_CHECKPOINT_MODEL_SEARCH_H
#define FFK_CHECKPOINT_MODEL_SEARCH_H

#include "checkpoint/bounds.h"
#include "checkpoint/weights/weight.h"

typedef struct ffk_tensor_name {
    char text[FFK_MAX_NAME_BYTES + 64];
} ffk_tensor_name;

typedef struct ffk_search {
    const ffk_checkpoint *checkpoint;
    ffk_tensor_name prefix;
    const char *weight_suffix, *bias_suffix;
    ffk_modules expected; /* In safetensors the other usual names are tried too. */
    int64_t expert;       /* Or FFK_NOT_STACKED. */
    ffk_storage_style stored;
    bool alternates; /* In a tensor that holds both, the outputs of gate and up take turns. */
    bool needs_bias;
} ffk_search;

typedef struct ffk_stored_ffn {
    bool gated; /* Otherwise `gate` is all zeros. */
    ffk_stored_weight gate, up, down;
} ffk_stored_ffn;

/* Its matrices are checked against each other. */
ffk_status ffk_search_ffn(const ffk_search *where, ffk_stored_ffn *ffn);

/* Whether there is any matrix of an FFN that has values. */
bool ffk_search_has_any(const ffk_search *where);

ffk_status ffk_search_module(const ffk_search *where, const char *module,
                             ffk_stored_weight *weight);

/* Refuses with both tensors' names and shapes, and the rule that they break. */
ffk_status ffk_refuse_misfit(ffk_status status, const ffk_stored_tensor *tensor,
                             const ffk_stored_tensor *other, const char *rule);

#endif
