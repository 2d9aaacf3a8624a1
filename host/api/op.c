/* Creating operations, and what they tell of themselves. */
#include "host/api/op.h"

#include "host/api/extras.h"
#include "host/api/sized.h"
#include "host/api/trace.h"
#include "host/tune/subject.h"
#include "host/weights/copy_layout.h"
#include "host/weights/group_order.h"
#include "host/weights/weight_copy.h"

#include <inttypes.h>

/* Of one expert, if it has any. */
static int64_t weight_bytes(const ffk_layer *layer) {
    int64_t bytes = 0;
    for (int i = 0; i < layer->projection_count; i++) {
        const ffk_projection *projection = &layer->projections[i];
        for (int side = 0; side < ffk_matrix_count(projection); side++) {
            const ffk_matrix *weights = &projection->weights[side];
            bytes += weights->rows * ffk_bytes_of(weights->type, weights->cols) +
                     ffk_scale_bytes(weights) + ffk_zero_bytes(weights) +
                     ffk_global_scale_bytes(weights) + ffk_group_index_bytes(weights) +
                     ffk_order_bytes(projection, side);
        }
    }
    return bytes;
}

static ffk_op_info describe_layer(const ffk_layer *layer) {
    const bool is_ffn = layer->projection_count == 2;
    const int32_t experts = layer->projections[0].experts;
    const ffk_matrix *up = &layer->projections[0].weights[FFK_UP];
    const ffk_matrix *down = &layer->projections[1].weights[FFK_UP];
    return (ffk_op_info){FFK_SIZED(ffk_op_info),
                         .name = !is_ffn       ? "linear"
                                 : experts > 0 ? "moe"
                                               : "ffn",
                         .inputs = up->cols,
                         .intermediate = is_ffn ? up->rows : 0,
                         .outputs = is_ffn ? down->rows : up->rows,
                         .gate_type = layer->projections[0].weights[FFK_GATE].type,
                         .up_type = up->type,
                         .down_type = down->type,
                         .activation = layer->projections[0].epilogue.activation,
                         .experts = experts,
                         .top_k = layer->top_k,
                         .expert_bytes = experts > 0 ? weight_bytes(layer) : 0};
}

static ffk_op_info describe(const ffk_op *op) {
    const ffk_layer *router = ffk_op_layer(op, FFK_ROUTER_PART),
                    *shared = ffk_op_layer(op, FFK_SHARED_PART);
    ffk_op_info info = describe_layer(ffk_op_layer(op, FFK_MAIN_PART));
    info.router_experts = router ? router->projections[0].weights[FFK_UP].rows : 0;
    info.shared_intermediate = shared ? shared->projections[0].weights[FFK_UP].rows : 0;
    for (const ffk_held_layer *held = op->held; held < op->held + op->held_count; held++) {
        const int64_t copies = ffk_max(held->layer.projections[0].experts, 1);
        info.weight_bytes += copies * ffk_min(weight_bytes(&held->layer), FFK_MAX_BYTES / copies);
        info.owned_bytes += (int64_t)held->copy.bytes;
    }
    return info;
}

const char *ffk_op_part_name(const ffk_op *op, int part) {
    static const char *const names[] = {[FFK_ROUTER_PART] = "router",
                                        [FFK_SHARED_GATE_PART] = "shared gate",
                                        [FFK_SHARED_PART] = "shared expert"};
    return part == FFK_MAIN_PART ? op->info.name : names[part];
}

/* ---- Creating -------------------------------------------------------------------------------- */

static ffk_status copy_weights(ffk_stream *stream, const ffk_blueprint *blueprint,
                               ffk_held_layer *held) {
    const ffk_op_info info = describe_layer(&blueprint->layer);
    ffk_block copy;
    FFK_TRACE_BEGIN(stream->context->trace_domain,
                    "copy %s inputs=%" PRId64 " intermediate=%" PRId64 " outputs=%" PRId64,
                    info.name, info.inputs, info.intermediate, info.outputs);
    const ffk_status status = ffk_copy_layer(stream, blueprint, &held->layer, &copy);
    FFK_TRACE_END(stream->context->trace_domain);
    if (status == FFK_OK)
        held->copy = copy;
    return status;
}

static ffk_status hold(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_held_layer *held) {
    if (blueprint->storage == FFK_STORAGE_COPY) {
        FFK_TRY(copy_weights(stream, blueprint, held));
    } else {
        held->layer = blueprint->layer;
        FFK_TRY(ffk_make_tables(stream, blueprint, &held->layer, held->tables));
    }
    held->key = ffk_layer_key(&held->layer);
    ffk_footprint_of(&held->layer, held->tables[0].data, &held->footprint);
    return FFK_OK;
}

static size_t op_bytes(int held_count) {
    return sizeof(ffk_op) + (size_t)held_count * sizeof(ffk_held_layer);
}

/* `blueprints` are those of the last `count` parts, and so end with the main one. */
static ffk_status create(ffk_stream *stream, const ffk_blueprint *blueprints, int count,
                         ffk_op **op) {
    int held_count = 0;
    for (int i = 0; i < count; i++)
        held_count += blueprints[i].layer.projection_count > 0;
    void *memory = NULL;
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_object_allocate(stream->context, op_bytes(held_count), "an operation", &memory));
    ffk_op *made = memory;
    *made = (ffk_op){.context = stream->context, .held_count = held_count};
    for (ffk_held_layer *held = made->held; held < made->held + held_count; held++)
        held->copy = held->tables[0] = held->tables[1] = (ffk_block){0};

    ffk_held_layer *next = made->held;
    for (int i = 0; i < count; i++) {
        if (blueprints[i].layer.projection_count == 0)
            continue;
        made->parts[FFK_MAX_PARTS - count + i] = next;
        const ffk_status status = hold(stream, &blueprints[i], next++);
        if (status != FFK_OK) {
            ffk_op_destroy(made);
            return status;
        }
    }
    made->info = describe(made);
    *op = made;
    return FFK_OK;
}

ffk_status ffk_linear_create(ffk_stream *stream, const ffk_linear_desc *desc, ffk_op **op) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_read_linear(stream->context, desc, false, &blueprint));
    return create(stream, &blueprint, 1, op);
}

ffk_status ffk_ffn_create(ffk_stream *stream, const ffk_ffn_desc *desc, ffk_op **op) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_read_ffn(stream->context, desc, false, &blueprint));
    return create(stream, &blueprint, 1, op);
}

ffk_status ffk_moe_create(ffk_stream *stream, const ffk_moe_desc *desc, ffk_op **op) {
    ffk_blueprint blueprints[FFK_MAX_PARTS];
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_read_moe(stream->context, desc, false, blueprints));
    return create(stream, blueprints, FFK_MAX_PARTS, op);
}

void ffk_op_destroy(ffk_op *op) {
    if (!op)
        return;
    for (const ffk_held_layer *held = op->held; held < op->held + op->held_count; held++) {
        ffk_block_release(op->context, held->copy);
        ffk_block_release(op->context, held->tables[0]);
        ffk_block_release(op->context, held->tables[1]);
    }
    ffk_object_release(op->context, op, op_bytes(op->held_count));
}

/* ---- Asking ---------------------------------------------------------------------------------- */

/* `read` is how reading the blueprints ended. The worst part decides. */
static ffk_status answer_query(const ffk_context *context, ffk_status read,
                               const ffk_blueprint *blueprints, int count, ffk_support *support) {
    FFK_TRY(ffk_require(support, "support"));
    if (read == FFK_ERROR_UNSUPPORTED) {
        *support = FFK_SUPPORT_NONE;
        return FFK_OK;
    }
    FFK_TRY(read);
    *support = FFK_SUPPORT_FAST;
    for (const ffk_blueprint *blueprint = blueprints; blueprint < blueprints + count; blueprint++) {
        if (blueprint->layer.projection_count == 0)
            continue;
        ffk_layer layer = blueprint->layer;
        if (blueprint->storage == FFK_STORAGE_COPY) {
            ffk_blueprint sorted = *blueprint;
            ffk_assume_even_groups(&context->facts, &sorted.layer);
            ffk_lay_out_copy(&context->facts, &sorted, NULL, &layer);
        }
        if (ffk_plan_support(&context->facts, &layer) == FFK_SUPPORT_GENERIC)
            *support = FFK_SUPPORT_GENERIC;
    }
    return FFK_OK;
}

ffk_status ffk_linear_query(const ffk_context *context, const ffk_linear_desc *desc,
                            ffk_support *support) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(context, "context"));
    const ffk_status read = ffk_read_linear(context, desc, true, &blueprint);
    return answer_query(context, read, &blueprint, 1, support);
}

ffk_status ffk_ffn_query(const ffk_context *context, const ffk_ffn_desc *desc,
                         ffk_support *support) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(context, "context"));
    const ffk_status read = ffk_read_ffn(context, desc, true, &blueprint);
    return answer_query(context, read, &blueprint, 1, support);
}

ffk_status ffk_moe_query(const ffk_context *context, const ffk_moe_desc *desc,
                         ffk_support *support) {
    ffk_blueprint blueprints[FFK_MAX_PARTS];
    FFK_TRY(ffk_require(context, "context"));
    const ffk_status read = ffk_read_moe(context, desc, true, blueprints);
    return answer_query(context, read, blueprints, FFK_MAX_PARTS, support);
}

ffk_status ffk_op_get_info(const ffk_op *op, ffk_op_info *info) {
    FFK_TRY(ffk_require(op, "op"));
    return ffk_sized_write(FFK_SIZED_TYPE(ffk_op_info), &op->info, "info", info);
}
