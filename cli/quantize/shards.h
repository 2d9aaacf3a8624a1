/* The safetensors files of the output. Each input file gets one, and a tensor stays in its own. */
#ifndef FFK_CLI_QUANTIZE_SHARDS_H
#define FFK_CLI_QUANTIZE_SHARDS_H

#include "cli/quantize/staging.h"

#include <ffk/checkpoint.h>

#include <jansson.h>

typedef struct cli_shards {
    const cli_staging *staging;
    int64_t count;
    ffk_writer **writers;
    ffk_writer *active; /* The others are paused, because a process may open only so many files. */
    json_t *shard_of_file;   /* An input file's path to the index of its writer. */
    json_t *shard_of_tensor; /* An output tensor's name to the same. */
    int64_t bytes_written;
} cli_shards;

/* The files carry the model's metadata. Close them even if opening failed. */
ffk_status cli_shards_open(const ffk_checkpoint *model, const cli_staging *staging,
                           cli_shards *shards);

/* Adds a tensor, without its data, to the counterpart of tensor->file. All are added first. */
ffk_status cli_shards_add(cli_shards *shards, const ffk_tensor *tensor);

/* Writes all of a tensor's data. */
ffk_status cli_shards_write(cli_shards *shards, const char *name, const void *data, size_t bytes);

/* Completes the files, and writes their index if there are several. */
ffk_status cli_shards_finish(cli_shards *shards);

void cli_shards_close(cli_shards *shards);

#endif
