/* Checks the descriptor of a moe, and takes it apart into layers. */
#include "host/api/sized.h"
#include "host/weights/blueprint.h"

#include <inttypes.h>

static const ffk_matrix *first_weights(const ffk_blueprint *blueprint) {
    return &blueprint->layer.projections[0].weights[FFK_UP];
}

/* The router or the shared gate: a plain linear on the layer's input. */
static ffk_status read_scorer(const ffk_context *context, const ffk_moe_desc *desc,
                              const ffk_weights *weights, const char *name, bool query,
                              ffk_blueprint *blueprint) {
    ffk_op_options all;
    FFK_TRY(ffk_read_options(desc->options, &all));
    const ffk_op_options own = {FFK_SIZED(ffk_op_options), .storage = all.storage,
                                .batch_invariant = all.batch_invariant};
    return ffk_read_layer(context, &(ffk_sketch){.up = weights, .options = &own, .up_name = name},
                          query, blueprint);
}

/* Once its shape is known to fit. */
static void share_norm(const ffk_blueprint *main, ffk_blueprint *scorer) {
    const ffk_input *input = &main->layer.projections[0].input;
    scorer->layer.projections[0].input = (ffk_input){.norm = input->norm,
                                                     .norm_epsilon = input->norm_epsilon,
                                                     .norm_offset = input->norm_offset};
}

static ffk_status read_router(const ffk_context *context, const ffk_moe_desc *desc, bool query,
                              const ffk_blueprint *main, ffk_blueprint *router) {
    const ffk_matrix *weights = first_weights(router);
    FFK_TRY(read_scorer(context, desc, desc->router, "router", query, router));
    FFK_TRY(ffk_check_shape(weights, "router", weights->rows, first_weights(main)->cols));
    FFK_TRY(ffk_check_range(weights->rows, "router.rows", 1, FFK_MAX_EXPERTS));
    if (weights->rows - desc->experts < desc->first_expert)
        return ffk_fail(FFK_ERROR_INVALID,
                        "router has %" PRId64
                        " rows; it needs one for each expert, and first_expert "
                        "+ experts is %" PRId64,
                        weights->rows, (int64_t)desc->first_expert + desc->experts);
    share_norm(main, router);
    return ffk_read_routing(desc->routing, weights->rows, main->layer.top_k,
                            ffk_blueprint_access(context, router, query), &router->layer.routing);
}

static ffk_status read_shared(const ffk_context *context, const ffk_moe_desc *desc, bool query,
                              const ffk_blueprint *main, ffk_blueprint *shared) {
    ffk_ffn_desc own;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_ffn_desc), desc->shared, "shared", &own));
    own.struct_size = sizeof own;
    own.options = own.options ? own.options : desc->options;
    FFK_TRY(ffk_inside("shared", ffk_read_ffn(context, &own, query, shared)));
    const ffk_matrix *up = first_weights(shared),
                     *down = &shared->layer.projections[1].weights[FFK_UP];
    FFK_TRY(ffk_check_shape(up, "shared.up", up->rows, first_weights(main)->cols));
    shared->layer.batch_invariant |= main->layer.batch_invariant;
    return ffk_check_shape(down, "shared.down", main->layer.projections[1].weights[FFK_UP].rows,
                           up->rows);
}

static ffk_status read_shared_gate(const ffk_context *context, const ffk_moe_desc *desc, bool query,
                                   const ffk_blueprint *main, ffk_blueprint *gate) {
    FFK_TRY(read_scorer(context, desc, desc->shared_gate, "shared_gate", query, gate));
    FFK_TRY(ffk_check_shape(first_weights(gate), "shared_gate", 1, first_weights(main)->cols));
    share_norm(main, gate);
    return FFK_OK;
}

ffk_status ffk_read_moe(const ffk_context *context, const ffk_moe_desc *given, bool query,
                        ffk_blueprint blueprints[FFK_MAX_PARTS]) {
    ffk_blueprint *main = &blueprints[FFK_MAIN_PART];
    ffk_moe_desc desc;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_moe_desc), given, "desc", &desc));
    FFK_TRY(ffk_check_range(desc.experts, "experts", 1, FFK_MAX_EXPERTS));
    FFK_TRY(ffk_check_range(desc.first_expert, "first_expert", 0, INT32_MAX));
    FFK_TRY(ffk_require(desc.down, "down"));
    if (desc.routing && !desc.router)
        return ffk_fail(FFK_ERROR_INVALID, "routing is set, but there is no router");
    if (desc.shared_gate && !desc.shared)
        return ffk_fail(FFK_ERROR_INVALID, "shared_gate is set, but there is no shared expert");
    const ffk_sketch sketch = {desc.gate,    desc.up,    desc.down, desc.options,
                               desc.experts, desc.top_k, NULL};
    FFK_TRY(ffk_read_layer(context, &sketch, query, main));
    main->layer.first_expert = desc.first_expert;

    for (int part = 0; part < FFK_MAIN_PART; part++)
        blueprints[part].layer.projection_count = 0;
    if (desc.router)
        FFK_TRY(read_router(context, &desc, query, main, &blueprints[FFK_ROUTER_PART]));
    if (desc.shared)
        FFK_TRY(read_shared(context, &desc, query, main, &blueprints[FFK_SHARED_PART]));
    if (desc.shared_gate)
        FFK_TRY(read_shared_gate(context, &desc, query, main, &blueprints[FFK_SHARED_GATE_PART]));
    return FFK_OK;
}
