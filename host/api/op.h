#ifndef FFK_HOST_API_OP_H
#define FFK_HOST_API_OP_H

#include "host/plan/parts.h"
#include "host/streams/memory.h"
#include "host/weights/footprint.h"

#include <stdatomic.h>

/* One layer of an operation, and what is held for it. */
typedef struct ffk_held_layer {
    ffk_layer layer;
    uint64_t key;
    ffk_footprint footprint;
    ffk_block copy;      /* Empty if the weights are borrowed. */
    ffk_block tables[2]; /* Of ffk_make_tables(). */
} ffk_held_layer;

struct ffk_op {
    const ffk_context *context;
    ffk_op_info info;
    /* Runs of up to this many tokens were prepared and found cuBLASLt open. It is the one field
     * that changes after creation. */
    _Atomic int64_t cublaslt_tokens;
    const ffk_held_layer *parts[FFK_MAX_PARTS]; /* NULL for those that it lacks. */
    int held_count;
    ffk_held_layer held[];
};

const char *ffk_op_part_name(const ffk_op *op, int part);

static inline const ffk_layer *ffk_op_layer(const ffk_op *op, int part) {
    return op->parts[part] ? &op->parts[part]->layer : NULL;
}

#endif
