/* A file that appears at its path whole or not at all. */
#ifndef FFK_CHECKPOINT_FILES_OUTPUT_H
#define FFK_CHECKPOINT_FILES_OUTPUT_H

#include "checkpoint/refuse.h"

typedef struct ffk_output ffk_output;

ffk_status ffk_output_create(const char *path, ffk_output **output);
ffk_status ffk_output_write(ffk_output *output, int64_t offset, const void *data, size_t bytes);

/* Closes the descriptors. Every other call opens them again. */
ffk_status ffk_output_pause(ffk_output *output);

/* Flushes the file and renames it to its path. */
ffk_status ffk_output_commit(ffk_output *output);

/* Removes the file unless it was committed. Takes NULL. */
void ffk_output_destroy(ffk_output *output);

#endif
