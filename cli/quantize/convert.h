/* Quantises one FFN: a dense layer, or one expert. */
#ifndef FFK_CLI_QUANTIZE_CONVERT_H
#define FFK_CLI_QUANTIZE_CONVERT_H

#include "cli/quantize/modules.h"
#include "cli/quantize/scheme.h"
#include "cli/quantize/shards.h"
#include "cli/session.h"

/* What all the FFNs of a model share. */
typedef struct cli_converter {
    const ffk_checkpoint *model;
    const cli_scheme *scheme;
    ffk_activation activation;
    float alpha;
    bool keeps_down;         /* It is copied, not rounded. */
    cli_session cpu, device; /* Rounding is done on the first, and layers run on the second. */
    cli_shards shards;
    cli_modules modules;
    bool partial_blocks; /* Some matrix ends inside a block of scales that is not its first. */
    json_t *replaced;    /* Its keys are the model's tensors that must not be copied as they are. */
} cli_converter;

typedef struct cli_conversion {
    /* The worst token's error against the original: with 16-bit and with 8-bit activations. */
    double weight_error, activation_error;
    bool smoothed_input, smoothed_intermediate;
} cli_conversion;

/* Checks that the FFN can be converted, and adds its new tensors to the shards. */
ffk_status cli_convert_declare(cli_converter *converter, int64_t layer, int64_t expert);

/* Writes those tensors, and the vectors that smoothing changed. `calibration` may be NULL. */
ffk_status cli_convert(cli_converter *converter, int64_t layer, int64_t expert,
                       const ffk_view *calibration, cli_conversion *conversion);

#endif
