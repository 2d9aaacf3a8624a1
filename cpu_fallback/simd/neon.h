/* The vector operations of 64-bit Arm, except dots_add() and those on `partial`. */
#ifndef FFK_CPU_FALLBACK_SIMD_NEON_H
#define FFK_CPU_FALLBACK_SIMD_NEON_H

#include "cpu_fallback/kernels.h"
#include "cpu_fallback/simd/e4m3.h"
#include "cpu_fallback/simd/inline.h"

#include <arm_neon.h>
#include <string.h>

#define TILE_TOKENS 6
#define GROUP_TOKENS 6
#define WIDE_VECTORS 4

enum {
    LANES = 4,
    CODE_LANES = 16
};

typedef float32x4_t vec;

#define vec_splat vdupq_n_f32
#define vec_load vld1q_f32
#define vec_store vst1q_f32
#define vec_mul vmulq_f32

FFK_INLINE vec vec_mul_add(vec a, vec b, vec sum) {
    return vfmaq_f32(sum, a, b);
}

FFK_INLINE vec widen_f16(float16x8_t f16, int64_t half) {
    return half ? vcvt_high_f32_f16(f16) : vcvt_f32_f16(vget_low_f16(f16));
}

FFK_INLINE vec vec_from_f16(const uint16_t *values, int64_t half) {
    return widen_f16(vreinterpretq_f16_u16(vld1q_u16(values)), half);
}

FFK_INLINE float float_from_f16(uint16_t bits) {
    return vgetq_lane_f32(vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(bits))), 0);
}

FFK_INLINE vec vec_from_bf16(const uint16_t *values, int64_t half) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(values + half * LANES), 16));
}

FFK_INLINE vec vec_from_i8(const int8_t *values, int64_t half) {
    const int16x8_t wide = vmovl_s8(vld1_s8(values));
    return vcvtq_f32_s32(half ? vmovl_high_s16(wide) : vmovl_s16(vget_low_s16(wide)));
}

FFK_INLINE vec vec_from_e4m3(const uint8_t *values, int64_t half) {
    const uint16x8_t shifted =
        vreinterpretq_u16_s16(vshll_n_s8(vreinterpret_s8_u8(vld1_u8(values)), 7));
    const uint16x8_t carried = vaddq_u16(shifted, vdupq_n_u16(E4M3_LOWEST_BIT));
    const uint16x8_t f16 = veorq_u16(shifted, vandq_u16(carried, vdupq_n_u16(E4M3_NAN_BIT)));
    return widen_f16(vreinterpretq_f16_u16(f16), half);
}

typedef int8x16_t codes;
typedef int32x4_t dots;

#define codes_load vld1q_s8

FFK_INLINE dots dots_zero(void) {
    return vdupq_n_s32(0);
}

FFK_INLINE void dots_store_totals(const dots sums[4], int32_t totals[4]) {
    vst1q_s32(totals, vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3])));
}

#define HAS_WORDS

typedef uint32_t words __attribute__((vector_size(16)));

#define words_hold(values) (values)
#define words_in_order(values) (values)

FFK_INLINE void words_transpose(words rows[4]) {
    const uint32x4x2_t even = vzipq_u32(rows[0], rows[2]);
    const uint32x4x2_t odd = vzipq_u32(rows[1], rows[3]);
    FFK_UNROLL for (int64_t i = 0; i < 2; i++) {
        rows[2 * i] = vzip1q_u32(even.val[i], odd.val[i]);
        rows[2 * i + 1] = vzip2q_u32(even.val[i], odd.val[i]);
    }
}

FFK_INLINE void words_load_rows(const uint8_t *rows, int64_t row_bytes, words out[8]) {
    FFK_UNROLL for (int64_t half = 0; half < 2; half++) {
        words quad[4];
        FFK_UNROLL for (int64_t r = 0; r < 4; r++) {
            quad[r] = (words)vld1q_u8(rows + r * row_bytes + 16 * half);
        }
        words_transpose(quad);
        FFK_UNROLL for (int64_t i = 0; i < 4; i++) {
            out[4 * half + i] = quad[i];
        }
    }
}

FFK_INLINE words words_look_up(const uint8_t table[16], words indices) {
    return (words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

FFK_INLINE vec vec_from_low_f16(words values) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(values)));
}

/* The first vector has the two sums of each of two rows, and the second those of the others. */
typedef int32x4x2_t pair_sums;

#define pair_sums_begin(sum) ((pair_sums){{vdupq_n_s32(0), vdupq_n_s32(0)}})

FFK_INLINE pair_sums pair_sums_add(pair_sums sum, words weights, const int8_t *x, int64_t index) {
    const words four = (words)vld1q_s8(x + index / 4 * 16);
    const int16x8_t inputs = (int16x8_t)vdupq_n_u32(four[index % 4]);
    const int16x8_t pairs = (int16x8_t)weights;
    return (pair_sums){{vmlal_s16(sum.val[0], vget_low_s16(pairs), vget_low_s16(inputs)),
                        vmlal_high_s16(sum.val[1], pairs, inputs)}};
}

FFK_INLINE words pair_sums_end(pair_sums products, words sum) {
    return sum + (words)vpaddq_s32(products.val[0], products.val[1]);
}

FFK_INLINE words spread_nibbles(const uint8_t *bytes) {
    uint16_t four;
    memcpy(&four, bytes, sizeof four);
    return (words)vdupq_n_u32(four) >> (words){0, 4, 8, 12} & 15;
}

FFK_INLINE vec vec_scaled_u4(const uint8_t *bytes, vec zero, vec scale) {
    return (vcvtq_f32_u32(spread_nibbles(bytes)) - zero) * scale;
}

FFK_INLINE vec vec_scaled_u8(const uint8_t *bytes, vec zero, vec scale) {
    uint32_t four;
    memcpy(&four, bytes, sizeof four);
    return (vcvtq_f32_u32((words)vdupq_n_u32(four) >> (words){0, 8, 16, 24} & 255) - zero) * scale;
}

/* The upper two bytes of each float come from a table. An index past its end gives 0. */
FFK_INLINE vec vec_scaled_e2m1(const uint8_t *bytes, vec zero, vec scale) {
    (void)zero;
    static const uint16_t as_bf16[16] = {0x0000, 0x3F00, 0x3F80, 0x3FC0, 0x4000, 0x4040,
                                         0x4080, 0x40C0, 0x8000, 0xBF00, 0xBF80, 0xBFC0,
                                         0xC000, 0xC040, 0xC080, 0xC0C0};
    const uint8x16x2_t table = {
        {vreinterpretq_u8_u16(vld1q_u16(as_bf16)), vreinterpretq_u8_u16(vld1q_u16(as_bf16 + 8))}};
    const words indices = spread_nibbles(bytes) * 0x02020000U + 0x0100FFFFU;
    return vreinterpretq_f32_u8(vqtbl2q_u8(table, (uint8x16_t)indices)) * scale;
}

#endif
