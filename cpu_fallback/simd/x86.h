/* What the AVX2 and AVX-512 builds share. */
#ifndef FFK_CPU_FALLBACK_SIMD_X86_H
#define FFK_CPU_FALLBACK_SIMD_X86_H

#include "cpu_fallback/simd/e4m3.h"
#include "cpu_fallback/simd/inline.h"

#include <immintrin.h>
#include <stdint.h>

FFK_INLINE __m128i load_16_bytes(const void *bytes) {
    return _mm_loadu_si128((const __m128i *)bytes);
}

FFK_INLINE __m256i load_32_bytes(const void *bytes) {
    return _mm256_loadu_si256((const __m256i *)bytes);
}

FFK_INLINE float float_from_f16(uint16_t bits) {
    return _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(bits)));
}

FFK_INLINE void add_float_totals(__m256 a, __m256 b, __m256 c, __m256 d, double totals[4]) {
    /* Shuffles and adds, because a horizontal add is microcoded on Zen. */
    const __m256 ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
    const __m256 cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
    const __m256 halves =
        _mm256_add_ps(_mm256_shuffle_ps(ab, cd, 0x44), _mm256_shuffle_ps(ab, cd, 0xEE));
    const __m128 sums =
        _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1));
    _mm256_storeu_pd(totals, _mm256_add_pd(_mm256_loadu_pd(totals), _mm256_cvtps_pd(sums)));
}

FFK_INLINE void store_int_totals(__m256i a, __m256i b, __m256i c, __m256i d, int32_t totals[4]) {
    const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
    _mm_storeu_si128((__m128i *)totals, _mm_add_epi32(_mm256_castsi256_si128(halves),
                                                      _mm256_extracti128_si256(halves, 1)));
}

#endif
