/* The kernels for every 64-bit Arm processor. */
#include "cpu_fallback/simd/neon.h"

#define KERNELS ffk_cpu_neon
#define FEATURES "neon"

/* Each product is widened at once, because two of -128 * -128 would overflow 16 bits. */
FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    sum = vpadalq_s16(sum, vmull_s8(vget_low_s8(a), vget_low_s8(b)));
    return vpadalq_s16(sum, vmull_high_s8(a, b));
}

/* Sixteen products of a nibble and a byte cannot overflow 16 bits. */
FFK_INLINE words words_dot(const words weights[FFK_GROUP_WORDS], const int8_t *x) {
    int16x8_t low = vdupq_n_s16(0);
    int16x8_t high = low;
    FFK_UNROLL for (int64_t i = 0; i < FFK_GROUP_WORDS; i++) {
        const words inputs = vreinterpretq_s32_s8(vld1q_s8(x + i / 4 * 16));
        const codes a = vreinterpretq_s8_s32(weights[i]);
        const codes b = vreinterpretq_s8_s32(vdupq_n_s32(inputs[i % 4]));
        low = vmlal_s8(low, vget_low_s8(a), vget_low_s8(b));
        high = vmlal_high_s8(high, a, b);
    }
    return vpaddlq_s16(vpaddq_s16(low, high));
}

#include "cpu_fallback/simd/body.h"
