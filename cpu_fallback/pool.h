/* The threads that share a call. */
#ifndef FFK_CPU_FALLBACK_POOL_H
#define FFK_CPU_FALLBACK_POOL_H

#include <ffk/ffk.h>

typedef struct ffk_cpu_pool ffk_cpu_pool;

/* Independent items of work. No two that run at the same time have the same `slot`, which is less
 * than the number of threads. */
typedef struct ffk_cpu_job {
    void (*run)(const void *argument, int64_t item, int32_t slot);
    const void *argument;
    int64_t items;
    int64_t values; /* Read by all items together. A small job runs on the caller alone. */
} ffk_cpu_job;

/* `threads` counts the caller's. If the system refuses some, the rest do their work. With a
 * parallel_for in `desc` none is started. NULL if the allocator has no memory. */
ffk_cpu_pool *ffk_cpu_pool_create(const ffk_context_desc *desc, const ffk_allocator *allocator,
                                  int32_t threads);
void ffk_cpu_pool_destroy(ffk_cpu_pool *pool, const ffk_allocator *allocator);

/* How many threads can share a job. It never changes. */
int32_t ffk_cpu_pool_threads(const ffk_cpu_pool *pool);

/* Returns when every item has run, each in the default floating-point environment. Threads that
 * call at once take turns with the workers. The pool also works in a forked child. */
void ffk_cpu_pool_run(ffk_cpu_pool *pool, const ffk_cpu_job *job);

#endif
