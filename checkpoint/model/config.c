#include "checkpoint/model/config.h"

#include "checkpoint/bounds.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#define AFTER_ATTENTION "post_attention_layernorm"
#define BEFORE_FFN "pre_feedforward_layernorm"

/* Other models use the same tensor names for other arithmetic, so each one is listed. */
static const ffk_architecture architectures[] = {
    {"llama", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"mistral", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"mixtral", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-5},
    {"qwen2", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"qwen2_moe", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"qwen3", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"qwen3_moe", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"deepseek_v2", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"deepseek_v3", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-6},
    {"phi3", FFK_FAMILY_LLAMA, AFTER_ATTENTION, "silu", 1e-5},
    {"gemma", FFK_FAMILY_GEMMA, AFTER_ATTENTION, "gelu_pytorch_tanh", 1e-6},
    {"gemma2", FFK_FAMILY_GEMMA, BEFORE_FFN, "gelu_pytorch_tanh", 1e-6},
    {"gemma3", FFK_FAMILY_GEMMA, BEFORE_FFN, "gelu_pytorch_tanh", 1e-6},
    {"gemma3_text", FFK_FAMILY_GEMMA, BEFORE_FFN, "gelu_pytorch_tanh", 1e-6},
    {"t5", FFK_FAMILY_T5, "layer_norm", "relu", 1e-6},
    {"mt5", FFK_FAMILY_T5, "layer_norm", "gated-gelu", 1e-6},
    {"umt5", FFK_FAMILY_T5, "layer_norm", "gated-gelu", 1e-6},
    {"gpt_oss", FFK_FAMILY_GPT_OSS, AFTER_ATTENTION, NULL, 1e-5},
};

/* By general.architecture. Mistral and Mixtral are "llama", and Gemma's norms hold 1 + weight. */
static const ffk_architecture gguf_architectures[] = {
    {"llama", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"mistral3", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"smollm3", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen2", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen2moe", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen2vl", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen3", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen3moe", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen3vl", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"qwen3vlmoe", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"deepseek2", FFK_FAMILY_LLAMA, "ffn_norm", "silu", 1e-6},
    {"phi3", FFK_FAMILY_FUSED_UP, "ffn_norm", "silu", 1e-5},
    {"gemma", FFK_FAMILY_LLAMA, "ffn_norm", "gelu_pytorch_tanh", 1e-6},
    {"gemma2", FFK_FAMILY_LLAMA, "ffn_norm", "gelu_pytorch_tanh", 1e-6},
    {"gemma3", FFK_FAMILY_LLAMA, "ffn_norm", "gelu_pytorch_tanh", 1e-6},
    {"gpt-oss", FFK_FAMILY_GPT_OSS, "post_attention_norm", NULL, 1e-5},
};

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

static const ffk_architecture *find_architecture(const ffk_architecture *table, size_t count,
                                                 const char *name) {
    for (size_t i = 0; i < count && name; i++)
        if (strcmp(table[i].model_type, name) == 0)
            return &table[i];
    return NULL;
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

    config->model_type =
        ffk_json_text(config->model, "model_type", ffk_json_text(root, "model_type", NULL));
    config->architecture = find_architecture(
        architectures, sizeof architectures / sizeof *architectures, config->model_type);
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
    config->architecture = find_architecture(gguf_architectures,
                                             sizeof gguf_architectures / sizeof *gguf_architectures,
                                             config->model_type);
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
    free(config->texts.saved);
    free(config->texts.strict);
    free(config->name);
}

bool ffk_model_config_is(const ffk_model_config *config, ffk_family family) {
    return config->architecture && config->architecture->family == family;
}

/* NULL if nothing names one. */
static const char *activation_name(const ffk_model_config *config) {
    const json_t *model = config->model;
    const char *usual = config->architecture ? config->architecture->activation : NULL;
    if (config->gguf)
        return usual;
    if (ffk_model_config_is(config, FFK_FAMILY_T5))
        return ffk_json_text(model, "dense_act_fn",
                             ffk_json_text(model, "feed_forward_proj", usual));
    const char *name = ffk_json_text(model, "hidden_act", usual);
    if (ffk_model_config_is(config, FFK_FAMILY_LLAMA))
        return name;
    /* The first Gemma configs say "gelu", but the models were trained with the tanh form. */
    if (ffk_model_config_is(config, FFK_FAMILY_GEMMA) && name && strcmp(name, "gelu") == 0)
        name = usual;
    return ffk_json_text(model, "hidden_activation", name);
}

ffk_activation ffk_model_config_activation(const ffk_model_config *config, bool *assumed) {
    *assumed = false;
    if ((config->model_type || config->gguf) && !config->architecture)
        return FFK_ACTIVATION_DEFAULT;
    if (ffk_model_config_is(config, FFK_FAMILY_GPT_OSS)) /* Whose hidden_act says "silu". */
        return FFK_ACTIVATION_SWIGLU_CLAMPED;
    const char *name = activation_name(config);
    if (!name) {
        *assumed = true;
        return FFK_ACTIVATION_SILU;
    }
    for (size_t i = 0; i < sizeof activations / sizeof *activations; i++)
        if (strcmp(activations[i].name, name) == 0)
            return activations[i].activation;
    return FFK_ACTIVATION_DEFAULT;
}

ffk_status ffk_model_config_refuse_activation(const ffk_model_config *config) {
    if (config->gguf && !config->model_type)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s has no general.architecture; name the activation to load the FFN",
                          config->name);
    if (config->model_type && !config->architecture)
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

ffk_status ffk_model_config_norm(const ffk_model_config *config, ffk_rms_norm *norm) {
    const char *key =
        ffk_model_config_is(config, FFK_FAMILY_T5) ? "layer_norm_epsilon" : "rms_norm_eps";
    if (config->gguf)
        key = "attention.layer_norm_rms_epsilon";
    norm->weight_offset = ffk_model_config_is(config, FFK_FAMILY_GEMMA) ? 1.0F : 0.0F;
    return ffk_model_config_number(config, key, config->architecture->epsilon, &norm->epsilon);
}

int64_t ffk_model_config_experts(const ffk_model_config *config) {
    static const char *const keys[] = {"num_local_experts", "num_experts", "n_routed_experts",
                                       "expert_count"};
    int64_t experts = 0;
    for (size_t i = 0; i < sizeof keys / sizeof *keys && experts == 0; i++)
        experts = ffk_json_count(json_object_get(config->model, keys[i]));
    return experts;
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
    if (!config->architecture)
        return FFK_OK;
    if (config->gguf) {
        FFK_PASS(check_width(config, tensor, "embedding_length", hidden));
        return check_width(config, tensor,
                           is_expert ? "expert_feed_forward_length" : "feed_forward_length",
                           intermediate);
    }
    const bool t5 = ffk_model_config_is(config, FFK_FAMILY_T5);
    const char *key = t5 ? "d_ff" : "intermediate_size";
    if (is_expert && strcmp(config->model_type, "mixtral") != 0 &&
        !ffk_model_config_is(config, FFK_FAMILY_GPT_OSS))
        key = "moe_intermediate_size";
    FFK_PASS(check_width(config, tensor, t5 ? "d_model" : "hidden_size", hidden));
    return check_width(config, tensor, key, intermediate);
}
