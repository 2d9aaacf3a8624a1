#include "bench/harness/runner.h"

#include "bench/bench.h"
#include "bench/harness/matrix.h"
#include "bench/harness/measure.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <inttypes.h>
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

/* ---- A caller's own layer -------------------------------------------------------------------- */

/* One of the descriptors is NULL. */
typedef struct subject {
    const ffk_ffn_desc *ffn;
    const ffk_moe_desc *moe;
    int64_t bytes_read; /* 0: all the weights. */
} subject;

static ffk_op_options copying(const ffk_op_options *source) {
    ffk_op_options options = source ? *source : (ffk_op_options){FFK_SIZED(ffk_op_options)};
    options.storage = FFK_STORAGE_COPY;
    return options;
}

static ffk_status add_copy(bench_rig *rig, const subject *layer, int64_t tokens, bench_ops *ops) {
    const ffk_ffn_desc *dense = layer->moe ? layer->moe->shared : layer->ffn;
    ffk_ffn_desc ffn = dense ? *dense : (ffk_ffn_desc){0};
    const ffk_op_options ffn_options = copying(ffn.options);
    ffn.options = ffn.options ? &ffn_options : NULL;
    if (!layer->moe)
        return bench_ops_add(rig, &ffn, tokens, ops);
    ffk_moe_desc moe = *layer->moe;
    const ffk_op_options moe_options = copying(moe.options);
    moe.options = &moe_options;
    moe.shared = dense ? &ffn : NULL;
    return bench_ops_add_moe(rig, &moe, tokens, ops);
}

static ffk_status time_layer(bench_rig *rig, const subject *layer, const ffk_view *host_x,
                             bench_ops *ops, ffk_bench_timing *timing) {
    ffk_op_info info = {FFK_SIZED(ffk_op_info)};
    bench_pool pool;
    BENCH_TRY(add_copy(rig, layer, host_x->rows, ops));
    BENCH_TRY(ffk_op_get_info(ops->ops[0], &info));
    const size_t bytes = (size_t)(layer->bytes_read > 0 ? layer->bytes_read : info.weight_bytes);
    while (ops->count < bench_cold_copies(rig, bytes) &&
           ops->count < bench_copies_that_fit(rig, (size_t)info.weight_bytes))
        BENCH_TRY(add_copy(rig, layer, host_x->rows, ops));
    BENCH_TRY(bench_pool_create_random(rig, bytes, ops->count, &pool));

    ffk_view x = bench_view(NULL, host_x->type, host_x->rows, host_x->cols);
    ffk_view y = bench_view(NULL, host_x->type, host_x->rows, info.outputs);
    x.row_stride = host_x->row_stride ? host_x->row_stride : x.cols;
    size_t x_bytes = reference_bytes(x.type, (x.rows - 1) * x.row_stride + x.cols);
    x.data = bench_allocate(rig, FFK_MEMORY_DEVICE, x_bytes);
    y.data = bench_allocate(rig, FFK_MEMORY_DEVICE, reference_bytes(y.type, y.rows * y.cols));
    if (!x.data || !y.data)
        return FFK_ERROR_OUT_OF_MEMORY;
    BENCH_TRY(bench_copy(rig, x.data, host_x->data, x_bytes));

    bench_runner runner = {rig->stream, ops, {FFK_SIZED(ffk_args), .x = &x, .y = &y}};
    bench_case timed = {.mode = BENCH_CHAINED, .pool = &pool};
    const bench_trial *trial = bench_case_add(&timed, BENCH_MAIN, "ffk", "",
                                              bench_runner_work(&runner), (bench_answer){0});
    BENCH_TRY(bench_case_measure(rig, &timed));
    if (trial->status != FFK_OK)
        return ffk_set_last_error(trial->status, trial->note);
    *timing = (ffk_bench_timing){.median_us = trial->median_us, .floor_us = timed.floor_us};
    return FFK_OK;
}

static ffk_status time_subject(ffk_context *context, const subject *layer, const ffk_view *x,
                               ffk_bench_timing *timing) {
    const ffk_type_info *type = ffk_type_describe(x->type);
    if (x->rows < 1 || !type || !type->is_float)
        return bench_fail(FFK_ERROR_INVALID,
                          "x has %" PRId64
                          " rows of %s; timing needs a row or more of a float type",
                          x->rows, type ? type->name : "no type");
    bench_rig rig;
    bench_ops ops = {0};
    ffk_status status = bench_rig_open(context, BENCH_DEFAULT_REPEATS, &rig);
    if (status == FFK_OK)
        status = time_layer(&rig, layer, x, &ops, timing);
    bench_rig_close(&rig);
    bench_ops_destroy(&ops);
    return status;
}

ffk_status ffk_bench_time_ffn(ffk_context *context, const ffk_ffn_desc *desc, const ffk_view *x,
                              ffk_bench_timing *timing) {
    return time_subject(context, &(subject){.ffn = desc}, x, timing);
}

ffk_status ffk_bench_time_moe(ffk_context *context, const ffk_moe_desc *desc, const ffk_view *x,
                              int64_t bytes_read, ffk_bench_timing *timing) {
    return time_subject(context, &(subject){.moe = desc, .bytes_read = bytes_read}, x, timing);
}
