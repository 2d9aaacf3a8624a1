/* What `ffk run --check` compares with: a layer in float64. */
#ifndef FFK_CLI_RUN_REFERENCE_H
#define FFK_CLI_RUN_REFERENCE_H

#include <ffk/checkpoint.h>

/* The worst token's relative L2 error of y, the layer's answer to x. Both are dense and on the
 * host, and a moe is a whole layer. Where a router nearly ties, the rounding of x decides, and
 * either choice is right: a token that is off by more than `limit` is also compared with the
 * choices that logits as far off would make. */
ffk_status cli_reference_error(const ffk_layer_desc *desc, const ffk_view *x, const ffk_view *y,
                               double limit, double *error);

/* How many experts no token of x chooses. */
ffk_status cli_reference_idle_experts(const ffk_moe_desc *moe, const ffk_view *x, int32_t *idle);

#endif
