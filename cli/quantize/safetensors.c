/* A first pass over the model lays out the files and finds most faults of the input before any work
 * is done; a second one fills them. */
#include "cli/quantize/safetensors.h"

#include "cli/quantize/convert.h"
#include "cli/quantize/ffn.h"
#include "cli/quantize/side_files.h"
#include "reference/reference.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_ALPHA 0.5f

typedef struct quantize_state {
    const cli_options *options;
    ffk_checkpoint *model, *calibration;
    ffk_checkpoint_info info;
    cli_staging staging;
    cli_converter converter;
    int64_t ffns, ffns_done;
    bool activation_assumed, norm_changed, routed;
} quantize_state;

typedef ffk_status layer_visitor(quantize_state *state, int64_t layer, const ffk_layer_info *info);

static int64_t ffns_in(const ffk_layer_info *info) {
    return info->experts ? info->experts : 1;
}

static ffk_status for_each_layer(quantize_state *state, layer_visitor *visit) {
    for (int64_t layer = 0; layer < state->info.layers; layer++) {
        ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
        if (!ffk_checkpoint_has_layer(state->model, layer))
            continue;
        CLI_TRY(cli_describe_layer(state->model, layer, &info));
        CLI_TRY(visit(state, layer, &info));
    }
    return FFK_OK;
}

/* The recorded inputs of a layer. For a model of one layer, an input of `ffk run` will do. */
static ffk_status find_calibration(const quantize_state *state, int64_t layer, int64_t inputs,
                                   ffk_view *x) {
    const char *path = state->options->calibration;
    char name[48];
    snprintf(name, sizeof name, "layers.%" PRId64 ".x", layer);
    *x = (ffk_view){FFK_SIZED(ffk_view)};
    ffk_status status = ffk_checkpoint_get_view(state->calibration, name, x);
    if (status == FFK_ERROR_NOT_FOUND && state->info.layers == 1 &&
        ffk_checkpoint_get_view(state->calibration, "x", x) == FFK_OK)
        snprintf(name, sizeof name, "x");
    else if (status == FFK_ERROR_NOT_FOUND)
        return CLI_FAIL(status, "%s has no tensor '%s', the recorded inputs of layer %" PRId64,
                        path, name, layer);
    else
        CLI_TRY(status);

    CLI_TRY(cli_matrix_require(x, inputs, path, name));
    if (x->rows == 0)
        return CLI_FAIL(FFK_ERROR_INVALID, "%s: tensor '%s' has no tokens", path, name);
    for (int64_t i = 0; i < x->rows * x->cols; i++)
        if (!isfinite(reference_value(x->data, x->type, i)))
            return CLI_FAIL(FFK_ERROR_INVALID,
                            "%s: tensor '%s' holds NaN or infinity in row %" PRId64, path, name,
                            i / x->cols);
    return cli_staging_poll();
}

static ffk_status declare_layer(quantize_state *state, int64_t layer, const ffk_layer_info *info) {
    ffk_view x;
    if (state->calibration)
        CLI_TRY(find_calibration(state, layer, info->inputs, &x));
    for (int64_t expert = 0; expert < ffns_in(info); expert++)
        CLI_TRY(cli_convert_declare(&state->converter, layer, expert));
    state->ffns += ffns_in(info);
    state->routed |= info->experts > 0;
    state->activation_assumed |= info->activation_assumed && !state->options->activation;
    return FFK_OK;
}

static ffk_status declare_tensor(quantize_state *state, const ffk_tensor *tensor) {
    CLI_TRY(cli_modules_keep(&state->converter.modules, tensor));
    return cli_shards_add(&state->converter.shards, tensor);
}

static ffk_status copy_tensor(quantize_state *state, const ffk_tensor *tensor) {
    return cli_shards_write(&state->converter.shards, tensor->name, tensor->data,
                            (size_t)tensor->bytes);
}

static ffk_status for_each_kept_tensor(quantize_state *state,
                                       ffk_status (*visit)(quantize_state *, const ffk_tensor *)) {
    for (int64_t i = 0; i < state->info.tensors; i++) {
        ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
        CLI_TRY(ffk_checkpoint_get_tensor(state->model, i, &tensor));
        if (json_object_get(state->converter.replaced, tensor.name))
            continue;
        cli_name room;
        tensor.name = cli_modules_kept_name(&state->converter.modules, tensor.name, &room);
        CLI_TRY(visit(state, &tensor));
    }
    return FFK_OK;
}

/* A layer may have hundreds of experts, so a terminal gets a line that the next one overwrites. */
static void show_expert(int64_t layer, int64_t expert, int64_t experts) {
    if (experts > 0 && isatty(STDERR_FILENO))
        fprintf(stderr, "%5" PRId64 "  expert %" PRId64 " of %" PRId64 "\r", layer, expert + 1,
                experts);
}

static ffk_status convert_layer(quantize_state *state, int64_t layer, const ffk_layer_info *info) {
    ffk_view x;
    if (state->calibration)
        CLI_TRY(find_calibration(state, layer, info->inputs, &x));
    cli_conversion last = {0};
    double weight_error = 0, activation_error = 0;
    for (int64_t expert = 0; expert < ffns_in(info); expert++) {
        show_expert(layer, expert, info->experts);
        CLI_TRY(
            cli_convert(&state->converter, layer, expert, state->calibration ? &x : NULL, &last));
        weight_error = reference_worse(weight_error, last.weight_error);
        activation_error = reference_worse(activation_error, last.activation_error);
    }
    state->ffns_done += ffns_in(info);
    state->norm_changed |= last.smoothed_input;
    static const char *const smoothed[2][2] = {{"-", "down"}, {"gate, up", "gate, up, down"}};
    cli_line(stdout, "%5" PRId64 "  %11.2e  %10.2e  %-14s  %3" PRId64 "%%", layer, weight_error,
             activation_error, smoothed[last.smoothed_input][last.smoothed_intermediate],
             100 * state->ffns_done / state->ffns);
    return FFK_OK;
}

static ffk_status open_inputs(quantize_state *state) {
    const cli_options *options = state->options;
    if (!options->output)
        return CLI_FAIL(FFK_ERROR_INVALID, "quantize needs --output PATH");
    if (options->alpha >= 0 && !options->calibration)
        return CLI_FAIL(FFK_ERROR_INVALID, "--alpha needs --calibration");
    CLI_TRY(ffk_checkpoint_open(options->model, &state->model));
    CLI_TRY(ffk_checkpoint_get_info(state->model, &state->info));
    if (strcmp(state->info.format, "gguf") == 0 || cli_ends_with(options->output, ".gguf"))
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "--to %s reads and writes safetensors; GGUF takes a block format, as 'ffk "
                        "quantize --help' lists them",
                        options->to);
    if (state->info.quantization)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s is already quantised (%s); start from the original model",
                        options->model, state->info.quantization);
    /* Asking for a layer of a model that has none says why. */
    ffk_layer_info none = {FFK_SIZED(ffk_layer_info)};
    if (state->info.layers == 0)
        return cli_describe_layer(state->model, 0, &none);
    return options->calibration
               ? ffk_checkpoint_open_file(options->calibration, &state->calibration)
               : FFK_OK;
}

static ffk_status lay_out(quantize_state *state) {
    const cli_options *options = state->options;
    cli_converter *converter = &state->converter;
    converter->model = state->model;
    converter->activation = options->activation;
    converter->alpha = options->alpha >= 0 ? (float)options->alpha : DEFAULT_ALPHA;
    converter->replaced = json_object();
    if (!converter->replaced)
        return CLI_OUT_OF_MEMORY();
    CLI_TRY(cli_modules_open(state->model, &converter->modules));
    const ffk_family_info *family = &converter->modules.family;
    if (family->traits & converter->scheme->refuses)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: transformers would load a %s in %s without its scales; use --to int8",
                        options->model, family->model_type, options->to);
    converter->keeps_down = family->traits & converter->scheme->keeps_down;

    CLI_TRY(cli_staging_open(options->output, cli_ends_with(options->output, ".safetensors"),
                             &state->staging));
    CLI_TRY(cli_shards_open(state->model, &state->staging, &converter->shards));
    CLI_TRY(for_each_layer(state, declare_layer));
    return for_each_kept_tensor(state, declare_tensor);
}

static ffk_status open_devices(quantize_state *state) {
    ffk_context_desc cpu = state->options->context;
    cpu.device = FFK_DEVICE_CPU;
    cpu.ordinal = 0;
    CLI_TRY(cli_session_open(&cpu, &state->converter.cpu));
    return cli_session_open(&state->options->context, &state->converter.device);
}

static void print_heading(const quantize_state *state) {
    cli_field("model", "%s, %s, %s", state->options->model, cli_count(state->ffns, "FFN").text,
              cli_bytes(state->info.tensor_bytes).text);
    cli_field("errors", "of the worst token, on %s inputs, run on %s",
              state->calibration ? "recorded" : "seeded",
              cli_session_device(&state->converter.device).text);
    if (state->activation_assumed)
        cli_field("note", "no config names the activation, so SiLU is assumed; see --activation");
    putchar('\n');
    cli_line(stdout, "layer  W8A16 error  W8A8 error  smoothed        done");
}

static ffk_status write_side_files(const quantize_state *state) {
    json_t *quantization = state->converter.scheme->describe(&state->converter.modules);
    ffk_status status =
        cli_write_config(state->info.config_source, quantization, state->staging.staged);
    json_decref(quantization);
    CLI_TRY(status);
    return cli_copy_side_files(state->options->model, state->staging.staged);
}

static void print_notes(const quantize_state *state) {
    const cli_scheme *scheme = state->converter.scheme;
    if (state->norm_changed)
        cli_field("note", "the FFNs now need their own norm weights, as in 'ffk run --norm'");
    if (state->staging.is_file && state->info.config)
        cli_field("note", "a lone file has no config; name a folder as --output to keep it");
    if (state->converter.keeps_down)
        cli_field("note", "down stays in its float type, which this family's loaders require");
    const unsigned traits = state->converter.modules.family.traits | FFK_TRAIT_ROUTED;
    const bool by_family = scheme->lacks_experts == FFK_TRAIT_NO_FP8_EXPERTS;
    if (state->routed && traits & scheme->lacks_experts)
        cli_field("note", "transformers cannot load %s experts%s", scheme->name,
                  by_family ? " of this family on a GPU" : "; for it, use --to fp8");
    if (state->converter.partial_blocks)
        cli_field("note",
                  "a width is no multiple of %" PRId64 ", and transformers misreads such a "
                  "matrix when it dequantises it, as on a CPU",
                  scheme->block_cols);
}

static ffk_status quantize_model(quantize_state *state) {
    CLI_TRY(open_inputs(state));
    CLI_TRY(open_devices(state));
    CLI_TRY(lay_out(state));
    if (!state->staging.is_file)
        CLI_TRY(write_side_files(state));
    print_heading(state);
    CLI_TRY(for_each_layer(state, convert_layer));
    putchar('\n');
    cli_field("copying", "the other tensors");
    CLI_TRY(for_each_kept_tensor(state, copy_tensor));
    CLI_TRY(cli_shards_finish(&state->converter.shards));
    CLI_TRY(cli_staging_commit(&state->staging));

    cli_field("wrote", "%s, %s, %s", state->options->output, state->converter.scheme->name,
              cli_bytes(state->converter.shards.bytes_written).text);
    print_notes(state);
    return FFK_OK;
}

ffk_status cli_quantize_to_safetensors(const cli_options *options, const cli_scheme *scheme) {
    quantize_state state = {
        .options = options, .info = {FFK_SIZED(ffk_checkpoint_info)}, .converter.scheme = scheme};
    ffk_status status = quantize_model(&state);
    cli_modules_close(&state.converter.modules);
    json_decref(state.converter.replaced);
    cli_shards_close(&state.converter.shards);
    cli_session_close(&state.converter.device);
    cli_session_close(&state.converter.cpu);
    ffk_checkpoint_close(state.calibration);
    ffk_checkpoint_close(state.model);
    cli_staging_close(&state.staging);
    return status;
}
