#include "cli/options.h"

#include "cli/terminal.h"

#include <string.h>

enum {
    MAX_ACTIVATIONS = 32
};

static ffk_status parse_activation(const char *flag, const char *text, ffk_activation *activation) {
    const char *names[MAX_ACTIVATIONS];
    int count = 0, index = 0;
    for (; count < MAX_ACTIVATIONS; count++) {
        names[count] = ffk_activation_name((ffk_activation)(FFK_ACTIVATION_IDENTITY + count));
        if (!names[count])
            break;
    }
    CLI_TRY(arg_choice(flag, text, names, count, &index));
    *activation = (ffk_activation)(FFK_ACTIVATION_IDENTITY + index);
    return FFK_OK;
}

static ffk_status parse_counts(const char *flag, const char *text, cli_counts *counts) {
    return arg_counts(flag, text, INT32_MAX, CLI_MAX_COUNTS, counts->values, &counts->count);
}

static ffk_status parse_float_type(const char *flag, const char *text, ffk_type *type) {
    const ffk_type_info *info = NULL;
    for (*type = FFK_TYPE_NONE + 1; (info = ffk_type_describe(*type)); ++*type)
        if (info->is_float && strcmp(text, info->name) == 0)
            return FFK_OK;
    return CLI_FAIL(FFK_ERROR_INVALID, "--%s is '%s'; it must be f32, f16 or bf16", flag, text);
}

static ffk_status set_true(bool *value) {
    *value = true;
    return FFK_OK;
}

static ffk_status set_flag(const cli_flag *flag, const char *text, void *user) {
    cli_options *options = user;
    const char *name = flag->name;
    /* clang-format off */
    switch ((cli_flag_id)flag->id) {
    case CLI_FLAG_ACTIVATION:  return parse_activation(name, text, &options->activation);
    case CLI_FLAG_ALPHA:       return arg_fraction(name, text, &options->alpha);
    case CLI_FLAG_CACHE:       return arg_text(name, text, &options->cache);
    case CLI_FLAG_CALIBRATION: return arg_text(name, text, &options->calibration);
    case CLI_FLAG_CHECK:       return set_true(&options->check);
    case CLI_FLAG_EXPECT:      return arg_text(name, text, &options->expect);
    case CLI_FLAG_EXPERT:      return arg_integer(name, text, 0, INT32_MAX, &options->expert);
    case CLI_FLAG_FORCE:       return set_true(&options->force);
    case CLI_FLAG_INPUT:       return arg_text(name, text, &options->input);
    case CLI_FLAG_LAYER:       return arg_integer(name, text, 0, INT32_MAX, &options->layer);
    case CLI_FLAG_NORM:        return set_true(&options->norm);
    case CLI_FLAG_OUTPUT:      return arg_text(name, text, &options->output);
    case CLI_FLAG_OUTPUT_TYPE: return parse_float_type(name, text, &options->output_type);
    case CLI_FLAG_RESIDUAL:    return set_true(&options->residual);
    case CLI_FLAG_TENSORS:     return set_true(&options->tensors);
    case CLI_FLAG_TIME:        return set_true(&options->time);
    case CLI_FLAG_TO:          return arg_text(name, text, &options->to);
    case CLI_FLAG_TOKEN_LIST:  return parse_counts(name, text, &options->token_list);
    case CLI_FLAG_TOKENS:      return arg_integer(name, text, 0, INT32_MAX, &options->tokens);
    case CLI_FLAG_TOLERANCE:   return arg_fraction(name, text, &options->tolerance);
    case CLI_FLAG_QUANTIZE_ACTIVATIONS: return set_true(&options->quantize_activations);
    case CLI_FLAG_END:         break;
    }
    /* clang-format on */
    return FFK_OK;
}

static ffk_status take_model(const cli_command *command, int count, char **words,
                             cli_options *options) {
    int allowed = command->model == CLI_MODEL_NONE ? 0 : 1;
    if (count > allowed)
        return CLI_FAIL(FFK_ERROR_INVALID, "unexpected argument '%s'; see 'ffk %s --help'",
                        words[allowed], command->name);
    if (count == 0 && command->model == CLI_MODEL_REQUIRED)
        return CLI_FAIL(FFK_ERROR_INVALID,
                        "%s needs a MODEL: a Hugging Face folder or a .safetensors or .gguf file",
                        command->name);
    options->model = count ? words[0] : NULL;
    return FFK_OK;
}

ffk_status cli_parse(const cli_command *command, int argc, char **argv, cli_options *options) {
    *options = (cli_options){.layer = CLI_UNSET,
                             .expert = CLI_UNSET,
                             .tokens = CLI_UNSET,
                             .alpha = CLI_UNSET,
                             .tolerance = CLI_UNSET};
    arg_common common = {.context = &options->context};
    CLI_TRY(arg_parse(argc, argv, command->flags, set_flag, options, &common));
    options->help = common.help;
    return common.help ? FFK_OK
                       : take_model(command, common.operand_count, common.operands, options);
}

void cli_print_help(const cli_command *command) {
    printf("usage: ffk %s\n\n%s\n\noptions:\n", command->usage, command->description);
    arg_print_flags(command->flags);
    if (command->print_more_help)
        command->print_more_help();
}
