/* The whole layer, in every format. */
#include "suite.h"

#include "ggml.h"
#include "openblas.h"
#include "pipeline.h"
#include "runner.h"
#include "status.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    LEAST_OPENBLAS_TOKENS = 64 /* Its product of matrices is not meant for fewer. */
};

typedef enum variant_id {
    COPIED,
    CONSTANT,
    BORROWED,
    NORM,
    INVARIANT,
    VARIANT_COUNT
} variant_id;

static const struct {
    const char *name;
    ffk_storage storage;
    bool gpu_only;
    bool tuned; /* By --tune: those whose targets are relative to each other. */
} variants[VARIANT_COUNT] = {
    [COPIED] = {"", FFK_STORAGE_COPY, .tuned = true},
    [CONSTANT] = {"constant", FFK_STORAGE_BORROW_CONSTANT, .gpu_only = true, .tuned = true},
    [BORROWED] = {"borrowed", .storage = FFK_STORAGE_BORROW},
    [NORM] = {"norm+residual", FFK_STORAGE_COPY, .tuned = true},
    [INVARIANT] = {"batch-invariant", FFK_STORAGE_COPY, .gpu_only = true},
};

/* One layer, kept across token counts and modes. */
typedef struct ffn_bench {
    const bench_session *session;
    bench_layer layer;
    bench_ops ops[VARIANT_COUNT];
    bench_pipelines pipelines;
    bench_ggml ggml;
    bench_openblas openblas;
    ffk_view x, y;
    bench_runner runners[BENCH_MAX_TRIALS];
    /* The slowest batch so far in the mode in hand. */
    int64_t peak_tokens;
    double peak_us;
} ffn_bench;

static ffk_status create_ops(ffn_bench *self, variant_id variant, int64_t max_tokens) {
    const bench_layer *layer = &self->layer;
    const bench_pool *pool = &layer->weights.pool;
    bench_ops *ops = &self->ops[variant];
    while (ops->count < pool->copies) {
        bench_layer_desc storage;
        bench_layer_describe(layer, bench_pool_copy(pool, ops->count),
                             variant == NORM ? layer->norm_weight.device : NULL, &storage);
        storage.options.storage = variants[variant].storage;
        storage.options.batch_invariant = variant == INVARIANT;
        ffk_status status = bench_ops_add(layer->rig, &storage.desc, max_tokens, ops);
        if (status != FFK_OK) {
            bench_ops_destroy(ops);
            return status;
        }
    }
    return FFK_OK;
}

/* Adds a trial of ffk, and returns what its plan is like. */
static ffk_plan_info add_ffk(ffn_bench *self, bench_case *target, bench_role role,
                             variant_id variant, int plan, int64_t max_tokens) {
    const bench_layer *layer = &self->layer;
    bench_runner *runner = &self->runners[target->trial_count];
    *runner = (bench_runner){
        .stream = layer->rig->stream,
        .ops = &self->ops[variant],
        .args = {FFK_SIZED(ffk_args), .x = &self->x, .y = &self->y,
                 .residual = variant == NORM ? &self->x : NULL, .plan = plan},
    };
    const ffk_status status = create_ops(self, variant, max_tokens);
    bench_answer answer = bench_layer_answer(layer, target->tokens, variant == NORM,
                                             layer->format->rounds_activations);
    bench_trial *trial = bench_case_add(target, role, "ffk", variants[variant].name,
                                        bench_runner_work(runner), answer);
    bench_trial_set_status(trial, status);
    if (status != FFK_OK)
        return (ffk_plan_info){FFK_SIZED(ffk_plan_info)};
    return bench_trial_explain(trial, runner->ops->ops[0], runner->stream, &runner->args,
                               self->session->options->tune && variants[variant].tuned);
}

static bool is_hopeless(const ffn_bench *self, int64_t tokens, int plan) {
    const ffk_args args = {FFK_SIZED(ffk_args), .x = &self->x, .y = &self->y, .plan = plan};
    ffk_plan_info info = {FFK_SIZED(ffk_plan_info)};
    if (plan == 0 || ffk_op_explain(self->ops[COPIED].ops[0], &args, &info) != FFK_OK)
        return false;
    return bench_plan_is_hopeless(&info, tokens, 1);
}

static void add_ffk_trials(ffn_bench *self, bench_case *target, bool with_variants,
                           int64_t max_tokens) {
    ffk_plan_info info = add_ffk(self, target, BENCH_MAIN, COPIED, 0, max_tokens);
    if (info.chunk_tokens > 0)
        target->launches = info.steps * (int)((target->tokens - 1) / info.chunk_tokens + 1);
    if (info.tuned && target->mode == BENCH_CHAINED)
        add_ffk(self, target, BENCH_VARIANT, COPIED, 1, max_tokens);
    for (int variant = CONSTANT; with_variants && variant < VARIANT_COUNT; variant++)
        if (target->mode == BENCH_CHAINED && (!variants[variant].gpu_only || self->layer.rig->gpu))
            add_ffk(self, target, BENCH_VARIANT, (variant_id)variant, 0, max_tokens);
    if (self->session->options->all_plans && target->mode != BENCH_HOST)
        for (int plan = 0; plan < info.plan_count && plan < BENCH_MAX_PLANS; plan++)
            if (!is_hopeless(self, target->tokens, plan))
                add_ffk(self, target, BENCH_PLAN, COPIED, plan, max_tokens);
}

static bool is_format(const ffn_bench *self, bench_format_id format) {
    return self->layer.format == &bench_formats[format];
}

static double gpu_target(const ffn_bench *self, const bench_case *result) {
    double from_floor =
        bench_target_from_floor(self->layer.format, result->tokens, result->floor_us);
    if (from_floor > 0)
        return from_floor;
    const bench_trial *peer = bench_case_best(result, BENCH_PEER);
    if (!peer)
        return 0;
    bool is_expert = (result->hidden == 2048 && result->intermediate == 768) ||
                     (result->hidden == 7168 && result->intermediate == 2048);
    if (is_expert && is_format(self, BENCH_BF16) && result->tokens >= 32 && result->tokens <= 256)
        return peer->median_us / 1.15;
    return 1.02 * peer->median_us + 0.5;
}

static double cpu_target(const ffn_bench *self, const bench_case *result, variant_id variant) {
    const bench_format *format = self->layer.format;
    const bool decodes_to_floats = bench_is_quantized(format) && !format->rounds_activations;
    if (variant == NORM)
        return 0;
    const double factor = variant == BORROWED || decodes_to_floats ? 2 : 1.25;
    const double from_floor = result->tokens == 1 ? factor * result->floor_us : 0;
    /* ggml always rounds activations, so it sets no target for a format that keeps them. */
    const bench_trial *peer = bench_case_best(result, BENCH_PEER);
    if (!peer || variant != COPIED || decodes_to_floats)
        return from_floor;
    const double from_peer = peer->median_us * (strcmp(peer->impl, "ggml") == 0 ? 1.05 : 1 / 0.9);
    return from_floor > 0 ? fmin(from_floor, from_peer) : from_peer;
}

static double target_of(const ffn_bench *self, const bench_case *result, int trial) {
    const variant_id variant = (variant_id)(self->runners[trial].ops - self->ops);
    if (result->mode != BENCH_CHAINED)
        return result->mode == BENCH_HOST ? result->floor_us + 2 : 0;
    if (!self->layer.rig->gpu)
        return cpu_target(self, result, variant);
    if (result->trials[trial].role == BENCH_MAIN)
        return gpu_target(self, result);
    const bench_trial *copied = bench_case_best(result, BENCH_MAIN);
    if (copied && variant == COPIED) /* The untuned plan. */
        return 1.10 * copied->median_us;
    if (copied && variant == CONSTANT)
        return 1.05 * copied->median_us;
    return copied && variant == NORM && result->tokens <= 16 ? copied->median_us + 1.5 : 0;
}

/* A batch that beats a smaller one shows a bad plan for that one. A CPU's times vary too much. */
static bool note_dip(ffn_bench *self, bench_case *result) {
    const bench_trial *main = bench_case_best(result, BENCH_MAIN);
    if (!main || !self->layer.rig->gpu || result->mode == BENCH_HOST)
        return false;
    if (main->median_us > self->peak_us) {
        self->peak_us = main->median_us;
        self->peak_tokens = result->tokens;
    }
    if (main->median_us >= 0.97 * self->peak_us - 0.2)
        return false;
    snprintf(result->trials[0].note, sizeof main->note, "DIP: %" PRId64 " tokens took %.2f us",
             self->peak_tokens, self->peak_us);
    return true;
}

/* OpenBLAS's threads spin for so long that they would slow ggml, so it comes last. */
static void add_cpu_peers(ffn_bench *self, bench_case *target) {
    const bench_session *session = self->session;
    const bool named = session->options->impls != 0;
    if (bench_wants_impl(session, BENCH_IMPL_GGML))
        bench_ggml_add(&self->ggml, &self->layer, named, target);
    if (!bench_wants_impl(session, BENCH_IMPL_OPENBLAS) || !is_format(self, BENCH_F32) ||
        (!named && target->tokens < LEAST_OPENBLAS_TOKENS))
        return;
    const ffk_status status =
        self->openblas.name ? FFK_OK
                            : bench_openblas_open(session->rig->info.processors, &self->openblas);
    if (status == FFK_OK) {
        bench_openblas_add(&self->openblas, &self->layer, target);
        bench_openblas_add_products(&self->openblas, target);
    } else if (named) {
        bench_trial_set_status(
            bench_case_add(target, BENCH_PEER, "openblas", "", (bench_work){0}, (bench_answer){0}),
            status);
    }
}

static ffk_status run_case(ffn_bench *self, int64_t tokens, bench_mode mode, bool with_variants,
                           int64_t max_tokens) {
    const bench_session *session = self->session;
    bench_layer *layer = &self->layer;
    bench_case result = bench_layer_case(layer, "ffn", tokens, mode);
    self->x = bench_view(layer->x.device, layer->format->x_type, tokens, layer->hidden);
    self->y = bench_view(layer->y, layer->format->x_type, tokens, layer->hidden);
    if (bench_wants_impl(session, BENCH_IMPL_FFK))
        add_ffk_trials(self, &result, with_variants, max_tokens);
    if (bench_wants_impl(session, BENCH_IMPL_CUBLASLT) && mode != BENCH_HOST)
        bench_pipelines_add(&self->pipelines, &result);
    if (!session->rig->gpu)
        add_cpu_peers(self, &result);
    BENCH_TRY(bench_case_measure(session->rig, &result));
    for (int i = 0; i < result.trial_count; i++)
        if (result.trials[i].role == BENCH_MAIN || result.trials[i].role == BENCH_VARIANT)
            result.trials[i].target_us = target_of(self, &result, i);
    const bool dips = note_dip(self, &result);
    BENCH_TRY(bench_report_case(session->report, &result));
    if (dips)
        printf("    %s\n", result.trials[0].note);
    return FFK_OK;
}

static bench_counts token_counts(const ffn_bench *self) {
    if (self->session->options->tokens.count > 0)
        return self->session->options->tokens;
    if (!self->session->rig->gpu)
        return (bench_counts){2, {1, 8}};
    return (bench_counts){is_format(self, BENCH_F32) ? 2 : 4, {1, 4, 8, 16}};
}

static ffk_status run_layer(ffn_bench *self, bench_shape shape) {
    const bench_session *session = self->session;
    bench_counts tokens = token_counts(self);
    BENCH_TRY(bench_layer_create(session->rig, self->layer.format, shape, &tokens,
                                 bench_wants_variants(session, true), &self->layer));
    for (bench_mode mode = 0; mode < BENCH_MODE_COUNT; mode++) {
        self->peak_us = 0;
        for (int i = 0; bench_wants_mode(session, mode) && i < tokens.count; i++) {
            /* Host time hardly depends on the batch, so unless it is named it runs once. */
            if (mode == BENCH_HOST && !session->options->modes &&
                !bench_wants_variants(session, i == 0))
                continue;
            bool with_variants = bench_wants_variants(session, i == 0 || i == tokens.count - 1);
            BENCH_TRY(run_case(self, tokens.values[i], mode, with_variants,
                               tokens.values[tokens.count - 1]));
        }
    }
    return FFK_OK;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    const bool wants_peer = session->rig->gpu ? bench_wants_impl(session, BENCH_IMPL_CUBLASLT)
                                              : bench_wants_impl(session, BENCH_IMPL_GGML) ||
                                                    bench_wants_impl(session, BENCH_IMPL_OPENBLAS);
    if (!bench_wants_impl(session, BENCH_IMPL_FFK) && !wants_peer)
        return FFK_OK;
    for (int format = 0; format < BENCH_FORMAT_COUNT; format++) {
        unsigned named = session->options->formats;
        if (!bench_wants_format(named, (bench_format_id)format, shape.first) ||
            !bench_wants_format(named, (bench_format_id)format, shape.second))
            continue;
        ffn_bench self = {.session = session, .layer.format = &bench_formats[format]};
        self.pipelines.layer = &self.layer;
        ffk_status status = run_layer(&self, shape);
        bench_ggml_destroy(&self.ggml);
        bench_openblas_close(&self.openblas);
        bench_release_all(session->rig);
        for (int variant = 0; variant < VARIANT_COUNT; variant++)
            bench_ops_destroy(&self.ops[variant]);
        BENCH_TRY(status);
    }
    return FFK_OK;
}

const bench_suite bench_ffn_suite = {
    .shapes = {4, {{2048, 768}, {7168, 2048}, {2560, 10240}, {4096, 14336}}},
    .cpu_shapes = 2,
    .run = run_shape,
};
