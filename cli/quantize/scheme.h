/* The checkpoint conventions that `ffk quantize` writes. */
#ifndef FFK_CLI_QUANTIZE_SCHEME_H
#define FFK_CLI_QUANTIZE_SCHEME_H

#include <ffk/ffk.h>

#include <jansson.h>

typedef struct cli_scheme {
    const char *name; /* As --to spells it. */
    ffk_type type;
    int64_t block_rows, block_cols; /* Of weights that share a scale. */
    const char *scale_suffix;       /* Follows the module's name. */
    int64_t activation_group;       /* As ffk_quantization.group_size. */
    /* A new quantization_config, or NULL without memory. `ignored` lists the modules left alone. */
    json_t *(*describe)(json_t *ignored);
} cli_scheme;

ffk_status cli_scheme_find(const char *name, const cli_scheme **scheme);

/* The rows and columns of the grid of scales of a matrix. */
void cli_scheme_grid(const cli_scheme *scheme, int64_t rows, int64_t cols, int64_t grid[2]);

#endif
