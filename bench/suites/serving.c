/* Many one-token requests from host memory: by one thread, by many, and gathered into batches. */
#include "bench/suites/suite.h"

#include "bench/harness/status.h"
#include "bench/suites/server.h"
#include "reference/reference.h"

#include <math.h>

enum {
    EXPERTS = 64,
    REQUESTS = 512,
    CALLERS = 64,
    MOST_WAYS = 4
};

/* A way to serve the requests, and what its passes have shown. */
typedef struct way {
    int callers;
    int batch; /* Requests in a call of the mixture; 0 if each is a call of its own expert. */
    double *latencies_us;
    double request_us[BENCH_MAX_REPEATS];
    bench_trial trial;
} way;

typedef struct serving_bench {
    const bench_session *session;
    bench_experts experts;
    bench_server server;
    bench_mailbox box;
    double expert_floor_us;
    int way_count;
    way ways[MOST_WAYS]; /* The first has one caller, and the others are compared with it. */
} serving_bench;

static int request_count(const bench_options *options) {
    return bench_or(options->requests, REQUESTS);
}

static int caller_count(const bench_options *options) {
    const int requests = request_count(options);
    return bench_or(options->callers, CALLERS < requests ? CALLERS : requests);
}

static ffk_status add_way(serving_bench *self, int callers, int batch) {
    bench_rig *rig = self->session->rig;
    const size_t samples = (size_t)rig->repeats * (size_t)self->server.requests;
    way *added = &self->ways[self->way_count++];
    *added = (way){
        .callers = callers,
        .batch = batch,
        .latencies_us = bench_allocate(rig, FFK_MEMORY_HOST, samples * sizeof(double)),
        .trial = {.role = BENCH_MAIN,
                  .impl = "ffk",
                  .work.copies = self->experts.count,
                  .answer.tolerance = bench_experts_tolerance(&self->experts)},
    };
    return added->latencies_us ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY;
}

/* A batch holds a request of each caller, or else all the requests. */
static ffk_status add_ways(serving_bench *self) {
    const int callers = caller_count(self->session->options), requests = self->server.requests;
    self->way_count = 0;
    BENCH_TRY(add_way(self, 1, 0));
    if (callers > 1)
        BENCH_TRY(add_way(self, callers, 0));
    BENCH_TRY(add_way(self, 1, callers));
    return requests > callers ? add_way(self, 1, requests) : FFK_OK;
}

static void make_pass(const serving_bench *self, way *how, int repeat) {
    const bench_server *server = &self->server;
    bench_pass pass = {.latencies_us = how->latencies_us + (ptrdiff_t)repeat * server->requests};
    if (how->trial.status != FFK_OK)
        return;
    bench_trial_set_status(
        &how->trial, how->batch ? bench_serve_gathered(server, &self->box, how->batch, &pass)
                                : bench_serve_by_threads(server, &self->box, how->callers, &pass));
    how->request_us[repeat] = pass.wall_us / server->requests;
    how->trial.error = reference_worse(how->trial.error, pass.error);
}

/* A host's speed drifts, so the ways take turns. The first turn warms up, and is overwritten. */
static ffk_status measure(serving_bench *self) {
    bench_rig *rig = self->session->rig;
    double floor_us[BENCH_MAX_REPEATS];
    for (int turn = 0; turn <= rig->repeats; turn++) {
        const int repeat = turn > 0 ? turn - 1 : 0;
        bench_show_progress("serving", turn, rig->repeats + 1);
        BENCH_TRY(bench_sample_read(rig, &self->experts.block, &floor_us[repeat]));
        for (int i = 0; i < self->way_count; i++)
            make_pass(self, &self->ways[i], repeat);
    }
    bench_show_progress("serving", rig->repeats + 1, rig->repeats + 1);
    self->expert_floor_us = bench_median(floor_us, rig->repeats) / self->experts.count;
    return FFK_OK;
}

static bench_service summarize(const serving_bench *self, way *how) {
    const int repeats = self->session->rig->repeats, requests = self->server.requests;
    bench_service service = {.callers = how->callers, .requests = requests};
    if (how->trial.status == FFK_OK) {
        bench_trial_summarize(&how->trial, how->request_us, repeats);
        service.requests_per_s = 1e6 / how->trial.median_us;
        service.latency = bench_summarize(how->latencies_us, (int64_t)repeats * requests);
    }
    return service;
}

static ffk_status report_way(const serving_bench *self, const way *how,
                             const bench_service *service, const char *memory) {
    const bench_experts *experts = &self->experts;
    bench_case result = {
        .suite = "serving",
        .op = how->batch ? "moe" : "ffn",
        .format = experts->format->name,
        .shape = {experts->hidden, experts->intermediate},
        .hidden = experts->hidden,
        .intermediate = experts->intermediate,
        .tokens = how->batch ? how->batch : 1,
        .experts = experts->count,
        .top_k = how->batch ? 1 : 0,
        .memory = memory,
        .service = service,
        .mode = BENCH_HOST,
        .pool = &(bench_pool){.bytes = experts->expert_bytes, .copies = experts->count},
        .trial_count = 1,
        .trials = {how->trial},
    };
    /* The requests of a batch that has more of them than there are experts share their reads. */
    result.floor_us = self->expert_floor_us * fmin(1, experts->count / (double)result.tokens);
    return bench_report_case(self->session->report, &result);
}

static ffk_status run_memory(serving_bench *self, bench_memory memory) {
    BENCH_TRY(bench_mailbox_create(&self->server, bench_memory_kind(memory), &self->box));
    BENCH_TRY(add_ways(self));
    BENCH_TRY(measure(self));
    double serial_us = 0;
    for (int i = 0; i < self->way_count; i++) {
        bench_service service = summarize(self, &self->ways[i]);
        serial_us = i == 0 ? service.latency.mean : serial_us;
        service.latency_ratio = serial_us > 0 ? service.latency.mean / serial_us : 0;
        BENCH_TRY(report_way(self, &self->ways[i], &service, bench_memory_names[memory]));
    }
    return FFK_OK;
}

static ffk_status run_server(serving_bench *self, const bench_format *format, bench_shape shape) {
    const bench_options *options = self->session->options;
    BENCH_TRY(bench_experts_create(self->session->rig, format, shape,
                                   bench_or(options->experts, EXPERTS), &self->experts));
    BENCH_TRY(bench_server_create(&self->experts, request_count(options), caller_count(options),
                                  &self->server));
    for (bench_memory memory = 0; memory < BENCH_MEMORY_COUNT; memory++)
        if (bench_wants_memory(self->session, memory))
            BENCH_TRY(run_memory(self, memory));
    return FFK_OK;
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    serving_bench self = {.session = session};
    ffk_status status = run_server(&self, format, shape);
    bench_release_all(session->rig);
    bench_server_destroy(&self.server);
    return status;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    if (!bench_wants_impl(session, BENCH_IMPL_FFK) ||
        !bench_chosen(&session->options->modes, BENCH_HOST))
        return FFK_OK;
    return bench_each_format(session, (bench_usual){{bench_format_of(FFK_TYPE_BF16, false)}}, shape,
                             run_format);
}

static ffk_status check(const bench_session *session) {
    const bench_options *options = session->options;
    if (caller_count(options) > request_count(options))
        return bench_fail(FFK_ERROR_INVALID, "--callers is %d; it must be at most the %d requests",
                          caller_count(options), request_count(options));
    return bench_check_separate_experts("serving", options->experts);
}

const bench_suite bench_serving_suite = {
    .unnamed = BENCH_WITHOUT_SHAPES,
    .shapes = {1, {{2048, 768}}},
    .cpu_shapes = 1,
    .gpu_repeats = 31,
    .check = check,
    .run = run_shape,
};
