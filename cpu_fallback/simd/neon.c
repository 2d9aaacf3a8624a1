/* The kernels for every 64-bit Arm processor. */
#include "cpu_fallback/simd/neon.h"

#define KERNELS ffk_cpu_neon
#define FEATURES "neon"

/* Each product is widened at once, because two of -128 * -128 would overflow 16 bits. */
FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    sum = vpadalq_s16(sum, vmull_s8(vget_low_s8(a), vget_low_s8(b)));
    return vpadalq_s16(sum, vmull_high_s8(a, b));
}

#include "cpu_fallback/simd/body.h"
