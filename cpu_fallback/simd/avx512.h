/* The vector operations of AVX-512, except dots_add() and words_dot(). */
#ifndef FFK_CPU_FALLBACK_SIMD_AVX512_H
#define FFK_CPU_FALLBACK_SIMD_AVX512_H

#include "cpu_fallback/simd/x86.h"

#define TILE_TOKENS 6

enum {
    LANES = 16,
    CODE_LANES = 32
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

FFK_INLINE __m256 fold_floats(vec a) {
    return _mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1));
}

FFK_INLINE void vec_add_totals(const vec sums[4], double totals[4]) {
    add_float_totals(fold_floats(sums[0]), fold_floats(sums[1]), fold_floats(sums[2]),
                     fold_floats(sums[3]), totals);
}

typedef __m512i codes;
typedef __m512i dots;

#define dots_zero _mm512_setzero_si512

FFK_INLINE codes codes_load(const int8_t *values) {
    return _mm512_cvtepi8_epi16(load_32_bytes(values));
}

FFK_INLINE __m256i fold_ints(dots a) {
    return _mm256_add_epi32(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1));
}

FFK_INLINE void dots_store_totals(const dots sums[4], int32_t totals[4]) {
    store_int_totals(fold_ints(sums[0]), fold_ints(sums[1]), fold_ints(sums[2]), fold_ints(sums[3]),
                     totals);
}

typedef __m512i ints;

#define X86(name) _mm512_##name

FFK_INLINE ints load_lanes(const uint8_t *const *rows, int64_t at) {
    ints lanes = _mm512_castsi128_si512(load_16_bytes(rows[0] + at));
    lanes = _mm512_inserti32x4(lanes, load_16_bytes(rows[4] + at), 1);
    lanes = _mm512_inserti32x4(lanes, load_16_bytes(rows[8] + at), 2);
    return _mm512_inserti32x4(lanes, load_16_bytes(rows[12] + at), 3);
}

#include "cpu_fallback/simd/x86_words.h"

FFK_INLINE vec vec_from_low_f16(words values) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((ints)values));
}

#endif
