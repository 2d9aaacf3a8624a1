/* The vector operations of AVX-512. */
#ifndef FFK_CPU_FALLBACK_SIMD_AVX512_H
#define FFK_CPU_FALLBACK_SIMD_AVX512_H

#include "cpu_fallback/simd/x86.h"

#define TILE_TOKENS 6
#define GROUP_TOKENS 6
#define WIDE_VECTORS 4

enum {
    LANES = 16
};

typedef __m512 vec;

#define vec_splat _mm512_set1_ps
#define vec_load _mm512_loadu_ps
#define vec_store _mm512_storeu_ps
#define vec_mul _mm512_mul_ps
#define vec_mul_add _mm512_fmadd_ps

FFK_INLINE vec vec_from_f16(const uint16_t *values, int64_t half) {
    return _mm512_cvtph_ps(load_32_bytes(values + half * LANES));
}

FFK_INLINE vec vec_from_bf16(const uint16_t *values, int64_t half) {
    const __m512i wide = _mm512_cvtepu16_epi32(load_32_bytes(values + half * LANES));
    return _mm512_castsi512_ps(_mm512_slli_epi32(wide, 16));
}

FFK_INLINE vec vec_from_i8(const int8_t *values, int64_t half) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load_16_bytes(values + half * LANES)));
}

FFK_INLINE vec vec_from_e4m3(const uint8_t *values, int64_t half) {
    const __m512i shifted = _mm512_slli_epi16(_mm512_cvtepi8_epi16(load_32_bytes(values)), 7);
    const __m512i carried = _mm512_add_epi16(shifted, _mm512_set1_epi16(E4M3_LOWEST_BIT));
    const __m512i f16 =
        _mm512_xor_si512(shifted, _mm512_and_si512(carried, _mm512_set1_epi16(E4M3_NAN_BIT)));
    const __m256i part = half ? _mm512_extracti64x4_epi64(f16, 1) : _mm512_castsi512_si256(f16);
    return _mm512_cvtph_ps(part);
}

typedef __m512i codes;
/* As __m512i, GCC would keep two copies of each sum and spill both. */
typedef int32_t dots __attribute__((vector_size(64)));

#define dots_zero() ((dots){0})

#ifdef X86_VNNI

#define CODE_LANES 64
#define CODE_BIAS 128
#define codes_load _mm512_loadu_si512

FFK_INLINE dots dots_add(codes weights, codes x, dots sum) {
    return (dots)_mm512_dpbusd_epi32((codes)sum, weights ^ _mm512_set1_epi8(-128), x);
}

#else

#define CODE_LANES 32

FFK_INLINE codes codes_load(const int8_t *values) {
    return _mm512_cvtepi8_epi16(load_32_bytes(values));
}

FFK_INLINE dots dots_add(codes weights, codes x, dots sum) {
    return sum + (dots)_mm512_madd_epi16(weights, x);
}

#endif

FFK_INLINE __m256i fold_ints(dots a) {
    return _mm256_add_epi32(_mm512_castsi512_si256((codes)a),
                            _mm512_extracti64x4_epi64((codes)a, 1));
}

FFK_INLINE void dots_store_totals(const dots sums[4], int32_t totals[4]) {
    store_int_totals(fold_ints(sums[0]), fold_ints(sums[1]), fold_ints(sums[2]), fold_ints(sums[3]),
                     totals);
}

typedef __m512i ints;

#define X86(name) _mm512_##name

#include "cpu_fallback/simd/x86_words.h"

FFK_INLINE void words_load_rows(const uint8_t *rows, int64_t row_bytes, words out[8]) {
    words halves[2][4];
    FFK_UNROLL for (int64_t half = 0; half < 2; half++) {
        FFK_UNROLL for (int64_t r = 0; r < 4; r++) {
            const uint8_t *row = rows + (8 * half + r) * row_bytes;
            halves[half][r] = (words)_mm512_inserti64x4(_mm512_castsi256_si512(load_32_bytes(row)),
                                                        load_32_bytes(row + 4 * row_bytes), 1);
        }
        words_transpose(halves[half]);
    }
    FFK_UNROLL for (int i = 0; i < 4; i++) {
        out[i] = (words)_mm512_shuffle_i32x4((ints)halves[0][i], (ints)halves[1][i], 0x88);
        out[i + 4] = (words)_mm512_shuffle_i32x4((ints)halves[0][i], (ints)halves[1][i], 0xDD);
    }
}

FFK_INLINE words words_look_up(const uint8_t table[16], words indices) {
    return (words)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_16_bytes(table)), (ints)indices);
}

/* The entries of `table` that the nibbles of eight bytes name. */
FFK_INLINE vec look_up_nibbles(const uint8_t *bytes, vec table) {
    const words which_word = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    const words shifts = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
    const ints both = _mm512_castsi128_si512(_mm_loadl_epi64((const __m128i *)bytes));
    const words indices = (words)_mm512_permutexvar_epi32((ints)which_word, both) >> shifts;
    return _mm512_permutexvar_ps((ints)indices, table);
}

FFK_INLINE vec vec_scaled_u4(const uint8_t *bytes, vec zero, vec scale) {
    const vec every_code = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return look_up_nibbles(bytes, (every_code - zero) * scale);
}

FFK_INLINE vec vec_scaled_u8(const uint8_t *bytes, vec zero, vec scale) {
    return (_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(load_16_bytes(bytes))) - zero) * scale;
}

FFK_INLINE vec vec_scaled_e2m1(const uint8_t *bytes, vec zero, vec scale) {
    (void)zero;
    const vec every_code = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    return look_up_nibbles(bytes, every_code * scale);
}

FFK_INLINE vec vec_from_low_f16(words values) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((ints)values));
}

#endif
