/* ffk_run() as something to time: one operation for each copy of the weights. */
#ifndef FFK_BENCH_HARNESS_RUNNER_H
#define FFK_BENCH_HARNESS_RUNNER_H

#include "bench/harness/measure.h"

typedef struct bench_ops {
    int count;
    ffk_op *ops[BENCH_MAX_COPIES];
} bench_ops;

/* Creates one more operation and prepares it. */
ffk_status bench_ops_add(bench_rig *rig, const ffk_ffn_desc *desc, int64_t max_tokens,
                         bench_ops *ops);
ffk_status bench_ops_add_moe(bench_rig *rig, const ffk_moe_desc *desc, int64_t max_tokens,
                             bench_ops *ops);
void bench_ops_destroy(bench_ops *ops);

/* Returns when y, which is in host memory, is ready. */
ffk_status bench_run_and_wait(const ffk_op *op, ffk_stream *stream, const ffk_args *args);

/* Tunes the call if asked to, and gives the trial its kernels or its failure. A row of --plans all,
 * or of an untuned plan, is named after its plan. */
ffk_plan_info bench_trial_explain(bench_trial *trial, const ffk_op *op, ffk_stream *stream,
                                  const ffk_args *args, bool tune);

/* Such a plan takes up to seconds, and is there only for shapes that nothing else takes. A call
 * multiplies `rows` rows in all, shared among `matrices` sets of weights. */
bool bench_plan_is_hopeless(const ffk_plan_info *plan, int64_t rows, int64_t matrices);

typedef struct bench_runner {
    ffk_stream *stream;
    const bench_ops *ops;
    ffk_args args;
} bench_runner;

/* The runner must outlive the work. */
bench_work bench_runner_work(const bench_runner *runner);

#endif
