#include "cpu_floor.h"

#include "parallel.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

double bench_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Whether another thread of the process is running or waiting for a core. */
static bool others_run(void) {
    glob_t tasks = {0};
    int running = 0;
    if (glob("/proc/self/task/*/stat", GLOB_NOSORT, NULL, &tasks) == 0) {
        for (size_t i = 0; i < tasks.gl_pathc; i++) {
            char state = 0;
            FILE *file = fopen(tasks.gl_pathv[i], "re");
            running += file && fscanf(file, "%*s (%*[^)]) %c", &state) == 1 && state == 'R';
            if (file)
                (void)fclose(file);
        }
    }
    globfree(&tasks);
    return running > 1;
}

/* The threads of ggml and OpenBLAS spin for milliseconds after a call, and would take cores from
 * the floor and from ffk, which come next. */
static void wait_for_other_threads(void) {
    const double longest_wait_us = 5e5;
    for (const double start = bench_now_us(); others_run();)
        if (bench_now_us() - start > longest_wait_us)
            return;
}

typedef uint64_t vector __attribute__((vector_size(32), may_alias));

/* A core's prefetchers keep more lines in flight for several streams than for one. */
enum {
    STREAMS = 4,
    GROUP_BYTES = STREAMS * 2 * sizeof(vector)
};

__attribute__((always_inline)) static inline uint64_t fold(const char *data, int64_t groups) {
    const vector *vectors = (const vector *)(const void *)data;
    vector sum = {0};
    for (int64_t i = 0; i < 2 * groups; i += 2)
        for (int stream = 0; stream < STREAMS; stream++)
            sum ^= vectors[2 * groups * stream + i] ^ vectors[2 * groups * stream + i + 1];
    return sum[0] ^ sum[1] ^ sum[2] ^ sum[3];
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static uint64_t fold_avx2(const char *data, int64_t groups) {
    return fold(data, groups);
}
#endif

static uint64_t read_groups(const char *data, int64_t groups) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        return fold_avx2(data, groups);
#endif
    return fold(data, groups);
}

typedef struct reading {
    const bench_pool *pool;
    int64_t first_turn, turns;
    double start_us[BENCH_MAX_THREADS], end_us[BENCH_MAX_THREADS];
} reading;

static void read_share(void *user, int thread, int64_t begin, int64_t end) {
    reading *job = user;
    volatile uint64_t sink = 0;
    job->start_us[thread] = bench_now_us();
    for (int64_t turn = job->first_turn; turn < job->first_turn + job->turns; turn++) {
        const char *copy = bench_pool_copy(job->pool, (int)(turn % job->pool->copies));
        sink ^= read_groups(copy + begin * GROUP_BYTES, end - begin);
    }
    job->end_us[thread] = bench_now_us();
    (void)sink;
}

double bench_cpu_floor_us(bench_rig *rig, const bench_pool *pool) {
    /* A whole rotation, timed inside the threads, so that starting them is not counted. */
    reading job = {.pool = pool, .first_turn = rig->turn, .turns = pool->copies};
    int threads =
        rig->info.processors < BENCH_MAX_THREADS ? rig->info.processors : BENCH_MAX_THREADS;
    wait_for_other_threads();
    bench_parallel(threads, (int64_t)(pool->stride / GROUP_BYTES), read_share, &job);
    rig->turn += job.turns;
    double start = INFINITY, end = 0;
    for (int thread = 0; thread < threads; thread++) {
        start = fmin(start, job.start_us[thread]);
        end = fmax(end, job.end_us[thread]);
    }
    return (end - start) / (double)job.turns;
}
