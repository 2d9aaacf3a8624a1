/* The GPU's table of functions: each is a CUDA call or a launch, made with the device current. */
#include <dlfcn.h>
#include <limits.h>
#include <string.h>

#include "core/error.h"
#include "core/matrix.h"
#include "cuda/launch.h"
#include "host/gpu/bundle.h"
#include "host/gpu/staged.h"

/* Makes `call` with the device current, and sets `error` to the result. */
#define ON_DEVICE(device, error, call) VISIT(device, false, error, call)
/* The same for a call that CUDA would refuse while another thread captures. */
#define ON_DEVICE_DESPITE_CAPTURES(device, error, call) VISIT(device, true, error, call)

#define VISIT(device, ignores_captures, error, call)                                               \
    do {                                                                                           \
        ffk_gpu_visit visit;                                                                       \
        (error) = ffk_gpu_enter(&((const ffk_gpu *)(device))->binding, &visit);                    \
        if (ignores_captures)                                                                      \
            ffk_gpu_ignore_captures(&visit);                                                       \
        if ((error) == cudaSuccess)                                                                \
            (error) = (call);                                                                      \
        ffk_gpu_leave(&visit);                                                                     \
    } while (0)

/* ---- Steps ----------------------------------------------------------------------------------- */

static ffk_status run_matmul(ffk_gpu *gpu, const ffk_launch *launch, const ffk_matmul_step *step) {
    const ffk_projection *product = &step->projection;
    if (step->config.chunk > 0)
        return ffk_gpu_run_staged(gpu, launch, step);
    switch (step->config.kernel) {
    case FFK_KERNEL_STREAMING:
        return ffk_gpu_check(ffk_launch_streaming(launch, step), "to launch the streaming kernel");
    case FFK_KERNEL_TILED:
        return ffk_gpu_check(ffk_launch_tiled(launch, step), "to launch the tiled kernel");
    case FFK_KERNEL_PACKED_STREAMING:
        return ffk_gpu_check(ffk_launch_packed_streaming(launch, step),
                             "to launch the packed streaming kernel");
    case FFK_KERNEL_PACKED_TILED:
        return ffk_gpu_check(ffk_launch_packed_tiled(launch, step),
                             "to launch the packed tiled kernel");
    case FFK_KERNEL_PIPELINED:
        return ffk_gpu_check(ffk_launch_pipelined(launch, step), "to launch the pipelined kernel");
    case FFK_KERNEL_GENERIC:
        return ffk_gpu_check(ffk_launch_generic(launch, step), "to launch the generic kernel");
    case FFK_KERNEL_CUBLASLT:
        return ffk_cublaslt_matmul(&gpu->cublaslt, launch->stream, &product->input.x,
                                   &product->weights[FFK_UP], &product->epilogue.y, step);
    case FFK_KERNEL_CPU:
    case FFK_KERNEL_COUNT:
        break;
    }
    return ffk_fail(FFK_ERROR_UNSUPPORTED, "a GPU has no kernel %d", (int)step->config.kernel);
}

static ffk_status run_step(ffk_gpu *gpu, const ffk_launch *launch, const ffk_step *step) {
    switch (step->kind) {
    case FFK_STEP_PREPARE:
        return ffk_gpu_check(ffk_launch_prepare(launch, &step->prepare),
                             "to launch the prepare kernel");
    case FFK_STEP_DECODE:
        return ffk_gpu_check(ffk_launch_decode(launch, &step->decode),
                             "to launch the decode kernel");
    case FFK_STEP_ACTIVATE:
        return ffk_gpu_check(ffk_launch_activate(launch, &step->activate),
                             "to launch the activate kernel");
    case FFK_STEP_INT8_GEMV:
        return ffk_gpu_check(ffk_launch_int8_gemv(launch, &step->int8_gemv),
                             "to launch the int8 GEMV");
    case FFK_STEP_ROUTE:
        return ffk_gpu_check(ffk_launch_route(launch, &step->route), "to launch the route kernel");
    case FFK_STEP_SORT:
        return ffk_gpu_check(ffk_launch_sort(launch, &step->sort), "to launch the sort kernel");
    case FFK_STEP_COMBINE:
        return ffk_gpu_check(ffk_launch_combine(launch, &step->combine),
                             "to launch the combine kernel");
    case FFK_STEP_MOVE:
        return ffk_gpu_check(ffk_launch_move(launch, &step->move), "to launch the move kernel");
    case FFK_STEP_PACK:
        return ffk_gpu_check(ffk_launch_pack(launch, &step->pack), "to launch the pack kernel");
    case FFK_STEP_REORDER:
        return ffk_gpu_check(ffk_launch_reorder(launch, &step->reorder),
                             "to launch the reorder kernel");
    case FFK_STEP_PERMUTE:
        return ffk_gpu_check(ffk_launch_permute(launch, &step->permute),
                             "to launch the permute kernel");
    case FFK_STEP_MATMUL:
        break;
    }
    return run_matmul(gpu, launch, &step->matmul);
}

static ffk_status run(void *device, void *queue, const ffk_step *steps, int count) {
    ffk_gpu *gpu = device;
    ffk_launch launch = gpu->launch;
    launch.stream = queue;
    ffk_gpu_visit visit;
    ffk_status status = ffk_gpu_check(ffk_gpu_enter(&gpu->binding, &visit), "to select the device");
    for (int i = 0; i < count && status == FFK_OK; i++)
        status = run_step(gpu, &launch, &steps[i]);
    ffk_gpu_leave(&visit);
    return status;
}

static ffk_status run_bundled(void *device, void *queue, void *bundle, const ffk_step *steps,
                              int count) {
    ffk_gpu *gpu = device;
    ffk_kernel_call calls[FFK_MAX_BUNDLED_STEPS];
    ffk_launch launch = gpu->launch;
    launch.stream = queue;
    bool launched = false;
    ffk_gpu_visit visit;
    ffk_status status = ffk_gpu_check(ffk_gpu_enter(&gpu->binding, &visit), "to select the device");
    for (int i = 0; i < count && status == FFK_OK; i++) {
        launch.record = &calls[i];
        status = run_step(gpu, &launch, &steps[i]);
    }
    if (status == FFK_OK)
        status = ffk_gpu_check(ffk_bundle_try(bundle, &visit, &launch, calls, count, &launched),
                               "to launch a graph of the call");
    ffk_gpu_leave(&visit);
    return status == FFK_OK && !launched ? run(device, queue, steps, count) : status;
}

static void bundle_clear(void *device, void *bundle) {
    ffk_gpu_visit visit;
    (void)ffk_gpu_enter(&((const ffk_gpu *)device)->binding, &visit);
    ffk_gpu_ignore_captures(&visit);
    ffk_bundle_clear(bundle);
    ffk_gpu_leave(&visit);
}

static bool open_cublaslt(void *device) {
    ffk_gpu *gpu = device;
    return ffk_cublaslt_open(&gpu->cublaslt, &gpu->binding);
}

/* Asks the library that the open handle came from. */
static int64_t cublaslt_version(void *device) {
    const ffk_gpu *gpu = device;
    void *symbol = NULL;
    size_t (*get_version)(void) = NULL;
    Dl_info found;
    memcpy((void *)&symbol, (const void *)&gpu->cublaslt.Create, sizeof symbol);
    void *library =
        dladdr(symbol, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (library) {
        symbol = dlsym(library, "cublasLtGetVersion");
        memcpy((void *)&get_version, (const void *)&symbol, sizeof symbol);
        (void)dlclose(library);
    }
    return get_version ? (int64_t)get_version() : CUBLAS_VERSION;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

static cudaError_t copy_rows(cudaStream_t stream, char *to, size_t to_pitch, const char *from,
                             size_t from_pitch, size_t bytes, size_t rows) {
    if (rows == 1 || (to_pitch == bytes && from_pitch == bytes))
        return cudaMemcpyAsync(to, from, bytes * rows, cudaMemcpyDefault, stream);
    if (to_pitch <= INT_MAX && from_pitch <= INT_MAX) /* CUDA's limit on a pitch. */
        return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, bytes, rows, cudaMemcpyDefault,
                                 stream);
    cudaError_t error = cudaSuccess;
    for (size_t row = 0; row < rows && error == cudaSuccess; row++)
        error = cudaMemcpyAsync(to + row * to_pitch, from + row * from_pitch, bytes,
                                cudaMemcpyDefault, stream);
    return error;
}

static ffk_status copy(void *device, void *queue, void *to, size_t to_pitch, const void *from,
                       size_t from_pitch, size_t bytes, size_t rows) {
    cudaError_t error;
    ON_DEVICE(device, error, copy_rows(queue, to, to_pitch, from, from_pitch, bytes, rows));
    return ffk_gpu_check(error, "to copy");
}

static cudaError_t take_memory(const ffk_gpu *gpu, ffk_memory memory, size_t bytes,
                               void **pointer) {
    if (memory == FFK_MEMORY_PINNED)
        return cudaHostAlloc(pointer, bytes, cudaHostAllocPortable);
    if (!gpu->pool)
        return cudaMalloc(pointer, bytes);
    const cudaError_t error = cudaMallocFromPoolAsync(pointer, bytes, gpu->pool, gpu->pool_stream);
    return error == cudaSuccess ? cudaStreamSynchronize(gpu->pool_stream) : error;
}

static cudaError_t return_memory(const ffk_gpu *gpu, ffk_memory memory, void *pointer) {
    if (memory == FFK_MEMORY_PINNED)
        return cudaFreeHost(pointer);
    if (!gpu->pool)
        return cudaFree(pointer);
    /* The pool hands memory back to the driver, for other allocators to use, when a wait ends. */
    const cudaError_t error = cudaFreeAsync(pointer, gpu->pool_stream);
    return error == cudaSuccess ? cudaStreamSynchronize(gpu->pool_stream) : error;
}

static ffk_status allocate(void *device, ffk_memory memory, size_t bytes, void **pointer) {
    cudaError_t error;
    ON_DEVICE_DESPITE_CAPTURES(device, error, take_memory(device, memory, bytes, pointer));
    if (error != cudaErrorMemoryAllocation)
        return ffk_gpu_check(error, "to allocate");
    (void)cudaGetLastError();
    return ffk_fail(FFK_ERROR_OUT_OF_MEMORY, "out of %s memory: cannot allocate %zu bytes",
                    memory == FFK_MEMORY_PINNED ? "pinned" : "device", bytes);
}

static void release(void *device, ffk_memory memory, void *pointer) {
    cudaError_t error;
    ON_DEVICE_DESPITE_CAPTURES(device, error, return_memory(device, memory, pointer));
}

/* ---- Streams and events ---------------------------------------------------------------------- */

static ffk_status queue_create(void *device, void **queue) {
    cudaError_t error;
    cudaStream_t stream = NULL;
    ON_DEVICE(device, error, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    *queue = stream;
    return ffk_gpu_check(error, "to create a stream");
}

static void queue_destroy(void *device, void *queue) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaStreamDestroy(queue));
}

static ffk_status queue_synchronize(void *device, void *queue) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaStreamSynchronize(queue));
    return ffk_gpu_check(error, "while waiting for a stream");
}

static ffk_status queue_poll(void *device, void *queue, bool *idle) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaStreamQuery(queue));
    *idle = error == cudaSuccess;
    return error == cudaErrorNotReady ? FFK_OK : ffk_gpu_check(error, "to poll a stream");
}

static ffk_status queue_is_capturing(void *device, void *queue, bool *capturing) {
    cudaError_t error;
    enum cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    ON_DEVICE(device, error, cudaStreamIsCapturing(queue, &status));
    *capturing = status != cudaStreamCaptureStatusNone;
    return ffk_gpu_check(error, "to say whether a stream is being captured");
}

static ffk_status queue_wait_event(void *device, void *queue, void *event) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaStreamWaitEvent(queue, event, 0));
    return ffk_gpu_check(error, "to make a stream wait for an event");
}

static ffk_status queue_call(void *device, void *queue, ffk_host_function *function, void *user) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaLaunchHostFunc(queue, function, user));
    return ffk_gpu_check(error, "to queue a host function");
}

static ffk_status event_create(void *device, void **event) {
    cudaError_t error;
    cudaEvent_t made = NULL;
    ON_DEVICE(device, error, cudaEventCreateWithFlags(&made, cudaEventDisableTiming));
    *event = made;
    return ffk_gpu_check(error, "to create an event");
}

static void event_destroy(void *device, void *event) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaEventDestroy(event));
}

static ffk_status event_record(void *device, void *event, void *queue) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaEventRecord(event, queue));
    return ffk_gpu_check(error, "to record an event");
}

static ffk_status event_poll(void *device, void *event, bool *reached) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaEventQuery(event));
    *reached = error == cudaSuccess;
    return error == cudaErrorNotReady ? FFK_OK : ffk_gpu_check(error, "to poll an event");
}

static ffk_status event_synchronize(void *device, void *event) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaEventSynchronize(event));
    return ffk_gpu_check(error, "while waiting for an event");
}

/* ---- Timing ---------------------------------------------------------------------------------- */

/* With the device current. The caller destroys the marks that are not NULL. */
static ffk_status time_between(cudaEvent_t *marks, cudaStream_t stream,
                               ffk_status (*work)(void *user), void *user, int count, double *us) {
    for (int i = 0; i <= count; i++)
        FFK_TRY(ffk_gpu_check(cudaEventCreate(&marks[i]), "to create an event"));
    for (int i = 0; i <= count; i++) {
        if (i > 0)
            FFK_TRY(work(user));
        FFK_TRY(ffk_gpu_check(cudaEventRecord(marks[i], stream), "to record an event"));
    }
    FFK_TRY(ffk_gpu_check(cudaEventSynchronize(marks[count]), "while timing a plan"));
    for (int i = 0; i < count; i++) {
        float milliseconds = 0;
        FFK_TRY(ffk_gpu_check(cudaEventElapsedTime(&milliseconds, marks[i], marks[i + 1]),
                              "to read a time"));
        us[i] = 1000.0 * milliseconds;
    }
    return FFK_OK;
}

static ffk_status queue_time(void *device, void *queue, ffk_status (*work)(void *user), void *user,
                             int count, double *us) {
    const ffk_gpu *gpu = device;
    cudaEvent_t marks[FFK_MAX_TIMINGS + 1] = {0};
    ffk_gpu_visit visit;
    ffk_status status = ffk_gpu_check(ffk_gpu_enter(&gpu->binding, &visit), "to select the device");
    ffk_gpu_ignore_captures(&visit);
    if (status == FFK_OK)
        status = time_between(marks, queue, work, user, count, us);
    for (int i = 0; i <= count && marks[i]; i++)
        (void)cudaEventDestroy(marks[i]);
    ffk_gpu_leave(&visit);
    return status;
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

/* The relaxed mode forbids nothing to other threads, and lets any thread end the capture. */
static ffk_status graph_begin(void *device, void *queue) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaStreamBeginCapture(queue, cudaStreamCaptureModeRelaxed));
    return ffk_gpu_check(error, queue ? "to begin a capture" : "to capture its default stream");
}

static cudaError_t end_capture(cudaStream_t stream, void **graph) {
    cudaGraph_t captured = NULL;
    cudaError_t error = cudaStreamEndCapture(stream, &captured);
    if (error != cudaSuccess)
        return error;
    if (graph) {
        cudaGraphExec_t executable = NULL;
        error = cudaGraphInstantiateWithFlags(&executable, captured, 0);
        *graph = error == cudaSuccess ? executable : NULL;
    }
    (void)cudaGraphDestroy(captured);
    return error;
}

static ffk_status graph_end(void *device, void *queue, void **graph) {
    cudaError_t error;
    ON_DEVICE(device, error, end_capture(queue, graph));
    if (graph)
        return ffk_gpu_check(error, "to make a graph of the capture");
    if (error != cudaSuccess) /* A ruined capture that nobody wants is no failure. */
        (void)cudaGetLastError();
    return FFK_OK;
}

static ffk_status graph_launch(void *device, void *graph, void *queue) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaGraphLaunch(graph, queue));
    return ffk_gpu_check(error, "to launch a graph");
}

static void graph_destroy(void *device, void *graph) {
    cudaError_t error;
    ON_DEVICE(device, error, cudaGraphExecDestroy(graph));
}

const ffk_backend ffk_gpu_backend = {
    .open = ffk_gpu_open,
    .close = ffk_gpu_close,
    .run = run,
    .copy = copy,
    .allocate = allocate,
    .release = release,
    .bundle_bytes = sizeof(ffk_bundle),
    .run_bundled = run_bundled,
    .bundle_clear = bundle_clear,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .queue_synchronize = queue_synchronize,
    .queue_poll = queue_poll,
    .queue_is_capturing = queue_is_capturing,
    .queue_wait_event = queue_wait_event,
    .queue_call = queue_call,
    .queue_time = queue_time,
    .graph_begin = graph_begin,
    .graph_end = graph_end,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_poll = event_poll,
    .event_synchronize = event_synchronize,
    .open_cublaslt = open_cublaslt,
    .cublaslt_version = cublaslt_version,
};
