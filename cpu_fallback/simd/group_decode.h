/* The part of body.h that takes block formats apart for int8 products, LANES rows at a time. The
 * rows' bytes are first transposed as they are, so a field at one place in every row is a vector.
 * blocks.h describes the fields. */

#ifdef DOT_BYTE_ZERO
#define DOT_HOLDS_32_BITS true
#else
#define DOT_HOLDS_32_BITS false
#define DOT_BYTE_ZERO 128
#endif

/* One group of each row. A weight is scale * (code - code_zero()) + offset. */
typedef struct row_groups {
    /* Where sums cannot hold whole bytes, Q8_0 has its low nibbles and then its high ones. */
    words codes[DOT_HOLDS_32_BITS ? 1 : 2][FFK_GROUP_WORDS];
    vec scale;
    vec second; /* The offset; or in Q6_K, the scale of the group's second half. */
} row_groups;

FFK_INLINE int code_zero(ffk_type type) {
    static const uint8_t zeros[] = {[FFK_TYPE_Q4_0] = 8,
                                    [FFK_TYPE_Q5_0] = 16,
                                    [FFK_TYPE_Q8_0] = DOT_BYTE_ZERO,
                                    [FFK_TYPE_Q6_K] = 32,
                                    [FFK_TYPE_MXFP4] = 12};
    return zeros[type];
}

/* The groups after which blocks start on a word again. */
FFK_INLINE int period_of(ffk_type type) {
    const int bytes = ffk_block_bytes(type);
    return ffk_groups_in_block(type) * (bytes % 4 == 0 ? 1 : bytes % 2 == 0 ? 2 : 4);
}

/* `bytes` bytes from `at` on, in the low end of a word. Any others are undefined. */
FFK_INLINE words bytes_at(const words *raw, int at, int bytes) {
    const int shift = at % 4 * 8;
    const words low = raw[at / 4] >> shift;
    return at % 4 + bytes <= 4 ? low : low | raw[at / 4 + 1] << (32 - shift);
}

/* Of each byte, `width` bits from bit `shift` on. */
FFK_INLINE words fields_of(words bytes, int shift, int width) {
    return bytes >> shift & 0x01010101U * ((1U << width) - 1);
}

/* Word `i` of a group that keeps its two halves in the nibbles of 16 bytes. */
FFK_INLINE words split_nibbles(const words *raw, int at, int i) {
    return fields_of(bytes_at(raw, at + i % 4 * 4, 4), i / 4 * 4, 4);
}

/* The product moves bit k of a nibble to bit 4 of byte k. */
FFK_INLINE words fifth_bits(const words *raw, int at, int i) {
    return (bytes_at(raw, at, 4) >> 4 * i & 15) * 0x02040810U & 0x10101010U;
}

FFK_INLINE words codes_at(ffk_type type, const words *raw, int block, int group, int i) {
    static const uint8_t doubled_e2m1[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                             12, 11, 10, 9,  8,  6,  4,  0};
    const int at = block + 4 * i;
    switch (type) {
    case FFK_TYPE_Q4_0:
        return split_nibbles(raw, block + 2, i);
    case FFK_TYPE_Q4_1:
        return split_nibbles(raw, block + 4, i);
    case FFK_TYPE_Q5_0:
        return split_nibbles(raw, block + 6, i) | fifth_bits(raw, block + 2, i);
    case FFK_TYPE_Q5_1:
        return split_nibbles(raw, block + 8, i) | fifth_bits(raw, block + 4, i);
    case FFK_TYPE_Q8_0:
        return bytes_at(raw, at + 2, 4) ^ 0x01010101U * DOT_BYTE_ZERO;
    case FFK_TYPE_Q4_K:
        return fields_of(bytes_at(raw, at + 16 + group / 2 * 32, 4), group % 2 * 4, 4);
    case FFK_TYPE_Q5_K:
        return fields_of(bytes_at(raw, at + 48 + group / 2 * 32, 4), group % 2 * 4, 4) |
               fields_of(bytes_at(raw, at + 16, 4), group, 1) << 4;
    case FFK_TYPE_Q6_K:
        return fields_of(bytes_at(raw, at + group / 4 * 64 + group % 2 * 32, 4), group % 4 / 2 * 4,
                         4) |
               fields_of(bytes_at(raw, at + 128 + group / 4 * 32, 4), group % 4 * 2, 2) << 4;
    default:
        return words_look_up(doubled_e2m1, split_nibbles(raw, block + 1, i));
    }
}

/* As ffk_k_factor(). These blocks start on a word. */
FFK_INLINE vec k_factors(const words *raw, int block, int group, int which) {
    const words packed = raw[block / 4 + 1 + which];
    const words four =
        group < 4 ? packed
                  : fields_of(raw[block / 4 + 3], 4 * which, 4) | (packed >> 2 & 0x30303030U);
    return vec_from_words(four >> group % 4 * 8 & 63);
}

FFK_INLINE vec signed_bytes_at(const words *raw, int at) {
    return vec_from_words((words)((signed_words)(raw[at / 4] << (24 - at % 4 * 8)) >> 24));
}

/* 2^(e - 128), as two factors that are never subnormal. */
FFK_INLINE vec mxfp4_scales(words e) {
    return vec_mul((vec)((e / 2 + 63) << 23), (vec)((e - e / 2 + 63) << 23));
}

/* `index` counts groups from `raw` on, and is less than the period. */
FFK_INLINE void decode_groups(ffk_type type, const words *restrict raw, int index,
                              row_groups *restrict result) {
    const int block = index / ffk_groups_in_block(type) * ffk_block_bytes(type);
    const int group = index % ffk_groups_in_block(type);
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
        const words bytes = codes_at(type, raw, block, group, i);
        const bool splits = type == FFK_TYPE_Q8_0 && !DOT_HOLDS_32_BITS;
        result->codes[0][i] = splits ? fields_of(bytes, 0, 4) : bytes;
        if (splits) {
            result->codes[splits][i] = fields_of(bytes, 4, 4);
        }
    }
    const vec d = type == FFK_TYPE_MXFP4
                      ? mxfp4_scales(bytes_at(raw, block, 1) & 255)
                      : vec_from_low_f16(bytes_at(raw, block + ffk_d_position(type), 2));
    result->scale = d;
    result->second = ffk_has_offset(type) ? vec_from_low_f16(bytes_at(raw, block + 2, 2)) : d;
    if (type == FFK_TYPE_Q4_K || type == FFK_TYPE_Q5_K) {
        result->scale = vec_mul(d, k_factors(raw, block, group, 0));
        result->second = vec_mul(-result->second, k_factors(raw, block, group, 1));
    } else if (type == FFK_TYPE_Q6_K) {
        result->scale = vec_mul(d, signed_bytes_at(raw, block + 192 + 2 * group));
        result->second = vec_mul(d, signed_bytes_at(raw, block + 193 + 2 * group));
    }
}
