/* ffk quantize */
#include "cli/quantize/gguf.h"
#include "cli/quantize/safetensors.h"
#include "cli/terminal.h"

static ffk_status quantize(const cli_options *options, bool *check_failed) {
    (void)check_failed;
    const char *names[ARG_MAX_CHOICES];
    int schemes = 0, blocks = 0, index = 0;
    for (; cli_scheme_at(schemes); schemes++)
        names[schemes] = cli_scheme_at(schemes)->name;
    for (; cli_block_format_at(blocks); blocks++)
        names[schemes + blocks] = ffk_type_describe(cli_block_format_at(blocks)->type)->name;
    if (!options->to)
        return CLI_FAIL(FFK_ERROR_INVALID, "quantize needs --to FORMAT; see 'ffk quantize --help'");
    CLI_TRY(arg_choice("to", options->to, names, schemes + blocks, &index));
    return index < schemes ? cli_quantize_to_safetensors(options, cli_scheme_at(index))
                           : cli_quantize_to_gguf(options, cli_block_format_at(index - schemes));
}

static void print_formats(void) {
    const cli_scheme *scheme = NULL;
    const cli_block_format *format = NULL;
    puts("\nformats in safetensors:");
    for (int i = 0; (scheme = cli_scheme_at(i)); i++)
        printf("  %-6s %s\n", scheme->name, scheme->summary);
    puts("\nformats in a GGUF file, which has a tokenizer only if MODEL is one that has:");
    for (int i = 0; (format = cli_block_format_at(i)); i++)
        printf("  %-6s %s\n", ffk_type_describe(format->type)->name, format->summary);
}

static const cli_flag flags[] = {
    {CLI_FLAG_TO, "to", "FORMAT", "of the FFN weights; see below"},
    {CLI_FLAG_OUTPUT, "output", "PATH", "a new folder, .safetensors file or .gguf file"},
    {CLI_FLAG_CALIBRATION, "calibration", "FILE", "smooth with the FFN inputs in layers.N.x"},
    {CLI_FLAG_ALPHA, "alpha", "X", "SmoothQuant's strength, from 0 to 1 (0.5)"},
    {CLI_FLAG_ACTIVATION, "activation", "NAME", "such as silu, gelu_tanh or relu (the config's)"},
    {0},
};

const cli_command cli_quantize_command = {
    .name = "quantize",
    .usage = "quantize MODEL --to FORMAT --output PATH [OPTION]...",
    .description = "Writes MODEL with its FFN weights quantised, and prints each layer's error.\n"
                   "Other tensors are copied. The output appears only when it is complete, and\n"
                   "never replaces anything.",
    .model = CLI_MODEL_REQUIRED,
    .flags = flags,
    .print_more_help = print_formats,
    .run = quantize,
};
