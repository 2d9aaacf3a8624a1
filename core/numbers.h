/* Conversions of one value on the host. Each computes every case and then selects, so that loops
 * over them vectorise. Rounding is to nearest even, in the default floating-point environment. */
#ifndef FFK_CORE_NUMBERS_H
#define FFK_CORE_NUMBERS_H

#include "core/formats.h"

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

/* ---- Arrays of any type ---------------------------------------------------------------------- */

/* Marks what validation has ruled out. The undefined-behaviour sanitizer reports it if reached. */
#if defined(__GNUC__)
#define FFK_UNREACHABLE() __builtin_unreachable()
#else
#define FFK_UNREACHABLE() ((void)0)
#endif

/* Defines ffk_load_NAME() and ffk_store_NAME(). The functions below name those of every format
 * without blocks, so one that lacks them does not compile. */
#define FFK_ACCESSORS(name, stored, decode, encode)                                                \
    static inline float ffk_load_##name(const void *values, int64_t index) {                       \
        return decode(((const stored *)values)[index]);                                            \
    }                                                                                              \
    static inline void ffk_store_##name(void *values, int64_t index, float value) {                \
        ((stored *)values)[index] = encode(value); /* NOLINT(bugprone-macro-parentheses) */        \
    }
FFK_ACCESSORS(f32, float, (float), (float))
FFK_ACCESSORS(f16, uint16_t, ffk_from_f16, ffk_to_f16)
FFK_ACCESSORS(bf16, uint16_t, ffk_from_bf16, ffk_to_bf16)
FFK_ACCESSORS(e4m3, uint8_t, ffk_from_e4m3, ffk_to_e4m3)
FFK_ACCESSORS(i8, int8_t, (float), ffk_to_i8)
FFK_ACCESSORS(i32, int32_t, (float), ffk_to_i32)
#undef FFK_ACCESSORS

/* The types that values are read from and written to. Sums may be int32. */
#define FFK_VALUE_FORMATS(X) FFK_FLOAT_FORMATS(X) FFK_SCALED_FORMATS(X) X(I32, i32, 1, 4, 4)

/* The same types, and ue8m0 for scales. */
static inline float ffk_value_at(ffk_type type, const void *values, int64_t index) {
#define FFK_LOAD(ID, name, ...)                                                                    \
    case FFK_TYPE_##ID:                                                                            \
        return ffk_load_##name(values, index);
    switch (type) {
        FFK_VALUE_FORMATS(FFK_LOAD)
    case FFK_TYPE_UE8M0:
        return ffk_from_ue8m0(((const uint8_t *)values)[index]);
    default:
        FFK_UNREACHABLE();
        return NAN;
    }
#undef FFK_LOAD
}

static inline void ffk_set_value_at(ffk_type type, void *values, int64_t index, float value) {
#define FFK_STORE(ID, name, ...)                                                                   \
    case FFK_TYPE_##ID:                                                                            \
        ffk_store_##name(values, index, value);                                                    \
        break;
    switch (type) {
        FFK_VALUE_FORMATS(FFK_STORE)
    default:
        FFK_UNREACHABLE();
    }
#undef FFK_STORE
}

#endif
