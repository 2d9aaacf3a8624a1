/* The block formats, written apart from the library's decoders so that they can check them. */
#ifndef FFK_REFERENCE_BLOCKS_H
#define FFK_REFERENCE_BLOCKS_H

#include <ffk/ffk.h>

enum {
    REFERENCE_MAX_BLOCK_VALUES = 256
};

/* The functions below take only the types for which this is true. */
bool reference_has_block_decoder(ffk_type type);

/* All the values of one block, exactly. */
void reference_decode_block(ffk_type type, const uint8_t *block, double *values);

/* Gives a block of random bytes a mean near 0 and about this deviation, which may be negative. */
void reference_scale_block(ffk_type type, uint8_t *block, float deviation);

#endif
