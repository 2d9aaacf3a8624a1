/* A model's config.json or GGUF keys. */
#ifndef FFK_CHECKPOINT_MODEL_CONFIG_H
#define FFK_CHECKPOINT_MODEL_CONFIG_H

#include "checkpoint/files/json.h"
#include "checkpoint/model/family.h"

/* All zeros stand for no config. */
typedef struct ffk_model_config {
    char *name;
    ffk_json_texts texts;
    bool gguf; /* `root` holds its keys, `model` those of its architecture without that prefix. */
    json_t *root;
    json_t *stripped;           /* Owns `model` for GGUF. */
    const json_t *model;        /* text_config if there is one, and otherwise the root. */
    const json_t *quantization; /* Or NULL. */
    json_t *beside;             /* Owns `quantization` if that is from a file of its own. */
    const char *method;         /* Its quant_method, stated or implied; or NULL. */
    const char *model_type;     /* Of the language model, or NULL. */
    const ffk_family *family;   /* NULL if model_type is absent or unknown. */
    const ffk_moe_style *moe;   /* The family's in this format, or NULL. */
    json_t *watched;            /* The keys that obstacles.c looks at. */
} ffk_model_config;

/* The config must be freed even if these fail. */
ffk_status ffk_model_config_parse(const char *name, const char *text, size_t bytes,
                                  ffk_model_config *config);
ffk_status ffk_model_config_from_gguf(const char *name, json_t *keys, ffk_model_config *config);

/* Older tools keep the quantization_config in a file of its own, in the model's folder. */
ffk_status ffk_model_config_look_beside(ffk_model_config *config, const char *folder);

void ffk_model_config_free(ffk_model_config *config);

/* The first of these keys that is stated and not null, or else the first. The list ends in NULL. */
const char *ffk_model_config_key(const ffk_model_config *config, const char *const *keys);

/* FFK_ACTIVATION_DEFAULT if the architecture or the activation is unknown. */
ffk_activation ffk_model_config_activation(const ffk_model_config *config, bool *assumed);

/* Says which of the two is unknown. */
ffk_status ffk_model_config_refuse_activation(const ffk_model_config *config);

/* A positive number, or `absent` if the config has no such key. */
ffk_status ffk_model_config_number(const ffk_model_config *config, const char *key, double absent,
                                   float *number);

/* The limit of FFK_ACTIVATION_SILU_CLAMPED. GGUF has one for routed experts, and one for the rest.
 */
ffk_status ffk_model_config_silu_limit(const ffk_model_config *config, int64_t layer,
                                       bool is_expert, float *limit);

/* Fills the epsilon and the weight offset. The architecture must be known. */
ffk_status ffk_model_config_norm(const ffk_model_config *config, ffk_rms_norm *norm);

/* Routed experts in a layer, or 0 if the config does not say. `key` receives the setting's name. */
int64_t ffk_model_config_experts(const ffk_model_config *config, int64_t layer, const char **key);

/* Refuses widths other than those that the config states. `tensor` is where they were found. */
ffk_status ffk_model_config_check_widths(const ffk_model_config *config, const char *tensor,
                                         bool is_expert, int64_t hidden, int64_t intermediate);

#endif
