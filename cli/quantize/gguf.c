/* As for the 8-bit formats, a first pass lays out the file and a second fills it. Then the file is
 * opened as any model is, and its layers are compared with the original's. */
#include "cli/quantize/gguf.h"

#include "cli/quantize/ffn.h"
#include "cli/quantize/staging.h"
#include "cli/quantize/translate.h"
#include "cli/session.h"
#include "reference/reference.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROBE_TOKENS = 32,
    COPY_BYTES = 64 << 20, /* Between two looks for a signal. */
    QUANTIZATION_VERSION = 2
};
enum {
    GATE,
    UP,
    DOWN,
    MATRICES
};

typedef struct conversion {
    const cli_options *options;
    const cli_block_format *format;
    ffk_checkpoint *model, *result;
    ffk_checkpoint_info info;
    cli_translator translator; /* Has no model if the model is GGUF already. */
    cli_session cpu, device;
    cli_staging staging;
    ffk_writer *writer;
    json_t *replaced; /* Its keys are the model's tensors that hold FFN matrices. */
    int64_t rounded, unrounded, untranslated, foreign; /* Tensors. */
    bool activation_assumed;
} conversion;

/* A layer, by its first expert. Gate and up may have one target, which takes the gate first. */
typedef struct layer_plan {
    int64_t index, ffns;
    ffk_layer_info info;
    cli_text targets[MATRICES]; /* Empty where there is no gate. */
    int64_t rows[MATRICES], cols[MATRICES];
    ffk_type types[MATRICES];
    bool fused;
} layer_plan;

static int block_values(const conversion *state) {
    return ffk_type_describe(state->format->type)->block_values;
}

static const char *source_name(const ffk_layer_info *info, int slot) {
    return slot == GATE ? info->gate_name : slot == UP ? info->up_name : info->down_name;
}

static ffk_type source_type(const ffk_layer_info *info, int slot) {
    return slot == GATE ? info->gate_type : slot == UP ? info->up_type : info->down_type;
}

static void plan_matrix(const conversion *state, int slot, layer_plan *plan) {
    static const char *const modules[] = {"ffn_gate", "ffn_up", "ffn_down"};
    const ffk_layer_info *info = &plan->info;
    const bool stacked = info->experts > 0;
    if (!state->translator.model)
        snprintf(plan->targets[slot].text, sizeof(cli_text), "%s", source_name(info, slot));
    else if (slot == GATE && !stacked && state->translator.family.traits & FFK_TRAIT_FUSED)
        plan->targets[slot] = cli_gguf_name(plan->index, modules[UP], ".weight");
    else
        plan->targets[slot] =
            cli_gguf_name(plan->index, modules[slot], stacked ? "_exps.weight" : ".weight");
    plan->rows[slot] = slot == DOWN ? info->outputs : info->intermediate;
    plan->cols[slot] = slot == DOWN ? info->intermediate : info->inputs;
    const bool whole_blocks = plan->cols[slot] % block_values(state) == 0;
    plan->types[slot] = whole_blocks ? state->format->type : source_type(info, slot);
}

typedef ffk_status layer_visitor(conversion *state, const layer_plan *plan);

static ffk_status for_each_layer(conversion *state, layer_visitor *visit) {
    for (int64_t index = 0; index < state->info.layers; index++) {
        layer_plan plan = {.index = index, .info = {FFK_SIZED(ffk_layer_info)}};
        if (!ffk_checkpoint_has_layer(state->model, index))
            continue;
        CLI_TRY(cli_describe_layer(state->model, index, &plan.info));
        plan.ffns = plan.info.experts ? plan.info.experts : 1;
        for (int slot = plan.info.gate_name ? GATE : UP; slot < MATRICES; slot++)
            plan_matrix(state, slot, &plan);
        plan.fused = strcmp(plan.targets[GATE].text, plan.targets[UP].text) == 0;
        if (plan.fused)
            plan.types[GATE] = plan.types[UP];
        CLI_TRY(visit(state, &plan));
    }
    return FFK_OK;
}

/* ---- Laying out ------------------------------------------------------------------------------ */

static ffk_status claim_sources(conversion *state, const layer_plan *plan, int64_t expert) {
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    CLI_TRY(cli_describe_ffn(state->model, plan->index, expert, &info));
    if (info.inputs != plan->info.inputs || info.intermediate != plan->info.intermediate ||
        info.outputs != plan->info.outputs || !info.gate_name != !plan->info.gate_name)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: tensors '%s' and '%s' belong to experts of different shapes, which "
                        "GGUF cannot stack",
                        state->options->model, plan->info.up_name, info.up_name);
    for (int slot = info.gate_name ? GATE : UP; slot < MATRICES; slot++) {
        if (!ffk_type_describe(source_type(&info, slot))->is_float)
            return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                            "%s: tensor '%s' is already quantised; start from the original model",
                            state->options->model, source_name(&info, slot));
        if (json_object_set_new_nocheck(state->replaced, source_name(&info, slot), json_true()) !=
            0)
            return CLI_OUT_OF_MEMORY();
    }
    return FFK_OK;
}

static ffk_status declare_layer(conversion *state, const layer_plan *plan) {
    for (int64_t expert = 0; expert < plan->ffns; expert++)
        CLI_TRY(claim_sources(state, plan, expert));
    for (int slot = plan->info.gate_name && !plan->fused ? GATE : UP; slot < MATRICES; slot++) {
        const int64_t shape[] = {plan->ffns, plan->rows[slot] * (plan->fused && slot == UP ? 2 : 1),
                                 plan->cols[slot]};
        const int32_t rank = plan->info.experts ? 3 : 2;
        const ffk_tensor tensor = {FFK_SIZED(ffk_tensor), .name = plan->targets[slot].text,
                                   .type = plan->types[slot], .rank = rank,
                                   .shape = shape + 3 - rank};
        CLI_TRY(ffk_writer_add_tensor(state->writer, &tensor));
        ++*(tensor.type == state->format->type ? &state->rounded : &state->unrounded);
    }
    state->activation_assumed |= plan->info.activation_assumed && !state->options->activation;
    return FFK_OK;
}

typedef ffk_status tensor_visitor(conversion *state, const ffk_tensor *tensor,
                                  const cli_translation *translation);

static ffk_status for_each_kept_tensor(conversion *state, tensor_visitor *visit) {
    for (int64_t i = 0; i < state->info.tensors; i++) {
        ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
        CLI_TRY(ffk_checkpoint_get_tensor(state->model, i, &tensor));
        if (json_object_get(state->replaced, tensor.name))
            continue;
        cli_translation translation = {0};
        if (state->translator.model)
            CLI_TRY(cli_translate_tensor(&state->translator, &tensor, &translation));
        CLI_TRY(cli_staging_poll());
        CLI_TRY(visit(state, &tensor, &translation));
    }
    return FFK_OK;
}

static ffk_status declare_tensor(conversion *state, const ffk_tensor *tensor,
                                 const cli_translation *translation) {
    state->foreign += translation->fate == CLI_FOREIGN;
    if (translation->fate != CLI_WRITTEN)
        return FFK_OK;
    ffk_tensor added = *tensor;
    added.data = NULL;
    if (translation->name.text[0]) {
        added.name = translation->name.text;
        added.dtype = NULL;
        added.type = translation->to_f32 ? FFK_TYPE_F32 : tensor->type;
    } else if (state->translator.model) {
        state->untranslated++;
    }
    return ffk_writer_add_tensor(state->writer, &added);
}

static ffk_status start_file(conversion *state) {
    const cli_options *options = state->options;
    const bool from_gguf = strcmp(state->info.format, "gguf") == 0;
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    int64_t first = 0;
    while (first + 1 < state->info.layers && !ffk_checkpoint_has_layer(state->model, first))
        first++;
    CLI_TRY(cli_describe_ffn(state->model, first, 0, &info));
    CLI_TRY(cli_staging_open(options->output, true, &state->staging));
    CLI_TRY(ffk_writer_create_gguf(state->staging.staged, from_gguf ? state->model : NULL,
                                   &state->writer));
    if (!from_gguf)
        CLI_TRY(cli_translate_model(state->model, options->model, first, options->activation,
                                    state->writer, &state->translator));
    CLI_TRY(ffk_writer_set_uint32(state->writer, "general.file_type", state->format->file_type));
    return ffk_writer_set_uint32(state->writer, "general.quantization_version",
                                 QUANTIZATION_VERSION);
}

static ffk_status lay_out(conversion *state) {
    state->replaced = json_object();
    if (!state->replaced)
        return CLI_OUT_OF_MEMORY();
    CLI_TRY(start_file(state));
    CLI_TRY(for_each_layer(state, declare_layer));
    if (state->rounded == 0)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: no FFN matrix has rows of a multiple of %d values, which blocks need",
                        state->options->model, block_values(state));
    return for_each_kept_tensor(state, declare_tensor);
}

/* ---- Writing --------------------------------------------------------------------------------- */

static ffk_status write_matrices(const conversion *state, const layer_plan *plan, int64_t expert,
                                 const ffk_ffn_desc *desc) {
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    CLI_TRY(cli_describe_ffn(state->model, plan->index, expert, &info));
    const ffk_weights *weights[] = {desc->gate, desc->up, desc->down};
    const bool split = info.gate_name == info.up_name && !plan->fused;
    for (int slot = desc->gate ? GATE : UP; slot < MATRICES; slot++) {
        const cli_block_job job = {state->cpu.stream, state->writer, source_name(&info, slot),
                                   plan->targets[slot].text, weights[slot]};
        /* Biases are copied whole, so they cannot follow a matrix that is stacked or split. */
        if (state->translator.model && job.weights->bias &&
            (info.experts || (split && slot != DOWN)))
            return CLI_FAIL(FFK_ERROR_UNSUPPORTED, "%s: ffk cannot write the bias of '%s' as GGUF",
                            state->options->model, job.source);
        CLI_TRY(plan->types[slot] == state->format->type
                    ? cli_append_blocks(&job, state->format)
                    : cli_append_floats(&job, plan->types[slot]));
    }
    return FFK_OK;
}

static ffk_status write_layer(conversion *state, const layer_plan *plan) {
    ffk_status status = FFK_OK;
    for (int64_t expert = 0; expert < plan->ffns && status == FFK_OK; expert++) {
        const ffk_load_options load = cli_ffn_options(expert, state->options->activation);
        const ffk_layer_desc *desc = NULL;
        CLI_TRY(ffk_checkpoint_get_layer_desc(state->model, plan->index, &load, &desc));
        status = write_matrices(state, plan, expert, desc->ffn);
        ffk_checkpoint_release_layer_desc(desc);
    }
    return status;
}

static ffk_status write_tensor(conversion *state, const ffk_tensor *tensor,
                               const cli_translation *translation) {
    if (translation->fate != CLI_WRITTEN)
        return FFK_OK;
    if (translation->name.text[0])
        return cli_write_translated(&state->translator, tensor, translation, state->writer);
    for (int64_t at = 0; at < tensor->bytes; at += COPY_BYTES) {
        const int64_t bytes = tensor->bytes - at < COPY_BYTES ? tensor->bytes - at : COPY_BYTES;
        CLI_TRY(cli_staging_poll());
        CLI_TRY(ffk_writer_write(state->writer, tensor->name, (const char *)tensor->data + at,
                                 (size_t)bytes));
    }
    return FFK_OK;
}

/* ---- Measuring ------------------------------------------------------------------------------- */

typedef struct probe {
    ffk_view x, wanted, got;
    double errors[2]; /* With float and with int8 activations. */
} probe;

static ffk_status evaluate(const conversion *state, const ffk_checkpoint *model, int64_t layer,
                           const ffk_load_options *load, const ffk_view *x, const ffk_view *y) {
    CLI_TRY(cli_staging_poll());
    ffk_op *op = NULL;
    CLI_TRY(ffk_checkpoint_load_layer(model, state->device.stream, layer, load, &op));
    ffk_status status = cli_session_apply(&state->device, op, x, y, NULL);
    ffk_op_destroy(op);
    return status;
}

static ffk_status measure_experts(const conversion *state, const layer_plan *plan, probe *test) {
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, PROBE_TOKENS, plan->info.inputs, &test->x));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, PROBE_TOKENS, plan->info.outputs, &test->wanted));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, PROBE_TOKENS, plan->info.outputs, &test->got));
    reference_fill(test->x.data, FFK_TYPE_F32, PROBE_TOKENS * plan->info.inputs, 1, 0);
    for (int64_t expert = 0; expert < plan->ffns; expert++) {
        ffk_load_options load = cli_ffn_options(expert, state->options->activation);
        CLI_TRY(evaluate(state, state->model, plan->index, &load, &test->x, &test->wanted));
        for (int i = 0; i < 2; i++) {
            double error = 0;
            load.quantize_activations = i == 1;
            CLI_TRY(evaluate(state, state->result, plan->index, &load, &test->x, &test->got));
            CLI_TRY(cli_matrix_error(&test->got, &test->wanted, &error));
            test->errors[i] = reference_worse(error, test->errors[i]);
        }
    }
    return FFK_OK;
}

static ffk_status measure_layer(conversion *state, const layer_plan *plan) {
    probe test = {0};
    ffk_status status = measure_experts(state, plan, &test);
    if (status == FFK_OK)
        cli_line(stdout, "%5" PRId64 "  %8.2e  %21.2e", plan->index, test.errors[0],
                 test.errors[1]);
    free(test.x.data);
    free(test.wanted.data);
    free(test.got.data);
    return status;
}

/* ---- The command ----------------------------------------------------------------------------- */

static ffk_status open_inputs(conversion *state) {
    const cli_options *options = state->options;
    if (!options->output || cli_ends_with(options->output, ".safetensors"))
        return CLI_FAIL(FFK_ERROR_INVALID, "--to %s needs --output FILE.gguf", options->to);
    if (options->calibration || options->alpha >= 0)
        return CLI_FAIL(FFK_ERROR_INVALID, "--calibration and --alpha are for --to fp8 and int8");
    CLI_TRY(ffk_checkpoint_open(options->model, &state->model));
    CLI_TRY(ffk_checkpoint_get_info(state->model, &state->info));
    ffk_context_desc cpu = options->context;
    cpu.device = FFK_DEVICE_CPU;
    cpu.ordinal = 0;
    CLI_TRY(cli_session_open(&cpu, &state->cpu));
    return cli_session_open(&options->context, &state->device);
}

static void print_notes(const conversion *state) {
    if (state->activation_assumed)
        cli_field("note", "no config names the architecture, so llama and its SiLU are assumed");
    if (state->unrounded)
        cli_field("note", "%s stayed in a float type: their rows are no multiple of %d values",
                  cli_count(state->unrounded, "FFN tensor").text, block_values(state));
    if (state->untranslated)
        cli_field("note", "%s kept names that GGUF does not know",
                  cli_count(state->untranslated, "tensor").text);
    if (state->foreign)
        cli_field("note", "left out %s outside the language model, such as a vision tower's",
                  cli_count(state->foreign, "tensor").text);
    const cli_translator *translator = &state->translator;
    if (translator->missing[0]) {
        cli_field("note", "llama.cpp cannot load the file, because MODEL lacks %s",
                  translator->missing);
        return;
    }
    if (translator->keys.ignored_window)
        cli_field("note",
                  "llama.cpp ignores this model's sliding window, so its answers differ past %s",
                  cli_count(translator->keys.ignored_window, "token").text);
    if (translator->model)
        cli_field("note", "the file has no tokenizer, so llama.cpp takes token ids but no text");
}

static ffk_status convert(conversion *state) {
    size_t bytes = 0;
    CLI_TRY(open_inputs(state));
    CLI_TRY(lay_out(state));
    cli_field("model", "%s, %s", state->options->model, cli_bytes(state->info.tensor_bytes).text);
    cli_field("rounding", "%s, and copying the others",
              cli_count(state->rounded, "FFN tensor").text);
    CLI_TRY(for_each_layer(state, write_layer));
    CLI_TRY(for_each_kept_tensor(state, write_tensor));
    CLI_TRY(ffk_writer_finish(state->writer, NULL, &bytes));

    CLI_TRY(ffk_checkpoint_open(state->staging.staged, &state->result));
    cli_field("errors", "of the worst token, on seeded inputs, run on %s",
              cli_session_device(&state->device).text);
    putchar('\n');
    cli_line(stdout, "layer     error  with int8 activations");
    CLI_TRY(for_each_layer(state, measure_layer));
    putchar('\n');
    CLI_TRY(cli_staging_commit(&state->staging));
    cli_field("wrote", "%s, %s, %s", state->options->output, state->options->to,
              cli_bytes((int64_t)bytes).text);
    print_notes(state);
    return FFK_OK;
}

ffk_status cli_quantize_to_gguf(const cli_options *options, const cli_block_format *format) {
    conversion state = {
        .options = options, .format = format, .info = {FFK_SIZED(ffk_checkpoint_info)}};
    ffk_status status = convert(&state);
    json_decref(state.replaced);
    ffk_writer_destroy(state.writer);
    cli_translator_close(&state.translator);
    cli_session_close(&state.device);
    cli_session_close(&state.cpu);
    ffk_checkpoint_close(state.result);
    ffk_checkpoint_close(state.model);
    cli_staging_close(&state.staging);
    return status;
}
