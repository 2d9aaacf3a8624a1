/* How each architecture chooses experts, and what it adds to their sum. */
#ifndef FFK_CHECKPOINT_MODEL_ROUTING_H
#define FFK_CHECKPOINT_MODEL_ROUTING_H

#include "checkpoint/model/layer.h"

typedef struct ffk_stored_routing {
    ffk_routing rule; /* Without its bias. */
    ffk_stored_weight router;
    const ffk_stored_tensor *bias; /* Or NULL. */
    ffk_stored_weight shared_gate; /* All zeros if there is none. */
    bool allows_shared;            /* The family can have a shared expert. */
    bool needs_shared;             /* The config says that there is a shared expert. */
} ffk_stored_routing;

/* Experts for each token, or 0 if the config does not say. */
int64_t ffk_routing_stated_top_k(const ffk_stored_layer *layer);

/* Refuses a top_k of 0, by the name of the setting that is missing. */
ffk_status ffk_routing_need_top_k(const ffk_stored_layer *layer, int32_t top_k);

/* A way to route that ffk does not know is FFK_ERROR_UNSUPPORTED. */
ffk_status ffk_routing_resolve(const ffk_stored_layer *layer, int32_t top_k, int64_t inputs,
                               ffk_stored_routing *routing);

#endif
