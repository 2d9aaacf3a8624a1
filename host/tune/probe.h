/* A call in the layout of the caller's, on seeded data of the tuner's own. Its tokens repeat, so
 * the right answer for a few is the right answer for all; but not with experts, which they choose
 * at random. */
#ifndef FFK_HOST_TUNE_PROBE_H
#define FFK_HOST_TUNE_PROBE_H

#include "host/plan/plan.h"
#include "host/streams/stream.h"

typedef struct ffk_probe {
    const ffk_stream *stream;
    ffk_call call;
    int call_count;
    ffk_block x, x_scales, residual, y, ids, weights;
    ffk_block staging, expected; /* On the host. */
} ffk_probe;

/* Destroy it even after a failure, once the stream's work has ended. */
ffk_status ffk_probe_create(const ffk_stream *stream, const ffk_call *like, const ffk_layer *layer,
                            int call_count, ffk_probe *probe);
void ffk_probe_destroy(const ffk_probe *probe);

/* Call `index` of a chain. They differ only in their experts, and the last is the probe's own. */
ffk_call ffk_probe_call(const ffk_probe *probe, int index);

/* The tokens that differ. */
ffk_call ffk_probe_head(const ffk_probe *probe);

/* Keeps what a run of the head has written as the right answer. */
ffk_status ffk_probe_expect(const ffk_probe *probe);

/* Fills y and the workspace with NaN, so that no run passes on what an earlier one wrote. */
ffk_status ffk_probe_spoil(const ffk_probe *probe, void *workspace, size_t bytes);

/* Compares rows from all over y with the right answer. The tolerance is on a row's L2 error over
 * the typical row's norm; 0 asks for the same bits. */
ffk_status ffk_probe_check(const ffk_probe *probe, double tolerance, bool *right);

#endif
