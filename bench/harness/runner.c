#include "bench/harness/runner.h"

#include "bench/harness/status.h"

#include <stdio.h>
#include <string.h>

ffk_status bench_ops_add(bench_rig *rig, const ffk_ffn_desc *desc, int64_t max_tokens,
                         bench_ops *ops) {
    BENCH_TRY(ffk_ffn_create(rig->stream, desc, &ops->ops[ops->count]));
    return ffk_op_prepare(ops->ops[ops->count++], rig->stream, max_tokens);
}

ffk_status bench_ops_add_moe(bench_rig *rig, const ffk_moe_desc *desc, int64_t max_tokens,
                             bench_ops *ops) {
    BENCH_TRY(ffk_moe_create(rig->stream, desc, &ops->ops[ops->count]));
    return ffk_op_prepare(ops->ops[ops->count++], rig->stream, max_tokens);
}

void bench_ops_destroy(bench_ops *ops) {
    while (ops->count > 0)
        ffk_op_destroy(ops->ops[--ops->count]);
}

ffk_status bench_run_and_wait(const ffk_op *op, ffk_stream *stream, const ffk_args *args) {
    BENCH_TRY(ffk_run(op, stream, args));
    return args->y->memory == FFK_MEMORY_HOST ? FFK_OK : ffk_stream_synchronize(stream);
}

ffk_plan_info bench_trial_explain(bench_trial *trial, const ffk_op *op, ffk_stream *stream,
                                  const ffk_args *args, bool tune) {
    ffk_plan_info info = {FFK_SIZED(ffk_plan_info)};
    ffk_status status = tune && args->plan == 0 ? ffk_op_tune(op, stream, args, NULL) : FFK_OK;
    bench_trial_set_status(trial, status == FFK_OK ? ffk_op_explain(op, args, &info) : status);
    snprintf(trial->kernels, sizeof trial->kernels, "%s", info.kernels);
    if (trial->role == BENCH_PLAN)
        snprintf(trial->variant, sizeof trial->variant, "plan %d", args->plan);
    else if (args->plan > 0)
        snprintf(trial->variant, sizeof trial->variant, "untuned");
    return info;
}

bool bench_plan_is_hopeless(const ffk_plan_info *plan, int64_t rows, int64_t matrices) {
    return (rows > 16 && strstr(plan->kernels, "generic")) ||
           (rows > 512 * matrices && strstr(plan->kernels, "streaming"));
}

static ffk_status call_runner(const void *self, int copy) {
    const bench_runner *runner = self;
    return ffk_run(runner->ops->ops[copy], runner->stream, &runner->args);
}

bench_work bench_runner_work(const bench_runner *runner) {
    return (bench_work){call_runner, runner, runner->ops->count};
}
