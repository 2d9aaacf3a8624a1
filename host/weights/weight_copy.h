/* Copies everything that a layer points to into one block of device memory. */
#ifndef FFK_HOST_WEIGHTS_WEIGHT_COPY_H
#define FFK_HOST_WEIGHTS_WEIGHT_COPY_H

#include "host/streams/stream.h"
#include "host/weights/blueprint.h"

/* Allocates `block`, fills it and waits for the stream. After a failure nothing stays allocated. */
ffk_status ffk_copy_layer(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_layer *layer,
                          ffk_block *block);

/* Gives the scattered banks of a borrowed layer their tables. `blocks` gets them in host memory
 * and, on a GPU, in device memory too, in which case it waits for the stream. Release both even
 * after a failure. The first holds a table for every matrix, by projection and side. */
ffk_status ffk_make_tables(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_layer *layer,
                           ffk_block blocks[2]);

#endif
