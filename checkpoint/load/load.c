/* From a selection of a layer to a descriptor, and on to an operation. */
#include "checkpoint/load/selection.h"
#include "checkpoint/model/strays.h"
#include "checkpoint/weights/bind.h"
#include "checkpoint/weights/planes.h"

#include <math.h>
#include <stdlib.h>

typedef struct bound_ffn {
    ffk_ffn_desc desc;
    ffk_bound_weight gate, up, down;
    ffk_op_options options;
    ffk_quantization input, intermediate;
} bound_ffn;

/* A descriptor and all that it points to. It comes first, so that its address is the whole's. */
typedef struct bound_layer {
    ffk_layer_desc desc;
    ffk_moe_desc moe;
    bound_ffn main, shared;
    ffk_bound_weight router, shared_gate;
    ffk_routing routing;
    ffk_rms_norm norm;
    ffk_view routing_bias, norm_weight;
    ffk_copies copies;
} bound_layer;

/* ---- Options --------------------------------------------------------------------------------- */

static ffk_status bind_activation(const ffk_selection *selection, const ffk_selected_ffns *ffns,
                                  ffk_op_options *options) {
    const ffk_stored_layer *layer = &selection->layer;
    const ffk_model_config *config = &layer->checkpoint->config;
    const ffk_activation requested = selection->options.activation;
    bool assumed = false;
    options->activation = requested != FFK_ACTIVATION_DEFAULT
                              ? requested
                              : ffk_model_config_activation(config, &assumed);
    if (options->activation == FFK_ACTIVATION_DEFAULT)
        return ffk_model_config_refuse_activation(config);
    const bool silu = options->activation == FFK_ACTIVATION_SILU_CLAMPED;
    if (!silu && options->activation != FFK_ACTIVATION_SWIGLU_CLAMPED)
        return FFK_OK;
    if (!ffns->gate)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, ffns->up->tensor,
                                 "has no gate, which %s needs",
                                 ffk_activation_name(options->activation));
    const bool is_expert = layer->experts > 0 && ffns == &selection->main &&
                           selection->options.part != FFK_PART_SHARED_EXPERT;
    if (silu)
        return ffk_model_config_silu_limit(config, layer->index, is_expert, &options->limit);
    FFK_PASS(ffk_model_config_number(config, "swiglu_alpha", 1.702, &options->alpha));
    return ffk_model_config_number(config, "swiglu_limit", 7, &options->limit);
}

static ffk_status bind_norm(const ffk_selection *selection, bound_layer *bound) {
    const ffk_stored_layer *layer = &selection->layer;
    const ffk_model_config *config = &layer->checkpoint->config;
    if (!config->family)
        return FFK_REFUSE(
            FFK_ERROR_UNSUPPORTED, "%s: the norm before the FFN needs %s, and that is %s",
            layer->checkpoint->path,
            config->gguf ? "a known general.architecture" : "a config.json with a known model_type",
            config->model_type ? config->model_type : "not stated");
    const ffk_tensor_name name = ffk_layer_norm_name(layer, selection->options.part);
    if (name.text[0] == '\0')
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: in %s no RMSNorm comes before the FFN, so load it without the norm",
                          layer->checkpoint->path, config->model_type);
    const int64_t inputs = selection->main.up->cols;
    const ffk_stored_tensor *weight = NULL;
    FFK_PASS(ffk_layer_vector(layer, name.text, inputs, "inputs", &weight));
    FFK_PASS(ffk_strays_in_norm(layer, weight));
    FFK_PASS(ffk_piece_view(weight, ffk_piece_of_row(inputs), &bound->copies, &bound->norm_weight));
    bound->norm = (ffk_rms_norm){FFK_SIZED(ffk_rms_norm), .weight = &bound->norm_weight};
    return ffk_model_config_norm(config, &bound->norm);
}

/* Gate and up share one rounded input, and experts share one static scale. The largest of their
 * scales clips none of them. `input` starts as that of `first`. */
static ffk_status merge_inputs(const ffk_checkpoint *checkpoint, const ffk_stored_weight *weights,
                               int64_t count, const ffk_stored_weight *first,
                               ffk_quantization *input) {
    for (int64_t i = 0; i < count; i++) {
        ffk_quantization other;
        FFK_PASS(ffk_weight_input(checkpoint, &weights[i], &other));
        if (other.type != input->type || other.group_size != input->group_size ||
            (other.static_scale > 0) != (input->static_scale > 0))
            return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weights[i].tensor,
                                     "and \"%s\" round their input differently; load them without "
                                     "quantising activations",
                                     first->tensor->name);
        input->static_scale = fmaxf(input->static_scale, other.static_scale);
    }
    return FFK_OK;
}

static ffk_status bind_quantization(const ffk_checkpoint *checkpoint, const ffk_selected_ffns *ffns,
                                    bound_ffn *bound) {
    FFK_PASS(ffk_weight_input(checkpoint, ffns->up, &bound->input));
    FFK_PASS(ffk_weight_input(checkpoint, ffns->down, &bound->intermediate));
    FFK_PASS(merge_inputs(checkpoint, ffns->up, ffns->count, ffns->up, &bound->input));
    FFK_PASS(merge_inputs(checkpoint, ffns->down, ffns->count, ffns->down, &bound->intermediate));
    if (ffns->gate)
        FFK_PASS(merge_inputs(checkpoint, ffns->gate, ffns->count, ffns->up, &bound->input));
    if (bound->input.type != FFK_TYPE_NONE)
        bound->options.quantize_input = &bound->input;
    if (bound->intermediate.type != FFK_TYPE_NONE)
        bound->options.quantize_intermediate = &bound->intermediate;
    return FFK_OK;
}

/* ---- Descriptors ----------------------------------------------------------------------------- */

static ffk_status bind_weight(ffk_stored_weight *weights, int64_t experts, bound_layer *layer,
                              ffk_bound_weight *bound) {
    const char *order = weights->layout == FFK_LAYOUT_SPLIT_BLOCKS
                            ? "in another nibble order than ggml's"
                        : ffk_planes_are_transposed(weights) ? "transposed"
                                                             : NULL;
    if (layer->copies.lasting && order)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weights->tensor,
                                 "is stored %s, so options.storage must be FFK_STORAGE_COPY",
                                 order);
    return ffk_weight_bind(weights, experts, &layer->copies, bound);
}

/* With experts, the result is only a source of fields for a moe's descriptor. */
static ffk_status bind_ffn(const ffk_selection *selection, const ffk_selected_ffns *ffns,
                           int64_t experts, bound_layer *layer, bound_ffn *bound) {
    const ffk_checkpoint *checkpoint = selection->layer.checkpoint;
    const ffk_load_options *options = &selection->options;
    bound->options = (ffk_op_options){
        FFK_SIZED(ffk_op_options), .storage = options->storage, .copy_type = options->copy_type,
        .norm = options->norm ? &layer->norm : NULL, .batch_invariant = options->batch_invariant};
    bound->desc = (ffk_ffn_desc){
        FFK_SIZED(ffk_ffn_desc), .gate = ffns->gate ? &bound->gate.weights : NULL,
        .up = &bound->up.weights, .down = &bound->down.weights, .options = &bound->options};
    FFK_PASS(bind_activation(selection, ffns, &bound->options));
    if (options->quantize_activations)
        FFK_PASS(bind_quantization(checkpoint, ffns, bound));
    if (ffns->gate)
        FFK_PASS(bind_weight(ffns->gate, experts, layer, &bound->gate));
    FFK_PASS(bind_weight(ffns->up, experts, layer, &bound->up));
    return bind_weight(ffns->down, experts, layer, &bound->down);
}

static ffk_status bind_router(const ffk_selection *selection, bound_layer *bound) {
    const ffk_stored_routing *routing = &selection->routing;
    bound->routing = routing->rule;
    bound->moe.routing = &bound->routing;
    bound->moe.router = &bound->router.weights;
    ffk_stored_weight router = routing->router;
    FFK_PASS(bind_weight(&router, 0, bound, &bound->router));
    if (!routing->bias)
        return FFK_OK;
    bound->routing.bias = &bound->routing_bias;
    return ffk_piece_view(routing->bias, ffk_piece_of_row(selection->layer.experts), &bound->copies,
                          &bound->routing_bias);
}

static ffk_status bind_shared(const ffk_selection *selection, bound_layer *bound) {
    ffk_stored_weight gate = selection->routing.shared_gate;
    bound->moe.shared = &bound->shared.desc;
    FFK_PASS(bind_ffn(selection, &selection->shared, 0, bound, &bound->shared));
    if (!gate.tensor)
        return FFK_OK;
    bound->moe.shared_gate = &bound->shared_gate.weights;
    return bind_weight(&gate, 0, bound, &bound->shared_gate);
}

static ffk_status bind_moe(const ffk_selection *selection, bound_layer *bound) {
    FFK_PASS(ffk_routing_need_top_k(&selection->layer, selection->top_k));
    FFK_PASS(bind_ffn(selection, &selection->main, selection->main.count, bound, &bound->main));
    const ffk_ffn_desc *experts = &bound->main.desc;
    bound->desc = (ffk_layer_desc){FFK_SIZED(ffk_layer_desc), .moe = &bound->moe};
    bound->moe = (ffk_moe_desc){
        FFK_SIZED(ffk_moe_desc),     .experts = (int32_t)selection->held_experts.count,
        .top_k = selection->top_k,   .gate = experts->gate,
        .up = experts->up,           .down = experts->down,
        .options = experts->options, .first_expert = (int32_t)selection->held_experts.first};
    if (selection->has_router)
        FFK_PASS(bind_router(selection, bound));
    return selection->shared.count > 0 ? bind_shared(selection, bound) : FFK_OK;
}

static ffk_status bind_layer(const ffk_selection *selection, bound_layer *bound) {
    bound->copies.lasting = selection->options.storage != FFK_STORAGE_COPY;
    if (selection->options.norm)
        FFK_PASS(bind_norm(selection, bound));
    if (selection->is_moe)
        return bind_moe(selection, bound);
    bound->desc = (ffk_layer_desc){FFK_SIZED(ffk_layer_desc), .ffn = &bound->main.desc};
    return bind_ffn(selection, &selection->main, 0, bound, &bound->main);
}

static ffk_status create_descriptor(const ffk_selection *selection, bool dry,
                                    const ffk_layer_desc **desc) {
    bound_layer *bound = calloc(1, sizeof *bound);
    if (!bound)
        return FFK_REFUSE_MEMORY("a descriptor");
    bound->copies.dry = dry;
    const ffk_status status = bind_layer(selection, bound);
    if (status == FFK_OK)
        *desc = &bound->desc;
    else
        ffk_checkpoint_release_layer_desc(&bound->desc);
    return status;
}

static ffk_status describe(const ffk_checkpoint *checkpoint, int64_t layer,
                           const ffk_load_options *options, bool dry, const ffk_layer_desc **desc) {
    ffk_selection selection;
    ffk_status status = ffk_select(checkpoint, layer, options, false, &selection);
    if (status == FFK_OK)
        status = create_descriptor(&selection, dry, desc);
    ffk_selection_free(&selection);
    return status;
}

ffk_status ffk_checkpoint_get_layer_desc(const ffk_checkpoint *checkpoint, int64_t layer,
                                         const ffk_load_options *options,
                                         const ffk_layer_desc **desc) {
    FFK_NEED(desc);
    *desc = NULL;
    return describe(checkpoint, layer, options, false, desc);
}

void ffk_checkpoint_release_layer_desc(const ffk_layer_desc *desc) {
    bound_layer *bound = (bound_layer *)desc;
    if (bound)
        ffk_copies_free(&bound->copies);
    free(bound);
}

ffk_status ffk_checkpoint_load_layer(const ffk_checkpoint *checkpoint, ffk_stream *stream,
                                     int64_t layer, const ffk_load_options *options, ffk_op **op) {
    FFK_NEED(op);
    *op = NULL;
    FFK_NEED(stream);
    const ffk_layer_desc *desc = NULL;
    FFK_PASS(ffk_checkpoint_get_layer_desc(checkpoint, layer, options, &desc));
    const ffk_status status =
        desc->moe ? ffk_moe_create(stream, desc->moe, op) : ffk_ffn_create(stream, desc->ffn, op);
    ffk_checkpoint_release_layer_desc(desc);
    return status;
}

ffk_status ffk_checkpoint_query_layer(const ffk_checkpoint *checkpoint, const ffk_context *context,
                                      int64_t layer, const ffk_load_options *options,
                                      ffk_support *support) {
    FFK_NEED(support);
    *support = FFK_SUPPORT_NONE;
    FFK_NEED(context);
    const ffk_layer_desc *desc = NULL;
    ffk_status status = describe(checkpoint, layer, options, true, &desc);
    if (status != FFK_OK)
        return status == FFK_ERROR_UNSUPPORTED ? FFK_OK : status;
    status = desc->moe ? ffk_moe_query(context, desc->moe, support)
                       : ffk_ffn_query(context, desc->ffn, support);
    ffk_checkpoint_release_layer_desc(desc);
    return status;
}
