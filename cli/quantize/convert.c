#include "cli/quantize/convert.h"

#include "cli/quantize/ffn.h"
#include "cli/quantize/rounding.h"
#include "cli/quantize/smoothing.h"
#include "reference/reference.h"

#include <stdlib.h>
#include <string.h>

enum {
    PROBE_TOKENS = 32
};
enum {
    GATE,
    UP,
    DOWN,
    MATRICES
};

/* A matrix of the output. */
typedef struct target {
    cli_rounding_source source; /* Has no name if the slot is unused. */
    const char *file;
    cli_name module; /* Its tensors' names up to the last dot. */
    cli_rounded rounded;
} target;

typedef struct ffn_job {
    ffk_layer_info info;
    const ffk_layer_desc *plain, *normed; /* The second has the norm, if smoothing may use it. */
    const ffk_ffn_desc *desc;             /* Of the first. */
    /* Where one module holds gate and up, as in Phi-3, it takes the slot UP and GATE is unused. */
    target targets[MATRICES];
    int64_t first_up_row;
    cli_smoothing smoothing;
    ffk_view probe, wanted, got; /* Inputs for measuring the error, and two outputs. */
} ffn_job;

static cli_name name_in(const target *matrix, const char *suffix) {
    cli_name name;
    snprintf(name.text, sizeof name.text, "%.*s.%s", CLI_NAME_BYTES, matrix->module.text, suffix);
    return name;
}

static ffk_status find_targets(cli_converter *converter, int64_t expert, ffn_job *job) {
    const ffk_checkpoint *model = converter->model;
    const char *names[] = {job->info.gate_name, job->info.up_name, job->info.down_name};
    const ffk_weights *weights[] = {job->desc->gate, job->desc->up, job->desc->down};
    bool one_tensor = names[GATE] && strcmp(names[GATE], names[UP]) == 0;
    for (int slot = GATE; slot < MATRICES; slot++) {
        if (!weights[slot])
            continue;
        ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
        CLI_TRY(ffk_checkpoint_find_tensor(model, names[slot], &tensor));
        if (!ffk_type_describe(weights[slot]->type)->is_float)
            return CLI_FAIL(FFK_ERROR_UNSUPPORTED, "%s: tensor '%s' is already quantised",
                            tensor.file, tensor.name);
        if (weights[slot]->transposed || (tensor.rank == 3 && weights[slot]->bias))
            return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                            "%s: tensor '%s' is transposed or has stacked biases, which neither "
                            "convention can express",
                            tensor.file, tensor.name);
        bool one_module = one_tensor && tensor.rank == 2;
        if ((one_module && slot == GATE) || (converter->keeps_down && slot == DOWN))
            continue;
        target *matrix = &job->targets[slot];
        matrix->source = (cli_rounding_source){.name = tensor.name, .weights = *weights[slot]};
        matrix->file = tensor.file;
        CLI_TRY(cli_modules_add(&converter->modules, &tensor, slot, expert, &matrix->module));
        if (one_module && slot == UP) {
            job->first_up_row = weights[UP]->rows;
            CLI_TRY(ffk_checkpoint_get_weights(model, tensor.name, &matrix->source.weights, NULL));
        }
    }
    return FFK_OK;
}

static ffk_status open_job(cli_converter *converter, int64_t layer, int64_t expert, ffn_job *job) {
    *job = (ffn_job){.info = {FFK_SIZED(ffk_layer_info)}};
    const ffk_load_options load = cli_ffn_options(expert, converter->activation);
    CLI_TRY(cli_describe_ffn(converter->model, layer, expert, &job->info));
    CLI_TRY(ffk_checkpoint_get_layer_desc(converter->model, layer, &load, &job->plain));
    job->desc = job->plain->ffn;
    return find_targets(converter, expert, job);
}

static void close_job(ffn_job *job) {
    for (int slot = GATE; slot < MATRICES; slot++) {
        free(job->targets[slot].rounded.codes.data);
        free(job->targets[slot].rounded.scales.data);
    }
    free(job->probe.data);
    free(job->wanted.data);
    free(job->got.data);
    cli_smoothing_release(&job->smoothing);
    ffk_checkpoint_release_layer_desc(job->normed);
    ffk_checkpoint_release_layer_desc(job->plain);
}

static ffk_status mark_replaced(cli_converter *converter, const char *name) {
    return json_object_set_new(converter->replaced, name, json_true()) == 0 ? FFK_OK
                                                                            : CLI_OUT_OF_MEMORY();
}

static ffk_status declare_matrix(cli_shards *shards, const target *matrix, const char *suffix,
                                 ffk_type type, const int64_t shape[2]) {
    const cli_name name = name_in(matrix, suffix);
    const ffk_tensor tensor = {FFK_SIZED(ffk_tensor), .name = name.text,   .type = type, .rank = 2,
                               .shape = shape,        .file = matrix->file};
    return cli_shards_add(shards, &tensor);
}

static ffk_status declare_target(cli_converter *converter, const target *matrix) {
    const cli_scheme *scheme = converter->scheme;
    int64_t shape[] = {matrix->source.weights.rows, matrix->source.weights.cols}, grid[2];
    cli_scheme_grid(scheme, shape[0], shape[1], grid);
    converter->partial_blocks |= cli_scheme_cuts_block(scheme, shape[0], shape[1]);
    CLI_TRY(declare_matrix(&converter->shards, matrix, "weight", scheme->type, shape));
    CLI_TRY(declare_matrix(&converter->shards, matrix, scheme->scale_suffix, FFK_TYPE_F32, grid));
    return mark_replaced(converter, matrix->source.name);
}

ffk_status cli_convert_declare(cli_converter *converter, int64_t layer, int64_t expert) {
    ffn_job job;
    ffk_status status = open_job(converter, layer, expert, &job);
    for (int slot = GATE; status == FFK_OK && slot < MATRICES; slot++)
        if (job.targets[slot].source.name)
            status = declare_target(converter, &job.targets[slot]);
    close_job(&job);
    return status;
}

static ffk_status write_matrix(cli_converter *converter, const char *name, const ffk_view *view) {
    return cli_shards_write(&converter->shards, name, view->data, cli_matrix_bytes(view));
}

static ffk_status replace_vector(cli_converter *converter, const char *name, const ffk_view *view) {
    if (!view->data)
        return FFK_OK;
    CLI_TRY(write_matrix(converter, name, view));
    return mark_replaced(converter, name);
}

static ffk_status smooth(cli_converter *converter, int64_t layer, const ffk_view *calibration,
                         ffn_job *job) {
    /* The norm before a mixture of experts also feeds the router and every other expert. */
    if (job->info.norm_name && job->info.experts == 0) {
        const ffk_load_options load = {FFK_SIZED(ffk_load_options), .norm = true,
                                       .activation = converter->activation};
        CLI_TRY(ffk_checkpoint_get_layer_desc(converter->model, layer, &load, &job->normed));
    }
    const cli_smoothing_request request = {
        .cpu = &converter->cpu,
        .device = &converter->device,
        .ffn = job->desc,
        .norm = job->normed ? job->normed->ffn->options->norm : NULL,
        .rescale_up = !converter->keeps_down && (job->first_up_row == 0 || !job->desc->up->bias),
        .x = calibration,
        .alpha = converter->alpha,
    };
    const cli_smoothing *smoothing = &job->smoothing;
    CLI_TRY(cli_smoothing_find(&request, &job->smoothing));

    target *targets = job->targets;
    targets[GATE].source.column_factors = smoothing->input_factors.data;
    targets[UP].source.column_factors = smoothing->input_factors.data;
    targets[UP].source.row_divisors = smoothing->intermediate_factors.data;
    targets[UP].source.first_divided_row = job->first_up_row;
    targets[DOWN].source.column_factors = smoothing->intermediate_factors.data;
    CLI_TRY(replace_vector(converter, job->info.norm_name, &smoothing->norm_weight));
    return replace_vector(converter, name_in(&targets[UP], "bias").text, &smoothing->up_bias);
}

static ffk_status write_target(cli_converter *converter, target *matrix) {
    const cli_scheme *scheme = converter->scheme;
    CLI_TRY(cli_round_weights(converter->cpu.stream, scheme, &matrix->source, &matrix->rounded));
    CLI_TRY(write_matrix(converter, name_in(matrix, "weight").text, &matrix->rounded.codes));
    return write_matrix(converter, name_in(matrix, scheme->scale_suffix).text,
                        &matrix->rounded.scales);
}

/* Tokens from all over the calibration, or seeded ones. */
static ffk_status make_probe(const ffk_view *calibration, ffn_job *job) {
    int64_t inputs = job->info.inputs;
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, PROBE_TOKENS, inputs, &job->probe));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, PROBE_TOKENS, job->info.outputs, &job->wanted));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, PROBE_TOKENS, job->info.outputs, &job->got));
    float *values = job->probe.data;
    if (!calibration)
        reference_fill(values, FFK_TYPE_F32, PROBE_TOKENS * inputs, 1, 0);
    for (int64_t i = 0; calibration && i < PROBE_TOKENS * inputs; i++) {
        int64_t token = (2 * (i / inputs) + 1) * calibration->rows / (2 * (int64_t)PROBE_TOKENS);
        values[i] = (float)reference_value(calibration->data, calibration->type,
                                           token * inputs + i % inputs);
    }
    return FFK_OK;
}

static ffk_status evaluate(const cli_session *device, const ffk_ffn_desc *desc, const ffk_view *x,
                           const ffk_view *y) {
    CLI_TRY(cli_staging_poll());
    ffk_op *op = NULL;
    CLI_TRY(ffk_ffn_create(device->stream, desc, &op));
    ffk_status status = cli_session_apply(device, op, x, y, NULL);
    ffk_op_destroy(op);
    return status;
}

/* Runs what was written on the probe, with activations rounded as `activations` says or not. */
static ffk_status rounded_error(const cli_converter *converter, const ffn_job *job,
                                const ffk_quantization *activations, double *error) {
    const ffk_weights *original[] = {job->desc->gate, job->desc->up, job->desc->down};
    ffk_weights weights[MATRICES];
    ffk_scales scales[MATRICES];
    const int rounded = converter->keeps_down ? DOWN : MATRICES;
    weights[DOWN] = *original[DOWN];
    for (int slot = job->desc->gate ? GATE : UP; slot < rounded; slot++) {
        const target *matrix = &job->targets[job->targets[slot].source.name ? slot : UP];
        weights[slot] = cli_rounded_rows(converter->scheme, &matrix->rounded,
                                         slot == UP ? job->first_up_row : 0, original[slot]->rows,
                                         &scales[slot]);
        weights[slot].bias = original[slot]->bias;
    }
    if (job->smoothing.up_bias.data)
        weights[UP].bias = &job->smoothing.up_bias;
    ffk_op_options options = *job->desc->options;
    options.quantize_input = activations;
    options.quantize_intermediate = converter->keeps_down ? NULL : activations;
    const ffk_ffn_desc desc = {FFK_SIZED(ffk_ffn_desc),
                               .gate = job->desc->gate ? &weights[GATE] : NULL, .up = &weights[UP],
                               .down = &weights[DOWN], .options = &options};
    CLI_TRY(evaluate(&converter->device, &desc, &job->probe, &job->got));
    return cli_matrix_error(&job->got, &job->wanted, error);
}

static ffk_status measure(const cli_converter *converter, const ffn_job *job,
                          cli_conversion *conversion) {
    CLI_TRY(evaluate(&converter->device, job->desc, &job->probe, &job->wanted));
    /* The new norm weight would do this. */
    const float *factors = job->smoothing.input_factors.data;
    for (int64_t i = 0; factors && i < job->probe.rows * job->probe.cols; i++)
        ((float *)job->probe.data)[i] /= factors[i % job->probe.cols];

    const ffk_quantization activations = {FFK_SIZED(ffk_quantization),
                                          .type = converter->scheme->type,
                                          .group_size = converter->scheme->activation_group};
    conversion->smoothed_input = factors != NULL;
    conversion->smoothed_intermediate = job->smoothing.intermediate_factors.data != NULL;
    CLI_TRY(rounded_error(converter, job, NULL, &conversion->weight_error));
    return rounded_error(converter, job, &activations, &conversion->activation_error);
}

static ffk_status run_job(cli_converter *converter, int64_t layer, const ffk_view *calibration,
                          ffn_job *job, cli_conversion *conversion) {
    if (calibration)
        CLI_TRY(smooth(converter, layer, calibration, job));
    for (int slot = GATE; slot < MATRICES; slot++)
        if (job->targets[slot].source.name)
            CLI_TRY(write_target(converter, &job->targets[slot]));
    CLI_TRY(make_probe(calibration, job));
    return measure(converter, job, conversion);
}

ffk_status cli_convert(cli_converter *converter, int64_t layer, int64_t expert,
                       const ffk_view *calibration, cli_conversion *conversion) {
    ffn_job job;
    ffk_status status = open_job(converter, layer, expert, &job);
    if (status == FFK_OK)
        status = run_job(converter, layer, calibration, &job, conversion);
    close_job(&job);
    return status;
}
