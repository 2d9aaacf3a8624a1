#include "host/streams/graph.h"

#include "core/error.h"
#include "host/streams/stream.h"

#include <string.h>

typedef struct node {
    struct node *next;
    size_t bytes;
    ffk_work work;
    ffk_step steps[];
} node;

struct ffk_graph {
    const ffk_context *context;
    void *native;       /* The back end's own graph, if it captures. */
    node *first, *last; /* Otherwise, the work. */
    ffk_status failure; /* Of work that could not be recorded, so that a part is missing. */
};

static ffk_status execute(const ffk_stream *stream, const ffk_work *work) {
    const ffk_backend *backend = stream->context->backend;
    void *device = stream->context->device;
    switch (work->kind) {
    case FFK_WORK_STEPS:
        return backend->run(device, stream->queue, work->steps.items, work->steps.count);
    case FFK_WORK_COPY:
        return backend->copy(device, stream->queue, work->copy.to, (size_t)work->copy.to_pitch,
                             work->copy.from, (size_t)work->copy.from_pitch,
                             (size_t)work->copy.bytes, (size_t)work->copy.rows);
    case FFK_WORK_HOST_FUNCTION:
        break;
    }
    if (backend->queue_call)
        return backend->queue_call(device, stream->queue, work->host.function, work->host.user);
    work->host.function(work->host.user);
    return FFK_OK;
}

static ffk_status append(ffk_graph *graph, const ffk_work *work) {
    const size_t step_bytes =
        work->kind == FFK_WORK_STEPS ? (size_t)work->steps.count * sizeof(ffk_step) : 0;
    void *memory = NULL;
    FFK_TRY(ffk_object_allocate(graph->context, sizeof(node) + step_bytes, "a graph", &memory));
    node *added = memory;
    added->next = NULL;
    added->bytes = sizeof(node) + step_bytes;
    added->work = *work;
    if (work->kind == FFK_WORK_STEPS)
        added->work.steps.items = memcpy(added->steps, work->steps.items, step_bytes);
    *(graph->last ? &graph->last->next : &graph->first) = added;
    graph->last = added;
    return FFK_OK;
}

ffk_status ffk_stream_submit(const ffk_stream *stream, const ffk_work *work) {
    ffk_graph *graph = stream->recording;
    if (!graph)
        return execute(stream, work);
    const ffk_status status =
        stream->context->backend->graph_begin ? execute(stream, work) : append(graph, work);
    if (status != FFK_OK)
        graph->failure = status;
    return status;
}

ffk_status ffk_graph_begin(ffk_stream *stream) {
    void *memory = NULL;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_stream_refuse_capture(stream, "it can record one graph at a time"));
    const ffk_context *context = stream->context;
    FFK_TRY(ffk_object_allocate(context, sizeof(ffk_graph), "a graph", &memory));
    ffk_graph *graph = memory;
    *graph = (ffk_graph){.context = context};
    const ffk_backend *backend = context->backend;
    const ffk_status status =
        backend->graph_begin ? backend->graph_begin(context->device, stream->queue) : FFK_OK;
    if (status == FFK_OK)
        stream->recording = graph;
    else
        ffk_graph_destroy(graph);
    return status;
}

ffk_status ffk_graph_end(ffk_stream *stream, ffk_graph **graph) {
    FFK_TRY(ffk_require(stream, "stream"));
    ffk_graph *made = stream->recording;
    if (!made)
        return ffk_fail(FFK_ERROR_INVALID, "stream is not recording; call ffk_graph_begin() first");
    stream->recording = NULL;
    const ffk_context *context = stream->context;
    const bool wanted = graph && made->failure == FFK_OK;
    ffk_status status = FFK_OK;
    if (context->backend->graph_end)
        status = context->backend->graph_end(context->device, stream->queue,
                                             wanted ? &made->native : NULL);
    if (graph && !wanted)
        status = ffk_fail(made->failure, "the graph is incomplete: a recorded call failed (%s)",
                          ffk_status_name(made->failure));
    if (wanted && status == FFK_OK)
        *graph = made;
    else
        ffk_graph_destroy(made);
    return status;
}

ffk_status ffk_graph_launch(ffk_graph *graph, ffk_stream *stream) {
    FFK_TRY(ffk_require(graph, "graph"));
    const ffk_context *context = graph->context;
    FFK_TRY(ffk_stream_check(stream, context, "graph"));
    FFK_TRY(ffk_stream_refuse_capture(stream, "a graph cannot be launched inside another"));
    if (graph->native)
        return context->backend->graph_launch(context->device, graph->native, stream->queue);
    for (const node *next = graph->first; next; next = next->next)
        FFK_TRY(execute(stream, &next->work));
    return FFK_OK;
}

void ffk_graph_destroy(ffk_graph *graph) {
    if (!graph)
        return;
    const ffk_context *context = graph->context;
    if (graph->native)
        context->backend->graph_destroy(context->device, graph->native);
    while (graph->first) {
        node *done = graph->first;
        graph->first = done->next;
        ffk_object_release(context, done, done->bytes);
    }
    ffk_object_release(context, graph, sizeof *graph);
}
