/* Checks the descriptor of an operation and fills in its defaults. */
#ifndef FFK_HOST_WEIGHTS_BLUEPRINT_H
#define FFK_HOST_WEIGHTS_BLUEPRINT_H

#include "host/plan/parts.h"
#include "host/weights/bank.h"

/* How the caller holds one matrix of weights. */
typedef struct ffk_origin {
    ffk_memory memory;
    bool transposed;
    ffk_bank_source experts;
} ffk_origin;

typedef struct ffk_blueprint {
    ffk_layer layer;          /* It points into the caller's memory. */
    ffk_origin origins[2][2]; /* By projection, then FFK_UP or FFK_GATE. */
    ffk_storage storage;
    ffk_type copy_type;
} ffk_blueprint;

/* What any descriptor comes to. A linear has no down. */
typedef struct ffk_sketch {
    const ffk_weights *gate, *up, *down;
    const ffk_op_options *options;
    int32_t experts, top_k;
    const char *up_name; /* Default "up". */
} ffk_sketch;

/* `given` may be NULL. What depends on the weights is not checked yet. */
ffk_status ffk_read_options(const ffk_op_options *given, ffk_op_options *options);

/* How the data that a blueprint points to is going to be used. */
ffk_access ffk_blueprint_access(const ffk_context *context, const ffk_blueprint *blueprint,
                                bool query);

/* For a query, data pointers may be NULL. */
ffk_status ffk_read_layer(const ffk_context *context, const ffk_sketch *sketch, bool query,
                          ffk_blueprint *blueprint);
ffk_status ffk_read_linear(const ffk_context *context, const ffk_linear_desc *given, bool query,
                           ffk_blueprint *blueprint);
ffk_status ffk_read_ffn(const ffk_context *context, const ffk_ffn_desc *given, bool query,
                        ffk_blueprint *blueprint);

/* The blueprint of a part that is absent has no projections. */
ffk_status ffk_read_moe(const ffk_context *context, const ffk_moe_desc *given, bool query,
                        ffk_blueprint blueprints[FFK_MAX_PARTS]);

/* `given` may be NULL. It is to choose `top_k` of `experts`. */
ffk_status ffk_read_routing(const ffk_routing *given, int64_t experts, int64_t top_k,
                            ffk_access access, ffk_route_rule *rule);

/* Sets the smoothing and the rounding of an input of `cols` columns. */
ffk_status ffk_read_quantization(const ffk_quantization *given, const char *name, int64_t cols,
                                 ffk_access access, ffk_input *input);

/* Sets the norm of an input with `cols` columns. */
ffk_status ffk_read_norm(const ffk_rms_norm *given, int64_t cols, ffk_access access,
                         ffk_input *input);

#endif
