/* A tensor in a block that nothing reads may change the block's answer, so it is refused. */
#ifndef FFK_CHECKPOINT_MODEL_STRAYS_H
#define FFK_CHECKPOINT_MODEL_STRAYS_H

#include "checkpoint/model/routing.h"

/* Each checks the tensors of one part of the layer against those that were found for it, in a time
 * that does not grow with the number of experts. */
ffk_status ffk_strays_in_expert(const ffk_stored_layer *layer, int64_t expert,
                                const ffk_stored_ffn *ffn);
ffk_status ffk_strays_in_shared(const ffk_stored_layer *layer, const ffk_stored_ffn *ffn);
ffk_status ffk_strays_in_norm(const ffk_stored_layer *layer, const ffk_stored_tensor *weight);

/* The whole block, but for its separate experts. `ffn` is the dense FFN or any routed expert.
 * `shared` and `routing` are all zeros where there are none. */
ffk_status ffk_strays_in_block(const ffk_stored_layer *layer, const ffk_stored_ffn *ffn,
                               const ffk_stored_ffn *shared, const ffk_stored_routing *routing);

#endif
