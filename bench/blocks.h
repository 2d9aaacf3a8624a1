/* ggml's block formats, written apart from the library's decoders so that they can check them. */
#ifndef FFK_BENCH_BLOCKS_H
#define FFK_BENCH_BLOCKS_H

#include <ffk/ffk.h>

enum {
    BENCH_MAX_BLOCK_VALUES = 256
};

static inline bool bench_in_blocks(ffk_type type) {
    return ffk_type_describe(type)->block_values > 1;
}

/* All the values of one block, exactly. */
void bench_decode_block(ffk_type type, const uint8_t *block, double *values);

/* Gives a block of random bytes a mean near 0 and about this deviation, which may be negative. */
void bench_scale_block(ffk_type type, uint8_t *block, float deviation);

#endif
