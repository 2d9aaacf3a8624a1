/* Running an operation: check the call, choose a plan, find it a workspace, queue its chunks.
 *
 * A decode step spends only microseconds on the GPU, so the usual path through ffk_run() allocates
 * nothing, formats nothing, zeroes nothing large and calls the back end once. */
#include "host/op.h"
#include "host/sized.h"
#include "host/stream.h"
#include "host/trace.h"
#include "host/tune/table.h"
#include "host/tune/tune.h"
#include "host/view.h"

#include <inttypes.h>

/* ---- Checking -------------------------------------------------------------------------------- */

static ffk_status read_views(const ffk_op *op, const ffk_args *args, ffk_access access,
                             ffk_call *batch) {
    FFK_TRY(ffk_read_view(args->x, "x", FFK_TYPES_FLOAT_OR_CODES, access, &batch->x));
    const int64_t tokens = batch->x.rows;
    FFK_TRY(ffk_check_shape(&batch->x, "x", tokens, op->info.inputs));
    FFK_TRY(ffk_read_view(args->y, "y", FFK_TYPES_FLOAT, access, &batch->y));
    FFK_TRY(ffk_check_shape(&batch->y, "y", tokens, op->info.outputs));
    if (!args->residual) {
        batch->residual = (ffk_matrix){0};
        return FFK_OK;
    }
    FFK_TRY(ffk_read_view(args->residual, "residual", FFK_TYPES_FLOAT, access, &batch->residual));
    return ffk_check_shape(&batch->residual, "residual", tokens, op->info.outputs);
}

static ffk_status check_overlaps(const ffk_op *op, const ffk_args *args, const ffk_call *batch) {
    const ffk_region x = ffk_matrix_region(&batch->x, "x");
    const ffk_region x_scales = ffk_scales_region(&batch->x, "x.scales");
    const ffk_region residual = ffk_matrix_region(&batch->residual, "residual");
    const ffk_region y = ffk_matrix_region(&batch->y, "y");
    /* An ffn has read all of a token's x before it writes any of its y. A linear has not. */
    if (op->layer.projection_count == 1 || !ffk_same_matrix(&batch->y, &batch->x))
        FFK_TRY(ffk_check_apart(&y, &x, 1));
    if (!ffk_same_matrix(&batch->y, &batch->residual))
        FFK_TRY(ffk_check_apart(&y, &residual, 1));
    FFK_TRY(ffk_check_apart(&y, &x_scales, 1));
    FFK_TRY(ffk_check_apart(&y, op->regions, op->region_count));
    if (!args->workspace)
        return FFK_OK;
    const ffk_region workspace =
        ffk_bytes_region(args->workspace, args->workspace_bytes, "workspace");
    FFK_TRY(ffk_check_apart(&workspace, (const ffk_region[]){x, x_scales, residual, y}, 4));
    return ffk_check_apart(&workspace, op->regions, op->region_count);
}

static ffk_status read_args(const ffk_op *op, const ffk_args *given, bool unread, ffk_args *args,
                            ffk_call *batch) {
    ffk_access access = ffk_access_in_place(op->context);
    access.unread = unread;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_args), given, "args", args));
    if (args->plan < 0)
        return ffk_fail(FFK_ERROR_INVALID, "plan is %" PRId32 "; it must not be negative",
                        args->plan);
    FFK_TRY(read_views(op, args, access, batch));
    FFK_TRY(ffk_check_workspace(args->workspace, args->workspace_bytes, unread));
    return check_overlaps(op, args, batch);
}

/* ---- Choosing -------------------------------------------------------------------------------- */

/* How a batch runs. The choice is made for the first chunk and serves them all. */
typedef struct schedule {
    const ffk_layer *layer;
    const ffk_call *batch;
    ffk_facts facts;
    int64_t chunk_tokens;
    ffk_choice choice;
    bool tuned; /* Plan 0 is a tuned choice, and the planner's follow it. */
} schedule;

static schedule start_schedule(const ffk_op *op, const ffk_call *batch) {
    const ffk_facts *facts = &op->context->facts;
    return (schedule){&op->layer, batch, *facts,
                      ffk_plan_chunk_tokens(facts, &op->layer, batch->x.rows), .tuned = false};
}

/* The chunk from token `first` on: the batch itself if it is not cut, and otherwise `slice`. */
static const ffk_call *chunk_at(const schedule *run, int64_t first, ffk_call *slice) {
    const ffk_call *batch = run->batch;
    const int64_t tokens = ffk_min(run->chunk_tokens, batch->x.rows - first);
    if (tokens == batch->x.rows)
        return batch;
    slice->x = ffk_slice_rows(&batch->x, first, tokens);
    slice->y = ffk_slice_rows(&batch->y, first, tokens);
    slice->residual = batch->residual;
    if (batch->residual.type != FFK_TYPE_NONE)
        slice->residual = ffk_slice_rows(&batch->residual, first, tokens);
    return slice;
}

static int list_choices(const schedule *run, ffk_choice *choices, int capacity) {
    ffk_call slice;
    return ffk_plan_list(&run->facts, run->layer, chunk_at(run, 0, &slice), choices, capacity);
}

static ffk_subject subject_of(const ffk_op *op, const ffk_call *chunk) {
    static const ffk_planner planner = {ffk_plan_list, ffk_plan_build, .exact = false};
    return (ffk_subject){op->info.name, &planner, op->context->facts,
                         &op->layer,    chunk,    op->layer_key};
}

static const ffk_choice *find_tuned(const ffk_op *op, const schedule *run) {
    ffk_call slice;
    const ffk_subject subject = subject_of(op, chunk_at(run, 0, &slice));
    const ffk_entry *entry = ffk_table_find(op->context, &subject);
    if (!entry)
        return NULL;
    /* Below the planner's threshold, neither workspaces nor ffk_op_prepare() provide for it. */
    if (entry->tokens > run->chunk_tokens && ffk_choice_uses_cublaslt(&entry->choice) &&
        !ffk_plan_may_use_cublaslt(&run->facts, run->layer, run->chunk_tokens))
        return NULL;
    return &entry->choice;
}

static bool open_cublaslt(const ffk_context *context) {
    return context->backend->open_cublaslt && context->backend->open_cublaslt(context->device);
}

/* Sets `obstacle` to why cuBLASLt cannot serve the run, if it cannot. No stream: no capture. */
static ffk_status find_cublaslt_obstacle(const ffk_op *op, const ffk_stream *stream, int64_t tokens,
                                         const char **obstacle) {
    bool capturing = false;
    if (tokens <= atomic_load_explicit(&op->cublaslt_tokens, memory_order_acquire))
        return FFK_OK;
    if (stream)
        FFK_TRY(ffk_stream_is_capturing(stream, &capturing));
    if (capturing)
        *obstacle = "a captured run may use only after ffk_op_prepare() has opened it";
    else if (!open_cublaslt(op->context))
        *obstacle = "could not be opened";
    return FFK_OK;
}

static ffk_status pick(int32_t plan, const ffk_choice *tuned, schedule *run) {
    ffk_choice choices[FFK_MAX_CHOICES];
    run->tuned = tuned != NULL;
    if (tuned && plan == 0) {
        run->choice = *tuned;
        return FFK_OK;
    }
    const int32_t place = plan - run->tuned;
    const int count = list_choices(run, choices, (int)ffk_min(place, FFK_MAX_CHOICES - 1) + 1);
    if (place >= count)
        return ffk_fail(FFK_ERROR_INVALID, "plan is %" PRId32 "; this call has plans 0 to %d", plan,
                        count - 1 + run->tuned);
    run->choice = choices[place];
    return FFK_OK;
}

static ffk_status choose(const ffk_op *op, const ffk_stream *stream, int32_t plan,
                         const ffk_call *batch, bool may_be_tuned, schedule *run) {
    *run = start_schedule(op, batch);
    FFK_TRY(pick(plan, may_be_tuned ? find_tuned(op, run) : NULL, run));
    const char *obstacle = NULL;
    if (ffk_choice_uses_cublaslt(&run->choice))
        FFK_TRY(find_cublaslt_obstacle(op, stream, batch->x.rows, &obstacle));
    if (!obstacle)
        return FFK_OK;
    if (plan > 0)
        return ffk_fail(FFK_ERROR_UNSUPPORTED, "plan %" PRId32 " needs cuBLASLt, which %s", plan,
                        obstacle);
    run->facts.cublaslt = false;
    run->chunk_tokens = ffk_plan_chunk_tokens(&run->facts, run->layer, batch->x.rows);
    list_choices(run, &run->choice, 1);
    return FFK_OK;
}

/* ---- Running --------------------------------------------------------------------------------- */

static void build_chunk(const schedule *run, int64_t first, void *workspace, ffk_plan *plan) {
    ffk_call slice;
    ffk_plan_build(&run->facts, run->layer, chunk_at(run, first, &slice), &run->choice, workspace,
                   plan);
}

/* Builds the first chunk, and returns the workspace that is enough for a shorter last one too. */
static size_t build_first_chunk(const schedule *run, void *workspace, ffk_plan *plan) {
    const int64_t tokens = run->batch->x.rows;
    size_t last_bytes = 0;
    if (tokens > run->chunk_tokens) {
        build_chunk(run, (tokens - 1) / run->chunk_tokens * run->chunk_tokens, workspace, plan);
        last_bytes = plan->workspace_bytes;
    }
    build_chunk(run, 0, workspace, plan);
    return plan->workspace_bytes > last_bytes ? plan->workspace_bytes : last_bytes;
}

static bool has_room(ffk_stream *stream, const ffk_args *args, size_t needed) {
    bool capturing = false;
    if (args->workspace)
        return needed <= args->workspace_bytes;
    return needed <= stream->workspace.bytes ||
           (ffk_stream_is_capturing(stream, &capturing) == FFK_OK && !capturing);
}

static ffk_status run_batch(const ffk_op *op, ffk_stream *stream, const ffk_args *args,
                            const ffk_call *batch) {
    schedule run;
    ffk_plan plan;
    FFK_TRY(choose(op, stream, args->plan, batch, true, &run));

    void *workspace = args->workspace ? args->workspace : stream->workspace.data;
    size_t needed = build_first_chunk(&run, workspace, &plan);
    /* The workspace may have been sized before the tuning. */
    if (run.tuned && args->plan == 0 && !has_room(stream, args, needed)) {
        FFK_TRY(choose(op, stream, 0, batch, false, &run));
        needed = build_first_chunk(&run, workspace, &plan);
    }
    if (args->workspace && needed > args->workspace_bytes)
        return ffk_fail(FFK_ERROR_INVALID,
                        "workspace_bytes is %zu; this call needs %zu (see "
                        "ffk_op_workspace_bytes())",
                        args->workspace_bytes, needed);
    if (!args->workspace && needed > stream->workspace.bytes) {
        FFK_TRY(ffk_stream_reserve(stream, needed));
        workspace = stream->workspace.data;
        build_chunk(&run, 0, workspace, &plan);
    }

    FFK_TRY(ffk_stream_run(stream, plan.steps, plan.step_count));
    for (int64_t first = run.chunk_tokens; first < batch->x.rows; first += run.chunk_tokens) {
        build_chunk(&run, first, workspace, &plan);
        FFK_TRY(ffk_stream_run(stream, plan.steps, plan.step_count));
    }
    return FFK_OK;
}

ffk_status ffk_run(const ffk_op *op, ffk_stream *stream, const ffk_args *args) {
    ffk_args checked;
    ffk_call batch;
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_stream_check(stream, op->context, "op"));
    FFK_TRY(read_args(op, args, false, &checked, &batch));
    if (batch.x.rows == 0)
        return FFK_OK;
    FFK_TRACE_BEGIN(op->context->trace_domain,
                    "%s %s tokens=%" PRId64 " inputs=%" PRId64 " intermediate=%" PRId64
                    " outputs=%" PRId64,
                    op->info.name, ffk_type_describe(op->info.up_type)->name, batch.x.rows,
                    op->info.inputs, op->info.intermediate, op->info.outputs);
    const ffk_status status = run_batch(op, stream, &checked, &batch);
    FFK_TRACE_END(op->context->trace_domain);
    return status;
}

/* ---- Asking, tuning and preparing ------------------------------------------------------------ */

static ffk_status explain_batch(const ffk_op *op, int32_t index, const ffk_call *batch,
                                ffk_plan_info *info) {
    schedule run;
    ffk_plan plan;
    ffk_choice choices[FFK_MAX_CHOICES];
    FFK_TRY(choose(op, NULL, index, batch, true, &run));
    info->workspace_bytes = build_first_chunk(&run, NULL, &plan);
    info->steps = plan.step_count;
    info->chunk_tokens = run.chunk_tokens;
    ffk_plan_describe(&plan, info->kernels, sizeof info->kernels);
    /* Plans keep their numbers whether or not cuBLASLt turns out to be there. */
    const schedule listed = start_schedule(op, batch);
    info->tuned = run.tuned;
    info->plan_count = run.tuned + list_choices(&listed, choices, FFK_MAX_CHOICES);
    return FFK_OK;
}

ffk_status ffk_op_explain(const ffk_op *op, const ffk_args *args, ffk_plan_info *info) {
    ffk_args checked;
    ffk_call batch;
    ffk_plan_info answer = {FFK_SIZED(ffk_plan_info), .plan_count = 1};
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(read_args(op, args, true, &checked, &batch));
    if (batch.x.rows > 0)
        FFK_TRY(explain_batch(op, checked.plan, &batch, &answer));
    return ffk_sized_write(FFK_SIZED_TYPE(ffk_plan_info), &answer, "info", info);
}

ffk_status ffk_op_tune(const ffk_op *op, ffk_stream *stream, const ffk_args *args,
                       ffk_tune_result *result) {
    ffk_args checked;
    ffk_call batch, slice;
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_stream_check(stream, op->context, "op"));
    FFK_TRY(read_args(op, args, true, &checked, &batch));
    const schedule run = start_schedule(op, &batch);
    const ffk_subject subject = subject_of(op, chunk_at(&run, 0, &slice));
    return ffk_tune(stream, &subject, result);
}

ffk_status ffk_op_workspace_bytes(const ffk_op *op, int64_t max_tokens, size_t *bytes) {
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_require(bytes, "bytes"));
    if (max_tokens < 0)
        return ffk_fail(FFK_ERROR_INVALID, "max_tokens is %" PRId64 "; it must not be negative",
                        max_tokens);
    if (max_tokens == 0) {
        *bytes = 0;
        return FFK_OK;
    }
    /* A run may have to do without cuBLASLt, and its plans and chunks are then others. */
    ffk_facts facts = op->context->facts;
    const size_t with = ffk_plan_workspace_bound(&facts, &op->layer, max_tokens);
    facts.cublaslt = false;
    const size_t without = ffk_plan_workspace_bound(&facts, &op->layer, max_tokens);
    *bytes = with > without ? with : without;
    return FFK_OK;
}

ffk_status ffk_op_prepare(ffk_op *op, ffk_stream *stream, int64_t max_tokens) {
    size_t bytes = 0;
    FFK_TRY(ffk_op_workspace_bytes(op, max_tokens, &bytes));
    const ffk_context *context = op->context;
    if (stream) {
        FFK_TRY(ffk_stream_check(stream, context, "op"));
        FFK_TRY(ffk_stream_refuse_capture(stream, "call ffk_op_prepare() before the capture"));
        FFK_TRY(ffk_stream_reserve(stream, bytes));
    }
    if (max_tokens == 0 || !ffk_plan_may_use_cublaslt(&context->facts, &op->layer, max_tokens) ||
        !open_cublaslt(context))
        return FFK_OK;
    int64_t prepared = atomic_load(&op->cublaslt_tokens);
    while (prepared < max_tokens &&
           !atomic_compare_exchange_weak(&op->cublaslt_tokens, &prepared, max_tokens)) {
    }
    return FFK_OK;
}
