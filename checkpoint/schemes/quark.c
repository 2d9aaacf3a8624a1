/* The quant_method "quark", of AMD's tool, as far as it holds FP8. */
#include "checkpoint/schemes/method.h"

#include <fnmatch.h>

static bool matches(const ffk_scheme_request *request, const char *pattern) {
    return pattern && fnmatch(pattern, request->module, FNM_NOESCAPE) == 0;
}

/* A pattern beats a class, which beats the settings of the whole model. */
static const json_t *choose_settings(const ffk_scheme_request *request) {
    json_t *by_name = json_object_get(request->settings, "layer_quant_config");
    for (void *at = json_object_iter(by_name); at; at = json_object_iter_next(by_name, at))
        if (matches(request, json_object_iter_key(at)))
            return json_object_iter_value(at);
    const json_t *by_class =
        ffk_json_member(json_object_get(request->settings, "layer_type_quant_config"), "Linear");
    return by_class ? by_class : json_object_get(request->settings, "global_quant_config");
}

/* An input is [batch, tokens, features] to Quark. */
static bool names_features(const json_t *input) {
    const double axis = json_number_value(json_object_get(input, "ch_axis"));
    return axis == -1 || axis == 2;
}

static ffk_input_scheme read_input(const json_t *input) {
    const bool dynamic = json_is_true(json_object_get(input, "is_dynamic"));
    ffk_input_scheme scheme = {.type = FFK_TYPE_E4M3, .is_static = !dynamic};
    if (dynamic && ffk_says(input, "qscheme", "per_group"))
        scheme.group_size = ffk_json_count(json_object_get(input, "group_size"));
    if (!ffk_says(input, "dtype", "fp8_e4m3"))
        scheme = (ffk_input_scheme){.obstacle = "input activations of a type other than FP8"};
    else if (scheme.group_size == 0 &&
             !ffk_says(input, "qscheme", dynamic ? "per_channel" : "per_tensor"))
        scheme.obstacle = "input scales that are dynamic per tensor, or static and finer";
    else if (dynamic && (scheme.group_size > 0) != names_features(input))
        scheme.obstacle = "input scales that span tokens (ch_axis)";
    else if (dynamic && ffk_json_member(input, "scale_format") &&
             !ffk_says(input, "scale_format", "float32"))
        scheme.obstacle = "input scales that are rounded (scale_format)";
    return scheme;
}

ffk_status ffk_check_quark(const ffk_scheme_request *request) {
    const json_t *excluded = json_object_get(request->settings, "exclude");
    for (size_t i = 0; i < json_array_size(excluded); i++)
        if (matches(request, json_string_value(json_array_get(excluded, i))))
            return FFK_OK;
    /* A list holds the stages of one rounding. */
    const json_t *weights = json_object_get(choose_settings(request), "weight");
    if (json_is_array(weights))
        weights = json_array_get(weights, 0);
    if (json_is_true(json_object_get(weights, "is_dynamic")))
        return ffk_refuse_scheme_key(request->weight, weights, "is_dynamic");
    return FFK_OK;
}

ffk_status ffk_read_quark(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const ffk_stored_tensor *weight = request->weight;
    const json_t *settings = choose_settings(request);
    const json_t *weights = json_object_get(settings, "weight");
    if (!ffk_says(weights, "dtype", "fp8_e4m3"))
        return ffk_refuse_scheme(
            weight, "Quark dtype",
            ffk_json_text(weights, "dtype", json_is_array(weights) ? "(several)" : "(none)"));
    *scheme = (ffk_scheme){.type = FFK_TYPE_E4M3, .block_rows = FFK_WHOLE, .block_cols = FFK_WHOLE};
    if (ffk_says(weights, "qscheme", "per_block"))
        FFK_PASS(ffk_read_scale_block(weight, weights, "block_size", scheme));
    else if (ffk_says(weights, "qscheme", "per_channel"))
        scheme->block_rows = 1;
    else if (!ffk_says(weights, "qscheme", "per_tensor"))
        return ffk_refuse_scheme_key(weight, weights, "qscheme");
    /* In a square matrix, the scales of the columns would pass for those of the rows. */
    if (ffk_says(weights, "qscheme", "per_channel") &&
        json_number_value(json_object_get(weights, "ch_axis")) != 0)
        return ffk_refuse_scheme_key(weight, weights, "ch_axis");
    if (ffk_json_member(settings, "input_tensors"))
        scheme->input = read_input(json_object_get(settings, "input_tensors"));
    if (ffk_json_member(settings, "output_tensors"))
        scheme->input.obstacle = "quantised output activations";
    return ffk_expect_stored(request, "F8_E4M3", NULL);
}
