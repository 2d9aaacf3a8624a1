/* The kernels for Arm processors that have the int8 dot product. */
#include "cpu_fallback/simd/neon.h"

#define KERNELS ffk_cpu_neon_dot
#define FEATURES "neon dotprod"

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return vdotq_s32(sum, a, b);
}

#define DOT_BYTE_ZERO 0

FFK_INLINE words words_dot(const words weights[FFK_GROUP_WORDS], const int8_t *x) {
    words sum = dots_zero();
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i += 4, x += 16) {
        const codes inputs = vld1q_s8(x);
        sum = vdotq_laneq_s32(sum, vreinterpretq_s8_s32(weights[i]), inputs, 0);
        sum = vdotq_laneq_s32(sum, vreinterpretq_s8_s32(weights[i + 1]), inputs, 1);
        sum = vdotq_laneq_s32(sum, vreinterpretq_s8_s32(weights[i + 2]), inputs, 2);
        sum = vdotq_laneq_s32(sum, vreinterpretq_s8_s32(weights[i + 3]), inputs, 3);
    }
    return sum;
}

#include "cpu_fallback/simd/body.h"
