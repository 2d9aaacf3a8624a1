/* ffk_run() as something to time: one operation for each copy of the weights. */
#ifndef FFK_BENCH_RUNNER_H
#define FFK_BENCH_RUNNER_H

#include "rig.h"

typedef struct bench_ops {
    int count;
    ffk_op *ops[BENCH_MAX_COPIES];
} bench_ops;

/* Creates one more operation and prepares it. */
ffk_status bench_ops_add(bench_rig *rig, const ffk_ffn_desc *desc, int64_t max_tokens,
                         bench_ops *ops);
void bench_ops_destroy(bench_ops *ops);

typedef struct bench_runner {
    ffk_stream *stream;
    const bench_ops *ops;
    ffk_args args;
} bench_runner;

/* The runner must outlive the work. */
bench_work bench_runner_work(const bench_runner *runner);

#endif
