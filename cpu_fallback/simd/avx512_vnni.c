/* The kernels for AVX-512 with VNNI, which multiplies and adds integers in one instruction. */
#include "cpu_fallback/simd/avx512.h"

#define KERNELS ffk_cpu_avx512_vnni
#define FEATURES "avx512 vnni"

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return _mm512_dpwssd_epi32(sum, a, b);
}

#include "cpu_fallback/simd/body.h"
