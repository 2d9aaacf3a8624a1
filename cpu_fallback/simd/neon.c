/* The kernels for every 64-bit Arm processor. */
#include "cpu_fallback/simd/neon.h"

#define KERNELS ffk_cpu_neon
#define FEATURES "neon"

/* Each product is widened at once, because two of -128 * -128 would overflow 16 bits. */
FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    sum = vpadalq_s16(sum, vmull_s8(vget_low_s8(a), vget_low_s8(b)));
    return vpadalq_s16(sum, vmull_high_s8(a, b));
}

typedef int16x8x2_t partial;

#define partial_begin(sum) ((partial){{vdupq_n_s16(0), vdupq_n_s16(0)}})

FFK_INLINE partial partial_add(partial sum, words weights, const int8_t *x, int64_t index) {
    const words four = (words)vld1q_s8(x + index / 4 * 16);
    const codes inputs = (codes)vdupq_n_u32(four[index % 4]);
    return (partial){{vmlal_s8(sum.val[0], vget_low_s8((codes)weights), vget_low_s8(inputs)),
                      vmlal_high_s8(sum.val[1], (codes)weights, inputs)}};
}

FFK_INLINE words partial_end(partial products, words sum) {
    return (words)vpadalq_s16((int32x4_t)sum, vpaddq_s16(products.val[0], products.val[1]));
}

FFK_INLINE words partial_less(partial products, words excess) {
    const int16x8_t pairs = vpaddq_s16(products.val[0], products.val[1]);
    return -(words)vpaddlq_s16((int16x8_t)((uint16x8_t)excess - (uint16x8_t)pairs));
}

#include "cpu_fallback/simd/body.h"
