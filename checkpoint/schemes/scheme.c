#include "checkpoint/schemes/method.h"

#include "checkpoint/bounds.h"

#include <stdio.h>

static const struct {
    const char *name;
    ffk_method_reader *read;
} methods[] = {
    {"awq", ffk_read_awq},           {"compressed-tensors", ffk_read_compressed},
    {"fbgemm_fp8", ffk_read_fbgemm}, {"fp8", ffk_read_fp8},
    {"gptq", ffk_read_gptq},         {"modelopt", ffk_read_modelopt},
    {"mxfp8", ffk_read_mxfp8},       {"quark", ffk_read_quark},
};

ffk_status ffk_refuse_scheme(const ffk_stored_tensor *weight, const char *key, const char *value) {
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight,
                             "is quantised with the %s \"%s\", which ffk does not read", key,
                             value);
}

ffk_status ffk_refuse_scheme_key(const ffk_stored_tensor *weight, const json_t *object,
                                 const char *key) {
    const json_t *stated = json_object_get(object, key);
    char value[64] = "";
    json_dumpb(stated, value, sizeof value - 1, JSON_ENCODE_ANY);
    return ffk_refuse_scheme(weight, key,
                             ffk_or(json_string_value(stated), stated ? value : "(none)"));
}

ffk_status ffk_read_scale_block(const ffk_stored_tensor *weight, const json_t *object,
                                const char *key, ffk_scheme *scheme) {
    const json_t *block = json_object_get(object, key);
    scheme->block_rows = ffk_json_count(json_array_get(block, 0));
    scheme->block_cols = ffk_json_count(json_array_get(block, 1));
    if (json_array_size(block) != 2 || scheme->block_rows == 0 || scheme->block_cols == 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "needs the config's %s to be two positive integers", key);
    return FFK_OK;
}

static bool has_packed_name(const ffk_stored_tensor *weight) {
    return ffk_ends_with(weight->name, FFK_QWEIGHT) ||
           ffk_ends_with(weight->name, FFK_WEIGHT_PACKED);
}

ffk_status ffk_expect_stored(const ffk_scheme_request *request, const char *dtype,
                             const char *name) {
    const ffk_stored_tensor *weight = request->weight;
    if (strcmp(weight->dtype.name, dtype) == 0 &&
        (name ? ffk_ends_with(weight->name, name) : !has_packed_name(weight)))
        return FFK_OK;
    return FFK_REFUSE_TENSOR(
        FFK_ERROR_CORRUPT, weight,
        "is %s, but under the config's settings for %s it would be a \"%s\" of %s",
        weight->dtype.name, request->config->method, ffk_or(name, ".weight") + 1, dtype);
}

/* Only the two 8-bit types say what they hold. */
static ffk_status read_unstated(const ffk_stored_tensor *weight, ffk_scheme *scheme) {
    scheme->type = weight->dtype.type;
    if (!has_packed_name(weight) && (scheme->type == FFK_TYPE_E4M3 || scheme->type == FFK_TYPE_I8))
        return FFK_OK;
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight,
                             "is %s, and no quantization_config says what its codes mean",
                             weight->dtype.name);
}

typedef struct module_name {
    char text[FFK_MAX_NAME_BYTES + 1];
} module_name;

static module_name module_of(const ffk_stored_tensor *weight) {
    module_name module;
    (void)snprintf(module.text, sizeof module.text, "%.*s", ffk_tensor_module_bytes(weight),
                   weight->name);
    return module;
}

ffk_status ffk_scheme_read(const ffk_model_config *config, const ffk_stored_tensor *weight,
                           ffk_scheme *scheme) {
    *scheme = (ffk_scheme){0};
    if (!config->quantization)
        return read_unstated(weight, scheme);
    const module_name module = module_of(weight);
    const ffk_scheme_request request = {config, config->quantization, weight, module.text};
    for (size_t i = 0; i < FFK_COUNT(methods) && config->method; i++)
        if (strcmp(methods[i].name, config->method) == 0)
            return methods[i].read(&request, scheme);
    return ffk_refuse_scheme(weight, "quant_method", ffk_or(config->method, "(none)"));
}

/* Quark folds some rotations into the weights. These act on a block's activations, and
 * a list of layers counts whatever the flags say. */
static bool rotates_as_it_runs(const json_t *algorithm) {
    const json_t *online = json_object_get(algorithm, "online_config");
    return (ffk_says(algorithm, "name", "rotation") || ffk_says(algorithm, "name", "quarot")) &&
           (!json_is_false(json_object_get(algorithm, "r4")) ||
            json_is_true(json_object_get(algorithm, "online_r1_rotation")) ||
            json_array_size(json_object_get(online, "online_rotation_layers")) > 0);
}

ffk_status ffk_scheme_check_transforms(const ffk_model_config *config,
                                       const ffk_stored_tensor *weight) {
    const json_t *settings = config->quantization;
    /* Rotations such as QuIP's and SpinQuant's, which may have to be applied to the activations. */
    if (json_object_size(json_object_get(settings, "transform_config")) > 0)
        return ffk_refuse_scheme(weight, "setting", "transform_config");
    if (ffk_json_member(settings, "rotation"))
        return ffk_refuse_scheme_key(weight, settings, "rotation");
    const json_t *algorithms = json_object_get(settings, "algo_config");
    bool rotated = rotates_as_it_runs(algorithms);
    for (size_t i = 0; i < json_array_size(algorithms); i++)
        rotated |= rotates_as_it_runs(json_array_get(algorithms, i));
    if (rotated)
        return ffk_refuse_scheme(weight, "algo_config", "rotation");
    if (!ffk_says(settings, "quant_method", "quark"))
        return FFK_OK;
    const module_name module = module_of(weight);
    return ffk_check_quark(&(ffk_scheme_request){config, settings, weight, module.text});
}
