/* Times work by replaying a CUDA graph of it, which leaves the host's launch costs out. */
#include "bench/harness/gpu/gpu.h"

#include "bench/harness/gpu/runtime.h"

#include <math.h>

enum {
    MAX_CALLS = 1024 /* Bounds the time that capturing and instantiating take. */
};

typedef struct replay {
    const bench_rig *rig;
    const bench_work *work;
    bool spaced;
    int calls;
    cudaGraphExec_t graph;
    int event_count;
    cudaEvent_t events[BENCH_MAX_REPEATS + 1];
} replay;

static ffk_status queue_calls(const replay *self) {
    for (int call = 0; call < self->calls; call++) {
        BENCH_TRY(self->work->call(self->work->self, call % self->work->copies));
        if (self->spaced)
            BENCH_TRY(bench_gpu_spacer(self->rig));
    }
    return FFK_OK;
}

static void drop_graph(replay *self) {
    if (self->graph)
        (void)cudaGraphExecDestroy(self->graph);
    self->graph = NULL;
}

static ffk_status capture(replay *self, int rotations) {
    cudaStream_t stream = bench_native_stream(self->rig);
    drop_graph(self);
    self->calls = rotations * self->work->copies;
    BENCH_CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed);
    ffk_status status = queue_calls(self);
    /* The capture ends even after a failure, which would otherwise spoil every later trial. */
    cudaGraph_t graph = NULL;
    cudaError_t error = cudaStreamEndCapture(stream, &graph);
    if (status == FFK_OK && error == cudaSuccess)
        error = cudaGraphInstantiate(&self->graph, graph, 0);
    if (graph)
        (void)cudaGraphDestroy(graph);
    if (status == FFK_OK)
        return bench_cuda_status(error, "making a graph");
    (void)cudaGetLastError();
    return status;
}

/* The replays are queued without a wait, behind one that is not timed. That one uploads the graph,
 * and keeps the device busy while the host gets ahead of it. */
static ffk_status time_replays(replay *self, double *samples, int count) {
    cudaStream_t stream = bench_native_stream(self->rig);
    for (; self->event_count <= count; self->event_count++)
        BENCH_CUDA(cudaEventCreate, &self->events[self->event_count]);
    for (int i = 0; i <= count; i++) {
        BENCH_CUDA(cudaGraphLaunch, self->graph, stream);
        BENCH_CUDA(cudaEventRecord, self->events[i], stream);
    }
    BENCH_CUDA(cudaStreamSynchronize, stream);
    for (int i = 0; i < count; i++) {
        float ms;
        BENCH_CUDA(cudaEventElapsedTime, &ms, self->events[i], self->events[i + 1]);
        samples[i] = 1e3 * ms / self->calls;
    }
    return FFK_OK;
}

static ffk_status run(replay *self, double least_us, double *samples, int count) {
    BENCH_TRY(capture(self, 1));
    if (least_us > 0) {
        BENCH_TRY(time_replays(self, samples, 1));
        int most = MAX_CALLS / self->calls;
        int rotations = (int)fmin(ceil(least_us / (samples[0] * self->calls)), most);
        if (rotations > 1)
            BENCH_TRY(capture(self, rotations));
    }
    return time_replays(self, samples, count);
}

ffk_status bench_gpu_replay(const bench_rig *rig, const bench_work *work, bool spaced,
                            double least_us, double *samples, int count) {
    replay self = {.rig = rig, .work = work, .spaced = spaced};
    ffk_status status = run(&self, least_us, samples, count);
    drop_graph(&self);
    while (self.event_count > 0)
        (void)cudaEventDestroy(self.events[--self.event_count]);
    return status;
}
