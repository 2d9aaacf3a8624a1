#ifndef FFK_HOST_STREAM_H
#define FFK_HOST_STREAM_H

#include "host/memory.h"

/* Each workspace is at least twice the last, so memory runs out before these slots do. */
enum {
    FFK_MAX_WORKSPACES = 64
};

struct ffk_stream {
    const ffk_context *context;
    void *queue;     /* Where work goes. */
    void *own_queue; /* The one that was made with the stream. */
    ffk_block workspace;
    /* Outgrown workspaces, which queued work or a captured graph may still use. */
    int retired_count;
    ffk_block retired[FFK_MAX_WORKSPACES];
};

/* Refuses a stream that is NULL or of another context than `owner`, which is a name. */
ffk_status ffk_stream_check(const ffk_stream *stream, const ffk_context *context,
                            const char *owner);

ffk_status ffk_stream_is_capturing(const ffk_stream *stream, bool *capturing);

/* Fails during capture, with `rule` as the reason. */
ffk_status ffk_stream_refuse_capture(const ffk_stream *stream, const char *rule);

/* Grows the workspace to at least `bytes` bytes. */
ffk_status ffk_stream_reserve(ffk_stream *stream, size_t bytes);

static inline ffk_status ffk_stream_run(const ffk_stream *stream, const ffk_step *steps,
                                        int count) {
    const ffk_context *context = stream->context;
    return context->backend->run(context->device, stream->queue, steps, count);
}

#endif
