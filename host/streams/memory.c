#include "host/streams/memory.h"

#include "core/error.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

static void *host_allocate(void *user, ffk_memory memory, size_t bytes, size_t alignment,
                           void *native_stream) {
    (void)user;
    (void)memory;
    (void)native_stream;
    if (alignment <= _Alignof(max_align_t))
        return malloc(bytes);
    void *pointer = NULL;
    const size_t huge_bytes = bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if (posix_memalign(&pointer, huge_bytes > 0 ? HUGE_PAGE_BYTES : alignment, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge_bytes > 0) /* A CPU streams weights about a sixth faster from huge pages. */
        (void)madvise(pointer, huge_bytes, MADV_HUGEPAGE);
#endif
    return pointer;
}

static void host_release(void *user, ffk_memory memory, void *pointer, size_t bytes) {
    (void)user;
    (void)memory;
    (void)bytes;
    free(pointer);
}

const ffk_allocator ffk_host_allocator = {FFK_SIZED(ffk_allocator), .allocate = host_allocate,
                                          .release = host_release};

ffk_status ffk_check_memory_kind(ffk_memory memory) {
    if ((unsigned)memory > FFK_MEMORY_PINNED)
        return ffk_fail(FFK_ERROR_INVALID, "memory is %d, which is no ffk_memory", (int)memory);
    return FFK_OK;
}

ffk_status ffk_check_workspace(const void *workspace, size_t bytes, bool unread) {
    if (!workspace && bytes > 0 && !unread)
        return ffk_fail(FFK_ERROR_INVALID, "workspace is NULL, but workspace_bytes is %zu", bytes);
    if ((uintptr_t)workspace % FFK_ALIGNMENT != 0)
        return ffk_fail(FFK_ERROR_INVALID, "workspace is %p; it must be aligned to %d bytes",
                        workspace, FFK_ALIGNMENT);
    if (bytes > FFK_MAX_BYTES)
        return ffk_fail(FFK_ERROR_INVALID,
                        "workspace_bytes is %zu, more than a process can address", bytes);
    return FFK_OK;
}

static ffk_status out_of_memory(ffk_block block, const char *purpose) {
    static const char *const kinds[] = {
        [FFK_MEMORY_DEVICE] = "device", [FFK_MEMORY_HOST] = "host", [FFK_MEMORY_PINNED] = "pinned"};
    return ffk_fail(FFK_ERROR_OUT_OF_MEMORY, "out of memory: %zu bytes of %s memory for %s",
                    block.bytes, kinds[block.memory], purpose);
}

static bool comes_from_backend(const ffk_context *context, ffk_memory memory) {
    return memory != FFK_MEMORY_HOST && !context->hooked && context->backend->allocate;
}

/* Sets the data of `block`, whose size and kind say what is wanted. */
static ffk_status allocate(const ffk_context *context, size_t alignment, void *queue,
                           const char *purpose, ffk_block *block) {
    if (block->bytes > FFK_MAX_BYTES)
        return out_of_memory(*block, purpose);
    if (comes_from_backend(context, block->memory)) {
        const ffk_status status =
            context->backend->allocate(context->device, block->memory, block->bytes, &block->data);
        return status == FFK_ERROR_OUT_OF_MEMORY ? out_of_memory(*block, purpose) : status;
    }
    const ffk_allocator *hooks = &context->allocator;
    block->data = hooks->allocate(hooks->user, block->memory, block->bytes, alignment, queue);
    if (!block->data)
        return out_of_memory(*block, purpose);
    if (((uintptr_t)block->data & (alignment - 1)) == 0)
        return FFK_OK;
    hooks->release(hooks->user, block->memory, block->data, block->bytes);
    return ffk_fail(FFK_ERROR_INVALID,
                    "allocator.allocate() gave %p for %s; it must be aligned to %zu bytes",
                    block->data, purpose, alignment);
}

ffk_status ffk_block_allocate(const ffk_context *context, ffk_memory memory, size_t bytes,
                              void *queue, const char *purpose, ffk_block *block) {
    ffk_block made = {.bytes = bytes, .memory = memory};
    if (bytes > 0)
        FFK_TRY(allocate(context, FFK_ALIGNMENT, queue, purpose, &made));
    *block = made;
    return FFK_OK;
}

void ffk_block_release(const ffk_context *context, ffk_block block) {
    if (!block.data)
        return;
    if (comes_from_backend(context, block.memory))
        context->backend->release(context->device, block.memory, block.data);
    else
        context->allocator.release(context->allocator.user, block.memory, block.data, block.bytes);
}

ffk_status ffk_object_allocate(const ffk_context *context, size_t bytes, const char *purpose,
                               void **object) {
    ffk_block made = {.bytes = bytes, .memory = FFK_MEMORY_HOST};
    FFK_TRY(allocate(context, _Alignof(max_align_t), NULL, purpose, &made));
    *object = made.data;
    return FFK_OK;
}

void ffk_object_release(const ffk_context *context, void *object, size_t bytes) {
    ffk_block_release(context, (ffk_block){object, bytes, FFK_MEMORY_HOST});
}
