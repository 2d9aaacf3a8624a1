/* What a config's quantization_config says about one weight that has separate scales. */
#ifndef FFK_CHECKPOINT_SCHEMES_SCHEME_H
#define FFK_CHECKPOINT_SCHEMES_SCHEME_H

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

typedef enum ffk_global_kind {
    FFK_GLOBAL_NONE,
    FFK_GLOBAL_MULTIPLIES,
    FFK_GLOBAL_DIVIDES
} ffk_global_kind;

typedef struct ffk_scheme {
    ffk_type type;     /* Of the codes, of which one value of the tensor may hold several. */
    ffk_layout layout; /* Under GPTQ's and AWQ's, scales and zero points are transposed too. */
    int64_t block_rows, block_cols; /* As in ffk_scales; 0 if the config does not state them. */
    ffk_type scale_type;            /* FFK_TYPE_NONE unless the format has just one. */
    ffk_global_kind global;
    bool has_zeros;
    ffk_zero_form zero_form;
    bool needs_index; /* Groups are scattered. Without this, an index may still say so. */
    ffk_input_scheme input;
} ffk_scheme;

/* For a tensor of I8, F8_E4M3, U8 or I32. */
ffk_status ffk_scheme_read(const ffk_model_config *config, const ffk_stored_tensor *weight,
                           ffk_scheme *scheme);

/* Refuses a config under which even a float weight does not mean what it says. */
ffk_status ffk_scheme_check_transforms(const ffk_model_config *config,
                                       const ffk_stored_tensor *weight);

#endif
