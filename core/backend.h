/* The one table through which the library reaches a device. A back end executes steps and chooses
 * nothing. It never calls the planner or another back end. */
#ifndef FFK_CORE_BACKEND_H
#define FFK_CORE_BACKEND_H

#include "core/step.h"

/* Raise it when the fields of ffk_config, their meaning or a kernel's speed change. Tuning results
 * of other versions are then misses. */
#define FFK_KERNEL_VERSION 4

enum {
    FFK_MAX_TIMINGS = 15,
    FFK_MAX_BUNDLED_STEPS = 8
};

/* All that the planner may know of a device. */
typedef struct ffk_facts {
    bool gpu;
    int32_t processors;         /* Multiprocessors, or CPU threads. */
    int32_t block_shared_bytes; /* The most shared memory that one block may use. */
    /* What all the blocks on a multiprocessor share. A limit on a block leaves it as it is. */
    int32_t processor_shared_bytes;
    bool hopper; /* The loaded code has Hopper's instructions. */
    bool tiled;  /* It has the tiled kernel too. */
    bool dependent_launch;
    bool cublaslt;                      /* Allowed; it may still turn out to be missing. */
    int32_t compute_capability;         /* Of the card, whatever code is loaded: 90 for 9.0. */
    int32_t clock_khz, memory_mb_per_s; /* A GPU's peaks, or 0 if it does not tell. */
} ffk_facts;

/* `device` is what open() made. `queue` is a cudaStream_t, or NULL on the CPU. */
typedef struct ffk_backend {
    /* `allocator` is complete, outlives the device, and is asked for FFK_MEMORY_HOST only. The
     * strings in `info` belong to the device. */
    ffk_status (*open)(const ffk_context_desc *desc, const ffk_allocator *allocator, void **device,
                       ffk_facts *facts, ffk_context_info *info);
    void (*close)(void *device);

    /* Queues the steps in order. Several threads may call this at once, each with its own queue. */
    ffk_status (*run)(void *device, void *queue, const ffk_step *steps, int count);

    /* Copies `rows` runs of `bytes` bytes between any two kinds of memory. */
    ffk_status (*copy)(void *device, void *queue, void *to, size_t to_pitch, const void *from,
                       size_t from_pitch, size_t bytes, size_t rows);

    /* Everything below is NULL in a back end whose work has ended when run() returns, and whose
     * memory is the host's. */

    /* Device or pinned memory, aligned to 256 bytes and ready for every queue, where the caller has
     * no hooks. Device memory comes and goes without waiting for the device. */
    ffk_status (*allocate)(void *device, ffk_memory memory, size_t bytes, void **pointer);
    void (*release)(void *device, ffk_memory memory, void *pointer);

    /* As run(), but in one submission if the same kernels keep coming, for a few steps without
     * cuBLASLt and outside a capture. `bundle` is `bundle_bytes` bytes that start as zeros. The
     * work that it last served must have ended, or be about to. */
    size_t bundle_bytes;
    ffk_status (*run_bundled)(void *device, void *queue, void *bundle, const ffk_step *steps,
                              int count);
    void (*bundle_clear)(void *device, void *bundle);

    ffk_status (*queue_create)(void *device, void **queue);
    void (*queue_destroy)(void *device, void *queue);
    ffk_status (*queue_synchronize)(void *device, void *queue);
    ffk_status (*queue_poll)(void *device, void *queue, bool *idle);
    ffk_status (*queue_is_capturing)(void *device, void *queue, bool *capturing);
    ffk_status (*queue_wait_event)(void *device, void *queue, void *event);
    ffk_status (*queue_call)(void *device, void *queue, ffk_host_function *function, void *user);
    /* Has work() queue its work `count` times, at most FFK_MAX_TIMINGS, and waits. `us` gets how
     * many microseconds each took on the device. */
    ffk_status (*queue_time)(void *device, void *queue, ffk_status (*work)(void *user), void *user,
                             int count, double *us);

    /* graph_end() ends the capture even if it fails, and drops the result if `graph` is NULL. */
    ffk_status (*graph_begin)(void *device, void *queue);
    ffk_status (*graph_end)(void *device, void *queue, void **graph);
    ffk_status (*graph_launch)(void *device, void *graph, void *queue);
    void (*graph_destroy)(void *device, void *graph);

    ffk_status (*event_create)(void *device, void **event);
    void (*event_destroy)(void *device, void *event);
    ffk_status (*event_record)(void *device, void *event, void *queue);
    ffk_status (*event_poll)(void *device, void *event, bool *reached);
    ffk_status (*event_synchronize)(void *device, void *event);

    /* Opens cuBLASLt if no thread has tried yet, and says whether it can be used. Only the first
     * call is slow, and that one must not happen during capture. */
    bool (*open_cublaslt)(void *device);
    int64_t (*cublaslt_version)(void *device); /* Positive, once it is open. */
} ffk_backend;

extern const ffk_backend ffk_cpu_backend;

/* Only where FFK_WITH_CUDA is defined. */
extern const ffk_backend ffk_gpu_backend;
int32_t ffk_gpu_device_count(void);

#endif
