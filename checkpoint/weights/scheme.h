/* What a config's quantization_config says about one 8-bit weight. */
#ifndef FFK_CHECKPOINT_WEIGHTS_SCHEME_H
#define FFK_CHECKPOINT_WEIGHTS_SCHEME_H

#include "checkpoint/checkpoint.h"

/* How the input of a matrix is rounded. */
typedef struct ffk_input_scheme {
    ffk_type type;      /* FFK_TYPE_NONE if it is not. */
    bool is_static;     /* The checkpoint holds its scale. */
    int64_t group_size; /* 0 for the whole token. */
    /* Why ffk cannot round it so, or NULL. The weights are still right for unrounded inputs, so
     * this is an error only if rounding is asked for. */
    const char *obstacle;
} ffk_input_scheme;

typedef struct ffk_scheme {
    int64_t block_rows, block_cols; /* As in ffk_scales; 0 if the config does not state them. */
    ffk_input_scheme input;
} ffk_scheme;

/* `module` is the weight's name without ".weight". */
ffk_status ffk_scheme_read(const ffk_model_config *config, const ffk_stored_tensor *weight,
                           const char *module, ffk_scheme *scheme);

/* Refuses a config under which even a float weight does not mean what it says. */
ffk_status ffk_scheme_check_transforms(const ffk_model_config *config,
                                       const ffk_stored_tensor *weight);

#endif
