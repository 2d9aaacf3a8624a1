#ifndef FFK_HOST_OP_H
#define FFK_HOST_OP_H

#include "host/memory.h"
#include "host/overlap.h"
#include "host/plan/plan.h"

#include <stdatomic.h>

/* Three matrices with scales and a bias each, a norm, and two smoothing vectors. */
enum {
    FFK_MAX_OP_REGIONS = 12
};

struct ffk_op {
    const ffk_context *context;
    ffk_layer layer;
    uint64_t layer_key;
    ffk_op_info info;
    ffk_block copy; /* Empty if the weights are borrowed. */
    int region_count;
    ffk_region regions[FFK_MAX_OP_REGIONS]; /* All that the layer points to. */
    /* Runs of up to this many tokens were prepared and found cuBLASLt open. It is the one field
     * that changes after creation. */
    _Atomic int64_t cublaslt_tokens;
};

#endif
