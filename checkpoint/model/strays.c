#include "checkpoint/model/strays.h"

#include "checkpoint/model/names.h"

#include <stdio.h>

/* What was found for a part of a layer. Entries may be NULL or all zeros. */
typedef struct account {
    const ffk_stored_layer *layer;
    const ffk_stored_weight *weights[8];
    const ffk_stored_tensor *vector;
    bool whole_layer; /* The range also holds tensors that are outside the block. */
} account;

/* These follow a module's name. Zero points are checked where the weight is resolved, and scales of
 * activations count only where those are rounded. The rest is bookkeeping of other programs. */
static const char *const harmless[] = {"weight_zero_point",  "zero_point",        "input_scale",
                                       "input_zero_point",   "activation_scale",  "input_scale_ub",
                                       "output_scale",       "output_zero_point", "weight_shape",
                                       "input_global_scale", "_extra_state"};

static bool belongs_to(const ffk_stored_weight *weight, const ffk_stored_tensor *tensor) {
    if (!weight || !weight->tensor)
        return false;
    if (tensor == weight->tensor || tensor == weight->scale || tensor == weight->zeros ||
        tensor == weight->global || tensor == weight->index || tensor == weight->bias)
        return true;
    const size_t module = (size_t)ffk_tensor_module_bytes(weight->tensor);
    const char *name = tensor->name;
    /* A stack is a bare parameter, so its companions follow an underscore. */
    if (strncmp(name, weight->tensor->name, module) != 0 ||
        (name[module] != '.' && name[module] != '_'))
        return false;
    for (size_t i = 0; i < FFK_COUNT(harmless); i++)
        if (strcmp(name + module + 1, harmless[i]) == 0)
            return true;
    return false;
}

static bool is_outside_block(const ffk_stored_layer *layer, const ffk_stored_tensor *tensor) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *inside = tensor->name + layer->site->layer_bytes;
    /* In a file of one FFN everything counts as the block's, except the norm that is known. */
    const char *norm = config->family ? ffk_family_norm(config->family, config->gguf) : NULL;
    if (norm && ffk_skip(ffk_skip(inside, norm), "."))
        return true;
    /* transformers saves a shared expert of width 0 as empty tensors. */
    return !ffk_name_is_in_block(layer->site, inside, config->gguf) || ffk_tensor_is_empty(tensor);
}

static bool is_accounted(const account *found, const ffk_stored_tensor *tensor) {
    for (size_t i = 0; i < FFK_COUNT(found->weights); i++)
        if (belongs_to(found->weights[i], tensor))
            return true;
    return tensor == found->vector ||
           (found->whole_layer && is_outside_block(found->layer, tensor));
}

/* The names from `prefix` and `from` up to, and without, `prefix` and `to`. */
static ffk_status check_range(const account *found, const char *prefix, const char *from,
                              const char *to) {
    const ffk_checkpoint *checkpoint = found->layer->checkpoint;
    const ffk_name_range names =
        ffk_tensor_names_between(checkpoint, found->layer->site->names, prefix, from, to);
    for (int64_t i = names.first; i < names.end; i++)
        if (!is_accounted(found, checkpoint->by_name[i]))
            return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, checkpoint->by_name[i],
                                     "belongs to the %s of layer %" PRId64
                                     ", and ffk does not know what it does",
                                     found->weights[0] ? "FFN" : "norm", found->layer->index);
    return FFK_OK;
}

static ffk_status check_module(const account *found, const ffk_stored_tensor *weight) {
    ffk_tensor_name module;
    (void)snprintf(module.text, sizeof module.text, "%.*s.", ffk_tensor_module_bytes(weight),
                   weight->name);
    return check_range(found, module.text, "", FFK_LAST_NAME);
}

/* For an FFN that shares its prefix with other parts of the block. */
static ffk_status check_modules(const account *found, const ffk_stored_ffn *ffn) {
    if (ffn->gated)
        FFK_PASS(check_module(found, ffn->gate.tensor));
    FFK_PASS(check_module(found, ffn->up.tensor));
    return check_module(found, ffn->down.tensor);
}

ffk_status ffk_strays_in_expert(const ffk_stored_layer *layer, int64_t expert,
                                const ffk_stored_ffn *ffn) {
    const account found = {.layer = layer, .weights = {&ffn->gate, &ffn->up, &ffn->down}};
    if (layer->stacking == FFK_STACKED_MODULES)
        return check_modules(&found, ffn);
    const ffk_tensor_name experts = ffk_layer_name(layer, true, "experts.");
    if (layer->stacking == FFK_STACKED_PARAMETERS)
        return check_range(&found, experts.text, "", FFK_LAST_NAME);
    /* A tensor without a number serves every expert. A colon follows the digits. */
    FFK_PASS(check_range(&found, experts.text, "", "0"));
    FFK_PASS(check_range(&found, experts.text, ":", FFK_LAST_NAME));
    return check_range(&found, ffk_layer_expert_prefix(layer, expert).text, "", FFK_LAST_NAME);
}

ffk_status ffk_strays_in_shared(const ffk_stored_layer *layer, const ffk_stored_ffn *ffn) {
    const account found = {.layer = layer, .weights = {&ffn->gate, &ffn->up, &ffn->down}};
    if (layer->checkpoint->config.gguf)
        return check_modules(&found, ffn);
    return check_range(&found, ffk_layer_shared_prefix(layer).text, "", FFK_LAST_NAME);
}

ffk_status ffk_strays_in_norm(const ffk_stored_layer *layer, const ffk_stored_tensor *weight) {
    return check_module(&(account){.layer = layer, .vector = weight}, weight);
}

ffk_status ffk_strays_in_block(const ffk_stored_layer *layer, const ffk_stored_ffn *ffn,
                               const ffk_stored_ffn *shared, const ffk_stored_routing *routing) {
    const account found = {.layer = layer,
                           .weights = {&ffn->gate, &ffn->up, &ffn->down, &shared->gate, &shared->up,
                                       &shared->down, &routing->router, &routing->shared_gate},
                           .vector = routing->bias,
                           .whole_layer = true};
    const ffk_tensor_name prefix = ffk_layer_name(layer, false, "");
    if (layer->experts == 0 || layer->stacking != FFK_SEPARATE)
        return check_range(&found, prefix.text, "", FFK_LAST_NAME);
    char first[64], past[64];
    (void)snprintf(first, sizeof first, "%sexperts.0", layer->block);
    (void)snprintf(past, sizeof past, "%sexperts.:", layer->block);
    FFK_PASS(check_range(&found, prefix.text, "", first));
    return check_range(&found, prefix.text, past, FFK_LAST_NAME);
}
