/* The tensors of one FFN: a dense layer's, or one expert's. */
#ifndef FFK_HOST_CHECKPOINT_LAYER_H
#define FFK_HOST_CHECKPOINT_LAYER_H

#include "host/checkpoint/weight.h"

typedef struct ffk_stored_ffn {
    const ffk_layer_site *site;
    int64_t experts;
    bool gated; /* Otherwise `gate` is all zeros. */
    ffk_stored_weight gate, up, down;
} ffk_stored_ffn;

/* Finds the matrices and checks that they fit each other and the config. */
ffk_status ffk_layer_resolve(const ffk_checkpoint *checkpoint, int64_t layer, int64_t expert,
                             ffk_stored_ffn *ffn);

/* Finds and checks the weight of the RMSNorm before the FFN. */
ffk_status ffk_layer_norm(const ffk_checkpoint *checkpoint, const ffk_stored_ffn *ffn,
                          const ffk_entry **norm);

#endif
