#include "host/tune/tune.h"

#include "host/api/sized.h"
#include "host/streams/stream.h"
#include "host/tune/search.h"
#include "host/tune/table.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct tuning {
    ffk_stream *stream;
    const ffk_subject *asked;
    ffk_subject subject; /* Without cuBLASLt if that is missing. */
    ffk_entry entry;
    ffk_tune_result result;
} tuning;

/* Lists the choices that can run here, and notes the version of cuBLASLt that they depend on. */
static int list_choices(tuning *job, ffk_choice *choices) {
    ffk_subject *subject = &job->subject;
    const int count = subject->planner->list(&subject->facts, subject->layer, subject->call,
                                             choices, FFK_MAX_CHOICES);
    bool offered = false;
    for (int i = 0; i < count; i++)
        offered |= ffk_choice_uses_cublaslt(&choices[i]);
    job->entry.cublaslt_version =
        offered ? ffk_cublaslt_version(job->stream->context) : FFK_CUBLASLT_NOT_OFFERED;
    if (job->entry.cublaslt_version != FFK_CUBLASLT_MISSING)
        return count;
    subject->facts.cublaslt = false;
    return subject->planner->list(&subject->facts, subject->layer, subject->call, choices,
                                  FFK_MAX_CHOICES);
}

static ffk_status keep_entry(const tuning *job) {
    const ffk_context *context = job->stream->context;
    const ffk_subject *subject = &job->subject;
    const ffk_matrix *up = &subject->layer->projections[0].weights[FFK_UP];
    char summary[128], line[FFK_LINE_BYTES];
    (void)snprintf(summary, sizeof summary, "%s, %s [%" PRId64 ", %" PRId64 "], x %s, y %s%s%s",
                   subject->name, ffk_type_describe(up->type)->name, up->rows, up->cols,
                   ffk_type_describe(subject->call->x.type)->name,
                   ffk_type_describe(subject->call->y.type)->name,
                   subject->call->residual.type != FFK_TYPE_NONE ? ", residual" : "",
                   subject->layer->batch_invariant ? ", batch-invariant" : "");
    ffk_entry_format(&job->entry, ffk_table_card(context), summary, line);
    return ffk_table_add(context, &job->entry, (ffk_line){line, strlen(line)});
}

static ffk_status find_best(tuning *job) {
    const ffk_context *context = job->stream->context;
    const ffk_entry *known = ffk_table_find(context, job->asked);
    if (known && known->tokens == job->entry.tokens) {
        job->entry = *known;
        job->result.source = FFK_TUNE_KNOWN;
        return FFK_OK;
    }
    ffk_choice choices[FFK_MAX_CHOICES];
    const int count = list_choices(job, choices);
    job->entry.choice = choices[0];
    if (count == 1)
        return FFK_OK;

    ffk_outcome outcome;
    FFK_TRY(ffk_stream_synchronize(job->stream)); /* Its work may be writing borrowed weights. */
    FFK_TRY(ffk_search(context, &job->subject, choices, count, &outcome));
    job->entry.choice = outcome.choice;
    job->entry.times = outcome.times;
    job->result.source = FFK_TUNE_MEASURED;
    job->result.timed = outcome.timed;
    job->result.rejected = outcome.rejected;
    return keep_entry(job);
}

static void describe_best(tuning *job) {
    const ffk_subject *subject = &job->subject;
    const ffk_times *times = &job->entry.times;
    ffk_tune_result *result = &job->result;
    ffk_plan plan;
    subject->planner->build(&subject->facts, subject->layer, subject->call, &job->entry.choice,
                            NULL, &plan);
    ffk_plan_describe(&plan, result->kernels, sizeof result->kernels);
    result->tokens = job->entry.tokens;
    result->best_us = times->best;
    result->runner_up_us = times->runner_up;
    result->untuned_us = times->guess;
    result->cublaslt_us = times->cublaslt;
}

ffk_status ffk_check_tune_result(const ffk_tune_result *result) {
    size_t size = 0;
    return result ? ffk_sized_size(FFK_SIZED_TYPE(ffk_tune_result), result, "result", &size)
                  : FFK_OK;
}

ffk_status ffk_tune(ffk_stream *stream, const ffk_subject *subject, ffk_tune_result *result) {
    tuning job = {
        .stream = stream,
        .asked = subject,
        .subject = *subject,
        .entry = {.key = ffk_subject_key(subject), .tokens = ffk_call_tokens(subject->call)},
        .result = {FFK_SIZED(ffk_tune_result)}};
    FFK_TRY(ffk_stream_refuse_capture(stream, "tune before the capture"));
    FFK_TRY(ffk_check_tune_result(result));
    if (job.entry.tokens > 0) {
        FFK_TRY(find_best(&job));
        describe_best(&job);
    }
    return result ? ffk_sized_write(FFK_SIZED_TYPE(ffk_tune_result), &job.result, "result", result)
                  : FFK_OK;
}
