/* All of a context's memory, from the caller's hooks if there are any. */
#ifndef FFK_HOST_STREAMS_MEMORY_H
#define FFK_HOST_STREAMS_MEMORY_H

#include "host/api/context.h"

/* No process can address more. Sizes are held below it, so that sums of them cannot overflow. */
#define FFK_MAX_BYTES (INT64_C(1) << 56)
_Static_assert(sizeof(size_t) == sizeof(int64_t), "ffk needs a 64-bit platform");

enum {
    FFK_ALIGNMENT = 256
};

/* Serves every kind of memory from the C library. */
extern const ffk_allocator ffk_host_allocator;

/* Refuses a value that is no ffk_memory, under the name "memory". */
ffk_status ffk_check_memory_kind(ffk_memory memory);

/* Checks a caller's workspace. One that is `unread` may have a size and no pointer. */
ffk_status ffk_check_workspace(const void *workspace, size_t bytes, bool unread);

typedef struct ffk_block {
    void *data; /* NULL if it has no bytes. */
    size_t bytes;
    ffk_memory memory;
} ffk_block;

/* Aligned to FFK_ALIGNMENT. `queue` is where it is first used, and `purpose` is for the message. */
ffk_status ffk_block_allocate(const ffk_context *context, ffk_memory memory, size_t bytes,
                              void *queue, const char *purpose, ffk_block *block);
void ffk_block_release(const ffk_context *context, ffk_block block);

/* Uninitialised host memory for a handle. It never calls the back end. */
ffk_status ffk_object_allocate(const ffk_context *context, size_t bytes, const char *purpose,
                               void **object);
void ffk_object_release(const ffk_context *context, void *object, size_t bytes);

#endif
