#include "cli/options.h"

#include "cli/terminal.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FLAGS = 24,
    MAX_THREADS = 1024,
    FIRST_FLAG_CODE = 256
};

static const cli_flag common_flags[] = {
    {CLI_FLAG_DEVICE, "device", "auto|cpu|cuda[:N]", "where to compute (auto: a GPU if any)"},
    {CLI_FLAG_THREADS, "threads", "N", "CPU threads (all that may run)"},
    {CLI_FLAG_HELP, "help", NULL, "show this text"},
    {0},
};

/* Fills `flags` with the command's own and the common ones, and returns their number. */
static int list_flags(const cli_command *command, const cli_flag **flags) {
    const cli_flag *lists[] = {command->flags, common_flags};
    int count = 0;
    for (int i = 0; i < 2; i++)
        for (const cli_flag *flag = lists[i]; flag && flag->id != CLI_FLAG_END; flag++)
            flags[count++] = flag;
    return count;
}

static ffk_status parse_integer(const char *flag, const char *text, int64_t least, int64_t most,
                                int64_t *value) {
    char *end = NULL;
    *value = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || *value < least || *value > most)
        return CLI_FAIL(FFK_ERROR_INVALID,
                        "--%s is '%s'; it must be a whole number from %" PRId64 " to %" PRId64,
                        flag, text, least, most);
    return FFK_OK;
}

static ffk_status parse_counts(const char *flag, const char *text, cli_counts *counts) {
    char *end = NULL;
    for (const char *at = text; counts->count < CLI_MAX_COUNTS; at = end + 1) {
        const int64_t value = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)*at) || (*end && *end != ',') || value < 1 || value > INT32_MAX)
            break;
        counts->values[counts->count++] = value;
        if (!*end)
            return FFK_OK;
    }
    return CLI_FAIL(FFK_ERROR_INVALID,
                    "--%s is '%s'; it must list up to %d numbers from 1 to %d, between commas",
                    flag, text, CLI_MAX_COUNTS, INT32_MAX);
}

static ffk_status parse_fraction(const char *flag, const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    if (end == text || *end || !(*value >= 0 && *value <= 1))
        return CLI_FAIL(FFK_ERROR_INVALID, "--%s is '%s'; it must be a number from 0 to 1", flag,
                        text);
    return FFK_OK;
}

static ffk_status parse_device(const char *text, ffk_context_desc *context) {
    int64_t ordinal = 0;
    if (strcmp(text, "auto") == 0)
        context->device = FFK_DEVICE_AUTO;
    else if (strcmp(text, "cpu") == 0)
        context->device = FFK_DEVICE_CPU;
    else if (strcmp(text, "cuda") == 0 ||
             (strncmp(text, "cuda:", 5) == 0 &&
              parse_integer("device", text + 5, 0, INT32_MAX, &ordinal) == FFK_OK))
        context->device = FFK_DEVICE_CUDA;
    else
        return CLI_FAIL(FFK_ERROR_INVALID, "--device is '%s'; it must be auto, cpu, cuda or cuda:N",
                        text);
    context->ordinal = (int32_t)ordinal;
    return FFK_OK;
}

static ffk_status parse_threads(const char *text, ffk_context_desc *context) {
    int64_t threads = 0;
    CLI_TRY(parse_integer("threads", text, 1, MAX_THREADS, &threads));
    context->threads = (int32_t)threads;
    return FFK_OK;
}

static ffk_status parse_activation(const char *text, ffk_activation *activation) {
    char known[256] = "";
    const char *name = NULL;
    for (int i = FFK_ACTIVATION_IDENTITY; (name = ffk_activation_name((ffk_activation)i)); i++) {
        if (strcmp(text, name) == 0) {
            *activation = (ffk_activation)i;
            return FFK_OK;
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", name);
    }
    return CLI_FAIL(FFK_ERROR_INVALID, "--activation is '%s'; it must be one of %s", text, known);
}

static ffk_status parse_float_type(const char *flag, const char *text, ffk_type *type) {
    const ffk_type_info *info = NULL;
    for (*type = FFK_TYPE_NONE + 1; (info = ffk_type_describe(*type)); ++*type)
        if (info->is_float && strcmp(text, info->name) == 0)
            return FFK_OK;
    return CLI_FAIL(FFK_ERROR_INVALID, "--%s is '%s'; it must be f32, f16 or bf16", flag, text);
}

static ffk_status set_text(const char *flag, const char *text, const char **value) {
    *value = text;
    return *text ? FFK_OK : CLI_FAIL(FFK_ERROR_INVALID, "--%s is empty", flag);
}

static ffk_status set_true(bool *value) {
    *value = true;
    return FFK_OK;
}

static ffk_status set_flag(const cli_flag *flag, const char *text, cli_options *options) {
    const char *name = flag->name;
    /* clang-format off */
    switch (flag->id) {
    case CLI_FLAG_ACTIVATION:  return parse_activation(text, &options->activation);
    case CLI_FLAG_ALPHA:       return parse_fraction(name, text, &options->alpha);
    case CLI_FLAG_CACHE:       return set_text(name, text, &options->cache);
    case CLI_FLAG_CALIBRATION: return set_text(name, text, &options->calibration);
    case CLI_FLAG_CHECK:       return set_true(&options->check);
    case CLI_FLAG_DEVICE:      return parse_device(text, &options->context);
    case CLI_FLAG_EXPECT:      return set_text(name, text, &options->expect);
    case CLI_FLAG_EXPERT:      return parse_integer(name, text, 0, INT32_MAX, &options->expert);
    case CLI_FLAG_FORCE:       return set_true(&options->force);
    case CLI_FLAG_HELP:        return set_true(&options->help);
    case CLI_FLAG_INPUT:       return set_text(name, text, &options->input);
    case CLI_FLAG_LAYER:       return parse_integer(name, text, 0, INT32_MAX, &options->layer);
    case CLI_FLAG_NORM:        return set_true(&options->norm);
    case CLI_FLAG_OUTPUT:      return set_text(name, text, &options->output);
    case CLI_FLAG_OUTPUT_TYPE: return parse_float_type(name, text, &options->output_type);
    case CLI_FLAG_RESIDUAL:    return set_true(&options->residual);
    case CLI_FLAG_TENSORS:     return set_true(&options->tensors);
    case CLI_FLAG_THREADS:     return parse_threads(text, &options->context);
    case CLI_FLAG_TIME:        return set_true(&options->time);
    case CLI_FLAG_TO:          return set_text(name, text, &options->to);
    case CLI_FLAG_TOKEN_LIST:  return parse_counts(name, text, &options->token_list);
    case CLI_FLAG_TOKENS:      return parse_integer(name, text, 0, INT32_MAX, &options->tokens);
    case CLI_FLAG_TOLERANCE:   return parse_fraction(name, text, &options->tolerance);
    case CLI_FLAG_QUANTIZE_ACTIVATIONS: return set_true(&options->quantize_activations);
    case CLI_FLAG_END:         break;
    }
    /* clang-format on */
    return FFK_OK;
}

/* `code` is what getopt_long() returned in place of a flag's code. */
static ffk_status refuse_flag(const cli_command *command, int code, const char *argument) {
    if (code == ':')
        return CLI_FAIL(FFK_ERROR_INVALID, "%s needs a value", argument);
    if (optopt >= FIRST_FLAG_CODE)
        return CLI_FAIL(FFK_ERROR_INVALID, "%s takes no value", argument);
    const char letter[] = {'-', (char)optopt, 0};
    return CLI_FAIL(FFK_ERROR_INVALID, "unknown option %s; see 'ffk %s --help'",
                    optopt ? letter : argument, command->name);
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
                             .tolerance = CLI_UNSET,
                             .context = {FFK_SIZED(ffk_context_desc)}};
    const cli_flag *flags[MAX_FLAGS];
    struct option table[MAX_FLAGS + 1] = {{0}};
    for (int i = 0, count = list_flags(command, flags); i < count; i++)
        table[i] =
            (struct option){flags[i]->name, flags[i]->value ? required_argument : no_argument, NULL,
                            FIRST_FLAG_CODE + i};

    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far. */
    for (int code = 0; (code = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (code == 'h')
            options->help = true;
        else if (code < FIRST_FLAG_CODE)
            return refuse_flag(command, code, argv[optind - 1]);
        else
            CLI_TRY(set_flag(flags[code - FIRST_FLAG_CODE], optarg, options));
    }
    return options->help ? FFK_OK : take_model(command, argc - optind, argv + optind, options);
}

void cli_print_help(const cli_command *command) {
    printf("usage: ffk %s\n\n%s\n\noptions:\n", command->usage, command->description);
    const cli_flag *flags[MAX_FLAGS];
    for (int i = 0, count = list_flags(command, flags); i < count; i++) {
        char spelling[64];
        snprintf(spelling, sizeof spelling, "--%s %s", flags[i]->name,
                 flags[i]->value ? flags[i]->value : "");
        printf("  %-27s %s\n", spelling, flags[i]->help);
    }
}
