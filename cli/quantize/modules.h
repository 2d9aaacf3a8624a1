/* The names under which transformers and vLLM look for the modules of a safetensors output. */
#ifndef FFK_CLI_QUANTIZE_MODULES_H
#define FFK_CLI_QUANTIZE_MODULES_H

#include "cli/quantize/ffn.h"

#include <jansson.h>

enum {
    CLI_NAME_BYTES = 512
};

typedef struct cli_name {
    char text[CLI_NAME_BYTES + 32]; /* With room for a suffix. */
} cli_name;

typedef struct cli_modules {
    ffk_family_info family;
    json_t *patterns; /* Its keys are regular expressions for the quantised modules. */
    json_t *ignored;  /* An array of the linear modules that keep their weights. */
    json_t *renamed;  /* Its keys are the prefixes of blocks that get another name. */
} cli_modules;

/* Close the modules even if opening failed. */
ffk_status cli_modules_open(const ffk_checkpoint *model, cli_modules *modules);
void cli_modules_close(cli_modules *modules);

/* Names and records the module for a matrix of an FFN: 0 is the gate, 1 up and 2 down. Neither
 * convention has stacked experts, so each expert gets the modules that its family publishes. */
ffk_status cli_modules_add(cli_modules *modules, const ffk_tensor *tensor, int slot, int64_t expert,
                           cli_name *module);

/* The name of a tensor that is copied, which may be put in `room`. All FFNs are added first. */
const char *cli_modules_kept_name(const cli_modules *modules, const char *tensor, cli_name *room);

/* Records a tensor that is copied, under that name. */
ffk_status cli_modules_keep(cli_modules *modules, const ffk_tensor *tensor);

/* A new array of compressed-tensors' targets, or NULL without memory. */
json_t *cli_modules_targets(const cli_modules *modules);

#endif
