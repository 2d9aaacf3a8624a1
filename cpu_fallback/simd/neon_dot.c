/* The kernels for Arm processors that have the int8 dot product. */
#include "cpu_fallback/simd/neon.h"

#define KERNELS ffk_cpu_neon_dot
#define FEATURES "neon dotprod"

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return vdotq_s32(sum, a, b);
}

#include "cpu_fallback/simd/body.h"
