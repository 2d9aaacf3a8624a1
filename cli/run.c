/* ffk run */
#include "bench/bench.h"
#include "cli/run_output.h"
#include "cli/run_source.h"
#include "cli/session.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

/* Limits on a token's relative L2 error. The last two are about twice what those roundings cost
 * the middle layer of SmolLM2-135M on real hidden states. */
#define TOLERANCE_F32 1e-4
#define TOLERANCE_16_BIT 1e-2
#define TOLERANCE_8_BIT_ACTIVATIONS 0.15

typedef struct run_state {
    const cli_options *options;
    cli_run_source source;
    cli_session session;
    ffk_op *op;
    ffk_op_info info;
    ffk_view y;
    bool check_failed;
} run_state;

static void print_routing(const ffk_moe_desc *moe) {
    static const char *const scorings[] = {[FFK_SCORING_SOFTMAX] = "softmax",
                                           [FFK_SCORING_SIGMOID] = "sigmoid",
                                           [FFK_SCORING_SQRT_SOFTPLUS] = "sqrt(softplus)"};
    const ffk_routing *rule = moe->routing;
    char groups[64] = "", scale[32] = "";
    if (rule->groups > 0)
        snprintf(groups, sizeof groups, " in %d of %d groups", rule->top_groups, rule->groups);
    if (rule->scale != 1)
        snprintf(scale, sizeof scale, ", times %g", (double)rule->scale);
    cli_field("experts", "%d of %d%s, by %s%s%s", moe->top_k, moe->experts, groups,
              scorings[rule->scoring], rule->renormalize ? ", renormalised" : "", scale);
    if (moe->shared)
        cli_field("shared", "%" PRId64 " x %" PRId64 "%s", moe->shared->up->cols,
                  moe->shared->up->rows, moe->shared_gate ? ", gated" : "");
}

static void print_layer(const run_state *run) {
    const cli_options *options = run->options;
    const ffk_op_info *info = &run->info;
    cli_field("device", "%s, %s", cli_session_device(&run->session).text, run->session.info.name);
    if (run->session.info.fallback_reason)
        cli_field("no GPU", "%s", run->session.info.fallback_reason);
    if (!options->model)
        cli_field("model", "a seeded expert");
    else if (options->expert == CLI_UNSET)
        cli_field("model", "%s, layer %" PRId64, options->model, run->source.layer);
    else
        cli_field("model", "%s, layer %" PRId64 ", expert %" PRId64, options->model,
                  run->source.layer, options->expert);
    cli_field("ffn", "%" PRId64 " x %" PRId64 ", %s, %s, %s%s%s%s", info->inputs,
              info->intermediate,
              cli_weight_types(info->gate_type, info->up_type, info->down_type).text,
              cli_bytes(info->weight_bytes).text, ffk_activation_name(info->activation),
              info->gate_type ? "" : ", no gate", options->norm ? ", RMSNorm first" : "",
              options->quantize_activations ? ", 8-bit activations" : "");
    if (run->source.desc->moe)
        print_routing(run->source.desc->moe);
    if (run->source.activation_assumed)
        cli_field("note", "no config names the activation, so SiLU is assumed; see --activation");
    cli_field("input", "%s of %s, %s", cli_count(run->source.x.rows, "token").text,
              ffk_type_describe(run->source.x.type)->name,
              options->input ? options->input : "seeded");
}

/* The first column that holds NaN or infinity, or -1. */
static int64_t first_not_finite(const ffk_view *matrix, int64_t row) {
    for (int64_t col = 0; col < matrix->cols; col++)
        if (!isfinite(reference_value(matrix->data, matrix->type, row * matrix->cols + col)))
            return col;
    return -1;
}

/* Runs the layer again into `wide`, to tell an overflow of y's type from a fault of the layer. */
static ffk_status explain_not_finite(run_state *run, int64_t token, int64_t col, ffk_view *wide) {
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, run->y.rows, run->y.cols, wide));
    CLI_TRY(cli_session_apply(&run->session, run->op, &run->source.x, wide, NULL));
    const double value = ((const float *)wide->data)[token * wide->cols + col];
    fflush(stdout);
    if (isfinite(value))
        cli_line(stderr,
                 "ffk: y overflows %s: output %" PRId64 " of token %" PRId64
                 " is %.6g; give --output-type f32",
                 ffk_type_describe(run->y.type)->name, col, token, value);
    else
        cli_line(stderr,
                 "ffk: output %" PRId64 " of token %" PRId64 " is %g though its input is finite: "
                 "the weights hold NaN or infinity, or the layer overflows f32",
                 col, token, value);
    run->check_failed = true;
    return FFK_OK;
}

/* NaN in a token's input may come out again, but a finite token must have a finite answer. */
static ffk_status check_finite(run_state *run) {
    for (int64_t token = 0; token < run->y.rows; token++) {
        const int64_t col = first_not_finite(&run->y, token);
        if (col < 0 || first_not_finite(&run->source.x, token) >= 0)
            continue;
        ffk_view wide;
        const ffk_status status = explain_not_finite(run, token, col, &wide);
        free(wide.data);
        return status;
    }
    return FFK_OK;
}

static ffk_status apply(run_state *run) {
    const ffk_view *x = &run->source.x;
    const ffk_type type = run->options->output_type ? run->options->output_type : x->type;
    CLI_TRY(cli_matrix_create(type, x->rows, run->info.outputs, &run->y));
    if (x->rows == 0)
        return FFK_OK;
    ffk_plan_info plan = {FFK_SIZED(ffk_plan_info)};
    CLI_TRY(cli_session_apply(&run->session, run->op, x, &run->y, &plan));
    cli_field("kernels", "%s", plan.kernels);
    return check_finite(run);
}

/* `rounded_answer` says that the answer has 16-bit roundings of its own. */
static double tolerance(const run_state *run, bool rounded_answer) {
    if (run->options->tolerance >= 0)
        return run->options->tolerance;
    if (run->options->quantize_activations)
        return TOLERANCE_8_BIT_ACTIVATIONS;
    const ffk_op_info *info = &run->info;
    bool all_f32 = run->source.x.type == FFK_TYPE_F32 && run->y.type == FFK_TYPE_F32 &&
                   info->up_type == FFK_TYPE_F32 && info->down_type == FFK_TYPE_F32 &&
                   (info->gate_type == FFK_TYPE_F32 || info->gate_type == FFK_TYPE_NONE);
    return (all_f32 ? TOLERANCE_F32 : TOLERANCE_16_BIT) + (rounded_answer ? TOLERANCE_16_BIT : 0);
}

static void judge(run_state *run, double error, double limit, const char *against) {
    bool passed = error <= limit;
    cli_field("error", "%.2e against %s (limit %.2g): %s", error, against, limit,
              passed ? "ok" : "FAILED");
    if (!passed) {
        cli_line(stderr, "ffk: check failed: y does not match %s", against);
        run->check_failed = true;
    }
}

static ffk_status check_against_float64(run_state *run) {
    const double limit = tolerance(run, false);
    double error = 0;
    const ffk_layer_desc *desc = run->source.desc;
    CLI_TRY(desc->moe ? reference_moe_error(desc->moe, &run->source.x, &run->y, limit, &error)
                      : reference_ffn_error(desc->ffn, &run->source.x, &run->y, &error));
    judge(run, error, limit, "float64");
    return FFK_OK;
}

static ffk_status check_against_file(run_state *run) {
    const ffk_view *answer = &run->source.expected.view;
    double error = 0;
    CLI_TRY(cli_matrix_error(&run->y, answer, &error));
    judge(run, error, tolerance(run, answer->type != FFK_TYPE_F32), run->options->expect);
    return FFK_OK;
}

static ffk_status print_time(const run_state *run) {
    const ffk_layer_desc *desc = run->source.desc;
    const ffk_view *x = &run->source.x;
    int32_t idle = 0;
    if (desc->moe)
        CLI_TRY(reference_idle_experts(desc->moe, x, &idle));
    const int64_t bytes = run->info.weight_bytes - idle * run->info.expert_bytes;
    ffk_bench_timing timing;
    CLI_TRY(desc->moe ? ffk_bench_time_moe(run->session.context, desc->moe, x, bytes, &timing)
                      : ffk_bench_time_ffn(run->session.context, desc->ffn, x, &timing));
    cli_field("time", "%.2f us a call, %.2f x the floor", timing.median_us,
              timing.median_us / timing.floor_us);
    cli_field("floor", "%.2f us to read %s of weights from memory, at %.1f GB/s", timing.floor_us,
              cli_bytes(bytes).text, (double)bytes / timing.floor_us / 1000);
    if (timing.copies < timing.cold_copies)
        cli_field("note",
                  "memory allowed %d of the %d copies that keep the weights out of the cache, "
                  "so both times may be too short",
                  timing.copies, timing.cold_copies);
    return FFK_OK;
}

static ffk_status run_layer(run_state *run) {
    const cli_options *options = run->options;
    CLI_TRY(cli_run_source_open(options, &run->source));
    if (options->output)
        CLI_TRY(cli_run_output_check(options->output, &run->source));
    CLI_TRY(cli_session_open(&options->context, &run->session));
    CLI_TRY(cli_run_source_create(&run->source, run->session.stream, &run->op));
    CLI_TRY(ffk_op_get_info(run->op, &run->info));
    print_layer(run);
    CLI_TRY(apply(run));
    if (run->check_failed)
        return FFK_OK;
    if (options->output) {
        CLI_TRY(cli_run_output_write(options->output, &run->source, &run->y));
        cli_field("output", "%s", options->output);
    }

    bool demonstration = !options->model && !options->input && options->tokens == CLI_UNSET;
    if (options->check || demonstration)
        CLI_TRY(check_against_float64(run));
    if (options->expect)
        CLI_TRY(check_against_file(run));
    /* Timing makes copies of its own, and can use the memory. */
    ffk_op_destroy(run->op);
    run->op = NULL;
    /* The speed of a wrong answer is of no interest. */
    bool timed = (options->time || !options->input) && run->y.rows > 0 && !run->check_failed;
    return timed ? print_time(run) : FFK_OK;
}

static ffk_status run(const cli_options *options, bool *check_failed) {
    run_state state = {.options = options, .info = {FFK_SIZED(ffk_op_info)}};
    ffk_status status = run_layer(&state);
    *check_failed = state.check_failed;
    free(state.y.data);
    ffk_op_destroy(state.op);
    cli_session_close(&state.session);
    cli_run_source_close(&state.source);
    return status;
}

static const cli_flag flags[] = {
    {CLI_FLAG_LAYER, "layer", "N", "which layer (the first in the files)"},
    {CLI_FLAG_EXPERT, "expert", "E", "run one expert alone, not the routed layer"},
    {CLI_FLAG_ACTIVATION, "activation", "NAME", "such as silu, gelu_tanh or relu (the config's)"},
    {CLI_FLAG_NORM, "norm", NULL, "apply the layer's RMSNorm to the input first"},
    {CLI_FLAG_QUANTIZE_ACTIVATIONS, "quantize-activations", NULL,
     "round activations as W8A8 or ggml's blocks do"},
    {CLI_FLAG_INPUT, "input", "FILE[:TENSOR]", "read [tokens, hidden] from safetensors (x)"},
    {CLI_FLAG_TOKENS, "tokens", "M", "use M seeded tokens instead (1)"},
    {CLI_FLAG_OUTPUT, "output", "FILE", "write the tensor y; only an earlier output is replaced"},
    {CLI_FLAG_OUTPUT_TYPE, "output-type", "f32|f16|bf16", "the type of y (the input's)"},
    {CLI_FLAG_CHECK, "check", NULL, "compare with float64"},
    {CLI_FLAG_EXPECT, "expect", "FILE[:TENSOR]", "compare with a stored answer (y)"},
    {CLI_FLAG_TOLERANCE, "tolerance", "X", "the largest error that passes (set by the types)"},
    {CLI_FLAG_TIME, "time", NULL, "time a run with --input too"},
    {0},
};

const cli_command cli_run_command = {
    .name = "run",
    .usage = "run [MODEL] [OPTION]...",
    .description = "Applies one layer's FFN or routed experts, without the norm and the residual\n"
                   "around them. MODEL is a Hugging Face folder or a .safetensors or .gguf file;\n"
                   "without one, a seeded 2048 x 768 expert runs. Seeded tokens are also timed\n"
                   "against the memory floor. An error is the worst token's relative L2 error.\n"
                   "Defaults are in parentheses.",
    .model = CLI_MODEL_OPTIONAL,
    .flags = flags,
    .run = run,
};
