/* The kernels for Arm processors that have the int8 dot product. */
#include "cpu_fallback/simd/neon.h"

#define KERNELS ffk_cpu_neon_dot
#define FEATURES "neon dotprod"

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return vdotq_s32(sum, a, b);
}

typedef dots partial;

#define DOT_BYTE_ZERO 0
#define partial_begin(sum) ((partial)(sum))
#define partial_end(products, sum) ((words)(products))

/* The lane must be a literal. */
FFK_INLINE partial partial_add(partial sum, words weights, const int8_t *x, int64_t index) {
    const codes inputs = vld1q_s8(x + index / 4 * 16);
    switch (index % 4) {
    case 0:
        return vdotq_laneq_s32(sum, (codes)weights, inputs, 0);
    case 1:
        return vdotq_laneq_s32(sum, (codes)weights, inputs, 1);
    case 2:
        return vdotq_laneq_s32(sum, (codes)weights, inputs, 2);
    default:
        return vdotq_laneq_s32(sum, (codes)weights, inputs, 3);
    }
}

#include "cpu_fallback/simd/body.h"
