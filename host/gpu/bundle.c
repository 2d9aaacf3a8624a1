#include "host/gpu/bundle.h"

#include <string.h>

#if CUDART_VERSION < 13000
#define cudaGraphAddDependencies cudaGraphAddDependencies_v2
#endif

enum {
    /* A graph takes as long to build as it saves in about this many launches. */
    LEAST_STREAK = 8
};

#define CUDA_TRY(call)                                                                             \
    do {                                                                                           \
        const cudaError_t tried = (call);                                                          \
        if (tried != cudaSuccess)                                                                  \
            return tried;                                                                          \
    } while (0)

static bool same_size(dim3 a, dim3 b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

/* Changing any of this in a graph takes as long as plain launches do. */
static bool has_kernels(const ffk_bundle *bundle, const ffk_kernel_call *calls, int count) {
    for (int i = 0; i < count && count == bundle->count; i++) {
        const ffk_kernel_call *own = &bundle->calls[i];
        if (own->function != calls[i].function || !same_size(own->block, calls[i].block) ||
            own->shared_bytes != calls[i].shared_bytes || own->cluster != calls[i].cluster)
            return false;
    }
    return count == bundle->count;
}

/* It only counts streaks, so a collision does no harm. */
static uintptr_t signature_of(const ffk_kernel_call *calls, int count) {
    uintptr_t signature = 0;
    for (const ffk_kernel_call *call = calls; call < calls + count; call++)
        signature = (signature + (uintptr_t)call->function + call->block.x) * 31 +
                    call->shared_bytes + call->cluster;
    return signature;
}

/* `argument` is room for one pointer, which the result leads to. */
static struct cudaKernelNodeParams params_of(ffk_kernel_call *call, void **argument) {
    *argument = call->argument;
    return (struct cudaKernelNodeParams){call->function,     call->grid, call->block,
                                         call->shared_bytes, argument,   NULL};
}

static cudaError_t add_node(ffk_bundle *bundle, bool dependent, ffk_kernel_call *call, int index) {
    cudaGraphNode_t *node = &bundle->nodes[index];
    void *argument = NULL;
    const struct cudaKernelNodeParams params = params_of(call, &argument);
    const cudaLaunchAttributeValue cluster = {.clusterDim = {call->cluster, 1, 1}};
    const cudaGraphEdgeData early = {.from_port = cudaGraphKernelNodePortProgrammatic,
                                     .type = cudaGraphDependencyTypeProgrammatic};
    CUDA_TRY(cudaGraphAddKernelNode(node, bundle->graph, NULL, 0, &params));
    if (call->cluster > 1)
        CUDA_TRY(
            cudaGraphKernelNodeSetAttribute(*node, cudaLaunchAttributeClusterDimension, &cluster));
    return index == 0 ? cudaSuccess
                      : cudaGraphAddDependencies(bundle->graph, node - 1, node,
                                                 dependent ? &early : NULL, 1);
}

static cudaError_t build(ffk_bundle *bundle, bool dependent, ffk_kernel_call *calls, int count) {
    ffk_bundle_clear(bundle);
    CUDA_TRY(cudaGraphCreate(&bundle->graph, 0));
    for (int i = 0; i < count; i++)
        CUDA_TRY(add_node(bundle, dependent, &calls[i], i));
    CUDA_TRY(cudaGraphInstantiateWithFlags(&bundle->executable, bundle->graph, 0));
    memcpy(bundle->calls, calls, (size_t)count * sizeof *calls);
    bundle->count = count;
    return cudaSuccess;
}

static cudaError_t update(ffk_bundle *bundle, ffk_kernel_call *calls) {
    for (int i = 0; i < bundle->count; i++) {
        ffk_kernel_call *own = &bundle->calls[i];
        if (same_size(own->grid, calls[i].grid) &&
            memcmp(own->argument, calls[i].argument, own->argument_bytes) == 0)
            continue;
        void *argument = NULL;
        const struct cudaKernelNodeParams params = params_of(&calls[i], &argument);
        CUDA_TRY(cudaGraphExecKernelNodeSetParams(bundle->executable, bundle->nodes[i], &params));
        *own = calls[i];
    }
    return cudaSuccess;
}

cudaError_t ffk_bundle_try(ffk_bundle *bundle, ffk_gpu_visit *visit, const ffk_launch *launch,
                           ffk_kernel_call *calls, int count, bool *launched) {
    *launched = false;
    if (has_kernels(bundle, calls, count)) {
        CUDA_TRY(update(bundle, calls));
    } else {
        const uintptr_t signature = signature_of(calls, count);
        bundle->streak = signature == bundle->candidate ? bundle->streak + 1 : 1;
        bundle->candidate = signature;
        if (bundle->streak < LEAST_STREAK || bundle->unbuildable)
            return cudaSuccess;
        ffk_gpu_ignore_captures(visit);
        bundle->unbuildable = build(bundle, launch->dependent, calls, count) != cudaSuccess;
        if (bundle->unbuildable) {
            ffk_bundle_clear(bundle);
            (void)cudaGetLastError();
            return cudaSuccess;
        }
    }
    bundle->streak = 0;
    *launched = true;
    return cudaGraphLaunch(bundle->executable, launch->stream);
}

void ffk_bundle_clear(ffk_bundle *bundle) {
    if (bundle->executable)
        (void)cudaGraphExecDestroy(bundle->executable);
    if (bundle->graph)
        (void)cudaGraphDestroy(bundle->graph);
    bundle->executable = NULL;
    bundle->graph = NULL;
    bundle->count = bundle->streak = 0;
}
