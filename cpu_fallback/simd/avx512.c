/* The kernels for AVX-512 F, BW, DQ and VL. */
#include "cpu_fallback/simd/avx512.h"

#define KERNELS ffk_cpu_avx512
#define FEATURES "avx512"

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return _mm512_add_epi32(sum, _mm512_madd_epi16(a, b));
}

#define words_dot dot_of_nibbles

#include "cpu_fallback/simd/body.h"
