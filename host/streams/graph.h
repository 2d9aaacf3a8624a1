/* Recording. A back end with queues captures them itself; for one without, the work is listed. */
#ifndef FFK_HOST_STREAMS_GRAPH_H
#define FFK_HOST_STREAMS_GRAPH_H

#include "core/step.h"

typedef enum ffk_work_kind {
    FFK_WORK_STEPS,
    FFK_WORK_COPY,
    FFK_WORK_HOST_FUNCTION
} ffk_work_kind;

/* One thing that a stream is asked to do. */
typedef struct ffk_work {
    ffk_work_kind kind;
    union {
        struct {
            const ffk_step *items;
            int count;
        } steps;
        ffk_move copy;
        struct {
            ffk_host_function *function;
            void *user;
        } host;
    };
} ffk_work;

/* Queues the work, or adds it to the graph that the stream is recording. */
ffk_status ffk_stream_submit(const ffk_stream *stream, const ffk_work *work);

#endif
