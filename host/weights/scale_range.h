/* The packed kernels take u4 and u8 only with scales below 2^24, and give NaN for a larger one. */
#ifndef FFK_HOST_WEIGHTS_SCALE_RANGE_H
#define FFK_HOST_WEIGHTS_SCALE_RANGE_H

#include "host/plan/parts.h"
#include "host/streams/stream.h"

/* Refuses a layer on a GPU that has such a scale. `copy` is as ffk_lay_out_copy() made it, and
 * filled. This waits for the stream. */
ffk_status ffk_check_scale_range(ffk_stream *stream, const ffk_layer *copy);

#endif
