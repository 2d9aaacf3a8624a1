#include "checkpoint/dtype.h"

#include <math.h>
#include <string.h>

static const ffk_dtype dtypes[] = {
    {"BF16", 16, 1, FFK_TYPE_BF16},       {"F16", 16, 1, FFK_TYPE_F16},
    {"F32", 32, 1, FFK_TYPE_F32},         {"F8_E4M3", 8, 1, FFK_TYPE_E4M3},
    {"F8_E8M0", 8, 1, FFK_TYPE_UE8M0},    {"I8", 8, 1, FFK_TYPE_I8},
    {"I32", 32, 1, FFK_TYPE_I32},         {"F4", 4, 1, FFK_TYPE_NONE},
    {"F6_E2M3", 6, 1, FFK_TYPE_NONE},     {"F6_E3M2", 6, 1, FFK_TYPE_NONE},
    {"BOOL", 8, 1, FFK_TYPE_NONE},        {"U8", 8, 1, FFK_TYPE_NONE},
    {"F8_E5M2", 8, 1, FFK_TYPE_NONE},     {"F8_E4M3FNUZ", 8, 1, FFK_TYPE_NONE},
    {"F8_E5M2FNUZ", 8, 1, FFK_TYPE_NONE}, {"I16", 16, 1, FFK_TYPE_NONE},
    {"U16", 16, 1, FFK_TYPE_NONE},        {"U32", 32, 1, FFK_TYPE_NONE},
    {"I64", 64, 1, FFK_TYPE_NONE},        {"U64", 64, 1, FFK_TYPE_NONE},
    {"F64", 64, 1, FFK_TYPE_NONE},        {"C64", 64, 1, FFK_TYPE_NONE},
};

/* By their numbers in a GGUF file. The gaps are types that ggml dropped or never stores. */
static const ffk_dtype ggml_dtypes[] = {
    [0] = {"F32", 4 * 8, 1, FFK_TYPE_F32},          [1] = {"F16", 2 * 8, 1, FFK_TYPE_F16},
    [2] = {"Q4_0", 18 * 8, 32, FFK_TYPE_Q4_0},      [3] = {"Q4_1", 20 * 8, 32, FFK_TYPE_Q4_1},
    [6] = {"Q5_0", 22 * 8, 32, FFK_TYPE_Q5_0},      [7] = {"Q5_1", 24 * 8, 32, FFK_TYPE_Q5_1},
    [8] = {"Q8_0", 34 * 8, 32, FFK_TYPE_Q8_0},      [10] = {"Q2_K", 84 * 8, 256, FFK_TYPE_NONE},
    [11] = {"Q3_K", 110 * 8, 256, FFK_TYPE_NONE},   [12] = {"Q4_K", 144 * 8, 256, FFK_TYPE_Q4_K},
    [13] = {"Q5_K", 176 * 8, 256, FFK_TYPE_Q5_K},   [14] = {"Q6_K", 210 * 8, 256, FFK_TYPE_Q6_K},
    [15] = {"Q8_K", 292 * 8, 256, FFK_TYPE_NONE},   [16] = {"IQ2_XXS", 66 * 8, 256, FFK_TYPE_NONE},
    [17] = {"IQ2_XS", 74 * 8, 256, FFK_TYPE_NONE},  [18] = {"IQ3_XXS", 98 * 8, 256, FFK_TYPE_NONE},
    [19] = {"IQ1_S", 50 * 8, 256, FFK_TYPE_NONE},   [20] = {"IQ4_NL", 18 * 8, 32, FFK_TYPE_NONE},
    [21] = {"IQ3_S", 110 * 8, 256, FFK_TYPE_NONE},  [22] = {"IQ2_S", 82 * 8, 256, FFK_TYPE_NONE},
    [23] = {"IQ4_XS", 136 * 8, 256, FFK_TYPE_NONE}, [24] = {"I8", 1 * 8, 1, FFK_TYPE_I8},
    [25] = {"I16", 2 * 8, 1, FFK_TYPE_NONE},        [26] = {"I32", 4 * 8, 1, FFK_TYPE_I32},
    [27] = {"I64", 8 * 8, 1, FFK_TYPE_NONE},        [28] = {"F64", 8 * 8, 1, FFK_TYPE_NONE},
    [29] = {"IQ1_M", 56 * 8, 256, FFK_TYPE_NONE},   [30] = {"BF16", 2 * 8, 1, FFK_TYPE_BF16},
    [34] = {"TQ1_0", 54 * 8, 256, FFK_TYPE_NONE},   [35] = {"TQ2_0", 66 * 8, 256, FFK_TYPE_NONE},
    [39] = {"MXFP4", 17 * 8, 32, FFK_TYPE_MXFP4},   [40] = {"NVFP4", 36 * 8, 64, FFK_TYPE_NONE},
    [41] = {"Q1_0", 18 * 8, 128, FFK_TYPE_NONE},
};

enum {
    DTYPE_COUNT = sizeof dtypes / sizeof *dtypes,
    GGML_ID_COUNT = sizeof ggml_dtypes / sizeof *ggml_dtypes
};

const ffk_dtype *ffk_dtype_find(bool gguf, const char *name, ffk_type type) {
    const ffk_dtype *table = gguf ? ggml_dtypes : dtypes;
    for (int i = 0; i < (gguf ? GGML_ID_COUNT : DTYPE_COUNT); i++)
        if (table[i].bits > 0 && (name ? strcmp(table[i].name, name) == 0
                                       : type != FFK_TYPE_NONE && table[i].type == type))
            return &table[i];
    return NULL;
}

const ffk_dtype *ffk_dtype_of_ggml_id(uint32_t id) {
    return id < GGML_ID_COUNT && ggml_dtypes[id].bits > 0 ? &ggml_dtypes[id] : NULL;
}

uint32_t ffk_dtype_ggml_id(const ffk_dtype *dtype) {
    return (uint32_t)(dtype - ggml_dtypes);
}

int64_t ffk_dtype_bytes(const ffk_dtype *dtype, int64_t values) {
    return values / dtype->block_values * dtype->bits / 8;
}

bool ffk_dtype_is_float(const ffk_dtype *dtype) {
    return dtype->type != FFK_TYPE_NONE && ffk_type_describe(dtype->type)->is_float;
}

int64_t ffk_dtype_tensor_bytes(const ffk_dtype *dtype, const int64_t *shape, int32_t rank) {
    /* A zero dimension must not hide an overflow: views multiply only some of the dimensions. */
    int64_t values = 1, bits = 0;
    bool empty = false;
    for (int32_t i = 0; i < rank; i++) {
        if (shape[i] == 0)
            empty = true;
        else if (shape[i] < 0 || __builtin_mul_overflow(values, shape[i], &values))
            return -1;
    }
    if ((rank > 0 ? shape[rank - 1] : 1) % dtype->block_values != 0 ||
        __builtin_mul_overflow(values / dtype->block_values, dtype->bits, &bits))
        return -1;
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
