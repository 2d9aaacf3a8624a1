#include "reference/blocks.h"
#include "reference/parallel.h"
#include "reference/reference.h"

#include <string.h>

/* SplitMix64, which can jump to any index. */
static inline uint64_t random_bits(uint64_t seed, int64_t index) {
    uint64_t z = seed * 0xD1342543DE82EF95u + ((uint64_t)index + 1) * 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

double reference_uniform(uint64_t seed, int64_t index) {
    return ((double)(random_bits(seed, index) >> 12) + 0.5) * 0x1p-52;
}

void reference_shuffle(uint64_t seed, int count, int32_t *order) {
    for (int i = 0; i < count; i++) {
        uint64_t place = random_bits(seed, i) % ((uint64_t)i + 1);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}

/* The sum of four uniform values, with mean 0 and deviation 1. It never exceeds 3.47. */
static inline float bell(uint64_t bits) {
    uint64_t sum = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48);
    return (float)((int32_t)sum - 2 * 0xFFFF) * (1.7320508f / 0x10000);
}

typedef struct filling {
    void *data;
    ffk_type type;
    float deviation;
    uint64_t seed;
} filling;

/* The range counts blocks, so that no two threads write one byte. */
static void fill_range(void *user, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const filling job = *(const filling *)user;
    const int64_t each = ffk_type_describe(job.type)->block_values;
    for (int64_t i = begin * each; i < end * each; i++)
        reference_store(job.data, job.type, i, bell(random_bits(job.seed, i)) * job.deviation);
}

/* Random codes, under scales of either sign from 0.5 to 1.5 times the usual. */
static void fill_blocks(void *user, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const filling job = *(const filling *)user;
    int64_t size = ffk_type_describe(job.type)->block_bytes;
    for (int64_t i = begin; i < end; i++) {
        uint8_t *block = (uint8_t *)job.data + i * size;
        uint64_t seed = random_bits(job.seed, i);
        for (int64_t byte = 0; byte < size; byte++)
            block[byte] = (uint8_t)random_bits(seed, byte);
        float factor = 0.5f + (float)(seed >> 48) / 0x10000;
        reference_scale_block(job.type, block, (seed & 1 ? factor : -factor) * job.deviation);
    }
}

void reference_fill(void *data, ffk_type type, int64_t count, float deviation, uint64_t seed) {
    const ffk_type_info *info = ffk_type_describe(type);
    filling job = {data, type, deviation, seed};
    if (reference_require_decoder(type) != FFK_OK) {
        memset(data, REFERENCE_NAN_BYTE, reference_bytes(type, count));
        return;
    }
    reference_parallel(reference_threads_for(count), count / info->block_values,
                       info->is_block ? fill_blocks : fill_range, &job);
}

void reference_fill_scales(float *scales, int64_t count, float mean, uint64_t seed) {
    for (int64_t i = 0; i < count; i++) {
        float scale = mean * (0.5f + (float)(random_bits(seed, i) >> 48) / 0x10000);
        uint32_t bits;
        memcpy(&bits, &scale, sizeof bits);
        bits &= 0xFFFFF000;
        memcpy(&scales[i], &bits, sizeof bits);
    }
}
