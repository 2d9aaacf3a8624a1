/* Events. Where work has ended when its call returns, every event is reached from the start. */
#include "core/error.h"
#include "host/streams/stream.h"

struct ffk_event {
    const ffk_context *context;
    void *native;
};

ffk_status ffk_event_create(ffk_context *context, ffk_event **event) {
    void *handle = NULL;
    void *native = NULL;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(event, "event"));
    FFK_TRY(ffk_object_allocate(context, sizeof(ffk_event), "an event", &handle));
    const ffk_backend *backend = context->backend;
    const ffk_status status =
        backend->event_create ? backend->event_create(context->device, &native) : FFK_OK;
    if (status != FFK_OK) {
        ffk_object_release(context, handle, sizeof(ffk_event));
        return status;
    }
    *event = handle;
    **event = (ffk_event){context, native};
    return FFK_OK;
}

void ffk_event_destroy(ffk_event *event) {
    if (!event)
        return;
    const ffk_context *context = event->context;
    if (context->backend->event_destroy)
        context->backend->event_destroy(context->device, event->native);
    ffk_object_release(context, event, sizeof *event);
}

ffk_status ffk_event_record(ffk_event *event, ffk_stream *stream) {
    FFK_TRY(ffk_require(event, "event"));
    const ffk_context *context = event->context;
    FFK_TRY(ffk_stream_check(stream, context, "event"));
    FFK_TRY(ffk_stream_refuse_recording(stream, "ffk_event_record()"));
    if (!context->backend->event_record)
        return FFK_OK;
    return context->backend->event_record(context->device, event->native, stream->queue);
}

ffk_status ffk_event_poll(ffk_event *event, bool *reached) {
    FFK_TRY(ffk_require(event, "event"));
    FFK_TRY(ffk_require(reached, "reached"));
    const ffk_context *context = event->context;
    if (context->backend->event_poll)
        return context->backend->event_poll(context->device, event->native, reached);
    *reached = true;
    return FFK_OK;
}

ffk_status ffk_event_synchronize(ffk_event *event) {
    FFK_TRY(ffk_require(event, "event"));
    const ffk_context *context = event->context;
    if (!context->backend->event_synchronize)
        return FFK_OK;
    return context->backend->event_synchronize(context->device, event->native);
}

ffk_status ffk_stream_wait_event(ffk_stream *stream, ffk_event *event) {
    FFK_TRY(ffk_require(event, "event"));
    const ffk_context *context = event->context;
    FFK_TRY(ffk_stream_check(stream, context, "event"));
    FFK_TRY(ffk_stream_refuse_recording(stream, "ffk_stream_wait_event()"));
    if (!context->backend->queue_wait_event)
        return FFK_OK;
    return context->backend->queue_wait_event(context->device, stream->queue, event->native);
}
