/* The quant_method "compressed-tensors". Absent keys take that package's defaults: 8 bits, int,
 * symmetric and not dynamic. */
#include "checkpoint/schemes/method.h"
#include "checkpoint/schemes/pattern.h"

static ffk_type stated_type(const json_t *arguments) {
    const json_t *bits = ffk_json_member(arguments, "num_bits");
    if (bits && ffk_json_count(bits) != 8)
        return FFK_TYPE_NONE;
    if (ffk_says(arguments, "type", "float"))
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

static ffk_status read_strategy(const json_t *arguments, const ffk_stored_tensor *weight,
                                ffk_scheme *scheme) {
    const char *strategy = stated_strategy(arguments);
    if (strcmp(strategy, "block") == 0)
        return ffk_read_scale_block(weight, arguments, "block_structure", scheme);
    const bool two_levels = strcmp(strategy, "tensor_group") == 0 && scheme->type == FFK_TYPE_E2M1;
    const bool grouped = strcmp(strategy, "group") == 0 || two_levels;
    const bool whole = strcmp(strategy, "tensor") == 0;
    if (!grouped && !whole && strcmp(strategy, "channel") != 0)
        return ffk_refuse_scheme(weight, "strategy", strategy);
    if (scheme->type == FFK_TYPE_E2M1)
        scheme->scale_type = two_levels ? FFK_TYPE_E4M3 : FFK_TYPE_UE8M0;
    scheme->global = two_levels ? FFK_GLOBAL_DIVIDES : FFK_GLOBAL_NONE;
    scheme->block_rows = whole ? FFK_WHOLE : 1;
    scheme->block_cols =
        grouped ? ffk_json_count(json_object_get(arguments, "group_size")) : FFK_WHOLE;
    if (scheme->block_cols == 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "has the strategy \"%s\" without a positive group_size", strategy);
    return FFK_OK;
}

static ffk_status read_bytes(const ffk_scheme_request *request, const json_t *arguments,
                             ffk_scheme *scheme) {
    const ffk_stored_tensor *weight = request->weight;
    scheme->type = stated_type(arguments);
    if (scheme->type == FFK_TYPE_NONE || scheme->type != weight->dtype.type)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, weight,
            "is %s, but its config group has another type (\"%s\") or num_bits than 8",
            weight->dtype.name, ffk_json_text(arguments, "type", "int"));
    return ffk_expect_stored(request, weight->dtype.name, NULL);
}

/* Other formats, such as "marlin-24", use the same name for another order of the codes. */
static ffk_status check_packing(const ffk_scheme_request *request, const json_t *group) {
    static const char *const known[] = {"mixed-precision", "pack-quantized", "nvfp4-pack-quantized",
                                        "mxfp4-pack-quantized"};
    const char *format =
        ffk_json_text(group, "format", ffk_json_text(request->settings, "format", known[0]));
    for (size_t i = 0; i < FFK_COUNT(known); i++)
        if (strcmp(known[i], format) == 0)
            return FFK_OK;
    return ffk_refuse_scheme(request->weight, "format", format);
}

static ffk_status read_packed(const ffk_scheme_request *request, const json_t *arguments,
                              ffk_scheme *scheme) {
    const json_t *stated = ffk_json_member(arguments, "num_bits");
    const int64_t bits = stated ? ffk_json_count(stated) : 8;
    if (ffk_says(arguments, "type", "float") && bits == 4) {
        scheme->type = FFK_TYPE_E2M1;
        return ffk_expect_stored(request, "U8", FFK_WEIGHT_PACKED);
    }
    if (bits != 4 && bits != 8)
        return ffk_refuse_scheme_key(request->weight, arguments, "num_bits");
    if (strcmp(ffk_json_text(arguments, "type", "int"), "int") != 0)
        return ffk_refuse_scheme_key(request->weight, arguments, "type");
    scheme->type = bits == 4 ? FFK_TYPE_U4 : FFK_TYPE_U8;
    scheme->has_zeros = !is_symmetric(arguments);
    scheme->zero_form = FFK_ZEROS_WORDS;
    scheme->needs_index = ffk_says(arguments, "actorder", "group") ||
                          ffk_says(arguments, "actorder", "dynamic") ||
                          json_is_true(json_object_get(arguments, "actorder"));
    return ffk_expect_stored(request, "I32", FFK_WEIGHT_PACKED);
}

static ffk_status read_weight_arguments(const ffk_scheme_request *request, const json_t *group,
                                        const json_t *arguments, ffk_scheme *scheme) {
    const ffk_stored_tensor *weight = request->weight;
    const bool packed = ffk_ends_with(weight->name, FFK_WEIGHT_PACKED);
    if (packed)
        FFK_PASS(check_packing(request, group));
    FFK_PASS(packed ? read_packed(request, arguments, scheme)
                    : read_bytes(request, arguments, scheme));
    FFK_PASS(read_strategy(arguments, weight, scheme));
    /* Zero points are packed only where each row has its own. */
    if (!is_symmetric(arguments) && !(scheme->has_zeros && scheme->block_rows == 1))
        return ffk_refuse_scheme(weight, "scheme", "asymmetric");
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
                return ffk_refuse_scheme(weight, "target pattern", target);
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

ffk_status ffk_read_compressed(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const ffk_stored_tensor *weight = request->weight;
    const json_t *group = NULL;
    FFK_PASS(choose_group(json_object_get(request->settings, "config_groups"), weight,
                          request->module, &group));
    const json_t *weights = json_object_get(group, "weights");
    if (!json_is_object(weights))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "is %s, but its config group has no \"weights\"",
                                 weight->dtype.name);
    FFK_PASS(read_weight_arguments(request, group, weights, scheme));
    const json_t *input = ffk_json_member(group, "input_activations");
    if (input)
        scheme->input = read_input_arguments(input);
    if (ffk_json_member(group, "output_activations"))
        scheme->input.obstacle = "quantised output activations";
    return FFK_OK;
}
