#ifndef FFK_HOST_STREAMS_STREAM_H
#define FFK_HOST_STREAMS_STREAM_H

#include "host/plan/plan.h"
#include "host/streams/graph.h"
#include "host/streams/memory.h"

enum {
    /* Each block is at least twice the last, so memory runs out before these slots do. */
    FFK_MAX_RETIRED = 64,
    FFK_GUESSES = 64
};

/* Memory that a stream grows as calls need it. */
typedef struct ffk_scratch {
    ffk_block block;
    /* Outgrown blocks, which queued work or a captured graph may still use. */
    int retired_count;
    ffk_block retired[FFK_MAX_RETIRED];
} ffk_scratch;

/* The planner's best guess for a call that came lately. Its search for a tile takes longer than the
 * launches do, and a model repeats a few kinds of call. */
typedef struct ffk_guess {
    uint64_t key;   /* As ffk_subject_key(). */
    int64_t tokens; /* 0 if there is none. */
    ffk_choice choice;
} ffk_guess;

struct ffk_stream {
    const ffk_context *context;
    void *queue;          /* Where work goes. */
    void *own_queue;      /* The one that was made with the stream. */
    ffk_graph *recording; /* Between ffk_graph_begin() and ffk_graph_end(). */
    ffk_scratch workspace;
    /* For views in host memory. Calls that wait have their own device memory, because they may pass
     * a workspace and so overlap an earlier run on another queue. */
    ffk_scratch staged[2], bounce;
    ffk_block bundle;
    void *bundle_queue; /* Where its last work went... */
    bool bundle_busy;   /* ...and whether that may still be running. */
    ffk_guess guesses[FFK_GUESSES];
};

/* Refuses a stream that is NULL or of another context than `owner`, which is a name. */
ffk_status ffk_stream_check(const ffk_stream *stream, const ffk_context *context,
                            const char *owner);

ffk_status ffk_stream_is_capturing(const ffk_stream *stream, bool *capturing);

/* Fails during capture, with `rule` as the reason. */
ffk_status ffk_stream_refuse_capture(const ffk_stream *stream, const char *rule);

/* Fails while ffk records a graph. `call` is a name. */
ffk_status ffk_stream_refuse_recording(const ffk_stream *stream, const char *call);

/* Grows one of the stream's scratches to at least `bytes` bytes. */
ffk_status ffk_stream_reserve(const ffk_stream *stream, ffk_scratch *scratch, size_t bytes);

/* Whether it has that many, or may grow now. */
bool ffk_stream_can_hold(const ffk_stream *stream, const ffk_scratch *scratch, size_t bytes);

/* Sets `ready` if the next steps may go through ffk_stream_run_bundled(). It queues nothing. */
ffk_status ffk_stream_ready_bundle(ffk_stream *stream, bool *ready);

/* For a caller that will wait: the backend's run_bundled(). */
ffk_status ffk_stream_run_bundled(ffk_stream *stream, const ffk_step *steps, int count);

/* Notes that the work on the current queue has ended. */
static inline void ffk_stream_caught_up(ffk_stream *stream) {
    stream->bundle_busy &= stream->bundle_queue != stream->queue;
}

static inline ffk_status ffk_stream_run(const ffk_stream *stream, const ffk_step *steps,
                                        int count) {
    return ffk_stream_submit(stream, &(ffk_work){FFK_WORK_STEPS, .steps = {steps, count}});
}

#endif
