/* The quant_method "modelopt", of NVIDIA's Model Optimizer. */
#include "checkpoint/bounds.h"
#include "checkpoint/schemes/method.h"

#include <stdio.h>

#define NVFP4                                                                                      \
    .type = FFK_TYPE_E2M1, .block_rows = 1, .block_cols = FFK_NVFP4_GROUP,                         \
    .scale_type = FFK_TYPE_E4M3, .global = FFK_GLOBAL_MULTIPLIES
#define MX .block_rows = 1, .block_cols = FFK_MX_GROUP, .scale_type = FFK_TYPE_UE8M0
#define CHANNELS .block_rows = 1, .block_cols = FFK_WHOLE

/* A group_size in the config replaces a positive size of a block here, other than 1. */
static const struct algorithm {
    const char *name, *dtype;
    ffk_scheme scheme;
} algorithms[] = {
    {"NVFP4", "U8", {NVFP4}},
    {"W4A16_NVFP4", "U8", {NVFP4}},
    {"MXFP4", "U8", {.type = FFK_TYPE_E2M1, MX}},
    {"W4A16_MXFP4", "U8", {.type = FFK_TYPE_E2M1, MX}},
    {"MXFP8",
     "F8_E4M3",
     {.type = FFK_TYPE_E4M3, MX, .input = {.type = FFK_TYPE_E4M3, .group_size = FFK_MX_GROUP}}},
    {"FP8",
     "F8_E4M3",
     {.type = FFK_TYPE_E4M3,
      .block_rows = FFK_WHOLE,
      .block_cols = FFK_WHOLE,
      .input = {.type = FFK_TYPE_E4M3, .is_static = true}}},
    {"FP8_PER_CHANNEL_PER_TOKEN",
     "F8_E4M3",
     {.type = FFK_TYPE_E4M3, CHANNELS, .input = {.type = FFK_TYPE_E4M3}}},
    {"FP8_PB_WO", "F8_E4M3", {.type = FFK_TYPE_E4M3, .block_rows = 128, .block_cols = 128}},
    {"W8A16", "I8", {.type = FFK_TYPE_I8, CHANNELS}},
    {"W8A8_SQ_PER_CHANNEL",
     "I8",
     {.type = FFK_TYPE_I8, CHANNELS, .input = {.type = FFK_TYPE_I8, .is_static = true}}},
};

/* The entry of the module, or of the nearest one around it: experts are often listed as one. The
 * list has the names that the model had in memory, so it may wrap the layers in another way. */
static const json_t *find_listed(const json_t *listed, const char *module) {
    static const char *const wrappers[] = {"model.", "model.language_model.",
                                           "language_model.model.", "backbone.", ""};
    const char *inner = ffk_or(strstr(module, "layers."), module);
    for (const char *end = inner + strlen(inner); end;
         end = memrchr(inner, '.', (size_t)(end - inner)))
        for (size_t i = 0; i <= FFK_COUNT(wrappers); i++) {
            const char *start = i == 0 ? module : inner;
            char name[FFK_MAX_NAME_BYTES + 32];
            (void)snprintf(name, sizeof name, "%s%.*s", i == 0 ? "" : wrappers[i - 1],
                           (int)(end - start), start);
            if (json_object_get(listed, name))
                return json_object_get(listed, name);
        }
    return NULL;
}

ffk_status ffk_read_modelopt(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const json_t *settings = request->settings;
    if (ffk_says(settings, "quant_algo", "MIXED_PRECISION"))
        settings = find_listed(json_object_get(settings, "quantized_layers"), request->module);
    if (!settings)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, request->weight,
                                 "is %s, but the config's quantized_layers do not list it",
                                 request->weight->dtype.name);
    for (size_t i = 0; i < FFK_COUNT(algorithms); i++) {
        if (!ffk_says(settings, "quant_algo", algorithms[i].name))
            continue;
        const int64_t group = ffk_json_count(json_object_get(settings, "group_size"));
        *scheme = algorithms[i].scheme;
        if (group > 0 && scheme->block_rows > 1)
            scheme->block_rows = group;
        if (group > 0 && scheme->block_cols > 1)
            scheme->block_cols = group;
        return ffk_expect_stored(request, algorithms[i].dtype, NULL);
    }
    return ffk_refuse_scheme_key(request->weight, settings, "quant_algo");
}
