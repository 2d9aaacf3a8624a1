/* The CPU's entry in the table of back ends. */
#include "host/backend.h"

#include "cpu_fallback/steps.h"

#include <string.h>

typedef struct cpu_device {
    ffk_cpu cpu;
    const ffk_allocator *allocator;
} cpu_device;

static void cpu_close(void *device) {
    const ffk_allocator *allocator = ((cpu_device *)device)->allocator;
    allocator->release(allocator->user, FFK_MEMORY_HOST, device, sizeof(cpu_device));
}

static ffk_status cpu_open(const ffk_context_desc *desc, const ffk_allocator *allocator,
                           void **opened, ffk_facts *facts, ffk_context_info *info) {
    (void)desc;
    cpu_device *device = allocator->allocate(allocator->user, FFK_MEMORY_HOST, sizeof *device,
                                             _Alignof(max_align_t), NULL);
    if (!device) {
        return ffk_set_last_error(FFK_ERROR_OUT_OF_MEMORY, "no host memory for the CPU device");
    }
    *device = (cpu_device){{&ffk_cpu_portable, NULL, 1}, allocator};
    *opened = device;
    *facts = (ffk_facts){.processors = device->cpu.threads};
    info->device = FFK_DEVICE_CPU;
    info->name = "CPU";
    info->features = device->cpu.kernels->features;
    info->processors = device->cpu.threads;
    return FFK_OK;
}

static ffk_status cpu_run(void *device, void *queue, const ffk_step *steps, int count) {
    (void)queue;
    const ffk_cpu *cpu = &((const cpu_device *)device)->cpu;
    for (const ffk_step *step = steps; step < steps + count; step++) {
        switch (step->kind) {
        case FFK_STEP_MATMUL:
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
