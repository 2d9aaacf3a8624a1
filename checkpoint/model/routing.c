#include "checkpoint/model/routing.h"

#include "checkpoint/model/obstacles.h"

/* A format's names for each setting. The first is the usual one, and each list ends in NULL. */
typedef struct vocabulary {
    const char *top_k[6], *scoring[5], *renormalize[4], *scale[6], *groups[3], *top_groups[2];
    const char *shared_count[4], *bias_switch[3];
} vocabulary;

static const vocabulary hugging_face = {
    .top_k = {"num_experts_per_tok", "num_experts_per_token", "moe_topk", "moe_k", "top_k_experts"},
    .scoring = {"scoring_func", "score_func", "score_function", "moe_router_activation_func"},
    .renormalize = {"norm_topk_prob", "moe_renormalize", "route_norm"},
    .scale = {"routed_scaling_factor", "moe_routed_scaling_factor", "moe_router_scaling_factor",
              "router_scaling_factor", "route_scale"},
    .groups = {"n_group", "num_expert_group"},
    .top_groups = {"topk_group"},
    .shared_count = {"n_shared_experts", "num_shared_experts", "moe_num_shared_experts"},
    .bias_switch = {"use_expert_bias", "use_routing_bias"}};

static const vocabulary gguf = {.top_k = {"expert_used_count"},
                                .scoring = {"expert_gating_func"},
                                .renormalize = {"expert_weights_norm"},
                                .scale = {"expert_weights_scale"},
                                .groups = {"expert_group_count"},
                                .top_groups = {"expert_group_used_count"},
                                .shared_count = {"expert_shared_count"},
                                .bias_switch = {FFK_NO_KEY}};

static const vocabulary *words_of(const ffk_model_config *config) {
    return config->gguf ? &gguf : &hugging_face;
}

/* The name under which the layer's config has a setting. */
#define KEY(layer, setting)                                                                        \
    ffk_model_config_key(&(layer)->checkpoint->config,                                             \
                         words_of(&(layer)->checkpoint->config)->setting)

/* ---- Settings -------------------------------------------------------------------------------- */

/* NULL if the config is silent. llama.cpp saves 0 for a key that it has not read. */
static const json_t *stated_value(const ffk_stored_layer *layer, const char *key, bool heeded) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const json_t *value = ffk_json_for_layer(ffk_json_member(config->model, key), layer->index);
    const bool zero =
        json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0);
    return config->gguf && !heeded && zero ? NULL : value;
}

static bool heeds(const ffk_stored_layer *layer, ffk_heeded setting) {
    return layer->checkpoint->config.moe->heeds & setting;
}

static ffk_status refuse_setting(const ffk_stored_layer *layer, const char *key) {
    const ffk_model_config *config = &layer->checkpoint->config;
    char value[64] = "";
    json_dumpb(json_object_get(config->model, key), value, sizeof value - 1, JSON_ENCODE_ANY);
    return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                      "%s: ffk cannot route as the %s %s does in %s, so load the experts without "
                      "the router",
                      config->name, key, value, config->model_type);
}

/* The next three leave `value` as it is if the config is silent. A flag or a scale that the family
 * does not heed is refused unless it has that value. */

static ffk_status read_count(const ffk_stored_layer *layer, const char *key, int32_t *value) {
    const json_t *stated = stated_value(layer, key, true);
    const bool zero = json_is_number(stated) && json_number_value(stated) == 0;
    if (stated && !zero && ffk_json_count(stated) == 0)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: %s must be a whole number from 0 to 2^30",
                          layer->checkpoint->config.name, key);
    if (stated)
        *value = (int32_t)ffk_json_count(stated);
    return FFK_OK;
}

static ffk_status read_flag(const ffk_stored_layer *layer, const char *key, bool heeded,
                            bool *value) {
    const json_t *stated = stated_value(layer, key, heeded);
    if (!stated)
        return FFK_OK;
    if (!json_is_boolean(stated))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: %s must be true or false",
                          layer->checkpoint->config.name, key);
    if (!heeded && json_is_true(stated) != *value)
        return refuse_setting(layer, key);
    *value = json_is_true(stated);
    return FFK_OK;
}

static ffk_status read_scale(const ffk_stored_layer *layer, float *value) {
    const char *key = KEY(layer, scale);
    const json_t *stated = stated_value(layer, key, false);
    /* To llama.cpp a scale of 0 is none, also where it reads the key. */
    if (!stated && ffk_json_member(layer->checkpoint->config.model, key))
        return FFK_OK;
    if (heeds(layer, FFK_HEEDS_SCALE))
        return ffk_model_config_number(&layer->checkpoint->config, key, *value, value);
    return stated && json_number_value(stated) != *value ? refuse_setting(layer, key) : FFK_OK;
}

static ffk_status expect_text(const ffk_stored_layer *layer, const char *key, const char *usual) {
    const char *stated = ffk_json_text(layer->checkpoint->config.model, key, usual);
    return strcmp(stated, usual) == 0 ? FFK_OK : refuse_setting(layer, key);
}

/* The files of GLM-4.7-Flash lack the key, and llama.cpp knows them by these sizes. */
static bool is_glm_flash(const ffk_model_config *config) {
    const int64_t layers = ffk_json_count(json_object_get(config->model, "block_count"));
    return (layers == 47 || layers == 48) &&
           ffk_json_count(json_object_get(config->model, "vocab_size")) == 154880;
}

static ffk_status read_gguf_scoring(const ffk_stored_layer *layer, ffk_routing *rule) {
    enum {
        UNSTATED,
        SOFTMAX,
        SIGMOID,
        SQRT_SOFTPLUS = 4
    };
    const bool heeded = heeds(layer, FFK_HEEDS_SCORING);
    const int32_t usual = rule->scoring == FFK_SCORING_SIGMOID ? SIGMOID : SOFTMAX;
    int32_t function = UNSTATED;
    FFK_PASS(read_count(layer, gguf.scoring[0], &function));
    if (function == UNSTATED)
        function = heeded && is_glm_flash(&layer->checkpoint->config) ? SIGMOID : usual;
    if ((function > SIGMOID && function != SQRT_SOFTPLUS) || (!heeded && function != usual))
        return refuse_setting(layer, gguf.scoring[0]);
    rule->scoring = function == SOFTMAX   ? FFK_SCORING_SOFTMAX
                    : function == SIGMOID ? FFK_SCORING_SIGMOID
                                          : FFK_SCORING_SQRT_SOFTPLUS;
    return FFK_OK;
}

static ffk_status read_scoring(const ffk_stored_layer *layer, ffk_routing *rule, bool *biased) {
    static const char *const names[] = {[FFK_SCORING_SOFTMAX] = "softmax",
                                        [FFK_SCORING_SIGMOID] = "sigmoid",
                                        [FFK_SCORING_SQRT_SOFTPLUS] = "sqrtsoftplus"};
    if (!layer->checkpoint->config.gguf) {
        FFK_PASS(expect_text(layer, KEY(layer, scoring), names[rule->scoring]));
        FFK_PASS(expect_text(layer, "topk_method", *biased ? "noaux_tc" : "greedy"));
        return read_flag(layer, KEY(layer, bias_switch), heeds(layer, FFK_HEEDS_BIAS_SWITCH),
                         biased);
    }
    FFK_PASS(read_gguf_scoring(layer, rule));
    if (heeds(layer, FFK_HEEDS_SCORING))
        *biased = rule->scoring != FFK_SCORING_SOFTMAX;
    return FFK_OK;
}

static ffk_status read_groups(const ffk_stored_layer *layer, ffk_routing *rule) {
    FFK_PASS(read_count(layer, KEY(layer, groups), &rule->groups));
    FFK_PASS(read_count(layer, KEY(layer, top_groups), &rule->top_groups));
    if (rule->groups <= 1 || rule->top_groups == rule->groups || heeds(layer, FFK_IGNORES_GROUPS))
        rule->groups = rule->top_groups = 0;
    const bool version_2 =
        heeds(layer, FFK_RANKS_AS_DEEPSEEK_V2) && rule->scoring == FFK_SCORING_SOFTMAX;
    if (rule->groups > 0 && (version_2 || !heeds(layer, FFK_HEEDS_GROUPS)))
        return refuse_setting(layer, KEY(layer, groups));
    return FFK_OK;
}

static ffk_status read_shared(const ffk_stored_layer *layer, ffk_stored_routing *routing) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const bool usual = config->moe->has_shared;
    /* Granite's GGUF files announce their shared expert only by its width. */
    const json_t *width = json_object_get(config->model, "expert_shared_feed_forward_length");
    int32_t count = usual || (heeds(layer, FFK_HEEDS_SHARED_COUNT) && ffk_json_count(width) > 0);
    FFK_PASS(read_count(layer, KEY(layer, shared_count), &count));
    routing->allows_shared = usual || heeds(layer, FFK_HEEDS_SHARED_COUNT);
    routing->needs_shared = heeds(layer, FFK_HEEDS_SHARED_COUNT) ? count > 0 : usual;
    return count > 0 && !routing->allows_shared ? refuse_setting(layer, KEY(layer, shared_count))
                                                : FFK_OK;
}

/* ---- A layer --------------------------------------------------------------------------------- */

int64_t ffk_routing_stated_top_k(const ffk_stored_layer *layer) {
    return ffk_json_count(stated_value(layer, KEY(layer, top_k), true));
}

ffk_status ffk_routing_need_top_k(const ffk_stored_layer *layer, int32_t top_k) {
    if (top_k == 0)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s has no %s to say how many experts a token takes; set options.top_k",
                          layer->checkpoint->path, KEY(layer, top_k));
    return FFK_OK;
}

static ffk_status check_count(const ffk_stored_layer *layer) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *key = NULL;
    const int64_t stated = ffk_model_config_experts(config, layer->index, &key);
    if (stated != 0 && stated != layer->experts)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: %s is %" PRId64 ", but layer %" PRId64 " has %d experts",
                          config->name, key, stated, layer->index, layer->experts);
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
                          config->name, KEY(layer, groups), rule->groups, KEY(layer, top_groups),
                          rule->top_groups, layer->experts, top_k);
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

/* The first of the names under which the block has a tensor, or else the first. */
static const char *choose_name(const ffk_stored_layer *layer, const char *const *names,
                               size_t count, const char *suffix) {
    for (size_t i = 0; i < count; i++)
        if (ffk_tensor_find(layer->checkpoint, "%s%s", ffk_layer_name(layer, true, names[i]).text,
                            suffix))
            return names[i];
    return names[0];
}

static ffk_status find_router(const ffk_stored_layer *layer, int64_t inputs,
                              ffk_stored_weight *router) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *const names[] = {ffk_or(config->moe->router, "gate"), "router"};
    const char *module =
        config->gguf ? "gate_inp" : choose_name(layer, names, FFK_COUNT(names), ".weight");
    FFK_PASS(ffk_layer_module(layer, module, config->family->biased, router));
    return check_shape(router, layer->experts, inputs);
}

/* Where the rule has no bias, one in the files means that they leave the scoring to a reader that
 * knows the model. */
static ffk_status find_choice_bias(const ffk_stored_layer *layer, bool biased,
                                   const ffk_stored_tensor **bias) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *const names[] = {ffk_or(config->moe->choice_bias, "gate.e_score_correction_bias"),
                                 "gate.e_score_correction_bias",
                                 "gate.moe_statics.e_score_correction_bias"};
    const ffk_tensor_name name =
        config->gguf ? ffk_layer_name(layer, false, "exp_probs_b.bias")
                     : ffk_layer_name(layer, true, choose_name(layer, names, FFK_COUNT(names), ""));
    if (biased)
        return ffk_layer_vector(layer, name.text, layer->experts, "experts", bias);
    const ffk_stored_tensor *unexpected = ffk_tensor_find(layer->checkpoint, "%s", name.text);
    if (unexpected)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, unexpected,
                                 "has no place in the routing of %s, so load the experts without "
                                 "the router",
                                 config->model_type);
    return FFK_OK;
}

/* DeepSeek-V4's first layers have one. */
static ffk_status refuse_token_table(const ffk_stored_layer *layer) {
    const char *name = layer->checkpoint->config.gguf ? "gate_tid2eid.weight" : "gate.tid2eid";
    const ffk_stored_tensor *table =
        ffk_tensor_find(layer->checkpoint, "%s", ffk_layer_name(layer, true, name).text);
    if (table)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, table,
                                 "routes layer %" PRId64
                                 " by the ids of tokens, which ffk does not "
                                 "have; its experts still load without the router",
                                 layer->index);
    return FFK_OK;
}

/* llama.cpp keeps it as a vector. */
static ffk_status find_shared_gate(const ffk_stored_layer *layer, int64_t inputs,
                                   ffk_stored_weight *gate) {
    const char *module = layer->checkpoint->config.gguf ? "gate_inp_shexp" : "shared_expert_gate";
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
    const ffk_moe_style *style = config->moe;
    if (!style)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: routing needs an architecture that ffk knows to "
                          "have experts, and that is %s; experts still load without the router",
                          layer->checkpoint->path,
                          config->model_type ? config->model_type : "not stated");
    if (style->obstacle)
        return FFK_REFUSE(
            FFK_ERROR_UNSUPPORTED,
            "%s: %s %s, which ffk does not compute; its experts still load without the router",
            layer->checkpoint->path, config->model_type, style->obstacle);
    *routing = (ffk_stored_routing){
        .rule = {FFK_SIZED(ffk_routing), .scoring = style->scoring,
                 .renormalize = style->renormalize, .scale = style->scale > 0 ? style->scale : 1,
                 .groups = style->groups, .top_groups = style->top_groups}};
    ffk_routing *rule = &routing->rule;
    bool biased = style->choice_bias != NULL;
    FFK_PASS(ffk_routing_need_top_k(layer, top_k));
    FFK_PASS(ffk_obstacles_check_routing(layer));
    FFK_PASS(refuse_token_table(layer));
    FFK_PASS(read_scoring(layer, rule, &biased));
    FFK_PASS(read_flag(layer, KEY(layer, renormalize), heeds(layer, FFK_HEEDS_RENORMALIZE),
                       &rule->renormalize));
    FFK_PASS(read_scale(layer, &rule->scale));
    FFK_PASS(read_groups(layer, rule));
    FFK_PASS(read_shared(layer, routing));
    FFK_PASS(check_count(layer));
    FFK_PASS(check_groups(layer, top_k, rule));
    FFK_PASS(find_router(layer, inputs, &routing->router));
    FFK_PASS(find_choice_bias(layer, biased, &routing->bias));
    /* DeepSeek-V4 names it as if the router added it to the logits. */
    if (routing->router.bias == routing->bias)
        routing->router.bias = NULL;
    return style->has_shared_gate ? find_shared_gate(layer, inputs, &routing->shared_gate) : FFK_OK;
}
