/* Copies of a layer's weights and scales, so many that a chain of calls, each on the next copy,
 * finds none of them in the cache. That is how a model meets them. Experts are not copied: each
 * call of their chain hits others. */
#ifndef FFK_HOST_TUNE_COLD_H
#define FFK_HOST_TUNE_COLD_H

#include "host/plan/plan.h"
#include "host/streams/stream.h"

typedef struct ffk_cold {
    const ffk_layer *layer;
    int count; /* Of calls. The first is on the layer itself. */
    int64_t stride;
    ffk_block block;
} ffk_cold;

/* Queues the copying. Release `block` even after a failure. */
ffk_status ffk_cold_create(const ffk_stream *stream, const ffk_layer *layer, const ffk_call *call,
                           ffk_cold *cold);

/* The layer on copy number `index`. It has the same key as the original. */
ffk_layer ffk_cold_layer(const ffk_cold *cold, int index);

#endif
