#include "checkpoint/model/config.h"

#include "checkpoint/bounds.h"
#include "checkpoint/files/file.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    ffk_activation activation;
} activations[] = {
    {"silu", FFK_ACTIVATION_SILU},
    {"swish", FFK_ACTIVATION_SILU},
    {"gelu", FFK_ACTIVATION_GELU_ERF},
    {"gelu_python", FFK_ACTIVATION_GELU_ERF},
    {"gelu_new", FFK_ACTIVATION_GELU_TANH},
    {"gelu_fast", FFK_ACTIVATION_GELU_TANH},
    {"gelu_accurate", FFK_ACTIVATION_GELU_TANH},
    {"gelu_pytorch_tanh", FFK_ACTIVATION_GELU_TANH},
    {"relu", FFK_ACTIVATION_RELU},
    {"relu2", FFK_ACTIVATION_RELU_SQUARED},
    {"linear", FFK_ACTIVATION_IDENTITY},
    /* T5's feed_forward_proj. */
    {"gated-gelu", FFK_ACTIVATION_GELU_TANH},
    {"gated-gelu_new", FFK_ACTIVATION_GELU_TANH},
    {"gated-silu", FFK_ACTIVATION_SILU},
    {"gated-relu", FFK_ACTIVATION_RELU},
};

/* Leaves `object` as it is if there is no such member. */
static ffk_status find_object(const ffk_model_config *config, const json_t *parent, const char *key,
                              const json_t **object) {
    const json_t *value = ffk_json_member(parent, key);
    if (value && !json_is_object(value))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: %s must be an object", config->name, key);
    if (value)
        *object = value;
    return FFK_OK;
}

static void find_family(ffk_model_config *config) {
    config->family = ffk_family_named(config->model_type, config->gguf);
    if (config->family)
        config->moe = config->gguf ? config->family->gguf.moe : config->family->moe;
}

/* ModelOpt's older settings name no method, and may lie one level down. */
static void find_method(ffk_model_config *config, const char *implied) {
    const json_t *inner = json_object_get(config->quantization, "quantization");
    if (ffk_json_member(inner, "quant_algo"))
        config->quantization = inner;
    if (ffk_json_member(config->quantization, "quant_algo"))
        implied = "modelopt";
    config->method = ffk_json_text(config->quantization, "quant_method", implied);
}

ffk_status ffk_model_config_look_beside(ffk_model_config *config, const char *folder) {
    static const struct {
        const char *name, *method;
    } files[] = {{"hf_quant_config.json", "modelopt"},
                 {"quantize_config.json", "gptq"},
                 {"quant_config.json", "awq"}};
    for (size_t i = 0; i < FFK_COUNT(files) && !config->method; i++) {
        char path[PATH_MAX];
        FFK_PASS(ffk_path_join(folder, files[i].name, path));
        if (!ffk_path_exists(path))
            continue;
        FFK_PASS(ffk_json_parse_file(path, FFK_MAX_CONFIG_BYTES, &config->beside));
        config->quantization = config->beside;
        find_method(config, files[i].method);
    }
    return FFK_OK;
}

ffk_status ffk_model_config_parse(const char *name, const char *text, size_t bytes,
                                  ffk_model_config *config) {
    config->name = strdup(name);
    if (!config->name)
        return FFK_REFUSE_MEMORY(name);
    FFK_PASS(ffk_json_parse_document(name, text, bytes, FFK_MAX_CONFIG_BYTES, &config->root,
                                     &config->texts));
    const json_t *root = config->root;
    config->model = root;
    FFK_PASS(find_object(config, root, "text_config", &config->model));
    /* The last one found counts. Early compressed-tensors releases wrote the first. */
    FFK_PASS(find_object(config, root, "compression_config", &config->quantization));
    FFK_PASS(find_object(config, config->model, "quantization_config", &config->quantization));
    FFK_PASS(find_object(config, root, "quantization_config", &config->quantization));
    find_method(config, NULL);

    config->model_type =
        ffk_json_text(config->model, "model_type", ffk_json_text(root, "model_type", NULL));
    find_family(config);
    return FFK_OK;
}

ffk_status ffk_model_config_from_gguf(const char *name, json_t *keys, ffk_model_config *config) {
    *config = (ffk_model_config){.name = strdup(name),
                                 .gguf = true,
                                 .root = json_incref(keys),
                                 .stripped = json_object(),
                                 .model_type = ffk_json_text(keys, "general.architecture", NULL)};
    if (!config->name || !config->stripped)
        return FFK_REFUSE_MEMORY(name);
    config->model = config->stripped;
    if (!config->model_type)
        return FFK_OK;
    find_family(config);
    const size_t prefix = strlen(config->model_type);
    const char *key;
    json_t *value;
    json_object_foreach(keys, key, value) {
        if (strncmp(key, config->model_type, prefix) == 0 && key[prefix] == '.' &&
            json_object_set_nocheck(config->stripped, key + prefix + 1, value) != 0)
            return FFK_REFUSE_MEMORY(name);
    }
    return FFK_OK;
}

void ffk_model_config_free(ffk_model_config *config) {
    json_decref(config->root);
    json_decref(config->stripped);
    json_decref(config->beside);
    json_decref(config->watched);
    free(config->texts.saved);
    free(config->texts.strict);
    free(config->name);
}

const char *ffk_model_config_key(const ffk_model_config *config, const char *const *keys) {
    for (const char *const *key = keys; *key; key++)
        if (ffk_json_member(config->model, *key))
            return *key;
    return keys[0];
}

/* NULL if the config names none. */
static const char *activation_name(const ffk_model_config *config) {
    static const char *const any[] = {"hidden_activation", "hidden_act"};
    const char *const *keys = config->family ? config->family->activation_keys : any;
    if (config->gguf)
        return NULL;
    const char *name = ffk_json_text(config->model, ffk_or(keys[0], "hidden_act"), NULL);
    if (name || !keys[1])
        return name;
    name = ffk_json_text(config->model, keys[1], NULL);
    /* The first Gemma configs say "gelu", but the models were trained with the tanh form. */
    const bool gemma = config->family && strcmp(keys[1], "hidden_act") == 0;
    return gemma && name && strcmp(name, "gelu") == 0 ? NULL : name;
}

ffk_activation ffk_model_config_activation(const ffk_model_config *config, bool *assumed) {
    *assumed = false;
    if ((config->model_type || config->gguf) && !config->family)
        return FFK_ACTIVATION_DEFAULT;
    if (config->gguf && config->family->gguf.activation != FFK_ACTIVATION_DEFAULT)
        return config->family->gguf.activation;
    const char *name = activation_name(config);
    if (!name) {
        *assumed = !config->family;
        return config->family ? ffk_family_activation(config->family) : FFK_ACTIVATION_SILU;
    }
    ffk_activation named = FFK_ACTIVATION_DEFAULT;
    for (size_t i = 0; i < FFK_COUNT(activations); i++)
        if (strcmp(activations[i].name, name) == 0)
            named = activations[i].activation;
    if (!ffk_family_clamps(config->family))
        return named;
    return named == FFK_ACTIVATION_SILU ? FFK_ACTIVATION_SILU_CLAMPED : FFK_ACTIVATION_DEFAULT;
}

ffk_status ffk_model_config_refuse_activation(const ffk_model_config *config) {
    if (config->gguf && !config->model_type)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s has no general.architecture; name the activation to load the FFN",
                          config->name);
    if (config->model_type && !config->family)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: the architecture \"%s\" is unknown; if its FFN is "
                          "down(act(gate(x)) * up(x)), name the activation to load it",
                          config->name, config->model_type);
    return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                      "%s: the activation \"%s\" is unknown; name another to load the FFN",
                      config->name, activation_name(config));
}

ffk_status ffk_model_config_number(const ffk_model_config *config, const char *key, double absent,
                                   float *number) {
    /* Null is not absent here: it may have been NaN. */
    const json_t *value = json_object_get(config->model, key);
    const double stated = value ? json_number_value(value) : absent;
    if (!(stated >= FLT_MIN && stated <= FLT_MAX))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: %s must be a positive, finite number",
                          config->name, key);
    *number = (float)stated;
    return FFK_OK;
}

ffk_status ffk_model_config_silu_limit(const ffk_model_config *config, int64_t layer,
                                       bool is_expert, float *limit) {
    if (!config->gguf)
        return ffk_model_config_number(config, "swiglu_limit", 10, limit);
    static const char *const keys[] = {"swiglu_clamp_shexp", "swiglu_clamp_exp", NULL};
    const char *key = ffk_model_config_key(config, keys + is_expert);
    const json_t *value = ffk_json_for_layer(json_object_get(config->model, key), layer);
    const double stated = json_number_value(value);
    if ((value && !json_is_number(value)) || stated < 0 || stated > FLT_MAX)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: %s must give layer %" PRId64 " a finite limit, or 0", config->name,
                          key, layer);
    /* As llama.cpp has it. */
    *limit = stated > 1e-6 ? (float)stated : INFINITY;
    return FFK_OK;
}

ffk_status ffk_model_config_norm(const ffk_model_config *config, ffk_rms_norm *norm) {
    const ffk_family *family = config->family;
    const char *const gguf_keys[] = {"attention.layer_norm_rms_epsilon", family->gguf.epsilon_key,
                                     NULL};
    const char *key = config->gguf ? ffk_model_config_key(config, gguf_keys)
                                   : ffk_or(family->epsilon_key, "rms_norm_eps");
    norm->weight_offset = !config->gguf && family->norm_kind == FFK_NORM_RMS_PLUS_ONE ? 1.0F : 0.0F;
    return ffk_model_config_number(config, key, family->epsilon > 0 ? family->epsilon : 1e-6,
                                   &norm->epsilon);
}

int64_t ffk_model_config_experts(const ffk_model_config *config, int64_t layer, const char **key) {
    static const char *const keys[] = {"num_local_experts", "num_experts",  "n_routed_experts",
                                       "moe_num_experts",   "expert_count", NULL};
    *key = ffk_model_config_key(config, keys);
    return ffk_json_count(ffk_json_for_layer(json_object_get(config->model, *key), layer));
}

static ffk_status check_width(const ffk_model_config *config, const char *tensor, const char *key,
                              int64_t found) {
    const int64_t stated = ffk_json_count(json_object_get(config->model, key));
    if (stated != 0 && stated != found)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: %s is %" PRId64 ", but in tensor \"%s\" it is %" PRId64,
                          config->name, key, stated, tensor, found);
    return FFK_OK;
}

ffk_status ffk_model_config_check_widths(const ffk_model_config *config, const char *tensor,
                                         bool is_expert, int64_t hidden, int64_t intermediate) {
    const ffk_family *family = config->family;
    if (!family)
        return FFK_OK;
    const char *hidden_key = ffk_or(family->hidden_key, "hidden_size");
    const char *width_key = ffk_or(family->width_key, "intermediate_size");
    if (is_expert)
        width_key = ffk_or(config->moe ? config->moe->width_key : NULL, "moe_intermediate_size");
    if (config->gguf) {
        hidden_key = "embedding_length";
        width_key = is_expert ? "expert_feed_forward_length" : "feed_forward_length";
    }
    if (is_expert && ffk_json_count(json_object_get(config->model, "moe_latent_size")) > 0)
        hidden_key = "moe_latent_size";
    FFK_PASS(check_width(config, tensor, hidden_key, hidden));
    return check_width(config, tensor, width_key, intermediate);
}
