/* A model's layers as a runtime runs them: one after another, and with attention between them. A
 * run on a GPU also measures the CPU that it would otherwise fall back to. */
#include "bench/suites/suite.h"

#include "bench/harness/status.h"
#include "bench/peers/openblas.h"
#include "bench/peers/pipeline.h"
#include "bench/suites/stack.h"
#include "reference/reference.h"

#include <math.h>

typedef struct way {
    const char *variant;
    bench_stack_call *call;
} way;

/* A line of the table. */
typedef struct job {
    bench_stack_part part;
    const char *label;
    bench_mode mode;
    way ways[3]; /* The first is the main one. */
} job;

static const char *const op_names[BENCH_STACK_PART_COUNT] = {"linear", "ffn", "stack", "layer"};

static const job one_matrix = {
    BENCH_STACK_MATRIX, "one matrix", BENCH_CHAINED, {{"", bench_stack_matrix}}};
static const job one_ffn = {BENCH_STACK_FFN, "one ffn", BENCH_CHAINED, {{"", bench_stack_ffn}}};
static const job all_ffns = {BENCH_STACK_ALL, "stack", BENCH_CHAINED, {{"", bench_stack_all}}};
static const job submissions = {BENCH_STACK_ALL,
                                "stack in one submission",
                                BENCH_HOST,
                                {{"one submission", bench_stack_launch_and_wait},
                                 {"one wait", bench_stack_wait_once},
                                 {"wait after each layer", bench_stack_wait_each}}};
static const job full_layer = {
    BENCH_STACK_LAYER, "full layer", BENCH_CHAINED, {{"", bench_stack_layer}}};
static const job split_layer = {BENCH_STACK_LAYER,
                                "full layer with attention on the CPU",
                                BENCH_HOST,
                                {{"cpu attention", bench_stack_layer_with_host_attention}}};

static bench_case begin_case(const bench_format *format, bench_shape shape, const job *kind,
                             int64_t tokens, bench_pool *pool) {
    return (bench_case){
        .suite = "pipeline",
        .op = op_names[kind->part],
        .label = kind->label,
        .format = format->name,
        .shape = shape,
        .hidden = shape.first,
        .intermediate = shape.second,
        .tokens = tokens,
        .mode = kind->mode,
        .pool = pool,
    };
}

/* ---- ffk ------------------------------------------------------------------------------------- */

static ffk_status run_job(const bench_session *session, bench_stack *stack, const job *kind,
                          int64_t tokens) {
    const bench_layer *ffn = &stack->model->ffn;
    bench_pool *pool = &stack->pools[kind->part];
    if (!bench_wants_mode(session, kind->mode))
        return FFK_OK;
    stack->tokens = tokens;
    if (kind == &submissions)
        BENCH_TRY(bench_stack_record(stack));
    bench_case result =
        begin_case(ffn->format, (bench_shape){ffn->hidden, ffn->intermediate}, kind, tokens, pool);
    for (int i = 0; i < BENCH_COUNT(kind->ways) && kind->ways[i].call; i++)
        bench_case_add(&result, i == 0 ? BENCH_MAIN : BENCH_VARIANT, "ffk", kind->ways[i].variant,
                       (bench_work){kind->ways[i].call, stack, pool->copies},
                       bench_stack_answer(stack->model, kind->part, stack->y, tokens));
    BENCH_TRY(bench_case_measure(session->rig, &result));
    /* These calls wait for their results, so what bounds them is the weights and not a launch. */
    if (kind->mode == BENCH_HOST)
        result.floor_us = pool->floor_us[BENCH_CHAINED];
    return bench_report_case(session->report, &result);
}

static bench_counts token_counts(const bench_session *session) {
    const bench_counts *named = &session->options->tokens;
    if (named->count > 0)
        return *named;
    return (bench_counts){session->rig->gpu ? 4 : 2, {1, BENCH_STACK_PROMPT, 16, 32}};
}

static ffk_status run_jobs(const bench_session *session, bench_stack *stack, bool every_job) {
    bench_counts tokens =
        every_job ? token_counts(session) : (bench_counts){1, {BENCH_STACK_PROMPT}};
    for (int i = 0; i < tokens.count; i++)
        BENCH_TRY(run_job(session, stack, &all_ffns, tokens.values[i]));
    BENCH_TRY(run_job(session, stack, &one_ffn, BENCH_STACK_PROMPT));
    if (!every_job)
        return FFK_OK;
    for (int i = 0; i < tokens.count; i++)
        BENCH_TRY(run_job(session, stack, &one_matrix, tokens.values[i]));
    BENCH_TRY(run_job(session, stack, &submissions, BENCH_STACK_PROMPT));
    BENCH_TRY(run_job(session, stack, &full_layer, BENCH_STACK_PROMPT));
    return run_job(session, stack, &split_layer, BENCH_STACK_PROMPT);
}

static ffk_status run_stack(const bench_session *session, const bench_stack_model *model,
                            bool every_job) {
    bench_stack stack;
    ffk_status status = bench_stack_create(session->rig, model, every_job, &stack);
    if (status == FFK_OK)
        status = run_jobs(session, &stack, every_job);
    bench_stack_destroy(&stack);
    return status;
}

/* ---- The f32 baselines ----------------------------------------------------------------------- */
/* They time one FFN, because a stack of them in f32 is 7 times the size and no colder. */

static ffk_status create_baseline(const bench_session *session, bench_shape shape,
                                  bench_layer *layer, bench_case *result) {
    const bench_format *f32 = bench_format_of(FFK_TYPE_F32, false);
    *result = begin_case(f32, shape, &one_ffn, BENCH_STACK_PROMPT, &layer->weights.pool);
    return bench_layer_create(session->rig, f32, shape, &(bench_counts){1, {BENCH_STACK_PROMPT}},
                              false, layer);
}

static ffk_status run_cublaslt(const bench_session *session, bench_shape shape) {
    bench_layer layer;
    bench_case result;
    bench_pipelines pipelines = {.layer = &layer};
    BENCH_TRY(create_baseline(session, shape, &layer, &result));
    bench_pipelines_add(&pipelines, false, &result);
    BENCH_TRY(bench_case_measure(session->rig, &result));
    return bench_report_case(session->report, &result);
}

static ffk_status time_openblas(const bench_session *session, bench_shape shape,
                                bench_openblas *blas) {
    bench_layer layer;
    bench_case result;
    BENCH_TRY(create_baseline(session, shape, &layer, &result));
    bench_openblas_add(blas, &layer, &result);
    BENCH_TRY(bench_case_measure(session->rig, &result));
    return bench_report_case(session->report, &result);
}

/* It makes no weights, which would take longer than anything else here. */
static ffk_status report_no_openblas(const bench_session *session, bench_shape shape) {
    bench_pool unmade = {.bytes = reference_bytes(FFK_TYPE_F32, 3 * shape.first * shape.second)};
    unmade.copies = bench_cold_copies(session->rig, unmade.bytes);
    bench_case result = begin_case(bench_format_of(FFK_TYPE_F32, false), shape, &one_ffn,
                                   BENCH_STACK_PROMPT, &unmade);
    result.floor_us = NAN;
    bench_trial_set_status(
        bench_case_add(&result, BENCH_PEER, "openblas", "", (bench_work){0}, (bench_answer){0}),
        FFK_ERROR_UNSUPPORTED);
    return bench_report_case(session->report, &result);
}

static ffk_status run_openblas(const bench_session *session, bench_shape shape) {
    bench_openblas blas;
    ffk_status status = bench_openblas_open(session->rig->info.processors, &blas) == FFK_OK
                            ? time_openblas(session, shape, &blas)
                            : report_no_openblas(session, shape);
    bench_openblas_close(&blas);
    return status;
}

/* ---- Devices and formats --------------------------------------------------------------------- */

/* `model` is NULL for the baseline. */
static ffk_status run_on_device(const bench_session *session, bench_shape shape,
                                const bench_stack_model *model, bool every_job) {
    if (model)
        return run_stack(session, model, every_job);
    if (!session->rig->gpu)
        return bench_wants_impl(session, BENCH_IMPL_OPENBLAS) ? run_openblas(session, shape)
                                                              : FFK_OK;
    return bench_wants_impl(session, BENCH_IMPL_CUBLASLT) ? run_cublaslt(session, shape) : FFK_OK;
}

static ffk_status run_on_host_too(const bench_session *session, bench_shape shape,
                                  const bench_stack_model *model) {
    BENCH_TRY(run_on_device(session, shape, model, true));
    if (!session->rig->gpu)
        return FFK_OK;
    ffk_context_desc desc = {FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU,
                             .threads = session->options->context.threads};
    ffk_context *context;
    bench_rig host;
    BENCH_TRY(ffk_context_create(&desc, &context));
    ffk_status status = bench_rig_open(context, session->rig->repeats, &host);
    if (status == FFK_OK) {
        bench_report_set_rig(session->report, &host);
        status = run_on_device(&(bench_session){session->options, &host, session->report}, shape,
                               model, false);
        bench_report_set_rig(session->report, session->rig);
    }
    bench_rig_close(&host);
    ffk_context_destroy(context);
    return status;
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    ffk_status fits = bench_check_width(format, shape.first);
    if (fits == FFK_OK)
        fits = bench_check_width(format, shape.second);
    /* Unless it was named, this suite passes over shapes that are meant for the others. */
    if (fits != FFK_OK)
        return session->options->suites.any ? fits : FFK_OK;
    bench_counts tokens = token_counts(session);
    bench_stack_model model;
    BENCH_TRY(bench_stack_model_create(session->rig, format, shape, &tokens, &model));
    return run_on_host_too(session, shape, &model);
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    const bench_format *f32 = bench_format_of(FFK_TYPE_F32, false), *format = NULL;
    const bench_usual usual = {{bench_format_of(bench_simple_blocks(4), true), f32}};
    if (!bench_wants_mode(session, BENCH_CHAINED))
        return FFK_OK;
    bool with_baselines = false;
    for (int i = 0; (format = bench_format_at(i)); i++) {
        if (!bench_wants_format(session, usual, i))
            continue;
        with_baselines |= format == f32;
        if (bench_in_blocks(format) && bench_wants_impl(session, BENCH_IMPL_FFK))
            BENCH_TRY(run_format(session, format, shape));
        bench_release_all(session->rig);
    }
    return with_baselines ? run_on_host_too(session, shape, NULL) : FFK_OK;
}

const bench_suite bench_pipeline_suite = {
    .shapes = {1, {{2560, 10240}}},
    .cpu_shapes = 1,
    .run = run_shape,
};
