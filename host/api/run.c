/* Running an operation: check the call, choose a plan, find it a workspace, queue its chunks.
 *
 * A decode step spends only microseconds on the GPU, so the usual path through ffk_run() allocates
 * nothing, formats nothing, zeroes nothing large and calls the back end once. */
#include "host/api/sized.h"
#include "host/api/trace.h"
#include "host/streams/schedule.h"
#include "host/streams/staging.h"
#include "host/tune/tune.h"

#include <inttypes.h>

/* Leaves the first chunk in `plan`, and queues nothing. */
static ffk_status find_workspace(const ffk_op *op, ffk_stream *stream, const ffk_request *request,
                                 ffk_schedule *schedule, void **workspace, ffk_plan *plan) {
    const ffk_args *args = &request->args;
    ffk_scratch *own = &stream->workspace;
    *workspace = args->workspace ? args->workspace : own->block.data;
    FFK_TRY(ffk_schedule_choose(op, stream, request, true, schedule));
    size_t needed = ffk_schedule_build_first(schedule, *workspace, plan);
    const bool has_room = args->workspace ? needed <= args->workspace_bytes
                                          : ffk_stream_can_hold(stream, own, needed);
    if (!has_room && args->plan == 0) { /* It may have been sized before a tuning. */
        FFK_TRY(ffk_schedule_choose(op, stream, request, false, schedule));
        needed = ffk_schedule_build_first(schedule, *workspace, plan);
    }
    if (args->workspace && needed > args->workspace_bytes)
        return ffk_fail(FFK_ERROR_INVALID,
                        "workspace_bytes is %zu; this call needs %zu (see "
                        "ffk_op_workspace_bytes())",
                        args->workspace_bytes, needed);
    if (!args->workspace && needed > own->block.bytes) {
        FFK_TRY(ffk_stream_reserve(stream, own, needed));
        *workspace = own->block.data;
        ffk_schedule_build(schedule, 0, *workspace, plan);
    }
    return FFK_OK;
}

/* Launches take most of the time of a short call whose result goes to the host. */
static bool is_worth_bundling(const ffk_schedule *schedule, const ffk_staging *staging,
                              const ffk_plan *plan) {
    if (!staging->has_output || !staging->output.by_kernel ||
        schedule->tokens > schedule->chunk_tokens)
        return false;
    for (int part = 0; part < FFK_MAX_PARTS; part++)
        if (schedule->request->parts.layers[part] && !ffk_choice_is_plain(&schedule->choices[part]))
            return false;
    return plan->step_count + 2 <= FFK_MAX_BUNDLED_STEPS; /* With a move on either side. */
}

static ffk_status queue_chunks(ffk_stream *stream, const ffk_schedule *schedule,
                               ffk_staging *staging, bool bundled, void *workspace,
                               ffk_plan *plan) {
    FFK_TRY(ffk_staging_send(stream, staging, plan));
    for (int64_t first = schedule->chunk_tokens; first < schedule->tokens;
         first += schedule->chunk_tokens) {
        FFK_TRY(ffk_stream_run(stream, plan->steps, plan->step_count));
        ffk_schedule_build(schedule, first, workspace, plan);
    }
    ffk_staging_add_return(staging, plan);
    return bundled ? ffk_stream_run_bundled(stream, plan->steps, plan->step_count)
                   : ffk_stream_run(stream, plan->steps, plan->step_count);
}

static ffk_status run_request(const ffk_op *op, ffk_stream *stream, ffk_request *request) {
    ffk_staging staging;
    ffk_schedule schedule;
    ffk_plan plan;
    void *workspace = NULL;
    bool bundled = false;
    FFK_TRY(ffk_staging_open(stream, request, &staging));
    FFK_TRY(find_workspace(op, stream, request, &schedule, &workspace, &plan));
    if (is_worth_bundling(&schedule, &staging, &plan))
        FFK_TRY(ffk_stream_ready_bundle(stream, &bundled));
    return ffk_staging_close(stream, &staging,
                             queue_chunks(stream, &schedule, &staging, bundled, workspace, &plan));
}

ffk_status ffk_run(const ffk_op *op, ffk_stream *stream, const ffk_args *args) {
    ffk_request request;
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_stream_check(stream, op->context, "op"));
    FFK_TRY(ffk_read_args(op, args, false, &request));
    if (request.batch.x.rows == 0)
        return FFK_OK;
    FFK_TRACE_BEGIN(
        op->context->trace_domain,
        "%s %s tokens=%" PRId64 " inputs=%" PRId64 " intermediate=%" PRId64 " outputs=%" PRId64,
        op->info.name, ffk_type_describe(op->info.up_type)->name, ffk_call_tokens(&request.batch),
        op->info.inputs, op->info.intermediate, op->info.outputs);
    const ffk_status status = run_request(op, stream, &request);
    FFK_TRACE_END(op->context->trace_domain);
    return status;
}

/* ---- Asking, tuning and preparing ------------------------------------------------------------ */

/* The call that the kernels would see. */
static ffk_status read_unrun(const ffk_op *op, const ffk_args *args, ffk_request *request) {
    FFK_TRY(ffk_read_args(op, args, true, request));
    ffk_staging_pretend(request);
    return FFK_OK;
}

static ffk_status explain_request(const ffk_op *op, const ffk_request *request,
                                  ffk_plan_info *info) {
    ffk_schedule schedule;
    ffk_plan plan;
    ffk_call calls[FFK_MAX_PARTS];
    ffk_choice choices[FFK_MAX_CHOICES];
    FFK_TRY(ffk_schedule_choose(op, NULL, request, true, &schedule));
    info->workspace_bytes = ffk_schedule_build_first(&schedule, NULL, &plan);
    info->steps = plan.step_count;
    info->chunk_tokens = schedule.chunk_tokens;
    info->tuned = schedule.tuned;
    ffk_plan_describe(&plan, info->kernels, sizeof info->kernels);
    /* Plans keep their numbers whether or not cuBLASLt turns out to be there. */
    ffk_schedule_calls(&schedule, calls);
    info->plan_count =
        schedule.tuned + ffk_plan_list(&schedule.facts, ffk_op_layer(op, FFK_MAIN_PART),
                                       &calls[FFK_MAIN_PART], choices, FFK_MAX_CHOICES);
    return FFK_OK;
}

ffk_status ffk_op_explain(const ffk_op *op, const ffk_args *args, ffk_plan_info *info) {
    ffk_request request;
    ffk_plan_info answer = {FFK_SIZED(ffk_plan_info), .plan_count = 1};
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(read_unrun(op, args, &request));
    if (request.batch.x.rows > 0)
        FFK_TRY(explain_request(op, &request, &answer));
    return ffk_sized_write(FFK_SIZED_TYPE(ffk_plan_info), &answer, "info", info);
}

ffk_status ffk_op_tune(const ffk_op *op, ffk_stream *stream, const ffk_args *args,
                       ffk_tune_result *result) {
    ffk_request request;
    ffk_schedule schedule;
    ffk_call calls[FFK_MAX_PARTS];
    FFK_TRY(ffk_require(op, "op"));
    FFK_TRY(ffk_stream_check(stream, op->context, "op"));
    FFK_TRY(read_unrun(op, args, &request));
    FFK_TRY(ffk_check_tune_result(result));
    ffk_schedule_start(op, &request, &schedule);
    ffk_schedule_calls(&schedule, calls);
    for (int part = 0; part < FFK_MAX_PARTS; part++) {
        if (!request.parts.layers[part])
            continue;
        const ffk_subject subject = ffk_schedule_subject(&schedule, part, &calls[part]);
        FFK_TRY(ffk_tune(stream, &subject, part == FFK_MAIN_PART ? result : NULL));
    }
    return FFK_OK;
}

static ffk_parts all_parts(const ffk_op *op) {
    ffk_parts parts;
    for (int part = 0; part < FFK_MAX_PARTS; part++)
        parts.layers[part] = ffk_op_layer(op, part);
    return parts;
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
    /* A run may have to do without cuBLASLt, and its plans are then others. */
    const ffk_parts parts = all_parts(op);
    ffk_facts facts = op->context->facts;
    const size_t with = ffk_parts_workspace_bound(&facts, &parts, max_tokens);
    facts.cublaslt = false;
    const size_t without = ffk_parts_workspace_bound(&facts, &parts, max_tokens);
    *bytes = with > without ? with : without;
    return FFK_OK;
}

ffk_status ffk_op_prepare(ffk_op *op, ffk_stream *stream, int64_t max_tokens) {
    size_t bytes = 0;
    FFK_TRY(ffk_op_workspace_bytes(op, max_tokens, &bytes));
    const ffk_context *context = op->context;
    const ffk_parts parts = all_parts(op);
    if (stream) {
        FFK_TRY(ffk_stream_check(stream, context, "op"));
        FFK_TRY(ffk_stream_refuse_capture(stream, "call ffk_op_prepare() before the capture"));
        FFK_TRY(ffk_stream_reserve(stream, &stream->workspace, bytes));
    }
    if (max_tokens == 0 || !ffk_parts_may_use_cublaslt(&context->facts, &parts, max_tokens) ||
        !ffk_open_cublaslt(context))
        return FFK_OK;
    int64_t prepared = atomic_load(&op->cublaslt_tokens);
    while (prepared < max_tokens &&
           !atomic_compare_exchange_weak(&op->cublaslt_tokens, &prepared, max_tokens)) {
    }
    return FFK_OK;
}
