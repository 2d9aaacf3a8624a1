/* One reader for each quant_method, and what they share. */
#ifndef FFK_CHECKPOINT_SCHEMES_METHOD_H
#define FFK_CHECKPOINT_SCHEMES_METHOD_H

#include "checkpoint/schemes/scheme.h"

enum {
    FFK_NVFP4_GROUP = 16,
    FFK_MX_GROUP = 32
};

typedef struct ffk_scheme_request {
    const ffk_model_config *config;
    const json_t *settings; /* The config's quantization_config. */
    const ffk_stored_tensor *weight;
    const char *module;
} ffk_scheme_request;

/* `scheme` starts as all zeros. */
typedef ffk_status ffk_method_reader(const ffk_scheme_request *request, ffk_scheme *scheme);

ffk_method_reader ffk_read_awq, ffk_read_compressed, ffk_read_fbgemm, ffk_read_fp8, ffk_read_gptq,
    ffk_read_modelopt, ffk_read_mxfp8, ffk_read_quark;

/* Refuses a weight that Quark stores as floats, and rounds as the model runs. */
ffk_status ffk_check_quark(const ffk_scheme_request *request);

static inline bool ffk_says(const json_t *object, const char *key, const char *text) {
    return strcmp(ffk_json_text(object, key, ""), text) == 0;
}

ffk_status ffk_refuse_scheme(const ffk_stored_tensor *weight, const char *key, const char *value);

/* The same with the value that `object` has. */
ffk_status ffk_refuse_scheme_key(const ffk_stored_tensor *weight, const json_t *object,
                                 const char *key);

/* Reads the size of a block of scales from a list of two. */
ffk_status ffk_read_scale_block(const ffk_stored_tensor *weight, const json_t *object,
                                const char *key, ffk_scheme *scheme);

/* Refuses a tensor of another dtype, or whose name does not end as `name` says. NULL stands for the
 * usual ".weight", and for a stack's bare name. */
ffk_status ffk_expect_stored(const ffk_scheme_request *request, const char *dtype,
                             const char *name);

#endif
