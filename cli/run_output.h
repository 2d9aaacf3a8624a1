/* The file that `ffk run --output` writes. */
#ifndef FFK_CLI_RUN_OUTPUT_H
#define FFK_CLI_RUN_OUTPUT_H

#include "cli/run_source.h"

/* Refuses a path at which writing would harm anything but an earlier output. */
ffk_status cli_run_output_check(const char *path, const cli_run_source *source);

/* y keeps the input's leading dimensions, such as [batch, sequence]. */
ffk_status cli_run_output_write(const char *path, const cli_run_source *source, const ffk_view *y);

#endif
