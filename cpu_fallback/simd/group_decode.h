/* The part of body.h that takes block formats apart for int8 products, LANES rows at a time. The
 * rows' bytes are first transposed as they are, so a field at one place in every row is a vector.
 * formats.h describes the fields. */

#ifdef DOT_BYTE_ZERO
#define DOT_HOLDS_32_BITS true
#else
#define DOT_HOLDS_32_BITS false
#define DOT_BYTE_ZERO 128
#endif

/* One group of each row. A weight is scale * (code - code_zero()) + offset. */
typedef struct row_groups {
    /* If splits_bytes(), the low nibbles and then the high ones. */
    words codes[DOT_HOLDS_32_BITS ? 1 : 2][FFK_GROUP_WORDS];
    /* Of each half of the group. Only those that the format has are set. */
    vec scales[2], offsets[2];
} row_groups;

enum {
    E2M1_ZERO = 12 /* Twice the largest magnitude. */
};

/* The dot product instructions take unsigned weights, so this much is added to each code. */
FFK_INLINE int code_zero(ffk_type type) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    switch (format->codes) {
    case FFK_CODES_INT8:
    case FFK_CODES_TABLE:
        return DOT_BYTE_ZERO;
    case FFK_CODES_E2M1:
        return E2M1_ZERO;
    case FFK_CODES_UNSIGNED:
        break;
    }
    return format->zero;
}

/* The width of a code once that is added. */
FFK_INLINE int code_bits(ffk_type type) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    if (format->codes == FFK_CODES_TABLE) {
        return 8;
    }
    return format->codes == FFK_CODES_E2M1 ? 5 : format->low.bits + format->high.bits;
}

/* A 16-bit sum cannot hold two products of whole bytes, so their nibbles are multiplied apart. */
FFK_INLINE bool splits_bytes(ffk_type type) {
    return !DOT_HOLDS_32_BITS && code_bits(type) == 8;
}

/* The groups after which blocks start on a word again. */
FFK_INLINE int period_of(ffk_type type) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    return format->groups * (format->bytes % 4 == 0 ? 1 : format->bytes % 2 == 0 ? 2 : 4);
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

/* The fields of four weights from `first` on, one in each byte, moved up by `lift` bits. `block` is
 * the byte at which their block starts. */
FFK_INLINE words plane_at(ffk_bit_plane plane, const words *raw, int block, int first, int lift) {
    if (plane.run == 1) { /* The product moves bit k of a nibble to byte k. */
        const words bits = bytes_at(raw, block + plane.at + first / 32 * 4, 4) >> first % 32 & 15;
        return bits * (0x00204081U << lift) & 0x01010101U << lift;
    }
    const words bytes = bytes_at(raw, block + ffk_plane_byte(plane, first), 4);
    return fields_of(bytes, ffk_plane_shift(plane, first), plane.bits) << lift;
}

FFK_INLINE words look_up_with_zero(ffk_type type, words fields) {
    typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));
    sixteen_bytes table;
    memcpy(&table, ffk_cpu_code_table(type), sizeof table);
    table += (uint8_t)code_zero(type);
    return words_look_up((const uint8_t *)&table, fields);
}

/* Four codes from `first` on, with code_zero() in them. */
FFK_INLINE words codes_at(ffk_type type, const words *raw, int block, int first) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    words fields = plane_at(format->low, raw, block, first, 0);
    if (format->high.bits > 0) {
        fields |= plane_at(format->high, raw, block, first, format->low.bits);
    }
    switch (format->codes) {
    case FFK_CODES_INT8:
        return fields ^ 0x01010101U * DOT_BYTE_ZERO;
    case FFK_CODES_E2M1:
    case FFK_CODES_TABLE:
        return look_up_with_zero(type, fields);
    case FFK_CODES_UNSIGNED:
        break;
    }
    return fields;
}

/* As six_bit_multiple(), for 12 bytes that are three whole words. */
FFK_INLINE vec six_bit_multiples(const words *packed, int group, int which) {
    const words four =
        group < 4 ? packed[which]
                  : fields_of(packed[2], 4 * which, 4) | (packed[which] >> 2 & 0x30303030U);
    return vec_from_words(four >> group % 4 * 8 & 63);
}

FFK_INLINE vec signed_bytes_at(const words *raw, int at) {
    return vec_from_words((words)((signed_words)(raw[at / 4] << (24 - at % 4 * 8)) >> 24));
}

/* 2^(e - 128), as two factors that are never subnormal. */
FFK_INLINE vec exponent_scales(words e) {
    return vec_mul((vec)((e / 2 + 63) << 23), (vec)((e - e / 2 + 63) << 23));
}

/* As plane_field(). */
FFK_INLINE words plane_fields(ffk_bit_plane plane, const words *raw, int block, int index) {
    const words bytes = bytes_at(raw, block + ffk_plane_byte(plane, index), 1);
    return bytes >> ffk_plane_shift(plane, index) & ((1U << plane.bits) - 1);
}

/* As e4m3_scale(). */
FFK_INLINE vec e4m3_scales(words bytes) {
    const words kept = bytes & 0x7F & (words)((bytes & 255) != 0x7F);
    return vec_mul(vec_from_low_f16(kept << 7), vec_splat(128.0F));
}

/* Sets scale `index` of the block that starts at byte `block`, and its offset if it has one. */
FFK_INLINE void decode_factors(ffk_type type, const words *restrict raw, int block, int index,
                               vec *restrict scale, vec *restrict offset) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int head = block + format->d_at;
    const int multiples = block + format->multiples_at;
    vec d = vec_from_low_f16(bytes_at(raw, head, 2));
    vec m = format->has_offset ? vec_from_low_f16(bytes_at(raw, head + 2, 2)) : d;
    switch (format->scales) {
    case FFK_SCALES_SIX_BIT:
        d = vec_mul(d, six_bit_multiples(raw + multiples / 4, index, 0));
        m = vec_mul(-m, six_bit_multiples(raw + multiples / 4, index, 1));
        break;
    case FFK_SCALES_INT8:
        d = vec_mul(d, signed_bytes_at(raw, multiples + index));
        break;
    case FFK_SCALES_NIBBLES:
        d = vec_mul(d, vec_from_words(bytes_at(raw, multiples + index, 1) & 15));
        m = vec_mul(-m, vec_from_words(bytes_at(raw, multiples + index, 1) >> 4 & 15));
        break;
    case FFK_SCALES_SPLIT:
        d = vec_mul(d, vec_from_words(plane_fields(format->low_multiples, raw, block, index) +
                                      16 * plane_fields(format->high_multiples, raw, block, index) -
                                      32));
        break;
    case FFK_SCALES_E4M3:
        d = e4m3_scales(bytes_at(raw, multiples + index, 1));
        break;
    case FFK_SCALES_EXPONENT:
        d = exponent_scales(bytes_at(raw, head, 1) & 255);
        break;
    case FFK_SCALES_F16:
        break;
    }
    *scale = d;
    if (format->has_offset) {
        *offset = m;
    }
}

/* `index` counts groups from `raw` on, and is less than the period. */
FFK_INLINE void decode_groups(ffk_type type, const words *restrict raw, int index,
                              row_groups *restrict result) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int block = index / format->groups * format->bytes;
    const int group = index % format->groups;
    const bool splits = splits_bytes(type);
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
        const words bytes = codes_at(type, raw, block, group * FFK_GROUP + 4 * i);
        result->codes[0][i] = splits ? fields_of(bytes, 0, 4) : bytes;
        if (splits) {
            result->codes[splits][i] = fields_of(bytes, 4, 4);
        }
    }
    const int halves = format->scales_halves ? 2 : 1;
    FFK_UNROLL for (int half = 0; half < halves; half++) {
        decode_factors(type, raw, block, halves * group + half, &result->scales[half],
                       &result->offsets[half]);
    }
}
