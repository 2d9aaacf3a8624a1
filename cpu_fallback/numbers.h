/* Conversions of one value. Each computes every case and then selects, so that loops over them
 * vectorise. Rounding is to nearest even, in the default floating-point environment. */
#ifndef FFK_CPU_FALLBACK_NUMBERS_H
#define FFK_CPU_FALLBACK_NUMBERS_H

#include <ffk/ffk.h>

#include <math.h>
#include <stdint.h>
#include <string.h>

#define FFK_F32_MAGNITUDE UINT32_C(0x7FFFFFFF)
#define FFK_F32_INFINITY UINT32_C(0x7F800000)
#define FFK_F32_NAN UINT32_C(0x7FC00000)

static inline uint32_t ffk_bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ffk_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ffk_from_bf16(uint32_t code) {
    return ffk_float_of(code << 16);
}

static inline float ffk_from_f16(uint32_t code) {
    const uint32_t magnitude = code & 0x7FFFU;
    const uint32_t subnormal = ffk_bits_of((float)(int32_t)magnitude * 0x1p-24F);
    const uint32_t normal = (magnitude << 13) + ((127U - 15U) << 23);
    const uint32_t special = magnitude >= 0x7C00U ? FFK_F32_INFINITY : 0;
    return ffk_float_of((magnitude < 0x400U ? subnormal : normal) | special | (code >> 15 << 31));
}

static inline float ffk_from_e4m3(uint32_t code) {
    const uint32_t magnitude = code & 0x7FU;
    const uint32_t subnormal = ffk_bits_of((float)(int32_t)magnitude * 0x1p-9F);
    const uint32_t normal = (magnitude << 20) + ((127U - 7U) << 23);
    const uint32_t special = magnitude == 0x7FU ? FFK_F32_NAN : 0;
    return ffk_float_of((magnitude < 8U ? subnormal : normal) | special | (code >> 7 << 31));
}

static inline float ffk_from_ue8m0(uint32_t code) {
    if (code == 0) {
        return 0x1p-127F;
    }
    return ffk_float_of(code == 255U ? FFK_F32_NAN : code << 23);
}

static inline uint32_t ffk_shift_rounding(uint32_t bits, int shift) {
    return (bits + (1U << (shift - 1)) - 1U + ((bits >> shift) & 1U)) >> shift;
}

/* The code of a finite, positive f32 in a narrower format, which may be past the largest one. */
static inline uint32_t ffk_narrow(uint32_t magnitude, uint32_t bias, int mantissa_bits) {
    const int dropped = 23 - mantissa_bits;
    const uint32_t least_normal = (128U - bias) << 23;
    /* The last bit of this number is worth one subnormal step, so adding to it rounds. */
    const uint32_t anchor = least_normal + ((uint32_t)dropped << 23);
    const uint32_t subnormal = ffk_bits_of(ffk_float_of(magnitude) + ffk_float_of(anchor)) - anchor;
    const uint32_t normal = ffk_shift_rounding(magnitude - ((127U - bias) << 23), dropped);
    return magnitude < least_normal ? subnormal : normal;
}

static inline uint16_t ffk_to_bf16(float value) {
    const uint32_t bits = ffk_bits_of(value);
    const uint32_t rounded = ffk_shift_rounding(bits, 16);
    return (uint16_t)((bits & FFK_F32_MAGNITUDE) > FFK_F32_INFINITY ? 0x7FC0U : rounded);
}

static inline uint16_t ffk_to_f16(float value) {
    const uint32_t bits = ffk_bits_of(value);
    const uint32_t magnitude = bits & FFK_F32_MAGNITUDE;
    const uint32_t rounded = ffk_narrow(magnitude, 15, 10);
    const uint32_t code = rounded < 0x7C00U ? rounded : 0x7C00U;
    return (uint16_t)((magnitude > FFK_F32_INFINITY ? 0x7E00U : code) | (bits >> 31 << 15));
}

/* Saturates at 448. */
static inline uint8_t ffk_to_e4m3(float value) {
    const uint32_t bits = ffk_bits_of(value);
    const uint32_t magnitude = bits & FFK_F32_MAGNITUDE;
    const uint32_t rounded = ffk_narrow(magnitude, 7, 3);
    const uint32_t code = (rounded < 0x7EU ? rounded : 0x7EU) | (bits >> 31 << 7);
    return (uint8_t)(magnitude > FFK_F32_INFINITY ? 0x7FU : code);
}

/* Saturates, and NaN becomes 0. */
static inline int8_t ffk_to_i8(float value) {
    const float number = isnan(value) ? 0.0F : value;
    const float raised = number < -128.0F ? -128.0F : number;
    const float clamped = raised > 127.0F ? 127.0F : raised;
    const float anchor = 0x1.8p23F; /* Its last bit is worth 1. */
    return (int8_t)((int32_t)ffk_bits_of(clamped + anchor) - (int32_t)ffk_bits_of(anchor));
}

/* Truncates and saturates, and NaN becomes 0. */
static inline int32_t ffk_to_i32(float value) {
    if (fabsf(value) < 0x1p31F) {
        return (int32_t)value;
    }
    if (isnan(value)) {
        return 0;
    }
    return value < 0.0F ? INT32_MIN : INT32_MAX;
}

static inline float ffk_value_at(ffk_type type, const void *values, int64_t index) {
    switch (type) {
    case FFK_TYPE_F16:
        return ffk_from_f16(((const uint16_t *)values)[index]);
    case FFK_TYPE_BF16:
        return ffk_from_bf16(((const uint16_t *)values)[index]);
    case FFK_TYPE_E4M3:
        return ffk_from_e4m3(((const uint8_t *)values)[index]);
    case FFK_TYPE_I8:
        return ((const int8_t *)values)[index];
    case FFK_TYPE_UE8M0:
        return ffk_from_ue8m0(((const uint8_t *)values)[index]);
    default:
        return ((const float *)values)[index];
    }
}

static inline void ffk_set_value_at(ffk_type type, void *values, int64_t index, float value) {
    switch (type) {
    case FFK_TYPE_F16:
        ((uint16_t *)values)[index] = ffk_to_f16(value);
        break;
    case FFK_TYPE_BF16:
        ((uint16_t *)values)[index] = ffk_to_bf16(value);
        break;
    case FFK_TYPE_E4M3:
        ((uint8_t *)values)[index] = ffk_to_e4m3(value);
        break;
    case FFK_TYPE_I8:
        ((int8_t *)values)[index] = ffk_to_i8(value);
        break;
    case FFK_TYPE_I32:
        ((int32_t *)values)[index] = ffk_to_i32(value);
        break;
    default:
        ((float *)values)[index] = value;
    }
}

#endif
