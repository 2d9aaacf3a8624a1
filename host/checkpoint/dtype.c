#include "host/checkpoint/dtype.h"

#include <math.h>
#include <string.h>

static const ffk_dtype dtypes[] = {
    {"BF16", 16, FFK_TYPE_BF16},       {"F16", 16, FFK_TYPE_F16},
    {"F32", 32, FFK_TYPE_F32},         {"F8_E4M3", 8, FFK_TYPE_E4M3},
    {"F8_E8M0", 8, FFK_TYPE_UE8M0},    {"I8", 8, FFK_TYPE_I8},
    {"I32", 32, FFK_TYPE_I32},         {"F4", 4, FFK_TYPE_NONE},
    {"F6_E2M3", 6, FFK_TYPE_NONE},     {"F6_E3M2", 6, FFK_TYPE_NONE},
    {"BOOL", 8, FFK_TYPE_NONE},        {"U8", 8, FFK_TYPE_NONE},
    {"F8_E5M2", 8, FFK_TYPE_NONE},     {"F8_E4M3FNUZ", 8, FFK_TYPE_NONE},
    {"F8_E5M2FNUZ", 8, FFK_TYPE_NONE}, {"I16", 16, FFK_TYPE_NONE},
    {"U16", 16, FFK_TYPE_NONE},        {"U32", 32, FFK_TYPE_NONE},
    {"I64", 64, FFK_TYPE_NONE},        {"U64", 64, FFK_TYPE_NONE},
    {"F64", 64, FFK_TYPE_NONE},        {"C64", 64, FFK_TYPE_NONE},
};
enum {
    DTYPE_COUNT = sizeof dtypes / sizeof *dtypes
};

const ffk_dtype *ffk_dtype_named(const char *name) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (strcmp(dtypes[i].name, name) == 0)
            return &dtypes[i];
    return NULL;
}

const ffk_dtype *ffk_dtype_of(ffk_type type) {
    for (int i = 0; i < DTYPE_COUNT && type != FFK_TYPE_NONE; i++)
        if (dtypes[i].type == type)
            return &dtypes[i];
    return NULL;
}

bool ffk_dtype_is_float(const ffk_dtype *dtype) {
    return dtype->type != FFK_TYPE_NONE && ffk_type_describe(dtype->type)->is_float;
}

int64_t ffk_dtype_tensor_bytes(const ffk_dtype *dtype, const int64_t *shape, int32_t rank) {
    /* A zero dimension must not hide an overflow: views multiply only some of the dimensions. */
    int64_t bits = dtype->bits;
    bool empty = false;
    for (int32_t i = 0; i < rank; i++) {
        if (shape[i] == 0)
            empty = true;
        else if (shape[i] < 0 || __builtin_mul_overflow(bits, shape[i], &bits))
            return -1;
    }
    if (empty)
        return 0;
    return bits % 8 == 0 ? bits / 8 : -1;
}

static float half_to_float(uint32_t half) {
    const int exponent = (int)(half >> 10 & 31);
    const uint32_t fraction = half & 1023;
    float magnitude = fraction ? NAN : INFINITY;
    if (exponent == 0)
        magnitude = ldexpf((float)fraction, -24);
    else if (exponent < 31)
        magnitude = ldexpf((float)(1024 + fraction), exponent - 25);
    return half >> 15 ? -magnitude : magnitude;
}

float ffk_dtype_read_float(const ffk_dtype *dtype, const void *data) {
    uint32_t bits = 0;
    memcpy(&bits, data, (size_t)dtype->bits / 8);
    if (dtype->type == FFK_TYPE_F16)
        return half_to_float(bits);
    bits <<= 32 - dtype->bits;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
