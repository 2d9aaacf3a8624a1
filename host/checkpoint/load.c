/* From a layer's tensors to a descriptor, and on to an operation. */
#include "host/checkpoint/layer.h"

#include <math.h>
#include <stdlib.h>

/* A descriptor and all that it points to. It comes first, so that its address is the whole's. */
typedef struct bound_ffn {
    ffk_ffn_desc desc;
    ffk_bound_weight gate, up, down;
    ffk_op_options options;
    ffk_rms_norm norm;
    ffk_view norm_weight;
    ffk_quantization input, intermediate;
    ffk_copies copies;
} bound_ffn;

static ffk_status bind_activation(const ffk_config *config, ffk_activation requested,
                                  ffk_op_options *options) {
    bool assumed = false;
    if (!ffk_activation_name(requested))
        return FFK_REFUSE(FFK_ERROR_INVALID, "options.activation is %d, which is no activation",
                          (int)requested);
    options->activation =
        requested != FFK_ACTIVATION_DEFAULT ? requested : ffk_config_activation(config, &assumed);
    if (options->activation == FFK_ACTIVATION_DEFAULT)
        return ffk_config_refuse_activation(config);
    if (options->activation != FFK_ACTIVATION_SWIGLU_CLAMPED)
        return FFK_OK;
    options->alpha = 1.702F;
    return ffk_config_number(config, "swiglu_limit", 7, &options->limit);
}

static ffk_status bind_norm(const ffk_checkpoint *checkpoint, const ffk_stored_ffn *ffn,
                            ffk_copies *copies, bound_ffn *bound) {
    const ffk_entry *weight = NULL;
    FFK_PASS(ffk_layer_norm(checkpoint, ffn, &weight));
    FFK_PASS(ffk_entry_row(weight, 0, ffn->up.cols, 1, copies, &bound->norm_weight));
    bound->norm = (ffk_rms_norm){FFK_SIZED(ffk_rms_norm), .weight = &bound->norm_weight};
    bound->options.norm = &bound->norm;
    return ffk_config_norm(&checkpoint->config, &bound->norm);
}

/* Gate and up share one rounded input. Their static scales were calibrated on the same data and so
 * are normally equal; the larger one clips neither. */
static ffk_status merge_gate_input(const ffk_checkpoint *checkpoint, const ffk_stored_ffn *ffn,
                                   ffk_quantization *input) {
    ffk_quantization gate;
    FFK_PASS(ffk_weight_input(checkpoint, &ffn->gate, &gate));
    if (gate.type != input->type || gate.group_size != input->group_size ||
        (gate.static_scale > 0) != (input->static_scale > 0))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, ffn->gate.tensor,
                                 "and \"%s\" round their input differently; load them without "
                                 "quantising activations",
                                 ffn->up.tensor->name);
    input->static_scale = fmaxf(input->static_scale, gate.static_scale);
    return FFK_OK;
}

static ffk_status bind_quantization(const ffk_checkpoint *checkpoint, const ffk_stored_ffn *ffn,
                                    bound_ffn *bound) {
    FFK_PASS(ffk_weight_input(checkpoint, &ffn->up, &bound->input));
    FFK_PASS(ffk_weight_input(checkpoint, &ffn->down, &bound->intermediate));
    if (ffn->gated)
        FFK_PASS(merge_gate_input(checkpoint, ffn, &bound->input));
    if (bound->input.type != FFK_TYPE_NONE)
        bound->options.quantize_input = &bound->input;
    if (bound->intermediate.type != FFK_TYPE_NONE)
        bound->options.quantize_intermediate = &bound->intermediate;
    return FFK_OK;
}

static ffk_status bind_ffn(const ffk_checkpoint *checkpoint, const ffk_stored_ffn *ffn,
                           const ffk_load_options *options, bound_ffn *bound) {
    /* Borrowed weights outlive the descriptor, so the checkpoint must keep their aligned copies. */
    ffk_copies *copies = options->storage == FFK_STORAGE_COPY ? &bound->copies : NULL;
    if (!copies && ffn->up.transposed)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, ffn->up.tensor,
                                 "is stored transposed, so options.storage must be %s",
                                 "FFK_STORAGE_COPY");
    bound->options = (ffk_op_options){FFK_SIZED(ffk_op_options), .storage = options->storage,
                                      .copy_type = options->copy_type,
                                      .batch_invariant = options->batch_invariant};
    bound->desc = (ffk_ffn_desc){
        FFK_SIZED(ffk_ffn_desc), .gate = ffn->gated ? &bound->gate.weights : NULL,
        .up = &bound->up.weights, .down = &bound->down.weights, .options = &bound->options};
    FFK_PASS(bind_activation(&checkpoint->config, options->activation, &bound->options));
    if (options->quantize_activations)
        FFK_PASS(bind_quantization(checkpoint, ffn, bound));
    if (options->norm)
        FFK_PASS(bind_norm(checkpoint, ffn, copies, bound));
    if (ffn->gated)
        FFK_PASS(ffk_weight_bind(&ffn->gate, copies, &bound->gate));
    FFK_PASS(ffk_weight_bind(&ffn->up, copies, &bound->up));
    return ffk_weight_bind(&ffn->down, copies, &bound->down);
}

static void unbind(bound_ffn *bound) {
    for (int i = 0; i < bound->copies.count; i++)
        free(bound->copies.blocks[i]);
    free(bound);
}

ffk_status ffk_checkpoint_get_ffn(const ffk_checkpoint *checkpoint, int64_t layer,
                                  const ffk_load_options *options, const ffk_ffn_desc **desc) {
    FFK_NEED(desc);
    *desc = NULL;
    FFK_NEED(checkpoint);
    ffk_load_options accepted = {0};
    if (options)
        FFK_PASS(
            ffk_accept_struct(FFK_SIZED_TYPE(ffk_load_options), options, "options", &accepted));
    ffk_stored_ffn ffn;
    FFK_PASS(ffk_layer_resolve(checkpoint, layer, accepted.expert, &ffn));

    bound_ffn *bound = calloc(1, sizeof *bound);
    if (!bound)
        return FFK_REFUSE_MEMORY("a descriptor");
    const ffk_status status = bind_ffn(checkpoint, &ffn, &accepted, bound);
    if (status == FFK_OK)
        *desc = &bound->desc;
    else
        unbind(bound);
    return status;
}

void ffk_checkpoint_release_ffn(const ffk_ffn_desc *desc) {
    if (desc)
        unbind((bound_ffn *)desc);
}

ffk_status ffk_checkpoint_load_ffn(const ffk_checkpoint *checkpoint, ffk_stream *stream,
                                   int64_t layer, const ffk_load_options *options, ffk_op **op) {
    FFK_NEED(op);
    *op = NULL;
    FFK_NEED(stream);
    const ffk_ffn_desc *desc = NULL;
    FFK_PASS(ffk_checkpoint_get_ffn(checkpoint, layer, options, &desc));
    const ffk_status status = ffk_ffn_create(stream, desc, op);
    ffk_checkpoint_release_ffn(desc);
    return status;
}
