/* Single values in host memory. The conversions are written apart from the library's, so that they
 * can check them. */
#ifndef FFK_BENCH_VALUES_H
#define FFK_BENCH_VALUES_H

#include "bench.h"

enum {
    BENCH_NAN_BYTE = 0xFF /* Memory that is full of it holds NaN in every float type. */
};

/* What `value` becomes when it is stored as a float type or as int32, which truncates. */
double bench_round(ffk_type type, float value);

/* Reads `count` values, `stride` apart, starting at index `first`. A block format is read in whole
 * blocks, with a stride of 1. */
void bench_read_values(const void *data, ffk_type type, int64_t first, int64_t stride,
                       int64_t count, double *values);

/* Rounds to nearest. The type is not a block format. */
void bench_store(void *data, ffk_type type, int64_t index, float value);
void bench_store_f16(void *address, float value);

/* Between 0 and 1, and neither. It depends only on the seed and the index. */
double bench_uniform(uint64_t seed, int64_t index);

/* Writes the numbers from 0 to count - 1 in a random order. */
void bench_shuffle(uint64_t seed, int count, int32_t *order);

/* Scales from 0.5 to 1.5 times `mean`, short enough that their product with 8 bits is exact. */
void bench_fill_scales(float *scales, int64_t count, float mean, uint64_t seed);

static inline size_t bench_bytes(ffk_type type, int64_t count) {
    const ffk_type_info *info = ffk_type_describe(type);
    return (size_t)(count / info->block_values * info->block_bytes);
}

static inline int64_t bench_round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
