/* The checkpoint conventions that `ffk quantize` writes. */
#ifndef FFK_CLI_QUANTIZE_SCHEME_H
#define FFK_CLI_QUANTIZE_SCHEME_H

#include "cli/quantize/modules.h"

typedef struct cli_scheme {
    const char *name;    /* As --to spells it. */
    const char *summary; /* For --help. */
    ffk_type type;
    int64_t block_rows, block_cols; /* Of weights that share a scale. */
    const char *scale_suffix;       /* Follows the module's name. */
    int64_t activation_group;       /* As ffk_quantization.group_size. */
    /* A new quantization_config, or NULL without memory. */
    json_t *(*describe)(const cli_modules *modules);
    /* Traits of the families that are refused, whose down stays in its float type, and whose routed
     * experts transformers cannot load. */
    unsigned refuses, keeps_down, lacks_experts;
} cli_scheme;

/* NULL past the last. */
const cli_scheme *cli_scheme_at(int index);

/* The rows and columns of the grid of scales of a matrix. */
void cli_scheme_grid(const cli_scheme *scheme, int64_t rows, int64_t cols, int64_t grid[2]);

/* Whether a row or a column of that grid has whole blocks and then a partial one. */
bool cli_scheme_cuts_block(const cli_scheme *scheme, int64_t rows, int64_t cols);

#endif
