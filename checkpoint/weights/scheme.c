#include "checkpoint/weights/scheme.h"

#include "checkpoint/weights/pattern.h"

#include <string.h>

static bool says(const json_t *object, const char *key, const char *text) {
    return strcmp(ffk_json_text(object, key, ""), text) == 0;
}

static ffk_status refuse_setting(const ffk_stored_tensor *weight, const char *key,
                                 const char *value) {
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight,
                             "is quantised with the %s \"%s\", which ffk does not read", key,
                             value);
}

static ffk_status read_block(const ffk_stored_tensor *weight, const json_t *object, const char *key,
                             ffk_scheme *scheme) {
    const json_t *block = json_object_get(object, key);
    scheme->block_rows = ffk_json_count(json_array_get(block, 0));
    scheme->block_cols = ffk_json_count(json_array_get(block, 1));
    if (json_array_size(block) != 2 || scheme->block_rows == 0 || scheme->block_cols == 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "needs the config's %s to be two positive integers", key);
    return FFK_OK;
}

/* ---- quant_method "fp8": DeepSeek and Qwen --------------------------------------------------- */

static ffk_status read_fp8(const json_t *settings, const ffk_stored_tensor *weight,
                           ffk_scheme *scheme) {
    if (weight->dtype.type != FFK_TYPE_E4M3)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight, "is %s, but the quant_method is fp8",
                                 weight->dtype.name);
    if (ffk_json_member(settings, "weight_block_size"))
        FFK_PASS(read_block(weight, settings, "weight_block_size", scheme));
    ffk_input_scheme *input = &scheme->input;
    const char *timing = ffk_json_text(settings, "activation_scheme", "dynamic");
    input->type = FFK_TYPE_E4M3;
    input->is_static = strcmp(timing, "static") == 0;
    input->group_size = input->is_static ? 0 : scheme->block_cols;
    if (!input->is_static && strcmp(timing, "dynamic") != 0)
        input->obstacle = "an activation_scheme other than static and dynamic";
    return FFK_OK;
}

/* ---- quant_method "compressed-tensors" ------------------------------------------------------- */
/* Absent keys take that package's defaults: 8 bits, int, symmetric and not dynamic. */

static ffk_type stated_type(const json_t *arguments) {
    const json_t *bits = ffk_json_member(arguments, "num_bits");
    if (bits && ffk_json_count(bits) != 8)
        return FFK_TYPE_NONE;
    if (says(arguments, "type", "float"))
        return FFK_TYPE_E4M3;
    return strcmp(ffk_json_text(arguments, "type", "int"), "int") == 0 ? FFK_TYPE_I8
                                                                       : FFK_TYPE_NONE;
}

static bool is_symmetric(const json_t *arguments) {
    const json_t *symmetric = ffk_json_member(arguments, "symmetric");
    return !symmetric || json_is_true(symmetric);
}

static const char *stated_strategy(const json_t *arguments) {
    const double group_size = json_number_value(json_object_get(arguments, "group_size"));
    const char *implied = group_size < 0 ? "channel" : "tensor";
    return ffk_json_text(arguments, "strategy", group_size > 0 ? "group" : implied);
}

static ffk_status read_weight_arguments(const json_t *arguments, const ffk_stored_tensor *weight,
                                        ffk_scheme *scheme) {
    if (stated_type(arguments) != weight->dtype.type)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, weight,
            "is %s, but its config group has another type (\"%s\") or num_bits than 8",
            weight->dtype.name, ffk_json_text(arguments, "type", "int"));
    if (!is_symmetric(arguments))
        return refuse_setting(weight, "scheme", "asymmetric");
    const char *strategy = stated_strategy(arguments);
    if (strcmp(strategy, "block") == 0)
        return read_block(weight, arguments, "block_structure", scheme);
    const bool grouped = strcmp(strategy, "group") == 0;
    const bool whole = strcmp(strategy, "tensor") == 0;
    if (!grouped && !whole && strcmp(strategy, "channel") != 0)
        return refuse_setting(weight, "strategy", strategy);
    scheme->block_rows = whole ? FFK_WHOLE : 1;
    scheme->block_cols =
        grouped ? ffk_json_count(json_object_get(arguments, "group_size")) : FFK_WHOLE;
    if (scheme->block_cols == 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "has the strategy \"%s\" without a positive group_size", strategy);
    return FFK_OK;
}

static ffk_input_scheme read_input_arguments(const json_t *arguments) {
    const json_t *dynamic = ffk_json_member(arguments, "dynamic");
    const char *strategy = stated_strategy(arguments);
    ffk_input_scheme input = {.type = stated_type(arguments),
                              .is_static = !dynamic || json_is_false(dynamic)};
    if (strcmp(strategy, "group") == 0)
        input.group_size = ffk_json_count(json_object_get(arguments, "group_size"));
    const bool per_token = strcmp(strategy, "token") == 0 || input.group_size > 0;

    if (!json_is_object(arguments) || input.type == FFK_TYPE_NONE)
        input.obstacle = "input activations of a type other than int8 and FP8";
    else if (!is_symmetric(arguments))
        input.obstacle = "asymmetric input activations";
    else if (input.is_static && strcmp(strategy, "tensor") != 0)
        input.obstacle = "static input scales that are not per tensor";
    else if (!input.is_static && !(json_is_true(dynamic) && per_token))
        input.obstacle = "dynamic input scales that are not per token or per group";
    return input;
}

/* A module's own name beats a pattern, which beats a class. */
typedef enum claim {
    CLAIM_NONE,
    CLAIM_CLASS,
    CLAIM_PATTERN,
    CLAIM_NAME
} claim;

static ffk_status weigh_claim(const json_t *group, const ffk_stored_tensor *weight,
                              const char *module, claim *best) {
    const json_t *targets = json_object_get(group, "targets");
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (!target)
            continue;
        claim found = strcmp(target, "Linear") == 0 ? CLAIM_CLASS : CLAIM_NONE;
        if (strcmp(target, module) == 0)
            found = CLAIM_NAME;
        if (strncmp(target, "re:", 3) == 0) {
            const ffk_match match = ffk_pattern_match(target + 3, module);
            if (match == FFK_MATCH_UNSUPPORTED)
                return refuse_setting(weight, "target pattern", target);
            found = match == FFK_MATCH_YES ? CLAIM_PATTERN : CLAIM_NONE;
        }
        if (found > *best)
            *best = found;
    }
    return FFK_OK;
}

static bool same_settings(const json_t *a, const json_t *b, const char *key) {
    const json_t *left = ffk_json_member(a, key), *right = ffk_json_member(b, key);
    return left == right || json_equal(left, right);
}

/* The weight is stored quantised, so it is not among the ignored, and a sole group is its own. */
static ffk_status choose_group(json_t *groups, const ffk_stored_tensor *weight, const char *module,
                               const json_t **chosen) {
    claim best = CLAIM_NONE;
    bool tied = false;
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *group = json_object_iter_value(at);
        claim found = json_object_size(groups) == 1 ? CLAIM_NAME : CLAIM_NONE;
        if (found == CLAIM_NONE)
            FFK_PASS(weigh_claim(group, weight, module, &found));
        if (found > best) {
            best = found;
            tied = false;
            *chosen = group;
        } else if (found == best) {
            tied |= !same_settings(group, *chosen, "weights") ||
                    !same_settings(group, *chosen, "input_activations");
        }
    }
    if (best == CLAIM_NONE || tied)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight, "is a target of %s of config_groups",
                                 best == CLAIM_NONE ? "no entry" : "differing entries");
    return FFK_OK;
}

static ffk_status read_compressed(const json_t *settings, const ffk_stored_tensor *weight,
                                  const char *module, ffk_scheme *scheme) {
    const json_t *group = NULL;
    FFK_PASS(choose_group(json_object_get(settings, "config_groups"), weight, module, &group));
    const json_t *weights = json_object_get(group, "weights");
    if (!json_is_object(weights))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "is %s, but its config group has no \"weights\"",
                                 weight->dtype.name);
    FFK_PASS(read_weight_arguments(weights, weight, scheme));
    const json_t *input = ffk_json_member(group, "input_activations");
    if (input)
        scheme->input = read_input_arguments(input);
    if (ffk_json_member(group, "output_activations"))
        scheme->input.obstacle = "quantised output activations";
    return FFK_OK;
}

ffk_status ffk_scheme_read(const ffk_model_config *config, const ffk_stored_tensor *weight,
                           const char *module, ffk_scheme *scheme) {
    const json_t *settings = config->quantization;
    *scheme = (ffk_scheme){0};
    if (!settings)
        return FFK_OK;
    if (says(settings, "quant_method", "fp8"))
        return read_fp8(settings, weight, scheme);
    if (says(settings, "quant_method", "compressed-tensors"))
        return read_compressed(settings, weight, module, scheme);
    return refuse_setting(weight, "quant_method",
                          ffk_json_text(settings, "quant_method", "(none)"));
}

ffk_status ffk_scheme_check_transforms(const ffk_model_config *config,
                                       const ffk_stored_tensor *weight) {
    /* Rotations such as QuIP's and SpinQuant's, which may have to be applied to the activations. */
    if (json_object_size(json_object_get(config->quantization, "transform_config")) > 0)
        return refuse_setting(weight, "setting", "transform_config");
    return FFK_OK;
}
