/* The table of formats. Every fact about a type that code outside a decoder needs stands here.
 *
 * The table is a set of X macros, so that a back end can generate its dispatch from a list: a row
 * whose decoder is missing is then a compile error. Programs read the rows through
 * ffk_type_describe(). */
#ifndef FFK_CORE_FORMATS_H
#define FFK_CORE_FORMATS_H

#include <ffk/ffk.h>

/* X(ID, name, block values, block bytes, alignment, code, code bits, group, has offset, GGUF id,
 *   safetensors name), where ID completes FFK_TYPE_ and code completes FFK_CODE_. */
/* clang-format off */

/* Values that stand for themselves. */
#define FFK_FLOAT_FORMATS(X)                                                                       \
    X(F32,   f32,   1,   4,   4, FLOAT,   32, 0,  false, 0,  "F32")                                \
    X(F16,   f16,   1,   2,   2, FLOAT,   16, 0,  false, 1,  "F16")                                \
    X(BF16,  bf16,  1,   2,   2, FLOAT,   16, 0,  false, 30, "BF16")

/* A plane of codes, with a separate plane of scales. */
#define FFK_SCALED_FORMATS(X)                                                                      \
    X(E4M3,  e4m3,  1,   1,   1, FLOAT,   8,  0,  false, -1, "F8_E4M3")                            \
    X(I8,    i8,    1,   1,   1, INTEGER, 8,  0,  false, 24, "I8")

/* The same for weights alone, whose codes may share bytes and whose groups are usually small. */
#define FFK_GROUPED_FORMATS(X)                                                                     \
    X(U4,    u4,    2,   1,   1, INTEGER, 4,  0,  false, -1, NULL)                                 \
    X(U8,    u8,    1,   1,   1, INTEGER, 8,  0,  false, -1, NULL)                                 \
    X(E2M1,  e2m1,  2,   1,   1, FLOAT,   4,  0,  false, -1, NULL)

/* Blocks that hold their own scales. */
#define FFK_BLOCK_FORMATS(X)                                                                       \
    X(Q4_0,  q4_0,  32,  18,  2, INTEGER, 4,  32, false, 2,  NULL)                                 \
    X(Q4_1,  q4_1,  32,  20,  2, INTEGER, 4,  32, true,  3,  NULL)                                 \
    X(Q5_0,  q5_0,  32,  22,  2, INTEGER, 5,  32, false, 6,  NULL)                                 \
    X(Q5_1,  q5_1,  32,  24,  2, INTEGER, 5,  32, true,  7,  NULL)                                 \
    X(Q8_0,  q8_0,  32,  34,  2, INTEGER, 8,  32, false, 8,  NULL)                                 \
    X(Q4_K,  q4_k,  256, 144, 2, INTEGER, 4,  32, true,  12, NULL)                                 \
    X(Q5_K,  q5_k,  256, 176, 2, INTEGER, 5,  32, true,  13, NULL)                                 \
    X(Q6_K,  q6_k,  256, 210, 2, INTEGER, 6,  16, false, 14, NULL)                                 \
    X(MXFP4, mxfp4, 32,  17,  1, FLOAT,   4,  32, false, 39, NULL)                                 \
    X(Q2_K,  q2_k,  256, 84,  2, INTEGER, 2,  16, true,  10, NULL)                                 \
    X(Q3_K,  q3_k,  256, 110, 2, INTEGER, 3,  16, false, 11, NULL)                                 \
    X(IQ4_NL, iq4_nl, 32, 18, 2, TABLE,   4,  32, false, 20, NULL)                                 \
    X(IQ4_XS, iq4_xs, 256, 136, 2, TABLE, 4,  32, false, 23, NULL)                                 \
    X(NVFP4, nvfp4, 64,  36,  2, FLOAT,   4,  16, false, 40, NULL)

/* Scales, ids and counts: never weights. */
#define FFK_AUXILIARY_FORMATS(X)                                                                   \
    X(UE8M0, ue8m0, 1,   1,   1, FLOAT,   8,  0,  false, -1, "F8_E8M0")                            \
    X(I32,   i32,   1,   4,   4, INTEGER, 32, 0,  false, 26, "I32")                                \
    X(I64,   i64,   1,   8,   8, INTEGER, 64, 0,  false, 27, "I64")

/* clang-format on */

/* Every format that can be packed. */
#define FFK_QUANTISED_FORMATS(X) FFK_SCALED_FORMATS(X) FFK_GROUPED_FORMATS(X) FFK_BLOCK_FORMATS(X)
#define FFK_WEIGHT_FORMATS(X) FFK_FLOAT_FORMATS(X) FFK_QUANTISED_FORMATS(X)

/* For functions that C calls at run time, and that CUDA evaluates to shape its templates. */
#if defined(__CUDACC__)
#define FFK_CONSTEXPR __host__ __device__ constexpr
#elif defined(__cplusplus)
#define FFK_CONSTEXPR constexpr
#else
#define FFK_CONSTEXPR inline
#endif

/* Some of the facts of a type of weights, in that form. */
#define FFK_IS(ID, ...) type == FFK_TYPE_##ID ||
#define FFK_VALUES_OF(ID, name, values, ...) type == FFK_TYPE_##ID ? (values):
#define FFK_BYTES_OF(ID, name, values, bytes, ...) type == FFK_TYPE_##ID ? (bytes):
#define FFK_BITS_OF(ID, name, values, bytes, align, code, bits, ...) type == FFK_TYPE_##ID ? (bits):
/* NOLINTBEGIN(bugprone-branch-clone): several rows have the same value. */
static FFK_CONSTEXPR bool ffk_is_float(ffk_type type) {
    return FFK_FLOAT_FORMATS(FFK_IS) false;
}
static FFK_CONSTEXPR bool ffk_is_block(ffk_type type) {
    return FFK_BLOCK_FORMATS(FFK_IS) false;
}
static FFK_CONSTEXPR bool ffk_is_grouped(ffk_type type) {
    return FFK_GROUPED_FORMATS(FFK_IS) false;
}
static FFK_CONSTEXPR int ffk_block_values(ffk_type type) {
    return FFK_QUANTISED_FORMATS(FFK_VALUES_OF) 1;
}
static FFK_CONSTEXPR int ffk_block_bytes(ffk_type type) {
    return FFK_WEIGHT_FORMATS(FFK_BYTES_OF) 1;
}
static FFK_CONSTEXPR int ffk_code_bits(ffk_type type) {
    return FFK_WEIGHT_FORMATS(FFK_BITS_OF) 8;
}
/* NOLINTEND(bugprone-branch-clone) */
#undef FFK_IS
#undef FFK_VALUES_OF
#undef FFK_BYTES_OF
#undef FFK_BITS_OF

/* Whether its codes are unsigned, with a zero point that is subtracted from them. */
static FFK_CONSTEXPR bool ffk_has_zero_point(ffk_type type) {
    return type == FFK_TYPE_U4 || type == FFK_TYPE_U8;
}

/* What the codes of the formats with FFK_CODE_TABLE stand for. */
#define FFK_CODE_TABLE_VALUES                                                                      \
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is defined in C. */
extern const ffk_type_info ffk_type_table[];
#ifdef __cplusplus
}
#endif

/* ffk_type_describe() for a type that is known to exist. A run asks dozens of times. */
static inline const ffk_type_info *ffk_info_of(ffk_type type) {
    return &ffk_type_table[type];
}

#endif
