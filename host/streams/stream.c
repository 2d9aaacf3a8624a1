/* Streams and their workspaces. */
#include "host/streams/stream.h"

#include "core/error.h"

#include <string.h>

ffk_status ffk_stream_create(ffk_context *context, ffk_stream **stream) {
    void *memory = NULL;
    void *queue = NULL;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_object_allocate(context, sizeof(ffk_stream), "a stream", &memory));
    const ffk_backend *backend = context->backend;
    const ffk_status status =
        backend->queue_create ? backend->queue_create(context->device, &queue) : FFK_OK;
    if (status != FFK_OK) {
        ffk_object_release(context, memory, sizeof(ffk_stream));
        return status;
    }
    *stream = memory;
    **stream = (ffk_stream){.context = context,
                            .queue = queue,
                            .own_queue = queue,
                            .bounce.block.memory = FFK_MEMORY_PINNED};
    return FFK_OK;
}

static void release_scratch(const ffk_context *context, const ffk_scratch *scratch) {
    ffk_block_release(context, scratch->block);
    for (int i = 0; i < scratch->retired_count; i++)
        ffk_block_release(context, scratch->retired[i]);
}

void ffk_stream_destroy(ffk_stream *stream) {
    if (!stream)
        return;
    const ffk_context *context = stream->context;
    if (stream->recording)
        (void)ffk_graph_end(stream, NULL);
    release_scratch(context, &stream->workspace);
    release_scratch(context, &stream->staged[0]);
    release_scratch(context, &stream->staged[1]);
    release_scratch(context, &stream->bounce);
    if (stream->bundle.data)
        context->backend->bundle_clear(context->device, stream->bundle.data);
    ffk_block_release(context, stream->bundle);
    if (context->backend->queue_destroy)
        context->backend->queue_destroy(context->device, stream->own_queue);
    ffk_object_release(context, stream, sizeof *stream);
}

ffk_status ffk_stream_set_native(ffk_stream *stream, void *native_stream) {
    FFK_TRY(ffk_require(stream, "stream"));
    if (!stream->context->facts.gpu)
        return ffk_fail(FFK_ERROR_UNSUPPORTED,
                        "stream belongs to a CPU context, which takes no native stream");
    FFK_TRY(ffk_stream_refuse_recording(stream, "ffk_stream_set_native()"));
    stream->queue = native_stream;
    return FFK_OK;
}

void *ffk_stream_get_native(const ffk_stream *stream) {
    return stream ? stream->queue : NULL;
}

ffk_status ffk_stream_synchronize(ffk_stream *stream) {
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_stream_refuse_recording(stream, "ffk_stream_synchronize()"));
    const ffk_context *context = stream->context;
    if (!context->backend->queue_synchronize)
        return FFK_OK;
    FFK_TRY(context->backend->queue_synchronize(context->device, stream->queue));
    ffk_stream_caught_up(stream);
    return FFK_OK;
}

ffk_status ffk_stream_poll(ffk_stream *stream, bool *idle) {
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_require(idle, "idle"));
    FFK_TRY(ffk_stream_refuse_recording(stream, "ffk_stream_poll()"));
    const ffk_context *context = stream->context;
    bool ended = true;
    if (context->backend->queue_poll)
        FFK_TRY(context->backend->queue_poll(context->device, stream->queue, &ended));
    if (ended)
        ffk_stream_caught_up(stream);
    *idle = ended;
    return FFK_OK;
}

ffk_status ffk_stream_call(ffk_stream *stream, ffk_host_function *function, void *user) {
    FFK_TRY(ffk_require(stream, "stream"));
    if (!function)
        return ffk_require(NULL, "function");
    return ffk_stream_submit(stream, &(ffk_work){FFK_WORK_HOST_FUNCTION, .host = {function, user}});
}

ffk_status ffk_stream_check(const ffk_stream *stream, const ffk_context *context,
                            const char *owner) {
    FFK_TRY(ffk_require(stream, "stream"));
    if (stream->context != context)
        return ffk_fail(FFK_ERROR_INVALID,
                        "stream and %s belong to different contexts; they must share one", owner);
    return FFK_OK;
}

ffk_status ffk_stream_is_capturing(const ffk_stream *stream, bool *capturing) {
    const ffk_context *context = stream->context;
    *capturing = stream->recording != NULL;
    if (*capturing || !context->backend->queue_is_capturing)
        return FFK_OK;
    return context->backend->queue_is_capturing(context->device, stream->queue, capturing);
}

ffk_status ffk_stream_refuse_capture(const ffk_stream *stream, const char *rule) {
    bool capturing = false;
    FFK_TRY(ffk_stream_is_capturing(stream, &capturing));
    return capturing ? ffk_fail(FFK_ERROR_INVALID, "stream is being captured; %s", rule) : FFK_OK;
}

ffk_status ffk_stream_refuse_recording(const ffk_stream *stream, const char *call) {
    if (stream->recording)
        return ffk_fail(FFK_ERROR_INVALID,
                        "stream is recording a graph; %s must wait for ffk_graph_end()", call);
    return FFK_OK;
}

ffk_status ffk_stream_reserve(const ffk_stream *stream, ffk_scratch *scratch, size_t bytes) {
    const ffk_block old = scratch->block;
    if (bytes <= old.bytes)
        return FFK_OK;
    FFK_TRY(ffk_stream_refuse_capture(stream, "its workspace cannot grow during capture, so call "
                                              "ffk_op_prepare() first or pass a workspace"));
    FFK_TRY(ffk_block_allocate(
        stream->context, old.memory, bytes > 2 * old.bytes ? bytes : 2 * old.bytes, stream->queue,
        scratch == &stream->workspace ? "the stream's workspace" : "copies of views in host memory",
        &scratch->block));
    if (old.data)
        scratch->retired[scratch->retired_count++] = old;
    return FFK_OK;
}

bool ffk_stream_can_hold(const ffk_stream *stream, const ffk_scratch *scratch, size_t bytes) {
    bool capturing = false;
    return bytes <= scratch->block.bytes ||
           (ffk_stream_is_capturing(stream, &capturing) == FFK_OK && !capturing);
}

ffk_status ffk_stream_ready_bundle(ffk_stream *stream, bool *ready) {
    const ffk_context *context = stream->context;
    bool capturing = false;
    *ready = false;
    if (!context->backend->run_bundled || stream->bundle_busy)
        return FFK_OK;
    FFK_TRY(ffk_stream_is_capturing(stream, &capturing));
    if (!capturing && !stream->bundle.data) {
        FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_HOST, context->backend->bundle_bytes, NULL,
                                   "the launches of a call", &stream->bundle));
        memset(stream->bundle.data, 0, stream->bundle.bytes);
    }
    *ready = !capturing;
    return FFK_OK;
}

ffk_status ffk_stream_run_bundled(ffk_stream *stream, const ffk_step *steps, int count) {
    const ffk_context *context = stream->context;
    stream->bundle_queue = stream->queue;
    stream->bundle_busy = true;
    return context->backend->run_bundled(context->device, stream->queue, stream->bundle.data, steps,
                                         count);
}
