#include "checkpoint/model/obstacles.h"

#include "checkpoint/model/adapter.h"

#include <float.h>
#include <fnmatch.h>

#define ROTATION_FILE "hadamard_packing.json"

typedef enum scope {
    EVERY_FFN,
    /* The same, but both clamped activations use the first, gpt-oss's the second, and the other the
     * third. */
    CLAMP,
    SLOPE,
    GGUF_CLAMP,
    DENSE_LAYERS,
    ROUTING
} scope;

/* They count in any architecture: a model with code of its own often borrows a known model_type.
 * Factors on the residual path, such as Granite's, come after the block and are not listed. */
static const struct watched {
    const char *pattern; /* Of a key, for fnmatch(). The first that matches counts. */
    const char *meaning;
    scope scope;
    bool by_layer;  /* A list has one value for each layer. */
    double neutral; /* With this value, or null, it changes nothing. False is 0. */
} watched[] = {
    {"swiglu_limit", "a clamp", CLAMP, true, 0},
    {"swiglu_alpha", "a slope in the activation", SLOPE, true, 1},
    {"?(*.)swiglu_clamp_?(sh)exp", "a clamp", GGUF_CLAMP, true, 0},
    {"*swiglu_@(limit|clamp)*", "a clamp", EVERY_FFN, true, 0},
    {"@(act|activation|ffn|hidden|mlp)_@(clamp*|limit)", "a clamp", EVERY_FFN, true, 0},
    {"activation_sparsity_scale", "sparse activations", EVERY_FFN, true, -DBL_MAX},
    {"activation_sparsity*", "sparse activations", EVERY_FFN, true, 0},
    {"@(hidden_act_param|activation_situ_*|xielu.*)", "an activation with parameters", EVERY_FFN,
     true, 0},
    {"@(ffn|mlp)_?(gate_|up_|down_|out_|output_)multipliers", "multipliers", EVERY_FFN, false, 1},
    {"@(ffn|mlp)_@(gate|up|down|out|output)_@(multiplier|scale)", "a multiplier", EVERY_FFN, false,
     1},
    {"@(weight|input)_bits", "rounding as the model runs", EVERY_FFN, false, 16},
    {"?(*.|use_|online_)hadamard*", "rotated weights", EVERY_FFN, false, 0},
    {"enable_moe_block", "experts that these files lack", DENSE_LAYERS, false, 0},
    {"*router_logit_softcapping", "a cap on the logits", ROUTING, false, 0},
    {"moe_latent_size", "projections around the experts", ROUTING, false, 0},
    {"zero_expert_num", "experts without weights", ROUTING, false, 0},
    {"*apply_router_weight_on_input", "weights on the experts' input", ROUTING, false, 0},
};

/* Under these, a weight of a float type is one that was left as it was. Others, such as "bitnet",
 * round or rotate such weights as the model runs. */
static const char *const plain_methods[] = {
    "aqlm",   "auto-round", "awq",   "bitsandbytes", "compressed-tensors",
    "eetq",   "exl2",       "exl3",  "fbgemm_fp8",   "fp8",
    "gptq",   "hqq",        "mxfp4", "mxfp8",        "modelopt",
    "quanto", "quark",      "spqr",  "torchao",      "vptq"};

/* ---- Opening --------------------------------------------------------------------------------- */

static ffk_status collect_from(ffk_model_config *config, json_t *settings) {
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        size_t row = 0;
        while (row < FFK_COUNT(watched) && fnmatch(watched[row].pattern, key, FNM_EXTMATCH) != 0)
            row++;
        if (row < FFK_COUNT(watched) &&
            json_object_set_new_nocheck(config->watched, key, json_integer((json_int_t)row)) != 0)
            return FFK_REFUSE_MEMORY(config->name);
    }
    return FFK_OK;
}

ffk_status ffk_obstacles_collect(ffk_model_config *config) {
    if (!config->root)
        return FFK_OK;
    config->watched = json_object();
    if (!config->watched)
        return FFK_REFUSE_MEMORY(config->name);
    FFK_PASS(collect_from(config, (json_t *)config->model));
    return config->model == config->root ? FFK_OK : collect_from(config, config->root);
}

ffk_status ffk_obstacles_find_in_folder(ffk_checkpoint *checkpoint, const char *folder) {
    char path[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, ROTATION_FILE, path));
    checkpoint->rotated = ffk_path_exists(path);
    return ffk_adapter_find(checkpoint, folder);
}

/* ---- Loading --------------------------------------------------------------------------------- */

static bool is_neutral_number(const json_t *value, double neutral) {
    if (json_is_boolean(value))
        return json_is_true(value) == (neutral != 0);
    return json_is_null(value) || (json_is_number(value) && json_number_value(value) == neutral);
}

static bool is_neutral(const json_t *value, double neutral) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_neutral_number(json_array_get(value, i), neutral))
            return false;
    return json_array_size(value) > 0 || is_neutral_number(value, neutral);
}

static ffk_status check_scope(const ffk_stored_layer *layer, scope wanted) {
    const ffk_model_config *config = &layer->checkpoint->config;
    json_t *keys = config->watched;
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        const struct watched *row = &watched[json_integer_value(json_object_iter_value(at))];
        const json_t *value = json_object_get(config->model, key);
        if (!value)
            value = json_object_get(config->root, key);
        if (row->by_layer)
            value = ffk_json_for_layer(value, layer->index);
        if (row->scope == wanted && !is_neutral(value, row->neutral))
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                              "%s: %s gives layer %" PRId64 " %s, which ffk does not compute",
                              config->name, key, layer->index, row->meaning);
    }
    return FFK_OK;
}

static ffk_status check_method(const ffk_model_config *config) {
    const char *method = config->method;
    for (size_t i = 0; i < FFK_COUNT(plain_methods) && method; i++)
        if (strcmp(plain_methods[i], method) == 0)
            return FFK_OK;
    if (method)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: the quant_method \"%s\" may change even float weights as the model "
                          "runs, and ffk does not compute it",
                          config->name, method);
    return FFK_OK;
}

ffk_status ffk_obstacles_check_family(const ffk_checkpoint *checkpoint, ffk_activation activation) {
    const ffk_model_config *config = &checkpoint->config;
    const ffk_family *family = config->family;
    if (family && family->obstacle)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s: %s %s, which ffk does not compute",
                          config->name, config->model_type, family->obstacle);
    if (ffk_family_clamps(family) && activation != FFK_ACTIVATION_DEFAULT &&
        activation != FFK_ACTIVATION_SILU_CLAMPED)
        return FFK_REFUSE(
            FFK_ERROR_UNSUPPORTED,
            "%s: %s clamps gate and up at swiglu_limit, which ffk does not compute with %s",
            config->name, config->model_type, ffk_activation_name(activation));
    const char *needed = !family        ? NULL
                         : config->gguf ? family->gguf.must_state
                                        : family->must_state;
    if (needed && !ffk_json_member(config->model, needed))
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s does not state %s, and ffk does not compute the default of %s",
                          config->name, needed, config->model_type);
    return FFK_OK;
}

ffk_status ffk_obstacles_check(const ffk_stored_layer *layer, const ffk_load_options *options) {
    const ffk_checkpoint *checkpoint = layer->checkpoint;
    const ffk_family *family = checkpoint->config.family;
    if (checkpoint->rotated)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: " ROTATION_FILE " says that the weights are rotated, and ffk does "
                          "not rotate their inputs",
                          checkpoint->path);
    FFK_PASS(ffk_adapter_check(layer, options->norm));
    FFK_PASS(check_method(&checkpoint->config));
    FFK_PASS(check_scope(layer, EVERY_FFN));
    const bool silu =
        options->activation == FFK_ACTIVATION_SILU_CLAMPED || ffk_family_clamps(family);
    const bool swiglu = !silu && (options->activation == FFK_ACTIVATION_SWIGLU_CLAMPED ||
                                  (family && family->activation == FFK_ACTIVATION_SWIGLU_CLAMPED));
    if (!swiglu && !(silu && !checkpoint->config.gguf))
        FFK_PASS(check_scope(layer, CLAMP));
    if (!swiglu)
        FFK_PASS(check_scope(layer, SLOPE));
    if (!(silu && checkpoint->config.gguf))
        FFK_PASS(check_scope(layer, GGUF_CLAMP));
    return layer->experts == 0 ? check_scope(layer, DENSE_LAYERS) : FFK_OK;
}

ffk_status ffk_obstacles_check_routing(const ffk_stored_layer *layer) {
    return check_scope(layer, ROUTING);
}
