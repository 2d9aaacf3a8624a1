/* The kernels for AVX2 with FMA and F16C. Twelve sums and four operands fill its 16 registers. */
#include "cpu_fallback/simd/x86.h"

#define KERNELS ffk_cpu_avx2
#define FEATURES "avx2 fma f16c"
#define TILE_TOKENS 3

enum {
    LANES = 8,
    CODE_LANES = 16
};

typedef __m256 vec;

#define vec_splat _mm256_set1_ps
#define vec_load _mm256_loadu_ps
#define vec_store _mm256_storeu_ps
#define vec_mul _mm256_mul_ps
#define vec_mul_add _mm256_fmadd_ps

FFK_INLINE vec vec_from_f16(const uint16_t *values, int64_t half) {
    return _mm256_cvtph_ps(load_16_bytes(values + half * LANES));
}

FFK_INLINE vec vec_from_bf16(const uint16_t *values, int64_t half) {
    const __m256i wide = _mm256_cvtepu16_epi32(load_16_bytes(values + half * LANES));
    return _mm256_castsi256_ps(_mm256_slli_epi32(wide, 16));
}

FFK_INLINE vec vec_from_i8(const int8_t *values, int64_t half) {
    const __m128i bytes = _mm_loadl_epi64((const __m128i *)(values + half * LANES));
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
}

FFK_INLINE vec vec_from_e4m3(const uint8_t *values, int64_t half) {
    const __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load_16_bytes(values)), 7);
    const __m256i carried = _mm256_add_epi16(shifted, _mm256_set1_epi16(E4M3_LOWEST_BIT));
    const __m256i f16 =
        _mm256_xor_si256(shifted, _mm256_and_si256(carried, _mm256_set1_epi16(E4M3_NAN_BIT)));
    const __m128i part = half ? _mm256_extracti128_si256(f16, 1) : _mm256_castsi256_si128(f16);
    return _mm256_cvtph_ps(part);
}

FFK_INLINE void vec_add_totals(const vec sums[4], double totals[4]) {
    add_float_totals(sums[0], sums[1], sums[2], sums[3], totals);
}

/* Codes are widened, because the multiply of bytes saturates and cannot take -128 twice. */
typedef __m256i codes;
typedef __m256i dots;

#define dots_zero _mm256_setzero_si256

FFK_INLINE codes codes_load(const int8_t *values) {
    return _mm256_cvtepi8_epi16(load_16_bytes(values));
}

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
}

FFK_INLINE void dots_store_totals(const dots sums[4], int32_t totals[4]) {
    store_int_totals(sums[0], sums[1], sums[2], sums[3], totals);
}

typedef __m256i ints;

#define X86(name) _mm256_##name

FFK_INLINE ints load_lanes(const uint8_t *const *rows, int64_t at) {
    return _mm256_set_m128i(load_16_bytes(rows[4] + at), load_16_bytes(rows[0] + at));
}

#include "cpu_fallback/simd/x86_words.h"

#define words_dot dot_of_nibbles

FFK_INLINE vec vec_from_low_f16(words values) {
    const ints low = (ints)(values & 0xFFFF);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

#include "cpu_fallback/simd/body.h"
