/* Times a caller's own layer, within a budget of memory. */
#include "bench/bench.h"
#include "bench/harness/matrix.h"
#include "bench/harness/runner.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <inttypes.h>

enum {
    /* For the copies and the floor's pool together. A host's memory is shared with other work. */
    MOST_CPU_BYTES = 768 << 20,
    LEAST_BYTES = 1 << 20
};

/* One of the descriptors is NULL. */
typedef struct subject {
    const ffk_ffn_desc *ffn;
    const ffk_moe_desc *moe;
    int64_t bytes_read; /* 0: all the weights. */
} subject;

static ffk_op_options stored_as(ffk_storage storage, const ffk_op_options *source) {
    ffk_op_options options = source ? *source : (ffk_op_options){FFK_SIZED(ffk_op_options)};
    options.storage = storage;
    return options;
}

static ffk_status add_op(bench_rig *rig, const subject *layer, ffk_storage storage, int64_t tokens,
                         bench_ops *ops) {
    const ffk_ffn_desc *dense = layer->moe ? layer->moe->shared : layer->ffn;
    ffk_ffn_desc ffn = dense ? *dense : (ffk_ffn_desc){0};
    const ffk_op_options ffn_options = stored_as(storage, ffn.options);
    ffn.options = ffn.options || !layer->moe ? &ffn_options : NULL;
    if (!layer->moe)
        return bench_ops_add(rig, &ffn, tokens, ops);
    ffk_moe_desc moe = *layer->moe;
    const ffk_op_options moe_options = stored_as(storage, moe.options);
    moe.options = &moe_options;
    moe.shared = dense ? &ffn : NULL;
    return bench_ops_add_moe(rig, &moe, tokens, ops);
}

static int64_t bytes_read(const subject *layer, const ffk_op_info *info) {
    return layer->bytes_read > 0 ? layer->bytes_read : info->weight_bytes;
}

/* Copies the layer until it stays out of the cache or the budget is spent. Each copy brings a part
 * of the floor's pool with it. A CPU that has no room for one runs on the caller's weights. */
static ffk_status add_ops(bench_rig *rig, const subject *layer, int64_t tokens, int64_t budget,
                          bench_ops *ops, ffk_op_info *info) {
    /* Weights that must be transposed or converted cannot be borrowed. */
    if (!rig->gpu && add_op(rig, layer, FFK_STORAGE_BORROW, tokens, ops) == FFK_OK) {
        BENCH_TRY(ffk_op_get_info(ops->ops[0], info));
        if (info->weight_bytes + bytes_read(layer, info) > budget)
            return FFK_OK;
    }
    bench_ops_destroy(ops);
    BENCH_TRY(add_op(rig, layer, FFK_STORAGE_COPY, tokens, ops));
    BENCH_TRY(ffk_op_get_info(ops->ops[0], info));
    const int64_t bytes = bytes_read(layer, info), fit = budget / (info->owned_bytes + bytes);
    while (ops->count < bench_cold_copies(rig, (size_t)bytes) && ops->count < fit)
        BENCH_TRY(add_op(rig, layer, FFK_STORAGE_COPY, tokens, ops));
    return FFK_OK;
}

static ffk_status time_layer(bench_rig *rig, const subject *layer, const ffk_view *host_x,
                             int64_t budget, bench_ops *ops, ffk_bench_timing *timing) {
    ffk_op_info info = {FFK_SIZED(ffk_op_info)};
    BENCH_TRY(add_ops(rig, layer, host_x->rows, budget, ops, &info));
    /* The floor of a layer that is larger than the budget is scaled up from a part of it. */
    const int64_t bytes = bytes_read(layer, &info), part = bytes < budget ? bytes : budget;
    bench_pool pool;
    BENCH_TRY(bench_pool_create_random(rig, (size_t)part, ops->count, &pool));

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
    *timing = (ffk_bench_timing){.median_us = trial->median_us,
                                 .floor_us = timed.floor_us * (double)bytes / (double)part,
                                 .copies = ops->count,
                                 .cold_copies = bench_cold_copies(rig, (size_t)bytes)};
    return FFK_OK;
}

static int64_t first_budget(const bench_rig *rig) {
    if (rig->gpu)
        return rig->info.memory_bytes / 2;
    const int64_t share = rig->info.memory_bytes / 4;
    return share > 0 && share < MOST_CPU_BYTES ? share : MOST_CPU_BYTES;
}

/* How much of the memory is taken already shows only when an allocation fails. */
static ffk_status time_within_memory(bench_rig *rig, const subject *layer, const ffk_view *x,
                                     ffk_bench_timing *timing) {
    for (int64_t budget = first_budget(rig);; budget /= 2) {
        bench_ops ops = {0};
        const ffk_status status = time_layer(rig, layer, x, budget, &ops, timing);
        bench_release_all(rig);
        bench_ops_destroy(&ops);
        if (status != FFK_ERROR_OUT_OF_MEMORY || budget <= LEAST_BYTES)
            return status;
    }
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
    ffk_status status = bench_rig_open(context, BENCH_DEFAULT_REPEATS, &rig);
    if (status == FFK_OK)
        status = time_within_memory(&rig, layer, x, timing);
    bench_rig_close(&rig);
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
