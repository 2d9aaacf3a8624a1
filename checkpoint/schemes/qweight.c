/* The quant_methods "gptq" and "awq", which keep their codes in a tensor "qweight". */
#include "checkpoint/schemes/method.h"
#include "checkpoint/schemes/pattern.h"

#include <strings.h>

/* Releases of each tool have used several of these for the order of the codes. */
static const char *const format_keys[] = {"checkpoint_format", "format", "version"};

/* The first of the two objects that states the key. */
static const json_t *holder_of(const json_t *overrides, const json_t *settings, const char *key) {
    return ffk_json_member(overrides, key) ? overrides : settings;
}

static ffk_status read_group(const ffk_stored_tensor *weight, const json_t *holder, const char *key,
                             ffk_scheme *scheme) {
    const json_t *size = json_object_get(holder, key);
    scheme->block_rows = 1;
    scheme->block_cols = json_number_value(size) == -1 ? FFK_WHOLE : ffk_json_count(size);
    if (scheme->block_cols == 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "needs the config's %s to be positive, or -1", key);
    return FFK_OK;
}

/* GPTQModel's: the first pattern that matches counts. Those after "-:" are for modules that stay as
 * they were, which this one did not. */
static ffk_status find_overrides(const ffk_scheme_request *request, const json_t **overrides) {
    json_t *rules = json_object_get(request->settings, "dynamic");
    for (void *at = json_object_iter(rules); at; at = json_object_iter_next(rules, at)) {
        const char *key = json_object_iter_key(at);
        if (ffk_skip(key, "-:"))
            continue;
        const ffk_match match =
            ffk_pattern_match(ffk_or(ffk_skip(key, "+:"), key), request->module);
        if (match == FFK_MATCH_UNSUPPORTED)
            return ffk_refuse_scheme(request->weight, "dynamic pattern", key);
        if (match == FFK_MATCH_YES) {
            *overrides = json_object_iter_value(at);
            break;
        }
    }
    return FFK_OK;
}

static ffk_status read_gptq_format(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const json_t *settings = request->settings;
    const char *key = format_keys[!ffk_json_member(settings, format_keys[0])];
    const char *format = ffk_json_text(settings, key, "gptq");
    const bool second = strcasecmp(format, "gptq_v2") == 0;
    if (!second && strcasecmp(format, "gptq") != 0)
        return ffk_refuse_scheme(request->weight, key, format);
    scheme->zero_form = second ? FFK_ZEROS_WORDS : FFK_ZEROS_GPTQ_V1;
    return FFK_OK;
}

ffk_status ffk_read_gptq(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const ffk_stored_tensor *weight = request->weight;
    const json_t *settings = request->settings, *own = NULL;
    FFK_PASS(read_gptq_format(request, scheme));
    FFK_PASS(find_overrides(request, &own));
    if (ffk_json_member(holder_of(own, settings, "adapter"), "adapter"))
        return ffk_refuse_scheme(weight, "setting", "adapter");
    const json_t *with_bits = holder_of(own, settings, "bits");
    const int64_t bits = ffk_json_count(json_object_get(with_bits, "bits"));
    if (bits != 4 && bits != 8)
        return ffk_refuse_scheme_key(weight, with_bits, "bits");
    scheme->type = bits == 4 ? FFK_TYPE_U4 : FFK_TYPE_U8;
    scheme->layout = FFK_LAYOUT_GPTQ;
    scheme->has_zeros = true;
    FFK_PASS(read_group(weight, holder_of(own, settings, "group_size"), "group_size", scheme));
    scheme->needs_index =
        json_is_true(json_object_get(holder_of(own, settings, "desc_act"), "desc_act")) &&
        !json_is_true(json_object_get(settings, "static_groups")) &&
        scheme->block_cols != FFK_WHOLE;
    return ffk_expect_stored(request, "I32", FFK_QWEIGHT);
}

ffk_status ffk_read_awq(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const ffk_stored_tensor *weight = request->weight;
    const json_t *settings = request->settings, *own = NULL;
    for (size_t i = 0; i < FFK_COUNT(format_keys); i++)
        if (strcasecmp(ffk_json_text(settings, format_keys[i], "gemm"), "gemm") != 0)
            return ffk_refuse_scheme_key(weight, settings, format_keys[i]);
    if (ffk_says(settings, "backend", "llm-awq"))
        return ffk_refuse_scheme_key(weight, settings, "backend");
    FFK_PASS(find_overrides(request, &own));
    const char *bits = ffk_json_member(settings, "w_bit") ? "w_bit" : "bits";
    const char *group = ffk_json_member(settings, "q_group_size") ? "q_group_size" : "group_size";
    if (ffk_json_count(json_object_get(holder_of(own, settings, bits), bits)) != 4)
        return ffk_refuse_scheme_key(weight, holder_of(own, settings, bits), bits);
    /* The stored zero points count, whatever zero_point says. */
    *scheme = (ffk_scheme){.type = FFK_TYPE_U4,
                           .layout = FFK_LAYOUT_AWQ,
                           .has_zeros = true,
                           .zero_form = FFK_ZEROS_AWQ};
    FFK_PASS(read_group(weight, holder_of(own, settings, group), group, scheme));
    return ffk_expect_stored(request, "I32", FFK_QWEIGHT);
}
