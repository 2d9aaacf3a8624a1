#include "bench/suites/server.h"

#include "bench/harness/cpu_floor.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static size_t row_bytes(const bench_server *self) {
    return reference_bytes(self->experts->format->x_type, self->experts->hidden);
}

static size_t table_rows(const bench_server *self) {
    return (size_t)self->experts->count * (size_t)self->rounds;
}

/* An expert's requests lie together, so that the reference decodes its weights once. */
static size_t row_of(const bench_server *self, int request) {
    return (size_t)self->expert_of[request] * (size_t)self->rounds +
           (size_t)(request / self->experts->count);
}

static char *slot(const bench_server *self, char *table, int request) {
    return table + row_of(self, request) * row_bytes(self);
}

static ffk_view tokens_at(const bench_server *self, char *data, int rows, ffk_memory memory) {
    ffk_view view = bench_view(data, self->experts->format->x_type, rows, self->experts->hidden);
    view.memory = memory;
    return view;
}

static ffk_status create_requests(bench_server *self) {
    const bench_experts *experts = self->experts;
    const size_t rows = table_rows(self), hidden = (size_t)experts->hidden;
    self->expert_of = bench_allocate(experts->rig, FFK_MEMORY_HOST, rows * sizeof(int32_t));
    self->x = bench_allocate(experts->rig, FFK_MEMORY_HOST, rows * row_bytes(self));
    self->expected = bench_allocate(experts->rig, FFK_MEMORY_HOST, rows * hidden * sizeof(double));
    if (!self->expert_of || !self->x || !self->expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    for (size_t round = 0; round < (size_t)self->rounds; round++)
        reference_shuffle(round, experts->count, self->expert_of + round * (size_t)experts->count);
    reference_fill(self->x, experts->format->x_type, (int64_t)(rows * hidden), 1, 1);
    for (int expert = 0; expert < experts->count; expert++) {
        size_t first = (size_t)expert * (size_t)self->rounds;
        BENCH_TRY(bench_experts_reference(experts, expert, self->x + first * row_bytes(self),
                                          self->rounds, self->expected + first * hidden));
    }
    return FFK_OK;
}

ffk_status bench_server_create(const bench_experts *experts, int requests, int most_callers,
                               bench_server *self) {
    *self = (bench_server){
        .experts = experts, .requests = requests, .rounds = (requests - 1) / experts->count + 1};
    BENCH_TRY(create_requests(self));
    BENCH_TRY(bench_experts_add_ffns(experts, 1, &self->ffns));
    BENCH_TRY(bench_experts_add_moe(experts, 1, NULL, requests, &self->mixture));
    while (self->stream_count < most_callers) {
        BENCH_TRY(ffk_stream_create(experts->rig->context, &self->streams[self->stream_count]));
        BENCH_TRY(ffk_op_prepare(self->ffns.ops[0], self->streams[self->stream_count++], 1));
    }
    return FFK_OK;
}

void bench_server_destroy(bench_server *self) {
    while (self->stream_count > 0)
        ffk_stream_destroy(self->streams[--self->stream_count]);
    bench_ops_destroy(&self->ffns);
    bench_ops_destroy(&self->mixture);
}

ffk_status bench_mailbox_create(const bench_server *self, ffk_memory memory, bench_mailbox *box) {
    bench_rig *rig = self->experts->rig;
    const size_t bytes = table_rows(self) * row_bytes(self);
    box->memory = memory;
    box->x = bench_allocate(rig, memory, bytes);
    box->y = bench_allocate(rig, memory, bytes);
    box->gathered_x = bench_allocate(rig, memory, bytes);
    box->gathered_y = bench_allocate(rig, memory, bytes);
    box->gathered_ids = bench_allocate(rig, memory, table_rows(self) * sizeof(int32_t));
    if (!box->x || !box->y || !box->gathered_x || !box->gathered_y || !box->gathered_ids)
        return FFK_ERROR_OUT_OF_MEMORY;
    memcpy(box->x, self->x, bytes);
    memset(box->y, REFERENCE_NAN_BYTE, bytes);
    memset(box->gathered_y, REFERENCE_NAN_BYTE, bytes);
    return FFK_OK;
}

/* Compares every answer and then spoils them, so that no pass can live on an earlier one. */
static double take_answers(const bench_server *self, const bench_mailbox *box) {
    double error = 0;
    for (int request = 0; request < self->requests; request++) {
        const ffk_view y = tokens_at(self, slot(self, box->y, request), 1, box->memory);
        const double *expected = self->expected + row_of(self, request) * (size_t)y.cols;
        error = reference_worse(error, reference_error(&y, expected));
    }
    memset(box->y, REFERENCE_NAN_BYTE, table_rows(self) * row_bytes(self));
    memset(box->gathered_y, REFERENCE_NAN_BYTE, table_rows(self) * row_bytes(self));
    return error;
}

/* ---- A thread for each caller ---------------------------------------------------------------- */

typedef struct crowd {
    const bench_server *server;
    const bench_mailbox *box;
    int callers;
    double *latencies_us;
    atomic_int ready;
    atomic_bool abandoned; /* Some thread could not be started. */
    pthread_barrier_t finished;
} crowd;

typedef struct caller {
    crowd *crowd;
    int index;
    pthread_t thread;
    double start_us, end_us;
    ffk_status status;
    char message[256]; /* The last error belongs to the thread. */
} caller;

static ffk_status answer(const caller *self, int request) {
    const bench_server *server = self->crowd->server;
    const bench_mailbox *box = self->crowd->box;
    const ffk_view x = tokens_at(server, slot(server, box->x, request), 1, box->memory);
    const ffk_view y = tokens_at(server, slot(server, box->y, request), 1, box->memory);
    return bench_run_and_wait(server->ffns.ops[server->expert_of[request]],
                              server->streams[self->index],
                              &(ffk_args){FFK_SIZED(ffk_args), .x = &x, .y = &y});
}

static ffk_status answer_share(caller *self) {
    const crowd *all = self->crowd;
    self->start_us = self->end_us = bench_now_us();
    for (int request = self->index; request < all->server->requests; request += all->callers) {
        const double asked_us = self->end_us;
        BENCH_TRY(answer(self, request));
        self->end_us = bench_now_us();
        all->latencies_us[request] = self->end_us - asked_us;
    }
    return FFK_OK;
}

static void *run_caller(void *argument) {
    caller *self = argument;
    crowd *all = self->crowd;
    /* A thread's first call into the driver is part of starting it. */
    self->status = answer(self, self->index);
    memset(slot(all->server, all->box->y, self->index), REFERENCE_NAN_BYTE, row_bytes(all->server));
    /* Threads that slept here would wake one by one, on the clock. */
    atomic_fetch_add(&all->ready, 1);
    while (atomic_load(&all->ready) < all->callers) {
        if (atomic_load(&all->abandoned))
            return NULL;
        sched_yield();
    }
    if (self->status == FFK_OK)
        self->status = answer_share(self);
    if (self->status != FFK_OK)
        snprintf(self->message, sizeof self->message, "%s", ffk_last_error());
    /* Nor may a thread's end disturb those that are still timed. */
    pthread_barrier_wait(&all->finished);
    return NULL;
}

static ffk_status run_crowd(crowd *all, caller *callers, double *wall_us) {
    int started = 0, error = 0;
    while (started < all->callers && error == 0) {
        callers[started] = (caller){.crowd = all, .index = started};
        error = pthread_create(&callers[started].thread, NULL, run_caller, &callers[started]);
        started += error == 0;
    }
    atomic_store(&all->abandoned, error != 0);
    for (int i = 0; i < started; i++)
        pthread_join(callers[i].thread, NULL);
    if (error != 0)
        return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "only %d of %d threads could be started: %s",
                          started, all->callers, strerror(error));
    double start_us = INFINITY, end_us = 0;
    for (int i = 0; i < started; i++) {
        if (callers[i].status != FFK_OK)
            return ffk_set_last_error(callers[i].status, callers[i].message);
        start_us = fmin(start_us, callers[i].start_us);
        end_us = fmax(end_us, callers[i].end_us);
    }
    *wall_us = end_us - start_us;
    return FFK_OK;
}

ffk_status bench_serve_by_threads(const bench_server *self, const bench_mailbox *box, int callers,
                                  bench_pass *pass) {
    crowd all = {self, box, callers, .latencies_us = pass->latencies_us};
    caller *threads = calloc((size_t)callers, sizeof *threads);
    if (!threads || pthread_barrier_init(&all.finished, NULL, (unsigned)callers) != 0) {
        free(threads);
        return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no memory for %d threads", callers);
    }
    ffk_status status = run_crowd(&all, threads, &pass->wall_us);
    pthread_barrier_destroy(&all.finished);
    free(threads);
    pass->error = take_answers(self, box);
    return status;
}

/* ---- Requests gathered ----------------------------------------------------------------------- */

static ffk_status answer_together(const bench_server *self, const bench_mailbox *box, int first,
                                  int count) {
    const size_t bytes = row_bytes(self);
    for (int i = 0; i < count; i++) {
        memcpy(box->gathered_x + (size_t)i * bytes, slot(self, box->x, first + i), bytes);
        box->gathered_ids[i] = self->expert_of[first + i];
    }
    const ffk_view x = tokens_at(self, box->gathered_x, count, box->memory);
    const ffk_view y = tokens_at(self, box->gathered_y, count, box->memory);
    ffk_view ids = bench_view(box->gathered_ids, FFK_TYPE_I32, count, 1);
    ids.memory = box->memory;
    BENCH_TRY(
        bench_run_and_wait(self->mixture.ops[0], self->experts->rig->stream,
                           &(ffk_args){FFK_SIZED(ffk_args), .x = &x, .y = &y, .expert_ids = &ids}));
    for (int i = 0; i < count; i++)
        memcpy(slot(self, box->y, first + i), box->gathered_y + (size_t)i * bytes, bytes);
    return FFK_OK;
}

ffk_status bench_serve_gathered(const bench_server *self, const bench_mailbox *box, int batch,
                                bench_pass *pass) {
    const double start_us = bench_now_us();
    double asked_us = start_us;
    for (int first = 0; first < self->requests; first += batch) {
        const int count = batch < self->requests - first ? batch : self->requests - first;
        BENCH_TRY(answer_together(self, box, first, count));
        const double answered_us = bench_now_us();
        for (int i = 0; i < count; i++)
            pass->latencies_us[first + i] = answered_us - asked_us;
        asked_us = answered_us;
    }
    pass->wall_us = asked_us - start_us;
    pass->error = take_answers(self, box);
    return FFK_OK;
}
