/* The commands of the program, and what their flags set. */
#ifndef FFK_CLI_OPTIONS_H
#define FFK_CLI_OPTIONS_H

#include "arguments/arguments.h"

typedef enum cli_flag_id {
    CLI_FLAG_END = 0,
    CLI_FLAG_ACTIVATION,
    CLI_FLAG_ALPHA,
    CLI_FLAG_CACHE,
    CLI_FLAG_CALIBRATION,
    CLI_FLAG_CHECK,
    CLI_FLAG_EXPECT,
    CLI_FLAG_EXPERT,
    CLI_FLAG_FORCE,
    CLI_FLAG_INPUT,
    CLI_FLAG_LAYER,
    CLI_FLAG_NORM,
    CLI_FLAG_OUTPUT,
    CLI_FLAG_OUTPUT_TYPE,
    CLI_FLAG_QUANTIZE_ACTIVATIONS,
    CLI_FLAG_RESIDUAL,
    CLI_FLAG_TENSORS,
    CLI_FLAG_TIME,
    CLI_FLAG_TO,
    CLI_FLAG_TOKEN_LIST,
    CLI_FLAG_TOKENS,
    CLI_FLAG_TOLERANCE
} cli_flag_id;

typedef arg_flag cli_flag; /* Its id is a cli_flag_id. */

enum {
    CLI_MAX_COUNTS = 256
};

typedef struct cli_counts {
    int count;
    int64_t values[CLI_MAX_COUNTS];
} cli_counts;

/* What was not given is NULL, false, CLI_UNSET or the library's default. */
#define CLI_UNSET (-1)
typedef struct cli_options {
    const char *model, *input, *expect, *output, *cache, *calibration, *to;
    int64_t layer, expert, tokens;
    cli_counts token_list;
    double alpha, tolerance;
    ffk_activation activation;
    ffk_type output_type;
    ffk_context_desc context;
    bool check, force, help, norm, quantize_activations, residual, tensors, time;
} cli_options;

typedef struct cli_command {
    const char *name;
    const char *usage;
    const char *description;
    enum {
        CLI_MODEL_NONE,
        CLI_MODEL_OPTIONAL,
        CLI_MODEL_REQUIRED
    } model;
    const cli_flag *flags;         /* Besides the common ones. Ends with CLI_FLAG_END. */
    void (*print_more_help)(void); /* After the flags, or NULL. */
    /* Sets `check_failed` if the work was done but its answer is wrong. */
    ffk_status (*run)(const cli_options *options, bool *check_failed);
} cli_command;

extern const cli_command cli_info_command, cli_inspect_command, cli_quantize_command,
    cli_run_command, cli_tune_command;

/* argv[0] is the command's name. */
ffk_status cli_parse(const cli_command *command, int argc, char **argv, cli_options *options);

void cli_print_help(const cli_command *command);

#endif
