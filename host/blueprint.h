/* Checks the descriptor of an operation and fills in its defaults. */
#ifndef FFK_HOST_BLUEPRINT_H
#define FFK_HOST_BLUEPRINT_H

#include "host/plan/plan.h"
#include "host/view.h"

/* How the caller holds one matrix of weights. */
typedef struct ffk_origin {
    ffk_memory memory;
    bool transposed;
} ffk_origin;

typedef struct ffk_blueprint {
    ffk_layer layer;          /* It points into the caller's memory. */
    ffk_origin origins[2][2]; /* By projection, then FFK_UP or FFK_GATE. */
    ffk_storage storage;
    ffk_type copy_type;
} ffk_blueprint;

/* For a query, data pointers may be NULL. */
ffk_status ffk_read_linear(const ffk_context *context, const ffk_linear_desc *given, bool query,
                           ffk_blueprint *blueprint);
ffk_status ffk_read_ffn(const ffk_context *context, const ffk_ffn_desc *given, bool query,
                        ffk_blueprint *blueprint);

/* Sets the smoothing and the rounding of an input of `cols` columns. */
ffk_status ffk_read_quantization(const ffk_quantization *given, const char *name, int64_t cols,
                                 ffk_access access, ffk_input *input);

#endif
