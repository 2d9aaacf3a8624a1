#include "host/streams/schedule.h"

#include "core/error.h"
#include "host/tune/table.h"

#include <inttypes.h>

void ffk_schedule_start(const ffk_op *op, const ffk_request *request, ffk_schedule *schedule) {
    schedule->op = op;
    schedule->request = request;
    schedule->facts = op->context->facts;
    schedule->tokens = ffk_call_tokens(&request->batch);
    schedule->chunk_tokens =
        ffk_parts_chunk_tokens(&schedule->facts, &request->parts, schedule->tokens);
    schedule->tuned = false;
}

/* The chunk from token `first` on: the batch itself if it is not cut, and otherwise `slice`. */
static const ffk_call *chunk_at(const ffk_schedule *schedule, int64_t first, ffk_call *slice) {
    const int64_t tokens = ffk_min(schedule->chunk_tokens, schedule->tokens - first);
    if (tokens == schedule->tokens)
        return &schedule->request->batch;
    *slice = ffk_slice_call(&schedule->request->batch, first, tokens);
    return slice;
}

void ffk_schedule_calls(const ffk_schedule *schedule, ffk_call calls[FFK_MAX_PARTS]) {
    ffk_call slice;
    ffk_arena nowhere = {0};
    ffk_parts_calls(&schedule->request->parts, chunk_at(schedule, 0, &slice), &nowhere, calls);
}

ffk_subject ffk_schedule_subject(const ffk_schedule *schedule, int part, const ffk_call *call) {
    static const ffk_planner planner = {ffk_plan_list, ffk_plan_build, .exact = false};
    const ffk_op *op = schedule->op;
    return (ffk_subject){ffk_op_part_name(op, part), &planner, schedule->facts,
                         &op->parts[part]->layer,    call,     op->parts[part]->key};
}

/* ---- Choosing -------------------------------------------------------------------------------- */

static const ffk_choice *find_tuned(const ffk_schedule *schedule, const ffk_subject *subject) {
    const ffk_entry *entry = ffk_table_find(schedule->op->context, subject);
    if (!entry)
        return NULL;
    /* Below the planner's threshold, neither workspaces nor ffk_op_prepare() provide for it. */
    if (entry->tokens > schedule->chunk_tokens && ffk_choice_uses_cublaslt(&entry->choice) &&
        !ffk_plan_may_use_cublaslt(&subject->facts, subject->layer, schedule->chunk_tokens))
        return NULL;
    return &entry->choice;
}

static const ffk_choice *best_guess(ffk_stream *stream, const ffk_subject *subject) {
    const uint64_t key = ffk_subject_key(subject);
    const int64_t tokens = ffk_call_tokens(subject->call);
    ffk_guess *guess = &stream->guesses[(key + (uint64_t)tokens) % FFK_GUESSES];
    if (guess->key != key || guess->tokens != tokens) {
        ffk_plan_list(&subject->facts, subject->layer, subject->call, &guess->choice, 1);
        guess->key = key;
        guess->tokens = tokens;
    }
    return &guess->choice;
}

static ffk_status pick(ffk_stream *stream, const ffk_subject *subject, int32_t plan,
                       const ffk_choice *tuned, ffk_choice *choice) {
    ffk_choice choices[FFK_MAX_CHOICES];
    const int ahead = tuned != NULL;
    if (tuned && plan == 0) {
        *choice = *tuned;
        return FFK_OK;
    }
    const int32_t place = plan - ahead;
    if (stream && place == 0) {
        *choice = *best_guess(stream, subject);
        return FFK_OK;
    }
    const int count = ffk_plan_list(&subject->facts, subject->layer, subject->call, choices,
                                    (int)ffk_min(place, FFK_MAX_CHOICES - 1) + 1);
    if (place >= count)
        return ffk_fail(FFK_ERROR_INVALID, "plan is %" PRId32 "; this call has plans 0 to %d", plan,
                        count - 1 + ahead);
    *choice = choices[place];
    return FFK_OK;
}

/* The request's plan is the main part's. The other parts always get their best. */
static ffk_status pick_part(ffk_schedule *schedule, ffk_stream *stream, int part,
                            const ffk_call *call, bool may_be_tuned) {
    const ffk_subject subject = ffk_schedule_subject(schedule, part, call);
    const ffk_choice *tuned = may_be_tuned ? find_tuned(schedule, &subject) : NULL;
    if (part != FFK_MAIN_PART)
        return pick(stream, &subject, 0, tuned, &schedule->choices[part]);
    schedule->tuned = tuned != NULL;
    return pick(stream, &subject, schedule->request->args.plan, tuned, &schedule->choices[part]);
}

bool ffk_open_cublaslt(const ffk_context *context) {
    return context->backend->open_cublaslt && context->backend->open_cublaslt(context->device);
}

/* Sets `obstacle` to why cuBLASLt cannot serve the run, if it cannot. */
static ffk_status find_cublaslt_obstacle(const ffk_schedule *schedule, const ffk_stream *stream,
                                         const char **obstacle) {
    const ffk_op *op = schedule->op;
    bool capturing = false;
    if (schedule->tokens <= atomic_load_explicit(&op->cublaslt_tokens, memory_order_acquire))
        return FFK_OK;
    if (stream)
        FFK_TRY(ffk_stream_is_capturing(stream, &capturing));
    if (capturing)
        *obstacle = "a captured run may use only after ffk_op_prepare() has opened it";
    else if (!ffk_open_cublaslt(op->context))
        *obstacle = "could not be opened";
    return FFK_OK;
}

static ffk_status choose_part(ffk_schedule *schedule, ffk_stream *stream, int part,
                              const ffk_call *call, bool may_be_tuned) {
    const int32_t plan = part == FFK_MAIN_PART ? schedule->request->args.plan : 0;
    const char *obstacle = NULL;
    FFK_TRY(pick_part(schedule, stream, part, call, may_be_tuned));
    if (ffk_choice_uses_cublaslt(&schedule->choices[part]))
        FFK_TRY(find_cublaslt_obstacle(schedule, stream, &obstacle));
    if (!obstacle)
        return FFK_OK;
    if (plan > 0)
        return ffk_fail(FFK_ERROR_UNSUPPORTED, "plan %" PRId32 " needs cuBLASLt, which %s", plan,
                        obstacle);
    ffk_facts without = schedule->facts;
    without.cublaslt = false;
    ffk_plan_list(&without, schedule->request->parts.layers[part], call, &schedule->choices[part],
                  1);
    return FFK_OK;
}

ffk_status ffk_schedule_choose(const ffk_op *op, ffk_stream *stream, const ffk_request *request,
                               bool may_be_tuned, ffk_schedule *schedule) {
    ffk_call calls[FFK_MAX_PARTS];
    ffk_schedule_start(op, request, schedule);
    if (ffk_parts_are_one(&request->parts))
        return choose_part(schedule, stream, FFK_MAIN_PART, chunk_at(schedule, 0, calls),
                           may_be_tuned);
    ffk_schedule_calls(schedule, calls);
    for (int part = 0; part < FFK_MAX_PARTS; part++)
        if (request->parts.layers[part])
            FFK_TRY(choose_part(schedule, stream, part, &calls[part], may_be_tuned));
    return FFK_OK;
}

/* ---- Building -------------------------------------------------------------------------------- */

void ffk_schedule_build(const ffk_schedule *schedule, int64_t first, void *workspace,
                        ffk_plan *plan) {
    ffk_call slice;
    ffk_parts_build(&schedule->facts, &schedule->request->parts, chunk_at(schedule, first, &slice),
                    schedule->choices, workspace, plan);
}

size_t ffk_schedule_build_first(const ffk_schedule *schedule, void *workspace, ffk_plan *plan) {
    const int64_t chunk = schedule->chunk_tokens;
    size_t last_bytes = 0;
    if (schedule->tokens > chunk) {
        ffk_schedule_build(schedule, (schedule->tokens - 1) / chunk * chunk, workspace, plan);
        last_bytes = plan->workspace_bytes;
    }
    ffk_schedule_build(schedule, 0, workspace, plan);
    return plan->workspace_bytes > last_bytes ? plan->workspace_bytes : last_bytes;
}
