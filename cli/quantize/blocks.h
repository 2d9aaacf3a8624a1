/* Rounds weights to ggml's block formats, to the same bits as ggml does without an importance
 * matrix. A block is an f16 scale and then the codes of its values. */
#ifndef FFK_CLI_QUANTIZE_BLOCKS_H
#define FFK_CLI_QUANTIZE_BLOCKS_H

#include <ffk/checkpoint.h>

typedef struct cli_block_format {
    ffk_type type;
    const char *summary;        /* For --help. */
    uint32_t file_type;         /* GGUF's general.file_type. */
    float (*scale)(float peak); /* From the value of the largest magnitude, with its sign. */
    void (*encode)(const float *scaled, int count, uint8_t *codes);
} cli_block_format;

/* NULL past the last. */
const cli_block_format *cli_block_format_at(int index);

/* A matrix of a float type on its way into a file. */
typedef struct cli_block_job {
    ffk_stream *stream; /* The CPU's. */
    ffk_writer *writer;
    const char *source, *target; /* The names of the tensors. */
    const ffk_weights *weights;
} cli_block_job;

/* Appends the rows to the target in blocks. Refuses weights that the format cannot hold. */
ffk_status cli_append_blocks(const cli_block_job *job, const cli_block_format *format);

/* Appends them in a float type. */
ffk_status cli_append_floats(const cli_block_job *job, ffk_type type);

#endif
