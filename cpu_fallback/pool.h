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
    int64_t values; /* That the items read between them. Small jobs stay on the caller's thread. */
} ffk_cpu_job;

/* Returns when every item has run, each in the default floating-point environment. */
void ffk_cpu_pool_run(ffk_cpu_pool *pool, const ffk_cpu_job *job);

#endif
