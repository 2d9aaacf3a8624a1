#include "cli/run_source.h"

#include "cli/session.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One expert of Qwen3-30B-A3B. */
enum {
    SEEDED_HIDDEN = 2048,
    SEEDED_INTERMEDIATE = 768
};

static ffk_status check_flags(const cli_options *options) {
    if (options->input && options->tokens != CLI_UNSET)
        return CLI_FAIL(FFK_ERROR_INVALID, "give either --input or --tokens, not both");
    if (options->model)
        return FFK_OK;
    const char *flag = options->layer != CLI_UNSET     ? "layer"
                       : options->expert != CLI_UNSET  ? "expert"
                       : options->norm                 ? "norm"
                       : options->quantize_activations ? "quantize-activations"
                                                       : NULL;
    return flag ? CLI_FAIL(FFK_ERROR_INVALID, "--%s needs a MODEL", flag) : FFK_OK;
}

static ffk_status seed_layer(const cli_options *options, cli_run_source *source) {
    ffk_weights *weights = source->seeded.weights;
    for (int i = 0; i < 3; i++) {
        int64_t rows = i < 2 ? SEEDED_INTERMEDIATE : SEEDED_HIDDEN;
        int64_t cols = i < 2 ? SEEDED_HIDDEN : SEEDED_INTERMEDIATE;
        ffk_view *matrix = &source->seeded.matrices[i];
        CLI_TRY(cli_matrix_create(FFK_TYPE_BF16, rows, cols, matrix));
        reference_fill(matrix->data, matrix->type, rows * cols, 1 / sqrtf((float)cols),
                       (uint64_t)i + 1);
        weights[i] =
            (ffk_weights){FFK_SIZED(ffk_weights), .data = matrix->data, .memory = FFK_MEMORY_HOST,
                          .type = matrix->type,   .rows = rows,         .cols = cols};
    }
    source->seeded.options =
        (ffk_op_options){FFK_SIZED(ffk_op_options), .activation = options->activation};
    source->seeded.ffn =
        (ffk_ffn_desc){FFK_SIZED(ffk_ffn_desc), .gate = &weights[0], .up = &weights[1],
                       .down = &weights[2], .options = &source->seeded.options};
    source->seeded.desc.ffn = &source->seeded.ffn;
    source->desc = &source->seeded.desc;
    return FFK_OK;
}

ffk_load_options cli_load_options(const cli_options *options) {
    const bool alone = options->expert != CLI_UNSET;
    return (ffk_load_options){FFK_SIZED(ffk_load_options),
                              .part = alone ? FFK_PART_ONE_EXPERT : FFK_PART_ALL,
                              .expert = alone ? (int32_t)options->expert : 0,
                              .activation = options->activation,
                              .norm = options->norm,
                              .quantize_activations = options->quantize_activations};
}

/* Whether the search for a first layer goes on past this one. A shard of a model starts late, and
 * perhaps inside a layer; and a mixture of experts may start with dense layers. */
static bool is_passed_over(const ffk_checkpoint *model, int64_t index,
                           const ffk_load_options *load) {
    ffk_layer_info layer = {FFK_SIZED(ffk_layer_info)};
    if (!ffk_checkpoint_has_layer(model, index) ||
        (load->expert > 0 && ffk_checkpoint_get_layer_info(model, index, NULL, &layer) == FFK_OK &&
         layer.experts == 0))
        return true;
    if (index == 0 ||
        ffk_checkpoint_get_layer_info(model, index, load, &layer) != FFK_ERROR_NOT_FOUND)
        return false;
    cli_note_broken_layer(index);
    return true;
}

void cli_note_broken_layer(int64_t layer) {
    cli_field("note", "passing over layer %" PRId64 ": %s", layer, ffk_last_error());
}

static ffk_status find_layer(const cli_options *options, const ffk_load_options *load,
                             cli_run_source *source, ffk_layer_info *layer) {
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    CLI_TRY(ffk_checkpoint_get_info(source->model, &info));
    source->layer = options->layer == CLI_UNSET ? 0 : options->layer;
    while (options->layer == CLI_UNSET && source->layer + 1 < info.layers &&
           is_passed_over(source->model, source->layer, load))
        source->layer++;
    return ffk_checkpoint_get_layer_info(source->model, source->layer, load, layer);
}

static ffk_status load_layer(const cli_options *options, cli_run_source *source) {
    const ffk_load_options load = cli_load_options(options);
    ffk_layer_info layer = {FFK_SIZED(ffk_layer_info)};
    CLI_TRY(ffk_checkpoint_open(options->model, &source->model));
    CLI_TRY(find_layer(options, &load, source, &layer));
    if (options->quantize_activations && layer.quantized_input_type == FFK_TYPE_NONE)
        return CLI_FAIL(FFK_ERROR_INVALID,
                        "%s: --quantize-activations needs a W8A8 checkpoint or ggml's blocks, but "
                        "its config does not round the activations of layer %" PRId64,
                        options->model, source->layer);
    source->activation_assumed = layer.activation_assumed;
    const ffk_status status =
        ffk_checkpoint_get_layer_desc(source->model, source->layer, &load, &source->desc);
    if (status != FFK_OK && layer.experts > 0 && load.part == FFK_PART_ALL && !layer.router_name)
        return CLI_FAIL(status, "%s (--expert runs one)", ffk_last_error());
    return status;
}

/* Cuts FILE:TENSOR in two and returns the tensor, or NULL. Both halves may hold colons, so the
 * file is the longest start that exists. */
static const char *split_tensor(char *argument) {
    if (access(argument, F_OK) == 0)
        return NULL;
    for (size_t at = strlen(argument); at-- > 0;) {
        if (argument[at] != ':')
            continue;
        argument[at] = 0;
        if (access(argument, F_OK) == 0)
            return argument + at + 1;
        argument[at] = ':';
    }
    return NULL;
}

static ffk_status read_matrix(const char *path, const char *name, int64_t cols,
                              cli_stored_matrix *matrix) {
    matrix->tensor = (ffk_tensor){FFK_SIZED(ffk_tensor)};
    matrix->view = (ffk_view){FFK_SIZED(ffk_view)};
    CLI_TRY(ffk_checkpoint_open_file(path, &matrix->file));
    CLI_TRY(ffk_checkpoint_find_tensor(matrix->file, name, &matrix->tensor));
    CLI_TRY(ffk_checkpoint_get_view(matrix->file, name, &matrix->view));
    return cli_matrix_require(&matrix->view, cols, path, name);
}

static ffk_status open_matrix(const char *argument, const char *default_name, int64_t cols,
                              cli_stored_matrix *matrix) {
    char *path = strdup(argument);
    if (!path)
        return CLI_OUT_OF_MEMORY();
    const char *name = split_tensor(path);
    ffk_status status = read_matrix(path, name ? name : default_name, cols, matrix);
    free(path);
    return status;
}

static ffk_status open_input(const cli_options *options, cli_run_source *source) {
    const ffk_weights *up = source->up;
    if (options->input) {
        CLI_TRY(open_matrix(options->input, "x", up->cols, &source->input));
        source->x = source->input.view;
        return FFK_OK;
    }
    ffk_type type = ffk_type_describe(up->type)->is_float ? up->type : FFK_TYPE_BF16;
    int64_t tokens = options->tokens == CLI_UNSET ? 1 : options->tokens;
    CLI_TRY(cli_matrix_create(type, tokens, up->cols, &source->seeded.x));
    source->x = source->seeded.x;
    reference_fill(source->x.data, type, tokens * up->cols, 1, 0);
    return FFK_OK;
}

static ffk_status open_expected(const char *argument, cli_run_source *source) {
    const cli_stored_matrix *expected = &source->expected;
    CLI_TRY(open_matrix(argument, "y", source->down->rows, &source->expected));
    if (expected->view.rows != source->x.rows)
        return CLI_FAIL(FFK_ERROR_INVALID, "%s: tensor '%s' has %s; the input has %" PRId64,
                        expected->tensor.file, expected->tensor.name,
                        cli_count(expected->view.rows, "row").text, source->x.rows);
    return FFK_OK;
}

ffk_status cli_run_source_open(const cli_options *options, cli_run_source *source) {
    *source = (cli_run_source){0};
    CLI_TRY(check_flags(options));
    CLI_TRY(options->model ? load_layer(options, source) : seed_layer(options, source));
    const ffk_layer_desc *desc = source->desc;
    source->up = desc->moe ? desc->moe->up : desc->ffn->up;
    source->down = desc->moe ? desc->moe->down : desc->ffn->down;
    CLI_TRY(open_input(options, source));
    return options->expect ? open_expected(options->expect, source) : FFK_OK;
}

ffk_status cli_run_source_create(const cli_run_source *source, ffk_stream *stream, ffk_op **op) {
    const ffk_layer_desc *desc = source->desc;
    return desc->moe ? ffk_moe_create(stream, desc->moe, op)
                     : ffk_ffn_create(stream, desc->ffn, op);
}

void cli_run_source_close(cli_run_source *source) {
    if (source->model && source->desc)
        ffk_checkpoint_release_layer_desc(source->desc);
    ffk_checkpoint_close(source->model);
    ffk_checkpoint_close(source->input.file);
    ffk_checkpoint_close(source->expected.file);
    for (int i = 0; i < 3; i++)
        free(source->seeded.matrices[i].data);
    free(source->seeded.x.data);
}
