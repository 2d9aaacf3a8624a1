/* The kernels for AVX-512 with VNNI, which multiplies and adds integers in one instruction. */
#include "cpu_fallback/simd/avx512.h"

#define KERNELS ffk_cpu_avx512_vnni
#define FEATURES "avx512 vnni"

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return _mm512_dpwssd_epi32(sum, a, b);
}

#define DOT_BYTE_ZERO 128

FFK_INLINE words words_dot(const words weights[FFK_GROUP_WORDS], const int8_t *x) {
    ints sum = dots_zero();
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
        sum = _mm512_dpbusd_epi32(sum, (ints)weights[i], splat_word(x, i));
    }
    return (words)sum;
}

#include "cpu_fallback/simd/body.h"
