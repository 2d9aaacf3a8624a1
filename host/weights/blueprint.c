#include "host/weights/blueprint.h"

#include "host/api/sized.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#define DEFAULT_EPSILON 1e-6f
#define DEFAULT_ALPHA 1.702f
#define DEFAULT_LIMIT 7.0f

static ffk_status check_float(bool valid, const char *name, float value, const char *rule) {
    if (!valid)
        return ffk_fail(FFK_ERROR_INVALID, "%s is %g; it must be %s", name, (double)value, rule);
    return FFK_OK;
}

static ffk_status read_rounding(const ffk_quantization *quantization, int64_t cols,
                                ffk_access access, ffk_input *input) {
    const float scale = quantization->static_scale;
    const int64_t group = quantization->group_size;
    FFK_TRY(ffk_check_type(quantization->type, FFK_TYPES_CODES));
    /* Values are multiplied by its inverse, which must be finite too. */
    FFK_TRY(check_float(scale == 0 || (scale >= FLT_MIN && scale <= FLT_MAX), "static_scale", scale,
                        "0, or finite and at least 2^-126"));
    if (group < 0 && group != FFK_WHOLE)
        return ffk_fail(FFK_ERROR_INVALID, "group_size is %" PRId64 "; it must not be negative",
                        group);
    if (quantization->smoothing)
        FFK_TRY(
            ffk_read_vector(quantization->smoothing, "smoothing", cols, access, &input->smoothing));
    input->quant_type = quantization->type;
    input->quant_scale = scale > 0 ? scale : 0;
    input->quant_group = scale > 0 || group <= 0 || group >= cols ? FFK_BLOCK_WHOLE : group;
    return FFK_OK;
}

ffk_status ffk_read_quantization(const ffk_quantization *given, const char *name, int64_t cols,
                                 ffk_access access, ffk_input *input) {
    ffk_quantization quantization;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_quantization), given, name, &quantization));
    return ffk_inside(name, read_rounding(&quantization, cols, access, input));
}

ffk_status ffk_read_norm(const ffk_rms_norm *given, int64_t cols, ffk_access access,
                         ffk_input *input) {
    ffk_rms_norm norm;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_rms_norm), given, "norm", &norm));
    FFK_TRY(check_float(isfinite(norm.epsilon) && norm.epsilon >= 0, "norm.epsilon", norm.epsilon,
                        "finite and not negative"));
    FFK_TRY(check_float(isfinite(norm.weight_offset), "norm.weight_offset", norm.weight_offset,
                        "finite"));
    input->norm_epsilon = norm.epsilon > 0 ? norm.epsilon : DEFAULT_EPSILON;
    input->norm_offset = norm.weight_offset;
    return ffk_read_vector(norm.weight, "norm.weight", cols, access, &input->norm);
}

static ffk_status read_activation(const ffk_op_options *options, ffk_layer *layer) {
    ffk_epilogue *epilogue = &layer->projections[0].epilogue;
    if (!ffk_activation_name(options->activation))
        return ffk_fail(FFK_ERROR_INVALID, "activation is %d, which is no ffk_activation",
                        (int)options->activation);
    const bool silu_clamped = options->activation == FFK_ACTIVATION_SILU_CLAMPED;
    if ((silu_clamped || options->activation == FFK_ACTIVATION_SWIGLU_CLAMPED) && !epilogue->gated)
        return ffk_fail(FFK_ERROR_INVALID, "activation is %s, which needs a gate",
                        ffk_activation_name(options->activation));
    FFK_TRY(check_float(isfinite(options->alpha), "alpha", options->alpha, "finite"));
    FFK_TRY(check_float(options->limit >= 0, "limit", options->limit, "positive, or 0"));

    const bool plain_linear = layer->projection_count == 1 && !epilogue->gated;
    epilogue->activation = options->activation;
    if (options->activation == FFK_ACTIVATION_DEFAULT)
        epilogue->activation = plain_linear ? FFK_ACTIVATION_IDENTITY : FFK_ACTIVATION_SILU;
    epilogue->alpha = silu_clamped ? 1 : options->alpha != 0 ? options->alpha : DEFAULT_ALPHA;
    epilogue->limit = options->limit != 0 ? options->limit : DEFAULT_LIMIT;
    return FFK_OK;
}

/* The options that depend on the weights, which the layer already has. */
static ffk_status apply_options(const ffk_op_options *options, ffk_access access,
                                ffk_layer *layer) {
    ffk_projection *first = &layer->projections[0];
    const ffk_matrix *up = &first->weights[FFK_UP];
    layer->batch_invariant = options->batch_invariant;
    FFK_TRY(read_activation(options, layer));
    if (options->norm)
        FFK_TRY(ffk_read_norm(options->norm, up->cols, access, &first->input));
    if (options->quantize_input)
        FFK_TRY(ffk_read_quantization(options->quantize_input, "quantize_input", up->cols, access,
                                      &first->input));
    if (!options->quantize_intermediate)
        return FFK_OK;
    if (layer->projection_count == 1)
        return ffk_fail(FFK_ERROR_INVALID,
                        "quantize_intermediate is set, but a linear has no intermediate");
    return ffk_read_quantization(options->quantize_intermediate, "quantize_intermediate", up->rows,
                                 access, &layer->projections[1].input);
}

ffk_status ffk_read_options(const ffk_op_options *given, ffk_op_options *options) {
    *options = (ffk_op_options){0};
    if (!given)
        return FFK_OK;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_op_options), given, "options", options));
    if ((unsigned)options->storage > FFK_STORAGE_BORROW_CONSTANT)
        return ffk_fail(FFK_ERROR_INVALID, "options.storage is %d, which is no ffk_storage",
                        (int)options->storage);
    if (options->copy_type == FFK_TYPE_NONE)
        return FFK_OK;
    const ffk_status status = ffk_check_type(options->copy_type, FFK_TYPES_FLOAT);
    if (status != FFK_OK)
        return ffk_fail(status, "options.copy_%s", ffk_last_error());
    if (options->storage != FFK_STORAGE_COPY)
        return ffk_fail(FFK_ERROR_INVALID,
                        "options.copy_type is %s, but borrowed weights cannot be converted",
                        ffk_type_describe(options->copy_type)->name);
    return FFK_OK;
}

static ffk_status add_bias(const ffk_view *given, int side, ffk_access access,
                           ffk_projection *projection) {
    ffk_matrix bias;
    FFK_TRY(ffk_read_view(given, "bias", FFK_TYPES_FLOAT, access, &bias));
    FFK_TRY(ffk_check_shape(&bias, "bias", ffk_max(projection->experts, 1),
                            projection->weights[side].rows));
    projection->epilogue.bias[side] = (ffk_vector){bias.data, bias.type};
    projection->epilogue.bias_stride[side] = bias.row_bytes;
    return FFK_OK;
}

static ffk_status check_borrowable(const ffk_weights *weights, const ffk_matrix *matrix,
                                   const char *name) {
    if (ffk_is_in_words(matrix))
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s.layout is %s, which cannot be borrowed; use FFK_STORAGE_COPY, or on a "
                        "GPU borrow what ffk_pack() makes of it",
                        name,
                        matrix->layout == FFK_LAYOUT_GPTQ ? "FFK_LAYOUT_GPTQ" : "FFK_LAYOUT_AWQ");
    return ffk_refuse_transposed(weights, name);
}

static ffk_status add_weights(const ffk_weights *given, const char *name, int index, int side,
                              ffk_access access, ffk_blueprint *blueprint) {
    ffk_projection *projection = &blueprint->layer.projections[index];
    ffk_matrix *matrix = &projection->weights[side];
    ffk_origin *origin = &blueprint->origins[index][side];
    ffk_weights weights;
    if (projection->experts > 0) {
        FFK_TRY(ffk_read_bank(given, name, projection->experts, access, &weights, matrix,
                              &origin->experts));
        projection->banks[side] = ffk_bank_of(&origin->experts, projection->experts);
    } else {
        FFK_TRY(ffk_read_weights(given, name, access, &weights, matrix));
    }
    if (blueprint->storage != FFK_STORAGE_COPY)
        FFK_TRY(check_borrowable(&weights, matrix, name));
    origin->memory = weights.memory;
    origin->transposed = weights.transposed;
    projection->constant_weights = blueprint->storage != FFK_STORAGE_BORROW;
    return weights.bias ? ffk_inside(name, add_bias(weights.bias, side, access, projection))
                        : FFK_OK;
}

static ffk_status add_experts(const ffk_sketch *sketch, ffk_layer *layer) {
    FFK_TRY(ffk_check_range(sketch->experts, "experts", 0, FFK_MAX_EXPERTS));
    FFK_TRY(ffk_check_range(sketch->top_k, "top_k", 0, FFK_MAX_EXPERTS));
    if (sketch->experts == 0 && sketch->top_k > 0)
        return ffk_fail(FFK_ERROR_INVALID, "top_k is set, but experts is 0");
    layer->top_k = sketch->top_k > 0 ? sketch->top_k : sketch->experts > 0;
    for (int i = 0; i < layer->projection_count; i++)
        layer->projections[i].experts = sketch->experts;
    return FFK_OK;
}

ffk_access ffk_blueprint_access(const ffk_context *context, const ffk_blueprint *blueprint,
                                bool query) {
    return (ffk_access){.pageable = !context->facts.gpu || blueprint->storage == FFK_STORAGE_COPY,
                        .packed = context->facts.gpu,
                        .on_cpu = !context->facts.gpu,
                        .unread = query};
}

ffk_status ffk_read_layer(const ffk_context *context, const ffk_sketch *sketch, bool query,
                          ffk_blueprint *blueprint) {
    ffk_op_options options;
    FFK_TRY(ffk_read_options(sketch->options, &options));
    *blueprint = (ffk_blueprint){.layer.projection_count = sketch->down ? 2 : 1,
                                 .storage = options.storage,
                                 .copy_type = options.copy_type};
    const ffk_access access = ffk_blueprint_access(context, blueprint, query);
    FFK_TRY(add_experts(sketch, &blueprint->layer));

    ffk_projection *first = &blueprint->layer.projections[0];
    const ffk_matrix *up = &first->weights[FFK_UP];
    FFK_TRY(add_weights(sketch->up, sketch->up_name ? sketch->up_name : "up", 0, FFK_UP, access,
                        blueprint));
    if (sketch->gate) {
        FFK_TRY(add_weights(sketch->gate, "gate", 0, FFK_GATE, access, blueprint));
        FFK_TRY(ffk_check_shape(&first->weights[FFK_GATE], "gate", up->rows, up->cols));
        first->epilogue.gated = true;
    }
    if (sketch->down) {
        ffk_projection *second = &blueprint->layer.projections[1];
        const ffk_matrix *down = &second->weights[FFK_UP];
        FFK_TRY(add_weights(sketch->down, "down", 1, FFK_UP, access, blueprint));
        FFK_TRY(ffk_check_shape(down, "down", down->rows, up->rows));
        second->epilogue.activation = FFK_ACTIVATION_IDENTITY;
    }
    return ffk_inside("options", apply_options(&options, access, &blueprint->layer));
}

ffk_status ffk_read_linear(const ffk_context *context, const ffk_linear_desc *given, bool query,
                           ffk_blueprint *blueprint) {
    ffk_linear_desc desc;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_linear_desc), given, "desc", &desc));
    const ffk_sketch sketch = {desc.gate, desc.up, .options = desc.options, .experts = desc.experts,
                               .top_k = desc.top_k};
    return ffk_read_layer(context, &sketch, query, blueprint);
}

ffk_status ffk_read_ffn(const ffk_context *context, const ffk_ffn_desc *given, bool query,
                        ffk_blueprint *blueprint) {
    ffk_ffn_desc desc;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_ffn_desc), given, "desc", &desc));
    FFK_TRY(ffk_require(desc.down, "down"));
    const ffk_sketch sketch = {desc.gate, desc.up, desc.down, .options = desc.options};
    return ffk_read_layer(context, &sketch, query, blueprint);
}
