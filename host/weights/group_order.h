/* GPTQ's desc_act scatters equal groups over the inputs. A GPU's copy gets its columns sorted by
 * group, which suits the packed kernels, and its calls permute x to match. */
#ifndef FFK_HOST_WEIGHTS_GROUP_ORDER_H
#define FFK_HOST_WEIGHTS_GROUP_ORDER_H

#include "host/streams/stream.h"
#include "host/weights/blueprint.h"

/* Gives each matrix for which that works plain groups and an order, in place of its group index.
 * The orders lie in `block`, in host memory, which the caller releases even after a failure. It
 * waits for the stream if there is an index to read. */
ffk_status ffk_sort_groups(ffk_stream *stream, ffk_blueprint *blueprint, ffk_block *block);

/* The same for a query, which reads no data. */
void ffk_assume_even_groups(const ffk_facts *facts, ffk_layer *layer);

/* Of one expert, or 0 if it has none. */
static inline int64_t ffk_order_bytes(const ffk_projection *projection, int side) {
    const bool sorted = projection->orders[side].type != FFK_TYPE_NONE;
    return sorted ? ffk_bytes_of(FFK_TYPE_I32, projection->weights[side].cols) : 0;
}

#endif
