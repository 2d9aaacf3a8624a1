/* A routed layer of experts in one call. */
#include "bench/suites/suite.h"

#include "bench/harness/routed.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

/* The rate of arithmetic in a GPU's floor: 400 TFLOP/s. */
static const double operations_per_us = 4e8;

/* Where a call's ids and weights come from. */
typedef enum source_id {
    GIVEN,
    FROM_LOGITS,
    OWN_ROUTER
} source_id;

static const char *const source_names[] = {"", "route", "router"};

typedef struct moe_bench moe_bench;

typedef struct caller {
    const moe_bench *bench;
    source_id source;
    int plan;
} caller;

/* One layer, kept across routings, token counts and modes. */
struct moe_bench {
    const bench_session *session;
    bench_counts token_counts;
    bench_experts experts;
    int top_k;
    ffk_weights router; /* Its data is NULL if no row needs one. */
    bench_ops layers;   /* Copies of the layer, made as they are needed. */
    /* The first call's output, which is checked, and that of the others, which have other tokens.
     */
    void *y[2];
    void *chosen_ids, *chosen_weights; /* ffk_moe_route() writes them. */

    /* The case in hand. */
    bench_routing routing;
    bench_routed routed;
    int64_t tokens;
    bench_pool floor; /* As many copies as there are calls, each of the bytes that one hits. */
    bench_batch batches[BENCH_MAX_COPIES];
    caller callers[BENCH_MAX_TRIALS];
};

static int expert_count(const bench_session *session) {
    return bench_or(session->options->experts, session->rig->gpu ? 128 : 16);
}

static int top_k(const bench_session *session) {
    const int usual = session->rig->gpu ? 8 : 4, experts = expert_count(session);
    return bench_or(session->options->top_k, usual < experts ? usual : experts);
}

static int64_t most_tokens(const moe_bench *self) {
    return self->token_counts.values[self->token_counts.count - 1];
}

static ffk_view output(const moe_bench *self, int call) {
    return bench_view(self->y[call > 0], self->experts.format->x_type, self->tokens,
                      self->experts.hidden);
}

static ffk_args arguments(const caller *who, const bench_batch *batch, const ffk_view *y) {
    const bool has_ids = who->source != OWN_ROUTER;
    return (ffk_args){FFK_SIZED(ffk_args),
                      .x = &batch->x,
                      .y = y,
                      .plan = who->plan,
                      .expert_ids = has_ids ? &batch->ids : NULL,
                      .expert_weights = has_ids ? &batch->weights : NULL};
}

static ffk_status call_layer(const void *user, int call) {
    const caller *who = user;
    const moe_bench *self = who->bench;
    ffk_stream *stream = self->session->rig->stream;
    bench_batch batch = self->batches[call];
    if (who->source == FROM_LOGITS) {
        batch.ids.data = self->chosen_ids;
        batch.weights.data = self->chosen_weights;
        BENCH_TRY(ffk_moe_route(stream, &bench_softmax_of_chosen, &batch.logits, &batch.ids,
                                &batch.weights));
    }
    const ffk_view y = output(self, call);
    const ffk_args args = arguments(who, &batch, &y);
    return ffk_run(self->layers.ops[call], stream, &args);
}

/* Adds a trial unless it is a hopeless plan, and returns what its plan is like. */
static ffk_plan_info add_trial(moe_bench *self, bench_case *target, bench_role role,
                               source_id source, int plan) {
    caller *who = &self->callers[target->trial_count];
    *who = (caller){self, source, plan};
    const bench_answer answer = {output(self, 0), &self->routed.checked, self->routed.expected,
                                 bench_experts_tolerance(&self->experts)};
    const ffk_args args = arguments(who, &self->batches[0], &answer.y);
    bench_trial *trial = bench_case_add(target, role, "ffk", source_names[source],
                                        (bench_work){call_layer, who, self->floor.copies}, answer);
    const ffk_plan_info info =
        bench_trial_explain(trial, self->layers.ops[0], self->session->rig->stream, &args,
                            self->session->options->tune);
    if (role == BENCH_PLAN && plan > 0 &&
        bench_plan_is_hopeless(&info, self->tokens * self->top_k, self->experts.count))
        target->trial_count--;
    return info;
}

static void add_trials(moe_bench *self, bench_case *target, bool with_variants) {
    const ffk_plan_info info = add_trial(self, target, BENCH_MAIN, GIVEN, 0);
    if (info.chunk_tokens > 0)
        target->launches = info.steps * (int)((target->tokens - 1) / info.chunk_tokens + 1);
    if (target->mode == BENCH_CHAINED) {
        if (info.tuned)
            add_trial(self, target, BENCH_VARIANT, GIVEN, 1);
        if (with_variants)
            add_trial(self, target, BENCH_VARIANT, FROM_LOGITS, 0);
        if (with_variants && self->router.data)
            add_trial(self, target, BENCH_VARIANT, OWN_ROUTER, 0);
    }
    if (self->session->options->all_plans && target->mode != BENCH_HOST)
        for (int plan = 0; plan < info.plan_count && plan < BENCH_MAX_PLANS; plan++)
            add_trial(self, target, BENCH_PLAN, GIVEN, plan);
}

static ffk_status run_case(moe_bench *self, bench_mode mode, bool with_variants) {
    const bench_experts *experts = &self->experts;
    bench_case result = {
        .suite = "moe",
        .op = "moe",
        .format = experts->format->name,
        .shape = {experts->hidden, experts->intermediate},
        .hidden = experts->hidden,
        .intermediate = experts->intermediate,
        .tokens = self->tokens,
        .experts = experts->count,
        .top_k = self->top_k,
        .routing = bench_routing_names[self->routing],
        .mode = mode,
        .pool = &self->floor,
    };
    add_trials(self, &result, with_variants);
    BENCH_TRY(bench_case_measure(self->session->rig, &result));
    const double operations = 6.0 * (double)(result.hidden * result.intermediate) *
                              (double)(result.tokens * result.top_k);
    if (self->session->rig->gpu && mode != BENCH_HOST)
        result.floor_us = fmax(result.floor_us, operations / operations_per_us);
    return bench_report_case(self->session->report, &result);
}

/* Under skewed routing nearly every call hits the favourite experts, so other ids alone would not
 * keep them cold. Each call also gets a copy of the layer, until together they hit enough bytes. */
static ffk_status create_calls(moe_bench *self) {
    bench_rig *rig = self->session->rig;
    const int most_layers = bench_copies_that_fit(rig, self->experts.block.bytes);
    bench_pool mean = {0};
    size_t bytes = 0;
    do {
        int call = mean.copies++;
        if (call == self->layers.count)
            BENCH_TRY(bench_experts_add_moe(&self->experts, self->top_k,
                                            self->router.data ? &self->router : NULL,
                                            most_tokens(self), &self->layers));
        self->batches[call] = bench_routed_batch(&self->routed, self->tokens, call);
        bytes += (size_t)bench_routed_hits(&self->routed, self->tokens, call) *
                 self->experts.expert_bytes;
        mean.bytes = bytes / (size_t)mean.copies;
    } while (!bench_pool_is_cold(rig, &mean) && mean.copies < most_layers);
    return bench_pool_create_random(rig, mean.bytes, mean.copies, &self->floor);
}

static ffk_status run_batch(moe_bench *self, int index) {
    const bench_session *session = self->session;
    const bool smallest = index == 0, largest = index == self->token_counts.count - 1;
    self->tokens = self->token_counts.values[index];
    BENCH_TRY(create_calls(self));
    for (bench_mode mode = 0; mode < BENCH_MODE_COUNT; mode++) {
        /* Unless they are named, the other modes run at one batch size. */
        bool wanted = mode == BENCH_CHAINED || session->options->modes.any ||
                      bench_wants_variants(session, smallest);
        if (wanted && bench_wants_mode(session, mode))
            BENCH_TRY(run_case(self, mode, bench_wants_variants(session, smallest || largest)));
    }
    return FFK_OK;
}

static ffk_status run_routing(moe_bench *self) {
    bench_rig *rig = self->session->rig;
    BENCH_TRY(bench_routed_create(&self->experts, self->top_k, self->routing, &self->token_counts,
                                  &self->routed));
    for (int i = 0, kept = rig->buffer_count; i < self->token_counts.count; i++) {
        BENCH_TRY(run_batch(self, i));
        bench_release_since(rig, kept);
    }
    return FFK_OK;
}

static bench_counts token_counts(const bench_session *session, const bench_format *format) {
    if (session->options->tokens.count > 0)
        return session->options->tokens;
    if (!session->rig->gpu)
        return (bench_counts){2, {1, 8}};
    return (bench_counts){format->weight_type == FFK_TYPE_BF16 ? 9 : 7,
                          {1, 2, 4, 8, 16, 32, 64, 512, 4096}};
}

static ffk_status run_layer(moe_bench *self, const bench_format *format, bench_shape shape) {
    const bench_session *session = self->session;
    bench_rig *rig = session->rig;
    self->token_counts = token_counts(session, format);
    self->top_k = top_k(session);
    BENCH_TRY(bench_experts_create(rig, format, shape, expert_count(session), &self->experts));
    if (bench_wants_variants(session, true) && self->experts.count <= shape.first)
        BENCH_TRY(bench_router_create(&self->experts, &self->router));
    size_t y_bytes = reference_bytes(format->x_type, most_tokens(self) * shape.first);
    size_t slot_bytes = reference_bytes(FFK_TYPE_I32, most_tokens(self) * self->top_k);
    self->y[0] = bench_allocate(rig, FFK_MEMORY_DEVICE, y_bytes);
    self->y[1] = bench_allocate(rig, FFK_MEMORY_DEVICE, y_bytes);
    self->chosen_ids = bench_allocate(rig, FFK_MEMORY_DEVICE, slot_bytes);
    self->chosen_weights = bench_allocate(rig, FFK_MEMORY_DEVICE, slot_bytes);
    if (!self->y[0] || !self->y[1] || !self->chosen_ids || !self->chosen_weights)
        return FFK_ERROR_OUT_OF_MEMORY;
    const int kept = rig->buffer_count;
    for (self->routing = 0; self->routing < BENCH_ROUTING_COUNT; self->routing++) {
        if (bench_chosen(&session->options->routings, (int)self->routing))
            BENCH_TRY(run_routing(self));
        bench_release_since(rig, kept);
    }
    return FFK_OK;
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    moe_bench *self = calloc(1, sizeof *self);
    if (!self)
        return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no memory for the calls of a layer");
    self->session = session;
    ffk_status status = run_layer(self, format, shape);
    bench_release_all(session->rig);
    bench_ops_destroy(&self->layers);
    free(self);
    return status;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    if (!bench_wants_impl(session, BENCH_IMPL_FFK))
        return FFK_OK;
    const bench_usual usual = {{bench_format_of(FFK_TYPE_BF16, false),
                                bench_format_of(FFK_TYPE_E4M3, false),
                                bench_format_of(bench_simple_blocks(4), false)}};
    return bench_each_format(session, usual, shape, run_format);
}

static ffk_status check(const bench_session *session) {
    if (top_k(session) > expert_count(session))
        return bench_fail(FFK_ERROR_INVALID, "--top-k is %d; it must be at most the %d experts",
                          top_k(session), expert_count(session));
    return FFK_OK;
}

const bench_suite bench_moe_suite = {
    .unnamed = BENCH_WITHOUT_SHAPES,
    .shapes = {1, {{2048, 768}}},
    .cpu_shapes = 1,
    .check = check,
    .run = run_shape,
};
