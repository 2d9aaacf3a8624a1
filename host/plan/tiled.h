/* What the tiled kernel can do, and which of its tiles suit a product. */
#ifndef FFK_HOST_PLAN_TILED_H
#define FFK_HOST_PLAN_TILED_H

#include "host/plan/plan.h"

enum {
    FFK_MAX_TILED_CONFIGS = 14
};

bool ffk_tiled_takes_weights(const ffk_facts *facts, const ffk_projection *product);

/* Writes up to `capacity` configs, best guess first, and returns how many: at least one. If
 * `invariant`, none splits k, and so all give the same bits. */
int ffk_tiled_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                      ffk_config *configs, int capacity);

#endif
