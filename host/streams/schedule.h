/* How a batch runs: in which chunks, and with which kernels. */
#ifndef FFK_HOST_STREAMS_SCHEDULE_H
#define FFK_HOST_STREAMS_SCHEDULE_H

#include "host/api/args.h"
#include "host/streams/stream.h"
#include "host/tune/subject.h"

/* The choices are made for the first chunk and serve them all. */
typedef struct ffk_schedule {
    const ffk_op *op;
    const ffk_request *request;
    ffk_facts facts;
    int64_t tokens, chunk_tokens;
    ffk_choice choices[FFK_MAX_PARTS];
    bool tuned; /* Plan 0 of the main part is a tuned choice, and the planner's follow it. */
} ffk_schedule;

/* Leaves the choices unmade. */
void ffk_schedule_start(const ffk_op *op, const ffk_request *request, ffk_schedule *schedule);

/* What each part that the request runs does with the first chunk. */
void ffk_schedule_calls(const ffk_schedule *schedule, ffk_call calls[FFK_MAX_PARTS]);
ffk_subject ffk_schedule_subject(const ffk_schedule *schedule, int part, const ffk_call *call);

/* Starts the schedule too. With no stream there is no capture. */
ffk_status ffk_schedule_choose(const ffk_op *op, ffk_stream *stream, const ffk_request *request,
                               bool may_be_tuned, ffk_schedule *schedule);

/* The plan of the chunk that starts at token `first`. */
void ffk_schedule_build(const ffk_schedule *schedule, int64_t first, void *workspace,
                        ffk_plan *plan);

/* Builds the first chunk, and returns the workspace that is enough for a shorter last one too. */
size_t ffk_schedule_build_first(const ffk_schedule *schedule, void *workspace, ffk_plan *plan);

bool ffk_open_cublaslt(const ffk_context *context);

#endif
