/* A model's rotary embedding, as GGUF's keys and tensors. */
#ifndef FFK_CLI_QUANTIZE_GGUF_ROPE_H
#define FFK_CLI_QUANTIZE_GGUF_ROPE_H

#include "cli/quantize/gguf_keys.h"

/* Attention scores are also multiplied by `score_factor`, for a model that rotates whole heads. */
void cli_write_rope(cli_keys *keys, double score_factor);

#endif
