/* The whole layer, in every format. */
#include "bench/suites/suite.h"

#include "bench/harness/runner.h"
#include "bench/harness/status.h"
#include "bench/peers/ggml.h"
#include "bench/peers/openblas.h"
#include "bench/peers/pipeline.h"
#include "reference/reference.h"

#include <inttypes.h>

enum {
    LEAST_OPENBLAS_TOKENS = 64 /* Its product of matrices is not meant for fewer. */
};

enum {
    MAIN = BENCH_VARIANT_COUNT,
    WAY_COUNT
};

/* How a variant differs from the main row. */
typedef struct way {
    ffk_storage storage;
    bool f32_io; /* x, y and the residual are f32. */
    bool norm;   /* And x is the residual. */
    bool f32_norm;
    bool batch_invariant;
    bool rounds;   /* Activations, as the format's sibling with 8-bit ones does. */
    bool usual;    /* Measured without --with. */
    bool gpu_only; /* Of the usual ones: it makes no difference on a CPU. */
    bool untuned;  /* --tune passes over it. */
} way;

static const way ways[WAY_COUNT] = {
    [BENCH_CONSTANT] = {FFK_STORAGE_BORROW_CONSTANT, .usual = true, .gpu_only = true},
    [BENCH_BORROWED] = {FFK_STORAGE_BORROW, .usual = true, .untuned = true},
    [BENCH_NORM] = {.norm = true, .usual = true},
    [BENCH_INVARIANT] = {.batch_invariant = true, .usual = true, .gpu_only = true, .untuned = true},
    [BENCH_F32_IO] = {.f32_io = true},
    [BENCH_F32_NORM] = {.norm = true, .f32_norm = true},
    [BENCH_F32_IO_NORM] = {.f32_io = true, .norm = true, .f32_norm = true},
    [BENCH_ROUNDED] = {.rounds = true},
};

/* One layer, kept across token counts and modes. */
typedef struct ffn_bench {
    const bench_session *session;
    bench_layer layer;
    bench_ops ops[WAY_COUNT];
    bench_pipelines pipelines;
    bench_ggml ggml;
    bench_openblas openblas;
    /* The layer's own values as f32, so that the same answers hold. Set if a variant needs them. */
    bench_mirror f32_x, f32_norm_weight;
    void *f32_y;
    ffk_view x[2], y[2]; /* In the format's type, and in f32. */
    bench_runner runners[BENCH_MAX_TRIALS];
    /* The slowest batch so far in the mode in hand. */
    int64_t peak_tokens;
    double peak_us;
} ffn_bench;

/* The format whose activations the variant has, or NULL if there is none. */
static const bench_format *format_of(const ffn_bench *self, int variant) {
    const bench_format *format = self->layer.format;
    return ways[variant].rounds ? bench_format_of(format->weight_type, true) : format;
}

/* A variant that would be the same call as another row is left out. */
static bool wants_variant(const ffn_bench *self, int variant) {
    const bench_format *format = self->layer.format;
    const arg_set *named = &self->session->options->with;
    const way *how = &ways[variant];
    if (!bench_wants_variants(self->session, true) || !format_of(self, variant) ||
        (how->rounds && format->rounds_activations) ||
        ((how->f32_io || how->f32_norm) && format->x_type == FFK_TYPE_F32))
        return false;
    return named->any ? named->has[variant]
                      : how->usual && (self->session->rig->gpu || !how->gpu_only);
}

static ffk_status create_op(ffn_bench *self, int variant, int64_t max_tokens) {
    const way *how = &ways[variant];
    bench_ops *ops = &self->ops[variant];
    bench_layer layer = self->layer;
    layer.format = format_of(self, variant);
    const bench_mirror *norm_weight = how->f32_norm ? &self->f32_norm_weight : &layer.norm_weight;
    bench_layer_desc storage;
    bench_layer_describe(&layer, bench_pool_copy(&layer.weights.pool, ops->count),
                         how->norm ? norm_weight->device : NULL, &storage);
    if (how->f32_norm)
        storage.norm_weight.type = FFK_TYPE_F32;
    storage.options.storage = how->storage;
    storage.options.batch_invariant = how->batch_invariant;
    return bench_ops_add(layer.rig, &storage.desc, max_tokens, ops);
}

static ffk_status create_ops(ffn_bench *self, int variant, int64_t max_tokens) {
    ffk_status status = FFK_OK;
    while (status == FFK_OK && self->ops[variant].count < self->layer.weights.pool.copies)
        status = create_op(self, variant, max_tokens);
    if (status != FFK_OK)
        bench_ops_destroy(&self->ops[variant]);
    return status;
}

/* Adds a trial of ffk, and returns what its plan is like. */
static ffk_plan_info add_ffk(ffn_bench *self, bench_case *target, bench_role role, int variant,
                             int plan, int64_t max_tokens) {
    const bench_layer *layer = &self->layer;
    const bench_format *format = format_of(self, variant);
    const way *how = &ways[variant];
    const ffk_view *x = &self->x[how->f32_io], *y = &self->y[how->f32_io];
    bench_runner *runner = &self->runners[target->trial_count];
    *runner = (bench_runner){
        .stream = layer->rig->stream,
        .ops = &self->ops[variant],
        .args = {FFK_SIZED(ffk_args), .x = x, .y = y, .residual = how->norm ? x : NULL,
                 .plan = plan},
    };
    const ffk_status status = create_ops(self, variant, max_tokens);
    const bench_answer answer = {
        *y, &layer->checked, layer->expected[how->norm],
        bench_tolerance(format, layer->hidden, layer->intermediate, format->rounds_activations)};
    bench_trial *trial =
        bench_case_add(target, role, "ffk", variant == MAIN ? "" : bench_variant_names[variant],
                       bench_runner_work(runner), answer);
    bench_trial_set_status(trial, status);
    if (status != FFK_OK)
        return (ffk_plan_info){FFK_SIZED(ffk_plan_info)};
    return bench_trial_explain(trial, runner->ops->ops[0], runner->stream, &runner->args,
                               self->session->options->tune && !how->untuned);
}

static bool is_hopeless(const ffn_bench *self, int64_t tokens, int plan) {
    const ffk_args args = {FFK_SIZED(ffk_args), .x = &self->x[0], .y = &self->y[0], .plan = plan};
    ffk_plan_info info = {FFK_SIZED(ffk_plan_info)};
    if (plan == 0 || ffk_op_explain(self->ops[MAIN].ops[0], &args, &info) != FFK_OK)
        return false;
    return bench_plan_is_hopeless(&info, tokens, 1);
}

static void add_ffk_trials(ffn_bench *self, bench_case *target, bool with_variants,
                           int64_t max_tokens) {
    ffk_plan_info info = add_ffk(self, target, BENCH_MAIN, MAIN, 0, max_tokens);
    if (info.chunk_tokens > 0)
        target->launches = info.steps * (int)((target->tokens - 1) / info.chunk_tokens + 1);
    if (info.tuned && target->mode == BENCH_CHAINED)
        add_ffk(self, target, BENCH_VARIANT, MAIN, 1, max_tokens);
    for (int variant = 0; with_variants && variant < BENCH_VARIANT_COUNT; variant++)
        if (target->mode == BENCH_CHAINED && wants_variant(self, variant))
            add_ffk(self, target, BENCH_VARIANT, variant, 0, max_tokens);
    if (self->session->options->all_plans && target->mode != BENCH_HOST)
        for (int plan = 0; plan < info.plan_count && plan < BENCH_MAX_PLANS; plan++)
            if (!is_hopeless(self, target->tokens, plan))
                add_ffk(self, target, BENCH_PLAN, MAIN, plan, max_tokens);
}

static bool is_f32(const ffn_bench *self) {
    return self->layer.format->weight_type == FFK_TYPE_F32;
}

static bool wants_cublaslt(const bench_session *session) {
    return bench_wants_impl(session, BENCH_IMPL_CUBLASLT) ||
           bench_wants_impl(session, BENCH_IMPL_CUBLASLT_BF16);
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
    const bool named = session->options->impls.any;
    if (bench_wants_impl(session, BENCH_IMPL_GGML))
        bench_ggml_add(&self->ggml, &self->layer, named, target);
    if (!bench_wants_impl(session, BENCH_IMPL_OPENBLAS) || !is_f32(self) ||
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
    self->x[0] = bench_view(layer->x.device, layer->format->x_type, tokens, layer->hidden);
    self->y[0] = bench_view(layer->y, layer->format->x_type, tokens, layer->hidden);
    self->x[1] = bench_view(self->f32_x.device, FFK_TYPE_F32, tokens, layer->hidden);
    self->y[1] = bench_view(self->f32_y, FFK_TYPE_F32, tokens, layer->hidden);
    if (bench_wants_impl(session, BENCH_IMPL_FFK))
        add_ffk_trials(self, &result, with_variants, max_tokens);
    if (wants_cublaslt(session) && mode != BENCH_HOST)
        bench_pipelines_add(&self->pipelines, !bench_wants_impl(session, BENCH_IMPL_CUBLASLT),
                            &result);
    if (!session->rig->gpu)
        add_cpu_peers(self, &result);
    BENCH_TRY(bench_case_measure(session->rig, &result));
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
    return (bench_counts){is_f32(self) ? 2 : 4, {1, 4, 8, 16}};
}

static ffk_status widen(const bench_layer *layer, const bench_mirror *source, bench_mirror *wide) {
    const ffk_type type = layer->format->x_type;
    const int64_t count = (int64_t)(source->bytes / reference_bytes(type, 1));
    BENCH_TRY(bench_mirror_allocate(layer->rig, reference_bytes(FFK_TYPE_F32, count), wide));
    for (int64_t i = 0; i < count; i++)
        reference_store(wide->host, FFK_TYPE_F32, i, (float)reference_value(source->host, type, i));
    return bench_mirror_send(layer->rig, wide);
}

/* Makes only what the wanted variants need. */
static ffk_status create_layer(ffn_bench *self, bench_shape shape, const bench_counts *tokens) {
    bench_layer *layer = &self->layer;
    bool norm = false, f32_io = false;
    for (int variant = 0; variant < BENCH_VARIANT_COUNT; variant++) {
        norm |= wants_variant(self, variant) && ways[variant].norm;
        f32_io |= wants_variant(self, variant) && ways[variant].f32_io;
    }
    BENCH_TRY(bench_layer_create(self->session->rig, layer->format, shape, tokens, norm, layer));
    if (norm)
        BENCH_TRY(widen(layer, &layer->norm_weight, &self->f32_norm_weight));
    if (!f32_io)
        return FFK_OK;
    BENCH_TRY(widen(layer, &layer->x, &self->f32_x));
    self->f32_y = bench_allocate(layer->rig, FFK_MEMORY_DEVICE, self->f32_x.bytes);
    return self->f32_y ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY;
}

static ffk_status run_layer(ffn_bench *self, bench_shape shape) {
    const bench_session *session = self->session;
    bench_counts tokens = token_counts(self);
    BENCH_TRY(create_layer(self, shape, &tokens));
    for (bench_mode mode = 0; mode < BENCH_MODE_COUNT; mode++) {
        self->peak_us = 0;
        for (int i = 0; bench_wants_mode(session, mode) && i < tokens.count; i++) {
            /* Host time hardly depends on the batch, so unless it is named it runs once. */
            if (mode == BENCH_HOST && !session->options->modes.any &&
                !bench_wants_variants(session, i == 0))
                continue;
            bool with_variants = bench_wants_variants(session, i == 0 || i == tokens.count - 1);
            BENCH_TRY(run_case(self, tokens.values[i], mode, with_variants,
                               tokens.values[tokens.count - 1]));
        }
    }
    return FFK_OK;
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    ffn_bench self = {.session = session, .layer.format = format};
    self.pipelines.layer = &self.layer;
    const ffk_status status = run_layer(&self, shape);
    bench_ggml_destroy(&self.ggml);
    bench_openblas_close(&self.openblas);
    bench_release_all(session->rig);
    for (int variant = 0; variant < WAY_COUNT; variant++)
        bench_ops_destroy(&self.ops[variant]);
    return status;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    const bool wants_peer = session->rig->gpu ? wants_cublaslt(session)
                                              : bench_wants_impl(session, BENCH_IMPL_GGML) ||
                                                    bench_wants_impl(session, BENCH_IMPL_OPENBLAS);
    if (!bench_wants_impl(session, BENCH_IMPL_FFK) && !wants_peer)
        return FFK_OK;
    return bench_each_format(session, (bench_usual){{NULL}}, shape, run_format);
}

const bench_suite bench_ffn_suite = {
    .shapes = {4, {{2048, 768}, {7168, 2048}, {2560, 10240}, {4096, 14336}}},
    .cpu_shapes = 2,
    .run = run_shape,
};
