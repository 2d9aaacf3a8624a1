/* ffk quantize to a block format, in a GGUF file. */
#ifndef FFK_CLI_QUANTIZE_GGUF_H
#define FFK_CLI_QUANTIZE_GGUF_H

#include "cli/options.h"
#include "cli/quantize/blocks.h"

ffk_status cli_quantize_to_gguf(const cli_options *options, const cli_block_format *format);

#endif
