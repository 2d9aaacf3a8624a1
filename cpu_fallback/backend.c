/* The CPU's entry in the table of back ends. */
#include "core/backend.h"

#include "core/error.h"
#include "cpu_fallback/machine.h"
#include "cpu_fallback/steps.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_THREADS = 1024
};

typedef struct cpu_device {
    ffk_cpu cpu;
    const ffk_allocator *allocator;
    char name[128];
} cpu_device;

static ffk_status check_desc(const ffk_context_desc *desc) {
    if (desc->threads > MAX_THREADS) {
        return ffk_fail(FFK_ERROR_INVALID, "desc.threads is %" PRId32 "; it must be at most %d",
                        desc->threads, MAX_THREADS);
    }
    if ((unsigned)desc->isa_limit > FFK_ISA_NEON_DOT) {
        return ffk_fail(FFK_ERROR_INVALID, "desc.isa_limit is %d, which is no ffk_isa",
                        (int)desc->isa_limit);
    }
    return FFK_OK;
}

static int32_t default_threads(void) {
    const int64_t allowed = ffk_cpu_allowed_threads("/proc/self/cgroup", "/proc/self/mountinfo");
    return allowed < MAX_THREADS ? (int32_t)allowed : MAX_THREADS;
}

static void cpu_close(void *opened) {
    cpu_device *device = opened;
    const ffk_allocator *allocator = device->allocator;
    ffk_cpu_pool_destroy(device->cpu.pool, allocator);
    allocator->release(allocator->user, FFK_MEMORY_HOST, device, sizeof *device);
}

static ffk_status cpu_open(const ffk_context_desc *desc, const ffk_allocator *allocator,
                           void **opened, ffk_facts *facts, ffk_context_info *info) {
    FFK_TRY(check_desc(desc));
    const int32_t threads = desc->threads ? desc->threads : default_threads();
    ffk_cpu_pool *pool = ffk_cpu_pool_create(desc, allocator, threads);
    if (!pool) {
        return ffk_fail(FFK_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId32 " threads", threads);
    }
    cpu_device *device = allocator->allocate(allocator->user, FFK_MEMORY_HOST, sizeof *device,
                                             _Alignof(max_align_t), NULL);
    if (!device) {
        ffk_cpu_pool_destroy(pool, allocator);
        return ffk_fail(FFK_ERROR_OUT_OF_MEMORY, "no host memory for the CPU device");
    }
    device->cpu = (ffk_cpu){ffk_cpu_choose_kernels(desc->isa_limit), pool};
    device->allocator = allocator;
    ffk_cpu_read_name(device->name, sizeof device->name);

    *opened = device;
    *facts = (ffk_facts){.processors = ffk_cpu_pool_threads(pool)};
    *info = (ffk_context_info){
        FFK_SIZED(ffk_context_info),
        .device = FFK_DEVICE_CPU,
        .name = device->name,
        .features = device->cpu.kernels->features,
        .processors = facts->processors,
        .memory_bytes = ffk_cpu_memory_bytes(),
        .cache_bytes = ffk_cpu_cache_bytes(),
    };
    return FFK_OK;
}

static ffk_status cpu_run(void *device, void *queue, const ffk_step *steps, int count) {
    (void)queue;
    const ffk_cpu *cpu = &((const cpu_device *)device)->cpu;
    for (const ffk_step *step = steps; step < steps + count; step++) {
        switch (step->kind) {
        case FFK_STEP_MATMUL:
            if (step->matmul.projection.experts > 0)
                ffk_cpu_experts_matmul(cpu, &step->matmul);
            else
                ffk_cpu_matmul(cpu, &step->matmul);
            break;
        case FFK_STEP_PREPARE:
            ffk_cpu_prepare(cpu, &step->prepare);
            break;
        case FFK_STEP_DECODE:
            ffk_cpu_decode(cpu, &step->decode);
            break;
        case FFK_STEP_ACTIVATE:
            ffk_cpu_activate(cpu, &step->activate);
            break;
        case FFK_STEP_INT8_GEMV:
            ffk_cpu_int8_gemv(cpu, &step->int8_gemv);
            break;
        case FFK_STEP_ROUTE:
            ffk_cpu_route(cpu, &step->route);
            break;
        case FFK_STEP_SORT:
            ffk_cpu_sort(&step->sort);
            break;
        case FFK_STEP_COMBINE:
            ffk_cpu_combine(cpu, &step->combine);
            break;
        case FFK_STEP_REORDER:
            ffk_cpu_reorder(cpu, &step->reorder);
            break;
        case FFK_STEP_PACK:
            ffk_cpu_pack_bands(cpu, &step->pack);
            break;
        case FFK_STEP_MOVE:
        case FFK_STEP_PERMUTE:
            break;
        }
    }
    return FFK_OK;
}

static ffk_status cpu_copy(void *device, void *queue, void *to, size_t to_pitch, const void *from,
                           size_t from_pitch, size_t bytes, size_t rows) {
    (void)device;
    (void)queue;
    for (size_t row = 0; row < rows && bytes > 0; row++) {
        memcpy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, bytes);
    }
    return FFK_OK;
}

const ffk_backend ffk_cpu_backend = {
    .open = cpu_open,
    .close = cpu_close,
    .run = cpu_run,
    .copy = cpu_copy,
};
