#include "values.h"

#include "blocks.h"
#include "parallel.h"

#include <math.h>
#include <string.h>

/* A float of fewer than 32 bits. Codes above `largest` are NaN, and rounding stops at it. */
typedef struct small_float {
    int mantissa_bits, bias;
    uint32_t sign, largest;
    bool has_infinity;
} small_float;

static const small_float f16 = {10, 15, 0x8000, 0x7C00, true};
static const small_float bf16 = {7, 127, 0x8000, 0x7F80, true};
static const small_float e4m3 = {3, 7, 0x80, 0x7E, false};

/* Weights are read at any address, because a file need not align its tensors. */
static inline uint32_t load_bits(const void *data, int64_t index, size_t bytes) {
    uint32_t bits = 0;
    memcpy(&bits, (const char *)data + (size_t)index * bytes, bytes);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* What separates a normal code from the leading bits of the same number in f32. */
static inline uint32_t bias_gap(small_float format) {
    return (uint32_t)(127 - format.bias) << format.mantissa_bits;
}

static inline double decode(small_float format, uint32_t code) {
    uint32_t magnitude = code & (format.sign - 1);
    double value = float_from_bits((magnitude + bias_gap(format)) << (23 - format.mantissa_bits));
    if (magnitude >> format.mantissa_bits == 0)
        value = magnitude * ldexp(1, 1 - format.bias - format.mantissa_bits);
    if (magnitude == format.largest && format.has_infinity)
        value = INFINITY;
    if (magnitude > format.largest)
        value = NAN;
    /* Signs are random, so a branch on them would cost more than all the rest. */
    return value * (1 - 2 * (int)(code / format.sign));
}

static inline uint32_t encode(small_float format, float value) {
    uint32_t bits = load_bits(&value, 0, sizeof value), magnitude = bits & 0x7FFFFFFF;
    int dropped = 23 - format.mantissa_bits;
    uint32_t to_even = (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    uint32_t code = ((magnitude + to_even) >> dropped) - bias_gap(format);
    if (fabsf(value) < ldexp(1, 1 - format.bias))
        code = (uint32_t)lrint(fabsf(value) * ldexp(1, format.bias - 1 + format.mantissa_bits));
    return (code < format.largest ? code : format.largest) | (bits >> 31) * format.sign;
}

static inline double load(const void *data, ffk_type type, int64_t index) {
    switch (type) {
    case FFK_TYPE_F32:
        return float_from_bits(load_bits(data, index, 4));
    case FFK_TYPE_F16:
        return decode(f16, load_bits(data, index, 2));
    case FFK_TYPE_BF16:
        return float_from_bits(load_bits(data, index, 2) << 16);
    case FFK_TYPE_E4M3:
        return decode(e4m3, load_bits(data, index, 1));
    case FFK_TYPE_I8:
        return (int8_t)load_bits(data, index, 1);
    case FFK_TYPE_I32:
        return (int32_t)load_bits(data, index, 4);
    case FFK_TYPE_UE8M0: {
        int exponent = (int)load_bits(data, index, 1);
        return exponent == 255 ? NAN : ldexp(1, exponent - 127);
    }
    default:
        return NAN;
    }
}

static inline void store(void *data, ffk_type type, int64_t index, float value) {
    switch (type) {
    case FFK_TYPE_F32:
        ((float *)data)[index] = value;
        break;
    case FFK_TYPE_F16:
        ((uint16_t *)data)[index] = (uint16_t)encode(f16, value);
        break;
    case FFK_TYPE_BF16:
        ((uint16_t *)data)[index] = (uint16_t)encode(bf16, value);
        break;
    case FFK_TYPE_E4M3:
        ((uint8_t *)data)[index] = (uint8_t)encode(e4m3, value);
        break;
    case FFK_TYPE_I8:
        ((int8_t *)data)[index] = (int8_t)lrintf(value < -127 ? -127 : value > 127 ? 127 : value);
        break;
    default:
        break;
    }
}

double ffk_bench_value(const void *data, ffk_type type, int64_t index) {
    if (!bench_in_blocks(type))
        return load(data, type, index);
    int64_t count = ffk_type_describe(type)->block_values;
    double values[BENCH_MAX_BLOCK_VALUES];
    bench_decode_block(type, (const uint8_t *)data + bench_bytes(type, index), values);
    return values[index % count];
}

void bench_read_values(const void *data, ffk_type type, int64_t first, int64_t stride,
                       int64_t count, double *values) {
    if (bench_in_blocks(type)) {
        for (int64_t i = 0; i < count; i += ffk_type_describe(type)->block_values)
            bench_decode_block(type, (const uint8_t *)data + bench_bytes(type, first + i),
                               values + i);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = load(data, type, first + i * stride);
}

void bench_store(void *data, ffk_type type, int64_t index, float value) {
    store(data, type, index, value);
}

void bench_store_f16(void *address, float value) {
    uint16_t code = (uint16_t)encode(f16, value);
    memcpy(address, &code, sizeof code);
}

double bench_round(ffk_type type, float value) {
    switch (type) {
    case FFK_TYPE_F16:
        return decode(f16, encode(f16, value));
    case FFK_TYPE_BF16:
        return decode(bf16, encode(bf16, value));
    case FFK_TYPE_I32:
        return fmin(fmax(truncf(value), INT32_MIN), INT32_MAX);
    default:
        return value;
    }
}

/* SplitMix64, which can jump to any index. */
static inline uint64_t random_bits(uint64_t seed, int64_t index) {
    uint64_t z = seed * 0xD1342543DE82EF95u + ((uint64_t)index + 1) * 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

double bench_uniform(uint64_t seed, int64_t index) {
    return ((double)(random_bits(seed, index) >> 12) + 0.5) * 0x1p-52;
}

void bench_shuffle(uint64_t seed, int count, int32_t *order) {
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

static void fill_range(void *user, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const filling job = *(const filling *)user;
    for (int64_t i = begin; i < end; i++)
        store(job.data, job.type, i, bell(random_bits(job.seed, i)) * job.deviation);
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
        bench_scale_block(job.type, block, (seed & 1 ? factor : -factor) * job.deviation);
    }
}

void ffk_bench_fill(void *data, ffk_type type, int64_t count, float deviation, uint64_t seed) {
    filling job = {data, type, deviation, seed};
    bench_parallel(bench_threads_for(count), count / ffk_type_describe(type)->block_values,
                   bench_in_blocks(type) ? fill_blocks : fill_range, &job);
}

void bench_fill_scales(float *scales, int64_t count, float mean, uint64_t seed) {
    for (int64_t i = 0; i < count; i++) {
        float scale = mean * (0.5f + (float)(random_bits(seed, i) >> 48) / 0x10000);
        scales[i] = float_from_bits(load_bits(&scale, 0, sizeof scale) & 0xFFFFF000);
    }
}
