#include "checkpoint/model/routing.h"

#include <string.h>

/* A format's names for the settings and the tensors. */
typedef struct vocabulary {
    const char *top_k, *renormalize, *scale, *groups, *top_groups, *shared_count;
    const char *router, *shared_gate;
    const char *bias; /* After the prefix of the block, or in GGUF of the layer. */
} vocabulary;

static const vocabulary hugging_face = {.top_k = "num_experts_per_tok",
                                        .renormalize = "norm_topk_prob",
                                        .scale = "routed_scaling_factor",
                                        .groups = "n_group",
                                        .top_groups = "topk_group",
                                        .shared_count = "n_shared_experts",
                                        .router = "gate",
                                        .shared_gate = "shared_expert_gate",
                                        .bias = "gate.e_score_correction_bias"};

static const vocabulary gguf = {.top_k = "expert_used_count",
                                .renormalize = "expert_weights_norm",
                                .scale = "expert_weights_scale",
                                .groups = "expert_group_count",
                                .top_groups = "expert_group_used_count",
                                .shared_count = "expert_shared_count",
                                .router = "gate_inp",
                                .shared_gate = "gate_inp_shexp",
                                .bias = "exp_probs_b.bias"};

static const vocabulary *words_of(const ffk_model_config *config) {
    return config->gguf ? &gguf : &hugging_face;
}

/* ---- Settings -------------------------------------------------------------------------------- */
/* These leave `value` as it is if the config is silent. */

static ffk_status read_count(const ffk_model_config *config, const char *key, int32_t *value) {
    const json_t *stated = ffk_json_member(config->model, key);
    const bool zero = json_is_number(stated) && json_number_value(stated) == 0;
    if (stated && !zero && ffk_json_count(stated) == 0)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: %s must be a whole number from 0 to 2^30",
                          config->name, key);
    if (stated)
        *value = (int32_t)ffk_json_count(stated);
    return FFK_OK;
}

static ffk_status read_renormalize(const ffk_model_config *config, bool *value) {
    const char *key = words_of(config)->renormalize;
    const json_t *stated = ffk_json_member(config->model, key);
    if (stated && !json_is_boolean(stated))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: %s must be true or false", config->name, key);
    if (stated)
        *value = json_is_true(stated);
    return FFK_OK;
}

static ffk_status refuse_setting(const ffk_model_config *config, const char *key,
                                 const char *value) {
    return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                      "%s: ffk cannot route as the %s \"%s\" does in %s, so load the experts "
                      "without the router",
                      config->name, key, value, config->model_type);
}

static ffk_status expect_text(const ffk_model_config *config, const char *key, const char *usual) {
    const char *stated = ffk_json_text(config->model, key, usual);
    return strcmp(stated, usual) == 0 ? FFK_OK : refuse_setting(config, key, stated);
}

/* ---- Families -------------------------------------------------------------------------------- */
/* Each changes a rule that starts as a softmax without renormalising. Where a config is silent,
 * they do what transformers or llama.cpp does. */

typedef ffk_status reader(const ffk_model_config *config, ffk_stored_routing *routing);

static ffk_status read_mixtral(const ffk_model_config *config, ffk_stored_routing *routing) {
    (void)config;
    routing->rule.renormalize = true;
    return FFK_OK;
}

static ffk_status read_qwen(const ffk_model_config *config, ffk_stored_routing *routing) {
    return config->gguf ? FFK_OK : read_renormalize(config, &routing->rule.renormalize);
}

static ffk_status read_deepseek(const ffk_model_config *config, int32_t shared_count,
                                ffk_stored_routing *routing) {
    const vocabulary *words = words_of(config);
    ffk_routing *rule = &routing->rule;
    FFK_PASS(read_renormalize(config, &rule->renormalize));
    FFK_PASS(ffk_model_config_number(config, words->scale, rule->scale, &rule->scale));
    FFK_PASS(read_count(config, words->groups, &rule->groups));
    FFK_PASS(read_count(config, words->top_groups, &rule->top_groups));
    if (rule->groups <= 1 || rule->top_groups == rule->groups)
        rule->groups = rule->top_groups = 0;
    FFK_PASS(read_count(config, words->shared_count, &shared_count));
    routing->needs_shared = shared_count > 0;
    return FFK_OK;
}

/* With groups it ranks them by their best expert alone, which ffk_routing cannot say. Its authors'
 * code and transformers disagree on what norm_topk_prob does. */
static ffk_status read_deepseek_v2(const ffk_model_config *config, ffk_stored_routing *routing) {
    FFK_PASS(expect_text(config, "scoring_func", "softmax"));
    FFK_PASS(expect_text(config, "topk_method", "greedy"));
    FFK_PASS(read_deepseek(config, 2, routing));
    routing->rule.groups = routing->rule.top_groups = 0;
    return routing->rule.renormalize ? refuse_setting(config, hugging_face.renormalize, "true")
                                     : FFK_OK;
}

static ffk_status read_deepseek_v3(const ffk_model_config *config, ffk_stored_routing *routing) {
    FFK_PASS(expect_text(config, "scoring_func", "sigmoid"));
    FFK_PASS(expect_text(config, "topk_method", "noaux_tc"));
    routing->rule = (ffk_routing){FFK_SIZED(ffk_routing),
                                  .scoring = FFK_SCORING_SIGMOID,
                                  .renormalize = true,
                                  .scale = 2.5F,
                                  .groups = 8,
                                  .top_groups = 4};
    return read_deepseek(config, 1, routing);
}

/* Both versions have one architecture in GGUF. */
static ffk_status read_deepseek_gguf(const ffk_model_config *config, ffk_stored_routing *routing) {
    enum {
        SOFTMAX = 1,
        SIGMOID = 2
    };
    int32_t function = SOFTMAX;
    FFK_PASS(read_count(config, "expert_gating_func", &function));
    if (function > SIGMOID)
        return refuse_setting(config, "expert_gating_func", "above 2");
    routing->rule.scoring = function == SIGMOID ? FFK_SCORING_SIGMOID : FFK_SCORING_SOFTMAX;
    FFK_PASS(read_deepseek(config, 0, routing));
    return function != SIGMOID && routing->rule.groups > 0
               ? refuse_setting(config, gguf.groups, "above 1, with a softmax")
               : FFK_OK;
}

static const struct family {
    const char *model_type;
    reader *read;
    bool gguf, shared_gate;
} families[] = {
    {"mixtral", read_mixtral, false, false},
    {"qwen2_moe", read_qwen, false, true},
    {"qwen3_moe", read_qwen, false, false},
    {"deepseek_v2", read_deepseek_v2, false, false},
    {"deepseek_v3", read_deepseek_v3, false, false},
    {"gpt_oss", read_mixtral, false, false},
    {"llama", read_mixtral, true, false},
    {"mistral3", read_mixtral, true, false},
    {"qwen2moe", read_qwen, true, true},
    {"qwen3moe", read_mixtral, true, false},
    {"qwen3vlmoe", read_mixtral, true, false},
    {"deepseek2", read_deepseek_gguf, true, false},
    {"gpt-oss", read_mixtral, true, false},
};

static const struct family *find_family(const ffk_model_config *config) {
    for (size_t i = 0; i < sizeof families / sizeof *families && config->model_type; i++)
        if (families[i].gguf == config->gguf &&
            strcmp(families[i].model_type, config->model_type) == 0)
            return &families[i];
    return NULL;
}

/* ---- A layer --------------------------------------------------------------------------------- */

int64_t ffk_routing_stated_top_k(const ffk_model_config *config) {
    return ffk_json_count(json_object_get(config->model, words_of(config)->top_k));
}

ffk_status ffk_routing_need_top_k(const ffk_stored_layer *layer, int32_t top_k) {
    if (top_k == 0)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s has no %s to say how many experts a token takes; set options.top_k",
                          layer->checkpoint->path, words_of(&layer->checkpoint->config)->top_k);
    return FFK_OK;
}

static ffk_status check_groups(const ffk_stored_layer *layer, int32_t top_k,
                               const ffk_routing *rule) {
    const ffk_model_config *config = &layer->checkpoint->config;
    if (rule->groups == 0)
        return FFK_OK;
    const int32_t run = layer->experts / rule->groups;
    if (run < 2 || run * rule->groups != layer->experts || rule->top_groups > rule->groups ||
        rule->top_groups * run < top_k)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: %s is %d and %s is %d, but the %d experts need equal groups of at "
                          "least 2, and the chosen groups must hold a token's %d",
                          config->name, words_of(config)->groups, rule->groups,
                          words_of(config)->top_groups, rule->top_groups, layer->experts, top_k);
    return FFK_OK;
}

static ffk_status check_shape(const ffk_stored_weight *weight, int64_t rows, int64_t inputs) {
    if (weight->rows != rows || weight->cols != inputs)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight->tensor,
                                 "is %s, but the layer's experts make it [%" PRId64 ", %" PRId64
                                 "]",
                                 ffk_tensor_describe(weight->tensor).text, rows, inputs);
    return FFK_OK;
}

static ffk_status find_router(const ffk_stored_layer *layer, int64_t inputs,
                              ffk_stored_routing *routing) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const vocabulary *words = words_of(config);
    const bool gpt_oss = ffk_model_config_is(config, FFK_FAMILY_GPT_OSS);
    FFK_PASS(ffk_layer_module(layer, gpt_oss && !config->gguf ? "router" : words->router, gpt_oss,
                              &routing->router));
    FFK_PASS(check_shape(&routing->router, layer->experts, inputs));

    const ffk_tensor_name bias = ffk_layer_name(layer, !config->gguf, words->bias);
    if (routing->rule.scoring == FFK_SCORING_SIGMOID)
        return ffk_layer_vector(layer, bias.text, layer->experts, "experts", &routing->bias);
    /* It would mean that the file leaves its scoring to a reader that knows the model. */
    if (ffk_tensor_find(layer->checkpoint, "%s", bias.text))
        return refuse_setting(config, "tensor", bias.text);
    return FFK_OK;
}

/* llama.cpp keeps it as a vector. */
static ffk_status find_shared_gate(const ffk_stored_layer *layer, int64_t inputs,
                                   ffk_stored_weight *gate) {
    const char *module = words_of(&layer->checkpoint->config)->shared_gate;
    const ffk_stored_tensor *tensor =
        ffk_tensor_find(layer->checkpoint, "%s.weight", ffk_layer_name(layer, true, module).text);
    if (!tensor || tensor->rank != 1) {
        FFK_PASS(ffk_layer_module(layer, module, false, gate));
        return check_shape(gate, 1, inputs);
    }
    FFK_PASS(ffk_layer_vector(layer, tensor->name, inputs, "inputs", &tensor));
    *gate = ffk_weight_of_matrix(tensor, FFK_NOT_STACKED, 1, inputs);
    return FFK_OK;
}

ffk_status ffk_routing_resolve(const ffk_stored_layer *layer, int32_t top_k, int64_t inputs,
                               ffk_stored_routing *routing) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const struct family *family = find_family(config);
    if (!family)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: routing layer %" PRId64 " needs an architecture that ffk knows to "
                          "have experts, and that is %s; experts still load without the router",
                          layer->checkpoint->path, layer->index,
                          config->model_type ? config->model_type : "not stated");
    *routing = (ffk_stored_routing){.rule = {FFK_SIZED(ffk_routing), .scale = 1},
                                    .needs_shared = family->shared_gate};
    FFK_PASS(ffk_routing_need_top_k(layer, top_k));
    FFK_PASS(family->read(config, routing));
    FFK_PASS(check_groups(layer, top_k, &routing->rule));
    FFK_PASS(find_router(layer, inputs, routing));
    return family->shared_gate ? find_shared_gate(layer, inputs, &routing->shared_gate) : FFK_OK;
}
