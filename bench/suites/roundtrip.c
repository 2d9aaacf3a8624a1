/* One expert as a remote caller meets it: from x in host memory until y is ready there. */
#include "bench/suites/suite.h"

#include "bench/harness/layer.h"
#include "bench/harness/runner.h"
#include "bench/harness/status.h"
#include "bench/peers/ggml.h"
#include "reference/reference.h"

#include <string.h>

typedef struct roundtrip_bench {
    const bench_session *session;
    bench_layer layer;
    bench_ops ops;
    bench_ggml ggml;
    ffk_view x, y;
} roundtrip_bench;

static ffk_status call_and_wait(const void *user, int copy) {
    const roundtrip_bench *self = user;
    return bench_run_and_wait(self->ops.ops[copy], self->layer.rig->stream,
                              &(ffk_args){FFK_SIZED(ffk_args), .x = &self->x, .y = &self->y});
}

static void add_ffk(const roundtrip_bench *self, bench_case *target) {
    const bench_layer *layer = &self->layer;
    bench_answer answer =
        bench_layer_answer(layer, target->tokens, false, layer->format->rounds_activations);
    answer.y = self->y;
    bench_trial *trial = bench_case_add(target, BENCH_MAIN, "ffk", "",
                                        (bench_work){call_and_wait, self, self->ops.count}, answer);
    bench_trial_explain(trial, self->ops.ops[0], layer->rig->stream,
                        &(ffk_args){FFK_SIZED(ffk_args), .x = &self->x, .y = &self->y},
                        self->session->options->tune);
}

static ffk_status run_case(roundtrip_bench *self, bench_memory memory, int64_t tokens) {
    const bench_session *session = self->session;
    bench_layer *layer = &self->layer;
    bench_case result = bench_layer_case(layer, "roundtrip", tokens, BENCH_HOST);
    result.memory = bench_memory_names[memory];
    self->x.rows = self->y.rows = tokens;
    if (bench_wants_impl(session, BENCH_IMPL_FFK))
        add_ffk(self, &result);
    if (!session->rig->gpu && bench_wants_impl(session, BENCH_IMPL_GGML))
        bench_ggml_add(&self->ggml, layer, session->options->impls.any, &result);
    BENCH_TRY(bench_case_measure(session->rig, &result));
    /* These calls wait for their results, so what bounds them is the weights and not a launch. */
    if (session->rig->gpu)
        BENCH_TRY(bench_sample_read(session->rig, result.pool, &result.floor_us));
    return bench_report_case(session->report, &result);
}

static ffk_status run_memory(roundtrip_bench *self, bench_memory memory,
                             const bench_counts *tokens) {
    const bench_layer *layer = &self->layer;
    self->x = bench_view(NULL, layer->format->x_type, 0, layer->hidden);
    self->x.memory = bench_memory_kind(memory);
    self->y = self->x;
    self->x.data = bench_allocate(layer->rig, self->x.memory, layer->x.bytes);
    self->y.data = bench_allocate(layer->rig, self->y.memory, layer->x.bytes);
    if (!self->x.data || !self->y.data)
        return FFK_ERROR_OUT_OF_MEMORY;
    memcpy(self->x.data, layer->x.host, layer->x.bytes);
    for (int i = 0; i < tokens->count; i++)
        BENCH_TRY(run_case(self, memory, tokens->values[i]));
    return FFK_OK;
}

static ffk_status run_layer(roundtrip_bench *self, const bench_format *format, bench_shape shape) {
    const bench_session *session = self->session;
    const bench_counts usual = {9, {1, 4, 8, 16, 32, 64, 128, 256, 512}};
    const bench_counts *tokens = bench_tokens_or(session, &usual);
    bench_layer *layer = &self->layer;
    BENCH_TRY(bench_layer_create(session->rig, format, shape, tokens, false, layer));
    const bench_pool *pool = &layer->weights.pool;
    while (bench_wants_impl(session, BENCH_IMPL_FFK) && self->ops.count < pool->copies) {
        bench_layer_desc storage;
        bench_layer_describe(layer, bench_pool_copy(pool, self->ops.count), NULL, &storage);
        BENCH_TRY(bench_ops_add(session->rig, &storage.desc, tokens->values[tokens->count - 1],
                                &self->ops));
    }
    for (bench_memory memory = 0; memory < BENCH_MEMORY_COUNT; memory++)
        if (bench_wants_memory(session, memory))
            BENCH_TRY(run_memory(self, memory, tokens));
    return FFK_OK;
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    roundtrip_bench self = {.session = session};
    ffk_status status = run_layer(&self, format, shape);
    bench_ggml_destroy(&self.ggml);
    bench_release_all(session->rig);
    bench_ops_destroy(&self.ops);
    return status;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    if (!bench_chosen(&session->options->modes, BENCH_HOST))
        return FFK_OK;
    return bench_each_format(session, (bench_usual){{bench_format_of(FFK_TYPE_BF16, false)}}, shape,
                             run_format);
}

const bench_suite bench_roundtrip_suite = {
    .shapes = {1, {{2048, 768}}},
    .cpu_shapes = 1,
    .gpu_repeats = 31,
    .run = run_shape,
};
