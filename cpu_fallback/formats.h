/* Where each block format keeps its codes and scales. This is all that the CPU knows of a format:
 * the kernels read these descriptions, which are constants when they are compiled.
 *
 * A weight is scale * (code - zero) + offset, computed in f32. The product is exact, or with a
 * power-of-two scale overflows, so only the sum rounds and a fused multiply-add gives the same
 * bits. A format without an offset must not add zero, which would lose the sign of scale * 0. */
#ifndef FFK_CPU_FALLBACK_FORMATS_H
#define FFK_CPU_FALLBACK_FORMATS_H

#include "core/formats.h"
#include "cpu_fallback/kernels.h"
#include "cpu_fallback/simd/inline.h"

/* An array of fields, one for each weight of the block, that starts at byte `at`. It comes in runs
 * of `run` bytes. The lowest field of each byte of a run comes first, then the next of each, and so
 * on. `run` is 1, 8, 16 or a multiple of 32. */
typedef struct ffk_bit_plane {
    int at, bits, run;
} ffk_bit_plane;

typedef enum ffk_code_form {
    FFK_CODES_UNSIGNED,
    FFK_CODES_INT8,
    /* Twice the e2m1 value, which is an integer. As in ggml, code 8 is +0 and not -0. */
    FFK_CODES_E2M1,
    FFK_CODES_TABLE /* A place in FFK_CODE_TABLE_VALUES. */
} ffk_code_form;

/* d and m are f16 numbers, which lie side by side. Only a format with an offset has m. */
typedef enum ffk_scale_form {
    FFK_SCALES_F16, /* d is the scale and m the offset. */
    /* The 12 bytes after m hold a multiple of d and one of -m for each of eight groups. They must
     * start at a multiple of 4 bytes in every block. */
    FFK_SCALES_SIX_BIT,
    FFK_SCALES_INT8, /* A signed multiple of d for each 16 weights. */
    /* A byte e in place of d, for 2^(e - 128). As in ggml, 255 is a number and not NaN. */
    FFK_SCALES_EXPONENT,
    FFK_SCALES_NIBBLES, /* A byte for each 16 weights: a multiple of d, and above it one of -m. */
    /* A multiple of d for each 16 weights or each 32, with 32 added. Its four low bits are a field
     * of `low_multiples`, and its two high ones of `high_multiples`. */
    FFK_SCALES_SPLIT,
    /* No d, but twice the scale of each 16 weights as an e4m3 byte. As in ggml, its sign is
     * ignored, 0x7F is 0 and 0xFF is a number. */
    FFK_SCALES_E4M3,
    FFK_SCALES_APART /* In a plane of their own, as any zero points are. */
} ffk_scale_form;

/* clang-format off */
/* One for each row of FFK_BLOCK_FORMATS, in the fields of ffk_cpu_format. */
#define FFK_CPU_FORMAT_Q4_0  .low = {2, 4, 16}, .zero = 8
#define FFK_CPU_FORMAT_Q4_1  .low = {4, 4, 16}
#define FFK_CPU_FORMAT_Q5_0  .low = {6, 4, 16},  .high = {2, 1, 1}, .zero = 16
#define FFK_CPU_FORMAT_Q5_1  .low = {8, 4, 16},  .high = {4, 1, 1}
#define FFK_CPU_FORMAT_Q8_0  .low = {2, 8, 32},  .codes = FFK_CODES_INT8
#define FFK_CPU_FORMAT_Q4_K  .low = {16, 4, 32}, .scales = FFK_SCALES_SIX_BIT, .multiples_at = 4
#define FFK_CPU_FORMAT_Q5_K  .low = {48, 4, 32}, .high = {16, 1, 32},                              \
                             .scales = FFK_SCALES_SIX_BIT, .multiples_at = 4
#define FFK_CPU_FORMAT_Q6_K  .low = {0, 4, 64},  .high = {128, 2, 32}, .zero = 32,                 \
                             .scales = FFK_SCALES_INT8, .multiples_at = 192, .d_at = 208
#define FFK_CPU_FORMAT_MXFP4 .low = {1, 4, 16},  .codes = FFK_CODES_E2M1,                          \
                             .scales = FFK_SCALES_EXPONENT
#define FFK_CPU_FORMAT_Q2_K  .low = {16, 2, 32}, .scales = FFK_SCALES_NIBBLES, .d_at = 80
#define FFK_CPU_FORMAT_Q3_K  .low = {32, 2, 32}, .high = {0, 1, 32}, .zero = 4, .d_at = 108,       \
                             .scales = FFK_SCALES_SPLIT,                                           \
                             .low_multiples = {96, 4, 8}, .high_multiples = {104, 2, 4}
#define FFK_CPU_FORMAT_IQ4_NL .low = {2, 4, 16}, .codes = FFK_CODES_TABLE
#define FFK_CPU_FORMAT_IQ4_XS .low = {8, 4, 16}, .codes = FFK_CODES_TABLE,                         \
                             .scales = FFK_SCALES_SPLIT,                                           \
                             .low_multiples = {4, 4, 1}, .high_multiples = {2, 2, 1}
#define FFK_CPU_FORMAT_NVFP4 .low = {4, 4, 8},   .codes = FFK_CODES_E2M1, .scales = FFK_SCALES_E4M3
/* One for each row of FFK_CPU_NIBBLE_FORMATS. Neighbouring weights share a byte. A group tile takes
 * them as runs all the same, and the inputs are reordered to match. */
#define FFK_CPU_FORMAT_U4    .low = {0, 4, 16}, .scales = FFK_SCALES_APART
#define FFK_CPU_FORMAT_E2M1  .low = {0, 4, 8},  .scales = FFK_SCALES_APART,                        \
                             .codes = FFK_CODES_E2M1, .scales_halves = true
/* clang-format on */

/* The formats with separate scales that a group tile takes, and all that it does. */
#define FFK_CPU_NIBBLE_FORMATS(X) X(U4, u4, ) X(E2M1, e2m1, )
#define FFK_CPU_GROUP_FORMATS(X) FFK_BLOCK_FORMATS(X) FFK_CPU_NIBBLE_FORMATS(X)

enum {
    FFK_CPU_LARGE_GROUPS = 8 /* In the blocks of the K formats. */
};

typedef struct ffk_cpu_format {
    /* From the table of formats. */
    int bytes;  /* Of a block, or of a group if its scales are apart. */
    int groups; /* Runs of FFK_GROUP weights in those bytes. 0 if no group tile takes the type. */
    bool has_offset;
    bool scales_halves; /* Each half of a group has a scale of its own. */

    ffk_bit_plane low, high; /* The bits of a code. `high` is absent if it has no bits. */
    ffk_code_form codes;
    int zero;
    ffk_scale_form scales;
    int d_at, multiples_at;                      /* Bytes into the block. */
    ffk_bit_plane low_multiples, high_multiples; /* With a field for each scale, in any runs. */
} ffk_cpu_format;

#define FFK_CHECK_ROW(ID, name, values, bytes, align, code, bits, group, offset, ...)              \
    _Static_assert((values) % FFK_GROUP == 0 && FFK_CPU_BLOCK_COLS % (values) == 0 &&              \
                       (bytes) * FFK_GROUP <= (values) * FFK_CPU_MAX_GROUP_BYTES &&                \
                       ((group) == FFK_GROUP || (group) == FFK_HALF_GROUP),                        \
                   "the CPU kernels cannot take blocks like those of " #name);
FFK_BLOCK_FORMATS(FFK_CHECK_ROW)
#undef FFK_CHECK_ROW

FFK_INLINE const ffk_cpu_format *ffk_cpu_format_of(ffk_type type) {
#define NIBBLE_ROW(ID, ...)                                                                        \
    [FFK_TYPE_##ID] = {.bytes = FFK_GROUP / 2, .groups = 1, FFK_CPU_FORMAT_##ID},
#define BLOCK_ROW(ID, name, values, size, align, code, bits, group, offset, ...)                   \
    [FFK_TYPE_##ID] = {.bytes = (size),                                                            \
                       .groups = (values) / FFK_GROUP,                                             \
                       .has_offset = (offset),                                                     \
                       .scales_halves = (group) == FFK_HALF_GROUP,                                 \
                       FFK_CPU_FORMAT_##ID},
    static const ffk_cpu_format formats[] = {FFK_CPU_NIBBLE_FORMATS(NIBBLE_ROW)
                                                 FFK_BLOCK_FORMATS(BLOCK_ROW)};
#undef NIBBLE_ROW
#undef BLOCK_ROW
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HAS_ROOM(ID, ...) (FFK_TYPE_##ID < sizeof formats / sizeof *formats) &&
    _Static_assert(FFK_WEIGHT_FORMATS(HAS_ROOM) true, "other weights have a row of zeros");
#undef HAS_ROOM
    return &formats[type];
}

/* From one block to the next once rows are transposed. Large blocks each start on a word, since a
 * field that lies across two words costs three operations more. */
FFK_INLINE int ffk_cpu_block_pitch(ffk_type type) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    return format->groups == FFK_CPU_LARGE_GROUPS ? (format->bytes + 3) / 4 * 4 : format->bytes;
}

/* The byte of its block that holds a weight's field, and the field's lowest bit in that byte. */
FFK_INLINE int ffk_plane_byte(ffk_bit_plane plane, int weight) {
    return plane.at + weight / (8 / plane.bits * plane.run) * plane.run + weight % plane.run;
}

FFK_INLINE int ffk_plane_shift(ffk_bit_plane plane, int weight) {
    return weight / plane.run * plane.bits % 8;
}

/* What the 16 codes stand for, or NULL if they stand for themselves. */
FFK_INLINE const int8_t *ffk_cpu_code_table(ffk_type type) {
    static const int8_t e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    static const int8_t table[16] = {FFK_CODE_TABLE_VALUES};
    const ffk_code_form form = ffk_cpu_format_of(type)->codes;
    return form == FFK_CODES_E2M1 ? e2m1 : form == FFK_CODES_TABLE ? table : NULL;
}

FFK_INLINE bool ffk_cpu_scales_apart(ffk_type type) {
    return ffk_cpu_format_of(type)->scales == FFK_SCALES_APART;
}

#endif
