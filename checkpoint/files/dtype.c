#include "checkpoint/files/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* ffk's own types come from ffk_type_describe(). These tables hold only what it lacks, so that such
 * a tensor can be measured, copied and refused by name. */
#define LACKED(name, bits) {name, bits, 1, FFK_TYPE_NONE, -1}
static const ffk_dtype lacked_in_safetensors[] = {
    LACKED("F4", 4),   LACKED("F6_E2M3", 6), LACKED("F6_E3M2", 6),     LACKED("BOOL", 8),
    LACKED("U8", 8),   LACKED("F8_E5M2", 8), LACKED("F8_E4M3FNUZ", 8), LACKED("F8_E5M2FNUZ", 8),
    LACKED("I16", 16), LACKED("U16", 16),    LACKED("U32", 32),        LACKED("U64", 64),
    LACKED("F64", 64), LACKED("C64", 64),
};

#define LACKED_BLOCK(id, name, bytes, values) {name, 8 * (bytes), values, FFK_TYPE_NONE, id}
static const ffk_dtype lacked_in_gguf[] = {
    LACKED_BLOCK(15, "Q8_K", 292, 256),  LACKED_BLOCK(16, "IQ2_XXS", 66, 256),
    LACKED_BLOCK(17, "IQ2_XS", 74, 256), LACKED_BLOCK(18, "IQ3_XXS", 98, 256),
    LACKED_BLOCK(19, "IQ1_S", 50, 256),  LACKED_BLOCK(21, "IQ3_S", 110, 256),
    LACKED_BLOCK(22, "IQ2_S", 82, 256),  LACKED_BLOCK(25, "I16", 2, 1),
    LACKED_BLOCK(28, "F64", 8, 1),       LACKED_BLOCK(29, "IQ1_M", 56, 256),
    LACKED_BLOCK(34, "TQ1_0", 54, 256),  LACKED_BLOCK(35, "TQ2_0", 66, 256),
    LACKED_BLOCK(41, "Q1_0", 18, 128),
};

/* ggml's latest, of which ffk knows only the names. */
static const ffk_dtype only_named_in_gguf[] = {LACKED_BLOCK(42, "Q2_0", 0, 1),
                                               LACKED_BLOCK(43, "F8_E4M3", 0, 1)};

/* False if the format has no such type. GGUF's names are ffk's in capitals. */
static bool describe(bool gguf, ffk_type type, ffk_dtype *dtype) {
    const ffk_type_info *info = ffk_type_describe(type);
    if (!info || (gguf ? info->gguf_id < 0 : !info->safetensors_name))
        return false;
    *dtype = (ffk_dtype){"", 8 * info->block_bytes, info->block_values, type, info->gguf_id};
    const char *name = gguf ? info->name : info->safetensors_name;
    /* Not toupper(), which follows the caller's locale. */
    for (size_t i = 0; name[i] != '\0' && i + 1 < sizeof dtype->name; i++)
        dtype->name[i] = (char)(name[i] >= 'a' && name[i] <= 'z' ? name[i] - 'a' + 'A' : name[i]);
    return true;
}

#define FIRST_TYPE ((ffk_type)(FFK_TYPE_NONE + 1))

bool ffk_dtype_find(bool gguf, const char *name, ffk_type type, ffk_dtype *found) {
    if (!name)
        return describe(gguf, type, found);
    for (ffk_type each = FIRST_TYPE; ffk_type_describe(each); each++)
        if (describe(gguf, each, found) && strcmp(found->name, name) == 0)
            return true;
    const ffk_dtype *lacked = gguf ? lacked_in_gguf : lacked_in_safetensors;
    const size_t count =
        (gguf ? sizeof lacked_in_gguf : sizeof lacked_in_safetensors) / sizeof *lacked;
    for (size_t i = 0; i < count; i++) {
        *found = lacked[i];
        if (strcmp(found->name, name) == 0)
            return true;
    }
    return false;
}

ffk_dtype ffk_dtype_of_gguf_id(uint32_t id) {
    ffk_dtype dtype = {.block_values = 1, .gguf_id = -1};
    for (ffk_type each = FIRST_TYPE; ffk_type_describe(each); each++)
        if (ffk_type_describe(each)->gguf_id == (int64_t)id && describe(true, each, &dtype))
            return dtype;
    for (size_t i = 0; i < sizeof lacked_in_gguf / sizeof *lacked_in_gguf; i++)
        if (lacked_in_gguf[i].gguf_id == (int64_t)id)
            return lacked_in_gguf[i];
    for (size_t i = 0; i < sizeof only_named_in_gguf / sizeof *only_named_in_gguf; i++)
        if (only_named_in_gguf[i].gguf_id == (int64_t)id)
            return only_named_in_gguf[i];
    (void)snprintf(dtype.name, sizeof dtype.name, "type %" PRIu32, id);
    return dtype;
}

ffk_dtype_list ffk_dtype_list_quantized(bool gguf) {
    ffk_dtype_list list = {""};
    for (ffk_type each = FIRST_TYPE; ffk_type_describe(each); each++) {
        const ffk_type_info *info = ffk_type_describe(each);
        const size_t used = strlen(list.text);
        ffk_dtype dtype;
        if ((gguf ? info->is_block : info->needs_scales) && describe(gguf, each, &dtype))
            (void)snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? ", " : "",
                           dtype.name);
    }
    return list;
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
