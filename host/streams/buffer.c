/* Buffers and copies, for programs that have no allocator of their own. */
#include "core/error.h"
#include "host/api/overlap.h"
#include "host/streams/stream.h"

struct ffk_buffer {
    const ffk_context *context;
    ffk_block block;
};

ffk_status ffk_buffer_create(ffk_context *context, ffk_memory memory, size_t bytes,
                             ffk_buffer **buffer) {
    void *handle = NULL;
    ffk_block block;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(buffer, "buffer"));
    FFK_TRY(ffk_check_memory_kind(memory));
    FFK_TRY(ffk_object_allocate(context, sizeof(ffk_buffer), "a buffer's handle", &handle));
    const ffk_status status = ffk_block_allocate(context, memory, bytes, NULL, "a buffer", &block);
    if (status != FFK_OK) {
        ffk_object_release(context, handle, sizeof(ffk_buffer));
        return status;
    }
    *buffer = handle;
    **buffer = (ffk_buffer){context, block};
    return FFK_OK;
}

void ffk_buffer_destroy(ffk_buffer *buffer) {
    if (!buffer)
        return;
    ffk_block_release(buffer->context, buffer->block);
    ffk_object_release(buffer->context, buffer, sizeof *buffer);
}

void *ffk_buffer_data(const ffk_buffer *buffer) {
    return buffer ? buffer->block.data : NULL;
}

ffk_status ffk_copy(ffk_stream *stream, void *destination, const void *source, size_t bytes) {
    FFK_TRY(ffk_require(stream, "stream"));
    if (bytes == 0)
        return FFK_OK;
    FFK_TRY(ffk_require(destination, "destination"));
    FFK_TRY(ffk_require(source, "source"));
    if (bytes > FFK_MAX_BYTES)
        return ffk_fail(FFK_ERROR_INVALID, "bytes is %zu, more than a process can address", bytes);
    const ffk_region written = ffk_bytes_region(destination, bytes, "destination");
    const ffk_region read = ffk_bytes_region(source, bytes, "source");
    FFK_TRY(ffk_check_apart(&written, &read, 1));
    const int64_t size = (int64_t)bytes;
    return ffk_stream_submit(
        stream, &(ffk_work){FFK_WORK_COPY, .copy = {destination, source, size, size, size, 1}});
}
