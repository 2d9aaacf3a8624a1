/* gpt-oss's safetensors keep the codes of their blocks in a tensor "_blocks", and the exponents in
 * a tensor "_scales". */
#ifndef FFK_CHECKPOINT_WEIGHTS_SPLIT_BLOCKS_H
#define FFK_CHECKPOINT_WEIGHTS_SPLIT_BLOCKS_H

#include "checkpoint/weights/weight.h"

/* Takes one expert's matrix in the stack. */
ffk_status ffk_split_blocks_resolve(const ffk_stored_tensor *blocks,
                                    const ffk_stored_tensor *scales, int64_t expert,
                                    ffk_stored_weight *weight);

/* Copies a piece of the weight into whole blocks, as ggml has them. */
ffk_status ffk_split_blocks_join(const ffk_stored_weight *weight, ffk_piece piece,
                                 ffk_copies *copies, const void **data);

#endif
