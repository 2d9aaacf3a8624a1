/* From stored weights to the structs of ffk.h. */
#ifndef FFK_CHECKPOINT_WEIGHTS_BIND_H
#define FFK_CHECKPOINT_WEIGHTS_BIND_H

#include "checkpoint/weights/weight.h"

/* They point to each other, so they must not move. */
typedef struct ffk_bound_weight {
    ffk_weights weights;
    ffk_scales scales;
    ffk_zero_points zero_points;
    ffk_view global_scale, group_index, bias;
} ffk_bound_weight;

/* `weights` are those of consecutive experts, which differ only in where they are. With no experts
 * it is one matrix of an operation that has none. Zero points and indices that say what the
 * defaults do are dropped, from `weights` too, since kernels are faster without them. */
ffk_status ffk_weight_bind(ffk_stored_weight *weights, int64_t experts, ffk_copies *copies,
                           ffk_bound_weight *bound);

#endif
