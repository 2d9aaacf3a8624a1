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

FFK_INLINE void store_int_totals(__m256i a, __m256i b, __m256i c, __m256i d, int32_t totals[4]) {
    const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
    _mm_storeu_si128((__m128i *)totals, _mm_add_epi32(_mm256_castsi256_si128(halves),
                                                      _mm256_extracti128_si256(halves, 1)));
}

#endif
