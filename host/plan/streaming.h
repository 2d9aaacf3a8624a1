/* What the streaming kernel can do, and which of its variants suits a product. */
#ifndef FFK_HOST_PLAN_STREAMING_H
#define FFK_HOST_PLAN_STREAMING_H

#include "host/plan/plan.h"

enum {
    FFK_MAX_STREAMING_CONFIGS = 60
};

bool ffk_streaming_takes_weights(const ffk_projection *product);

/* Writes up to `capacity` configs, best guess first, and returns how many: at least one. They may
 * repeat. If `invariant`, all have a split that depends on the weights and the card alone. */
int ffk_streaming_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                          ffk_config *configs, int capacity);

#endif
