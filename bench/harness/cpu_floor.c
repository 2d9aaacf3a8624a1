#include "bench/harness/cpu_floor.h"

#include "reference/parallel.h"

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
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): only expanding a tilde is. */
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

enum {
    LINE_BYTES = 2 * sizeof(vector),
    STREAMS = 4,
    GROUP_BYTES = STREAMS * LINE_BYTES,
    PREFETCH_BYTES = 4096
};

/* A core keeps more lines in flight if it reads several streams, or is told what comes next. Which
 * is faster depends on the machine, and on its load. */
typedef enum read_order {
    IN_STREAMS,
    PREFETCHED
} read_order;

__attribute__((always_inline)) static inline uint64_t fold(read_order order, const char *data,
                                                           int64_t groups) {
    const vector *vectors = (const vector *)(const void *)data;
    vector sum = {0};
    for (int64_t i = 0; order == IN_STREAMS && i < 2 * groups; i += 2)
        for (int stream = 0; stream < STREAMS; stream++)
            sum ^= vectors[2 * groups * stream + i] ^ vectors[2 * groups * stream + i + 1];
    for (int64_t i = 0; order == PREFETCHED && i < 2 * groups * STREAMS; i += 2) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end of the copy. */
        __builtin_prefetch((const void *)((uintptr_t)&vectors[i] + PREFETCH_BYTES));
        sum ^= vectors[i] ^ vectors[i + 1];
    }
    return sum[0] ^ sum[1] ^ sum[2] ^ sum[3];
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static uint64_t fold_avx2(read_order order, const char *data,
                                                          int64_t groups) {
    return fold(order, data, groups);
}
#endif

static uint64_t read_groups(read_order order, const char *data, int64_t groups) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        return fold_avx2(order, data, groups);
#endif
    return fold(order, data, groups);
}

typedef struct reading {
    read_order order;
    const bench_pool *pool;
    int64_t first_turn, turns;
    double start_us[REFERENCE_MAX_THREADS], end_us[REFERENCE_MAX_THREADS];
} reading;

static void read_share(void *user, int thread, int64_t begin, int64_t end) {
    reading *job = user;
    volatile uint64_t sink = 0;
    job->start_us[thread] = bench_now_us();
    for (int64_t turn = job->first_turn; turn < job->first_turn + job->turns; turn++) {
        const char *copy = bench_pool_copy(job->pool, (int)(turn % job->pool->copies));
        sink ^= read_groups(job->order, copy + begin * GROUP_BYTES, end - begin);
    }
    job->end_us[thread] = bench_now_us();
    (void)sink;
}

static double read_us(bench_rig *rig, const bench_pool *pool, read_order order) {
    /* A whole rotation, timed inside the threads, so that starting them is not counted. */
    reading job = {order, pool, .first_turn = rig->turn, .turns = pool->copies};
    int threads =
        rig->info.processors < REFERENCE_MAX_THREADS ? rig->info.processors : REFERENCE_MAX_THREADS;
    reference_parallel(threads, (int64_t)(pool->stride / GROUP_BYTES), read_share, &job);
    rig->turn += job.turns;
    double start = INFINITY, end = 0;
    for (int thread = 0; thread < threads; thread++) {
        start = fmin(start, job.start_us[thread]);
        end = fmax(end, job.end_us[thread]);
    }
    return (end - start) / (double)job.turns;
}

double bench_cpu_floor_us(bench_rig *rig, const bench_pool *pool) {
    wait_for_other_threads();
    const double in_streams = read_us(rig, pool, IN_STREAMS);
    return fmin(in_streams, read_us(rig, pool, PREFETCHED));
}
