/* Choosing a device and opening it. */
#include "host/api/context.h"

#include "host/api/sized.h"
#include "host/api/trace.h"
#include "host/streams/memory.h"
#include "host/tune/table.h"

#include <inttypes.h>

int32_t ffk_cuda_device_count(void) {
#ifdef FFK_WITH_CUDA
    return ffk_gpu_device_count();
#else
    return 0;
#endif
}

static ffk_status check_not_negative(int32_t value, const char *name) {
    if (value < 0)
        return ffk_fail(FFK_ERROR_INVALID, "desc.%s is %" PRId32 "; it must not be negative", name,
                        value);
    return FFK_OK;
}

static ffk_status read_desc(const ffk_context_desc *given, ffk_context_desc *desc) {
    *desc = (ffk_context_desc){FFK_SIZED(ffk_context_desc)};
    if (!given)
        return FFK_OK;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_context_desc), given, "desc", desc));
    if ((unsigned)desc->device > FFK_DEVICE_CUDA)
        return ffk_fail(FFK_ERROR_INVALID, "desc.device is %d, which is no ffk_device",
                        (int)desc->device);
    FFK_TRY(check_not_negative(desc->ordinal, "ordinal"));
    FFK_TRY(check_not_negative(desc->threads, "threads"));
    return check_not_negative(desc->shared_memory_limit, "shared_memory_limit");
}

static ffk_status read_allocator(const ffk_allocator *given, ffk_context *context) {
    ffk_allocator hooks = {0};
    if (given)
        FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_allocator), given, "desc.allocator", &hooks));
    if (!hooks.allocate != !hooks.release)
        return ffk_fail(FFK_ERROR_INVALID, "desc.allocator.%s is NULL; set both hooks or neither",
                        hooks.allocate ? "release" : "allocate");
    context->hooked = hooks.allocate != NULL;
    context->allocator = context->hooked ? hooks : ffk_host_allocator;
    return FFK_OK;
}

static ffk_status open_backend(ffk_context *context, const ffk_backend *backend,
                               const ffk_context_desc *desc) {
    context->backend = backend;
    context->facts = (ffk_facts){0};
    context->info = (ffk_context_info){FFK_SIZED(ffk_context_info)};
    FFK_TRY(backend->open(desc, &context->allocator, &context->device, &context->facts,
                          &context->info));
    context->info.device = context->facts.gpu ? FFK_DEVICE_CUDA : FFK_DEVICE_CPU;
    return FFK_OK;
}

static ffk_status open_gpu(ffk_context *context, const ffk_context_desc *desc) {
#ifdef FFK_WITH_CUDA
    return open_backend(context, &ffk_gpu_backend, desc);
#else
    (void)context;
    return ffk_fail(FFK_ERROR_NO_DEVICE,
                    "CUDA device %" PRId32 " cannot be opened: this build of ffk has no CUDA",
                    desc->ordinal);
#endif
}

/* A GPU that cannot be used is no failure of the call, so the thread keeps its earlier message. */
static ffk_status open_gpu_or_cpu(ffk_context *context, const ffk_context_desc *desc) {
    char earlier[FFK_MESSAGE_BYTES];
    memcpy(earlier, ffk_last_error(), strlen(ffk_last_error()) + 1);
    const ffk_status status = open_gpu(context, desc);
    if (status == FFK_OK || status == FFK_ERROR_INVALID)
        return status;
    memcpy(context->fallback_reason, ffk_last_error(), strlen(ffk_last_error()) + 1);
    ffk_set_last_error(FFK_OK, earlier);
    FFK_TRY(open_backend(context, &ffk_cpu_backend, desc));
    context->info.fallback_reason = context->fallback_reason;
    return FFK_OK;
}

static ffk_status open_device(ffk_context *context, const ffk_context_desc *desc) {
    if (desc->device == FFK_DEVICE_CPU)
        return open_backend(context, &ffk_cpu_backend, desc);
    return desc->device == FFK_DEVICE_CUDA ? open_gpu(context, desc)
                                           : open_gpu_or_cpu(context, desc);
}

ffk_status ffk_context_create(const ffk_context_desc *desc, ffk_context **context) {
    ffk_context_desc options;
    ffk_context draft = {0};
    void *memory = NULL;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(read_desc(desc, &options));
    FFK_TRY(read_allocator(options.allocator, &draft));
    FFK_TRY(ffk_object_allocate(&draft, sizeof draft, "a context", &memory));

    ffk_context *made = memory;
    *made = draft;
    ffk_status status = open_device(made, &options);
    if (status != FFK_OK) {
        ffk_object_release(&draft, made, sizeof *made);
        return status;
    }
    made->trace_domain = ffk_trace_domain();
    status = ffk_table_create(made);
    if (status == FFK_OK)
        *context = made;
    else
        ffk_context_destroy(made);
    return status;
}

void ffk_context_destroy(ffk_context *context) {
    if (!context)
        return;
    ffk_table_destroy(context);
    context->backend->close(context->device);
    ffk_object_release(context, context, sizeof *context);
}

ffk_status ffk_context_get_info(const ffk_context *context, ffk_context_info *info) {
    FFK_TRY(ffk_require(context, "context"));
    return ffk_sized_write(FFK_SIZED_TYPE(ffk_context_info), &context->info, "info", info);
}
