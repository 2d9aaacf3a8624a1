/* An expert server in miniature: one-token requests that arrive in host memory, each for one
 * expert, and the ways to answer them. */
#ifndef FFK_BENCH_SUITES_SERVER_H
#define FFK_BENCH_SUITES_SERVER_H

#include "bench/harness/experts.h"

/* Where requests wait and answers go, in one kind of host memory. */
typedef struct bench_mailbox {
    ffk_memory memory;
    char *x, *y;                   /* A row for each request. */
    char *gathered_x, *gathered_y; /* The same for those of one call of the mixture. */
    int32_t *gathered_ids;
} bench_mailbox;

typedef struct bench_server {
    const bench_experts *experts;
    int requests;
    /* Requests come in rounds, each of which asks every expert once, in an order of its own. */
    int rounds;
    int32_t *expert_of;
    char *x;
    double *expected;
    bench_ops ffns, mixture;
    int stream_count;
    ffk_stream *streams[BENCH_MAX_CALLERS];
} bench_server;

/* Destroy the server even if creating it failed. Its buffers are the rig's. */
ffk_status bench_server_create(const bench_experts *experts, int requests, int most_callers,
                               bench_server *self);
void bench_server_destroy(bench_server *self);

ffk_status bench_mailbox_create(const bench_server *self, ffk_memory memory, bench_mailbox *box);

/* One pass through all requests. */
typedef struct bench_pass {
    double *latencies_us; /* The caller's, with room for each request's. */
    double wall_us;       /* From the start of the first request to the end of the last. */
    double error;         /* Of the worst answer. */
} bench_pass;

/* Each of `callers` threads has a stream and its share of the requests, and waits for each answer
 * before it makes the next request. The clock starts when all of them are running. */
ffk_status bench_serve_by_threads(const bench_server *self, const bench_mailbox *box, int callers,
                                  bench_pass *pass);

/* One thread gathers `batch` requests at a time into a call of the mixture, waits, and hands the
 * answers out. A request's latency is all of that. */
ffk_status bench_serve_gathered(const bench_server *self, const bench_mailbox *box, int batch,
                                bench_pass *pass);

#endif
