/* Single values. The conversions are written apart from the library's, so that they can check them.
 */
#include "reference/blocks.h"
#include "reference/reference.h"

#include <math.h>
#include <stdio.h>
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
static const small_float e2m1 = {1, 1, 0x8, 0x7, false};

/* Weights are read at any address, because a file need not align its tensors. */
static inline uint32_t load_bits(const void *data, int64_t index, size_t bytes) {
    uint32_t bits = 0;
    memcpy(&bits, (const char *)data + (size_t)index * bytes, bytes);
    return bits;
}

static inline uint32_t load_nibble(const void *data, int64_t index) {
    return load_bits(data, index / 2, 1) >> index % 2 * 4 & 15;
}

static void store_nibble(void *data, int64_t index, uint32_t code) {
    uint8_t *byte = (uint8_t *)data + index / 2;
    *byte = (uint8_t)(index % 2 ? (*byte & 0x0FU) | code << 4 : (*byte & 0xF0U) | code);
}

/* The code of an unsigned integer whose zero point is `middle`. */
static uint32_t encode_around(float value, float middle) {
    return (uint32_t)(lrintf(fminf(fmaxf(value, -middle), middle - 1)) + (long)middle);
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
    case FFK_TYPE_U4:
        return (int)load_nibble(data, index) - 8;
    case FFK_TYPE_U8:
        return (int)load_bits(data, index, 1) - 128;
    case FFK_TYPE_E2M1:
        return decode(e2m1, load_nibble(data, index));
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

ffk_status reference_require_decoder(ffk_type type) {
    static const uint64_t zero = 0;
    const ffk_type_info *info = ffk_type_describe(type);
    if (info && (info->is_block ? reference_has_block_decoder(type) : !isnan(load(&zero, type, 0))))
        return FFK_OK;
    char message[96];
    snprintf(message, sizeof message, "the float64 reference has no decoder for %s",
             info ? info->name : "an unknown type");
    return ffk_set_last_error(FFK_ERROR_UNSUPPORTED, message);
}

double reference_value(const void *data, ffk_type type, int64_t index) {
    if (!reference_has_block_decoder(type))
        return load(data, type, index);
    double values[REFERENCE_MAX_BLOCK_VALUES];
    reference_decode_block(type, (const uint8_t *)data + reference_bytes(type, index), values);
    return values[index % ffk_type_describe(type)->block_values];
}

void reference_read_values(const void *data, ffk_type type, int64_t first, int64_t stride,
                           int64_t count, double *values) {
    if (!reference_has_block_decoder(type)) {
        for (int64_t i = 0; i < count; i++)
            values[i] = load(data, type, first + i * stride);
        return;
    }
    const ffk_type_info *info = ffk_type_describe(type);
    const uint8_t *block = (const uint8_t *)data + reference_bytes(type, first);
    for (int64_t i = 0; i < count; i += info->block_values, block += info->block_bytes)
        reference_decode_block(type, block, values + i);
}

void reference_store(void *data, ffk_type type, int64_t index, float value) {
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
    case FFK_TYPE_U4:
        store_nibble(data, index, encode_around(value, 8));
        break;
    case FFK_TYPE_U8:
        ((uint8_t *)data)[index] = (uint8_t)encode_around(value, 128);
        break;
    case FFK_TYPE_E2M1:
        store_nibble(data, index, encode(e2m1, value));
        break;
    default:
        break;
    }
}

double reference_round(ffk_type type, float value) {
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
