/* ggml's block formats. Each is taken apart, 32 values at a time, into small integers and the
 * scales and offset that go with them. A value is then, in f32 and in this order:
 *
 *     Q4_0         d * (code - 8)
 *     Q5_0         d * (code - 16)
 *     Q8_0         d * code
 *     Q4_1, Q5_1   (d * code) + m
 *     Q4_K, Q5_K   ((d * scale) * code) - (dmin * min)
 *     Q6_K         (d * scale) * (code - 32)
 *     MXFP4        2^(e - 128) * (twice the e2m1 value of the code)
 *
 * d, m and dmin are f16, and integers are subtracted as integers. Every product is exact, or in
 * MXFP4 overflows, so only the last sum rounds and a fused multiply-add gives the same bits. A
 * format without an offset must not add zero, which would lose the sign of d * 0. As in ggml, and
 * unlike ue8m0 and e2m1 proper, MXFP4's e = 255 is a number and its code 8 is +0.
 *
 * The loops have fixed lengths, so that each instruction set's build vectorises them. */
#ifndef FFK_CPU_FALLBACK_BLOCKS_H
#define FFK_CPU_FALLBACK_BLOCKS_H

#include "cpu_fallback/kernels.h"
#include "cpu_fallback/numbers.h"
#include "cpu_fallback/simd/inline.h"

enum {
    FFK_HALF_GROUP = FFK_GROUP / 2
};

typedef struct ffk_group_factors {
    float scales[2]; /* Of the first and the second half of the group. */
    float offset;    /* If the format has one. */
} ffk_group_factors;

FFK_INLINE bool ffk_has_offset(ffk_type type) {
    return type == FFK_TYPE_Q4_1 || type == FFK_TYPE_Q5_1 || type == FFK_TYPE_Q4_K ||
           type == FFK_TYPE_Q5_K;
}

FFK_INLINE int ffk_groups_in_block(ffk_type type) {
    return type == FFK_TYPE_Q4_K || type == FFK_TYPE_Q5_K || type == FFK_TYPE_Q6_K ? 8 : 1;
}

/* As in the table of types, but known when a kernel is compiled. */
FFK_INLINE int ffk_block_bytes(ffk_type type) {
    static const uint8_t bytes[] = {
        [FFK_TYPE_Q4_0] = 18,  [FFK_TYPE_Q4_1] = 20,  [FFK_TYPE_Q5_0] = 22,
        [FFK_TYPE_Q5_1] = 24,  [FFK_TYPE_Q8_0] = 34,  [FFK_TYPE_Q4_K] = 144,
        [FFK_TYPE_Q5_K] = 176, [FFK_TYPE_Q6_K] = 210, [FFK_TYPE_MXFP4] = 17};
    return bytes[type];
}

/* ---- Codes ----------------------------------------------------------------------------------- */

/* The low nibbles of 16 bytes are the first half of a group, and the high nibbles the second. */
FFK_INLINE void ffk_split_nibbles(const uint8_t *restrict bytes, int zero, int8_t *restrict group) {
    FFK_KEEP_LOOP for (int i = 0; i < FFK_HALF_GROUP; i++) {
        group[i] = (int8_t)((bytes[i] & 15) - zero);
        group[i + FFK_HALF_GROUP] = (int8_t)((bytes[i] >> 4) - zero);
    }
}

/* Bit i of four bytes is worth 16 in code i. */
FFK_INLINE void ffk_add_fifth_bits(const uint8_t *restrict bits, int8_t *restrict group) {
    static const uint16_t masks[FFK_HALF_GROUP] = {1,   2,   4,    8,    16,   32,   64,    128,
                                                   256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    FFK_UNROLL for (int half = 0; half < 2; half++, bits += 2, group += FFK_HALF_GROUP) {
        const uint16_t word = (uint16_t)(bits[0] | bits[1] << 8);
        FFK_KEEP_LOOP for (int i = 0; i < FFK_HALF_GROUP; i++) {
            group[i] = (int8_t)(group[i] + (word & masks[i] ? 16 : 0));
        }
    }
}

/* Codes 0 to 7 stand for 0, 1, 2, 3, 4, 6, 8 and 12, and the next bit is the sign. */
FFK_INLINE void ffk_double_e2m1(int8_t *group) {
    FFK_KEEP_LOOP for (int i = 0; i < FFK_HALF_GROUP; i++) {
        FFK_UNROLL for (int half = 0; half < FFK_GROUP; half += FFK_HALF_GROUP) {
            const int8_t low = (int8_t)(group[half + i] & 7);
            const int8_t size = (int8_t)(low + (low > 4 ? low - 4 : 0) + (low == 7 ? 2 : 0));
            group[half + i] = (int8_t)(group[half + i] > 7 ? -size : size);
        }
    }
}

/* In the K formats 32 bytes hold one field of each code: `width` bits from bit `shift` on. */
FFK_INLINE int ffk_field(uint8_t byte, int shift, int width) {
    return (byte >> shift) & ((1 << width) - 1);
}

FFK_INLINE int ffk_k_code(ffk_type type, const uint8_t *block, int group, int i) {
    switch (type) {
    case FFK_TYPE_Q4_K: /* d, dmin, 12 bytes of scales, 128 of nibbles. */
        return ffk_field(block[16 + group / 2 * 32 + i], group % 2 * 4, 4);
    case FFK_TYPE_Q5_K: /* The same, with 32 bytes of fifth bits before the nibbles. */
        return ffk_field(block[48 + group / 2 * 32 + i], group % 2 * 4, 4) +
               16 * ffk_field(block[16 + i], group, 1);
    default: /* Q6_K: 128 bytes of nibbles, 64 of top bits, 16 of scales, d. */
        return ffk_field(block[group / 4 * 64 + group % 2 * 32 + i], group % 4 / 2 * 4, 4) +
               16 * ffk_field(block[128 + group / 4 * 32 + i], group % 4 * 2, 2) - 32;
    }
}

FFK_INLINE void ffk_group_codes(ffk_type type, const uint8_t *restrict block, int index,
                                int8_t *restrict group) {
    switch (type) {
    case FFK_TYPE_Q4_0: /* d, nibbles. */
        ffk_split_nibbles(block + 2, 8, group);
        break;
    case FFK_TYPE_Q4_1: /* d, m, nibbles. */
        ffk_split_nibbles(block + 4, 0, group);
        break;
    case FFK_TYPE_Q5_0: /* d, fifth bits, nibbles. */
        ffk_split_nibbles(block + 6, 16, group);
        ffk_add_fifth_bits(block + 2, group);
        break;
    case FFK_TYPE_Q5_1: /* d, m, fifth bits, nibbles. */
        ffk_split_nibbles(block + 8, 0, group);
        ffk_add_fifth_bits(block + 4, group);
        break;
    case FFK_TYPE_Q8_0: /* d, codes. */
        memcpy(group, block + 2, FFK_GROUP);
        break;
    case FFK_TYPE_MXFP4: /* e, nibbles. */
        ffk_split_nibbles(block + 1, 0, group);
        ffk_double_e2m1(group);
        break;
    default:
        FFK_KEEP_LOOP for (int i = 0; i < FFK_GROUP; i++) {
            group[i] = (int8_t)ffk_k_code(type, block, index, i);
        }
    }
}

/* ---- Scales and offsets ---------------------------------------------------------------------- */

/* Where d is in a block. m or dmin comes right after it. */
FFK_INLINE int ffk_d_position(ffk_type type) {
    return type == FFK_TYPE_Q6_K ? 208 : 0;
}

/* 2^(e - 128), of which the two smallest are subnormal. */
FFK_INLINE float ffk_mxfp4_scale(uint32_t e) {
    return ffk_float_of(e < 2 ? UINT32_C(0x200000) << e : (e - 1) << 23);
}

/* Of Q4_K and Q5_K: a group's 6-bit scale (which = 0) or min (which = 1). Those of the first four
 * groups have a byte each, whose top two bits belong to the last four. */
FFK_INLINE float ffk_k_factor(const uint8_t *block, int group, int which) {
    const uint8_t *packed = block + 4;
    const uint8_t byte = packed[4 * which + group % 4];
    return (float)(group < 4 ? byte & 63
                             : ffk_field(packed[4 + group], 4 * which, 4) + 16 * (byte >> 6));
}

/* `d` and `m` are the block's f16 fields, which the caller converts once for all its groups. */
FFK_INLINE ffk_group_factors ffk_factors_of(ffk_type type, const uint8_t *block, int group, float d,
                                            float m) {
    switch (type) {
    case FFK_TYPE_Q4_K:
    case FFK_TYPE_Q5_K:
        d *= ffk_k_factor(block, group, 0);
        return (ffk_group_factors){{d, d}, -(m * ffk_k_factor(block, group, 1))};
    case FFK_TYPE_Q6_K:
        return (ffk_group_factors){.scales = {d * (float)(int8_t)block[192 + 2 * group],
                                              d * (float)(int8_t)block[193 + 2 * group]}};
    case FFK_TYPE_MXFP4:
        d = ffk_mxfp4_scale(block[0]);
        return (ffk_group_factors){.scales = {d, d}};
    default:
        return (ffk_group_factors){{d, d}, m};
    }
}

#endif
