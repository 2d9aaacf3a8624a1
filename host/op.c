/* Creating operations, and what they tell of themselves. */
#include "host/op.h"

#include "host/sized.h"
#include "host/trace.h"
#include "host/tune/subject.h"
#include "host/weight_copy.h"

#include <inttypes.h>

static int64_t bytes_read(const ffk_matrix *weights) {
    if (weights->type == FFK_TYPE_NONE)
        return 0;
    return weights->rows * ffk_bytes_of(weights->type, weights->cols) + ffk_scale_bytes(weights);
}

static ffk_op_info describe(const ffk_layer *layer, size_t owned_bytes) {
    const bool is_ffn = layer->projection_count == 2;
    const ffk_matrix *gate = &layer->projections[0].weights[FFK_GATE];
    const ffk_matrix *up = &layer->projections[0].weights[FFK_UP];
    const ffk_matrix *down = &layer->projections[1].weights[FFK_UP];
    return (ffk_op_info){FFK_SIZED(ffk_op_info),
                         .name = is_ffn ? "ffn" : "linear",
                         .inputs = up->cols,
                         .intermediate = is_ffn ? up->rows : 0,
                         .outputs = is_ffn ? down->rows : up->rows,
                         .gate_type = gate->type,
                         .up_type = up->type,
                         .down_type = down->type,
                         .activation = layer->projections[0].epilogue.activation,
                         .weight_bytes = bytes_read(gate) + bytes_read(up) + bytes_read(down),
                         .owned_bytes = (int64_t)owned_bytes};
}

static void add_region(ffk_op *op, ffk_region region) {
    if (region.rows > 0)
        op->regions[op->region_count++] = region;
}

static void list_regions(ffk_op *op) {
    static const struct {
        int index, side;
        const char *weights, *scales, *bias;
    } matrices[] = {
        {0, FFK_GATE, "the gate weights", "gate.scales", "gate.bias"},
        {0, FFK_UP, "the up weights", "up.scales", "up.bias"},
        {1, FFK_UP, "the down weights", "down.scales", "down.bias"},
    };
    const ffk_projection *projections = op->layer.projections;
    op->region_count = 0;
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++) {
        const ffk_projection *projection = &projections[matrices[i].index];
        const ffk_matrix *weights = &projection->weights[matrices[i].side];
        const ffk_vector bias = projection->epilogue.bias[matrices[i].side];
        add_region(op, ffk_matrix_region(weights, matrices[i].weights));
        add_region(op, ffk_scales_region(weights, matrices[i].scales));
        add_region(op, ffk_vector_region(bias, weights->rows, matrices[i].bias));
    }
    add_region(op, ffk_vector_region(projections[0].input.norm, op->info.inputs, "norm.weight"));
    add_region(op, ffk_vector_region(projections[0].input.smoothing, op->info.inputs,
                                     "quantize_input.smoothing"));
    add_region(op, ffk_vector_region(projections[1].input.smoothing, op->info.intermediate,
                                     "quantize_intermediate.smoothing"));
}

static ffk_status take_weights(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_op *op) {
    op->info = describe(&blueprint->layer, 0);
    if (blueprint->storage != FFK_STORAGE_COPY) {
        op->layer = blueprint->layer;
        op->copy = (ffk_block){0};
        return FFK_OK;
    }
    FFK_TRACE_BEGIN(stream->context->trace_domain,
                    "copy %s inputs=%" PRId64 " intermediate=%" PRId64 " outputs=%" PRId64,
                    op->info.name, op->info.inputs, op->info.intermediate, op->info.outputs);
    const ffk_status status = ffk_copy_layer(stream, blueprint, &op->layer, &op->copy);
    FFK_TRACE_END(stream->context->trace_domain);
    if (status == FFK_OK)
        op->info = describe(&op->layer, op->copy.bytes);
    return status;
}

static ffk_status create(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_op **op) {
    const ffk_context *context = stream->context;
    void *memory = NULL;
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_object_allocate(context, sizeof(ffk_op), "an operation", &memory));
    ffk_op *made = memory;
    const ffk_status status = take_weights(stream, blueprint, made);
    if (status != FFK_OK) {
        ffk_object_release(context, made, sizeof *made);
        return status;
    }
    made->context = context;
    made->layer_key = ffk_layer_key(&made->layer);
    list_regions(made);
    atomic_init(&made->cublaslt_tokens, 0);
    *op = made;
    return FFK_OK;
}

ffk_status ffk_linear_create(ffk_stream *stream, const ffk_linear_desc *desc, ffk_op **op) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_read_linear(stream->context, desc, false, &blueprint));
    return create(stream, &blueprint, op);
}

ffk_status ffk_ffn_create(ffk_stream *stream, const ffk_ffn_desc *desc, ffk_op **op) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_read_ffn(stream->context, desc, false, &blueprint));
    return create(stream, &blueprint, op);
}

void ffk_op_destroy(ffk_op *op) {
    if (!op)
        return;
    ffk_block_release(op->context, op->copy);
    ffk_object_release(op->context, op, sizeof *op);
}

/* `read` is how reading the blueprint ended. */
static ffk_status answer_query(const ffk_context *context, ffk_status read,
                               const ffk_blueprint *blueprint, ffk_support *support) {
    FFK_TRY(ffk_require(support, "support"));
    if (read == FFK_ERROR_UNSUPPORTED) {
        *support = FFK_SUPPORT_NONE;
        return FFK_OK;
    }
    FFK_TRY(read);
    ffk_layer layer = blueprint->layer;
    if (blueprint->storage == FFK_STORAGE_COPY)
        ffk_lay_out_copy(blueprint, NULL, &layer);
    *support = ffk_plan_support(&context->facts, &layer);
    return FFK_OK;
}

ffk_status ffk_linear_query(const ffk_context *context, const ffk_linear_desc *desc,
                            ffk_support *support) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(context, "context"));
    const ffk_status read = ffk_read_linear(context, desc, true, &blueprint);
    return answer_query(context, read, &blueprint, support);
}

ffk_status ffk_ffn_query(const ffk_context *context, const ffk_ffn_desc *desc,
                         ffk_support *support) {
    ffk_blueprint blueprint;
    FFK_TRY(ffk_require(context, "context"));
    const ffk_status read = ffk_read_ffn(context, desc, true, &blueprint);
    return answer_query(context, read, &blueprint, support);
}

ffk_status ffk_op_get_info(const ffk_op *op, ffk_op_info *info) {
    FFK_TRY(ffk_require(op, "op"));
    return ffk_sized_write(FFK_SIZED_TYPE(ffk_op_info), &op->info, "info", info);
}
