/* Submits a few kernels at once. On an H100's host three launches take 11 microseconds, and giving
 * the kernels of a graph new arguments and launching it 3 to 7.
 *
 * The graph is built node by node: a capture would make other threads' waits for the device fail.
 */
#ifndef FFK_HOST_GPU_BUNDLE_H
#define FFK_HOST_GPU_BUNDLE_H

#include "core/backend.h"
#include "cuda/launch.h"
#include "host/gpu/binding.h"

/* All zeros is a bundle without a graph. */
typedef struct ffk_bundle {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t nodes[FFK_MAX_BUNDLED_STEPS];
    int count;
    ffk_kernel_call calls[FFK_MAX_BUNDLED_STEPS]; /* As the executable has them. */
    /* The kernels that came last, if the graph lacks them, and how often in a row. */
    uintptr_t candidate;
    int streak;
    bool unbuildable; /* On a full card, say, or an old driver. Plain launches still serve. */
} ffk_bundle;

/* Launches the calls if the graph has their kernels, or once they have come often enough to be
 * worth a new one. Its last launch must have ended, or be about to. */
cudaError_t ffk_bundle_try(ffk_bundle *bundle, ffk_gpu_visit *visit, const ffk_launch *launch,
                           ffk_kernel_call *calls, int count, bool *launched);

void ffk_bundle_clear(ffk_bundle *bundle);

#endif
