/* The part of a layer that some options take: found, checked and sliced, but not read. */
#ifndef FFK_CHECKPOINT_LOAD_SELECTION_H
#define FFK_CHECKPOINT_LOAD_SELECTION_H

#include "checkpoint/model/routing.h"

/* One FFN, or consecutive experts that differ only in where they are. */
typedef struct ffk_selected_ffns {
    int64_t count;                       /* Of each array. With 0 they are NULL. */
    ffk_stored_weight *up, *gate, *down; /* `up` owns the memory, and `gate` may be NULL. */
    int64_t width;                       /* The intermediate dimension before slicing. */
} ffk_selected_ffns;

typedef struct ffk_selection {
    ffk_stored_layer layer;
    ffk_load_options options;
    bool is_moe, has_router;
    int32_t top_k;
    ffk_slice held_experts, held_intermediate;
    int64_t slice_multiple;
    ffk_selected_ffns main, shared; /* `shared` is that of a moe. */
    ffk_stored_routing routing;
} ffk_selection;

/* `options` are the caller's. With `router_optional`, a routing that ffk does not know is left out
 * and is no error. The selection must be freed even if this fails. */
ffk_status ffk_select(const ffk_checkpoint *checkpoint, int64_t layer,
                      const ffk_load_options *options, bool router_optional,
                      ffk_selection *selection);
void ffk_selection_free(ffk_selection *selection);

#endif
