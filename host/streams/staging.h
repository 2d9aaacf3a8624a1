/* Brings the views that a GPU's caller has in host memory to the device, and y back. Every block of
 * a matmul reads all of x, which across the bus would take longer than the product. */
#ifndef FFK_HOST_STREAMS_STAGING_H
#define FFK_HOST_STREAMS_STAGING_H

#include "host/api/args.h"
#include "host/streams/stream.h"

/* One view on its way, or the scales of x. */
typedef struct ffk_passage {
    void *host, *bounce, *device;
    int64_t host_pitch, pitch, bytes, rows; /* `pitch` is that of both copies. */
    bool by_kernel;                         /* Otherwise a DMA transfer takes it. */
    bool bounced;                           /* It passes through the stream's pinned memory. */
    bool direct;                            /* The last kernel writes it to pinned memory. */
} ffk_passage;

typedef struct ffk_staging {
    int input_count;
    bool has_output, waits, watched;
    ffk_passage inputs[FFK_MAX_MOVES], output;
    ffk_type output_type;
    int64_t device_bytes, bounce_bytes;
} ffk_staging;

/* Finds room for the copies and points the request's batch to them. It queues nothing. */
ffk_status ffk_staging_open(ffk_stream *stream, ffk_request *request, ffk_staging *staging);

/* Starts the inputs on their way. `plan` is the first chunk's, which gets the step that ends it. */
ffk_status ffk_staging_send(const ffk_stream *stream, ffk_staging *staging, ffk_plan *plan);

/* Gives the last chunk's plan the step that brings a small y back, if it needs one. */
void ffk_staging_add_return(const ffk_staging *staging, ffk_plan *plan);

/* Brings y back if `status`, that of the run so far, is FFK_OK. With pageable views it waits. */
ffk_status ffk_staging_close(ffk_stream *stream, const ffk_staging *staging, ffk_status status);

/* Gives the batch the layout that opening would outside a capture, without any data. */
void ffk_staging_pretend(ffk_request *request);

#endif
