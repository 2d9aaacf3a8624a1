#include "cpu_fallback/pool.h"

#include <fenv.h>

void ffk_cpu_pool_run(ffk_cpu_pool *pool, const ffk_cpu_job *job) {
    (void)pool;
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    for (int64_t item = 0; item < job->items; item++) {
        job->run(job->argument, item, 0);
    }
    fesetenv(&callers);
}
