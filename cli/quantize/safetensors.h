/* ffk quantize to a format with separate scales, in safetensors files. */
#ifndef FFK_CLI_QUANTIZE_SAFETENSORS_H
#define FFK_CLI_QUANTIZE_SAFETENSORS_H

#include "cli/options.h"
#include "cli/quantize/scheme.h"

ffk_status cli_quantize_to_safetensors(const cli_options *options, const cli_scheme *scheme);

#endif
