/* What `ffk run` works on: a layer, its input and a stored answer, from files or from a seed. */
#ifndef FFK_CLI_RUN_SOURCE_H
#define FFK_CLI_RUN_SOURCE_H

#include "cli/options.h"

#include <ffk/checkpoint.h>

/* A tensor that FILE[:TENSOR] names. */
typedef struct cli_stored_matrix {
    ffk_checkpoint *file;
    ffk_tensor tensor;
    ffk_view view;
} cli_stored_matrix;

/* It points into itself, so it must not be moved. Everything is in host memory. */
typedef struct cli_run_source {
    const ffk_layer_desc *desc;
    const ffk_weights *up, *down; /* Of the FFN, or of the routed experts. */
    ffk_view x;
    cli_stored_matrix input, expected; /* `file` is NULL if the flag was not given. */

    ffk_checkpoint *model; /* NULL for the seeded expert. */
    int64_t layer;
    bool activation_assumed;

    struct {
        ffk_view matrices[3], x;
        ffk_weights weights[3];
        ffk_op_options options;
        ffk_ffn_desc ffn;
        ffk_layer_desc desc;
    } seeded;
} cli_run_source;

/* Checks all the arguments against each other. Close the source even if opening failed. */
ffk_status cli_run_source_open(const cli_options *options, cli_run_source *source);
void cli_run_source_close(cli_run_source *source);

/* The flags that say what to take of a layer. */
ffk_load_options cli_load_options(const cli_options *options);

/* Says that the layer is left out, and why: ffk_last_error() names what it lacks. */
void cli_note_broken_layer(int64_t layer);

ffk_status cli_run_source_create(const cli_run_source *source, ffk_stream *stream, ffk_op **op);

#endif
