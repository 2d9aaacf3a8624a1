/* The part of body.h that takes raw words apart into codes and scales, LANES rows at a time.
 * formats.h describes the fields. */

#ifdef DOT_BYTE_ZERO
#define DOT_HOLDS_32_BITS true
#define partial_less(products, excess) (excess) /* Never reached. */
#else
#define DOT_HOLDS_32_BITS false
#define DOT_BYTE_ZERO 128
#endif

/* One group of each row. A weight is scale * (code - zero) + offset. */
typedef struct row_groups {
    /* Four codes to a word. Once they are widened to int16, the first and third of each four, and
     * then the second and fourth. */
    words codes[2][FFK_GROUP_WORDS];
    /* Only those that the format has are set. The first two are of each half of the group. */
    vec scales[2], offsets[2];
} row_groups;

/* Where some rows' groups are decoded from. Columns count from there. */
typedef struct group_source {
    const words *raw, *high;     /* The second is for the plane of high bits. */
    const vec *scales, *offsets; /* Of a large block, which has them decoded ahead. */
    const grid_factors *grid;
    int col;     /* In the tile's block. */
    bool packed; /* Its words are the weights themselves, which nothing has read yet. */
} group_source;

enum {
    E2M1_ZERO = 12, /* Twice the largest magnitude. */
    BYTE_ZERO = 128
};

/* The width of a code once its zero is added. */
FFK_INLINE int code_bits(ffk_type type) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    if (format->codes == FFK_CODES_TABLE) {
        return 8;
    }
    return format->codes == FFK_CODES_E2M1 ? 5 : format->low.bits + format->high.bits;
}

/* The dot product instructions take unsigned weights, so this much is added to each code. */
FFK_INLINE int code_zero(ffk_type type, bool wide) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    if (code_bits(type) == 8) {
        return wide ? BYTE_ZERO : DOT_BYTE_ZERO;
    }
    return format->codes == FFK_CODES_E2M1 ? E2M1_ZERO : format->zero;
}

/* A 16-bit sum cannot hold two products of whole bytes. Separate scales have only wide kernels. */
FFK_INLINE bool always_wide(ffk_type type) {
    return (!DOT_HOLDS_32_BITS && code_bits(type) == 8) || ffk_cpu_scales_apart(type);
}

/* The 16-bit sums of half a group of six-bit codes overflow, but fit again once their zero is taken
 * out. So that is done before they are widened. */
FFK_INLINE bool partials_wrap(ffk_type type, bool wide) {
    return !DOT_HOLDS_32_BITS && !wide && code_bits(type) == 6;
}

static bool needs_wide(ffk_type type) {
    return always_wide(type);
}

FFK_INLINE bool is_large(ffk_type type) {
    return ffk_cpu_format_of(type)->groups == FFK_CPU_LARGE_GROUPS;
}

/* The groups after which blocks start on a word again. */
FFK_INLINE int period_of(ffk_type type) {
    const int bytes = ffk_cpu_block_pitch(type);
    return ffk_cpu_format_of(type)->groups * (bytes % 4 == 0 ? 1 : bytes % 2 == 0 ? 2 : 4);
}

/* The byte at which the block of weight `col` starts, and that weight's place in it. */
FFK_INLINE int block_of(ffk_type type, int col) {
    return col / (ffk_cpu_format_of(type)->groups * FFK_GROUP) * ffk_cpu_block_pitch(type);
}

FFK_INLINE int place_of(ffk_type type, int col) {
    return col % (ffk_cpu_format_of(type)->groups * FFK_GROUP);
}

/* ---- Codes ----------------------------------------------------------------------------------- */

/* Of each byte, `width` bits from bit `shift` on, moved to bit `lift`. */
FFK_INLINE words fields_of(words bytes, int shift, int width, int lift) {
    const words moved = shift >= lift ? bytes >> (shift - lift) : bytes << (lift - shift);
    return moved & 0x01010101U * (((1U << width) - 1) << lift);
}

/* The fields of four places from `first` on, one in each byte, at bit `lift`. */
FFK_INLINE words plane_at(ffk_bit_plane plane, const words *raw, int block, int first, int lift) {
    if (plane.run == 1) { /* The product moves bit k of a nibble to byte k. */
        const int shift = first % 8;
        const words bits = bytes_at(raw, block + plane.at + first / 8, 1) & 15U << shift;
        return bits * (0x00204081U << lift >> shift) & 0x01010101U << lift;
    }
    const words bytes = bytes_at(raw, block + ffk_plane_byte(plane, first), 4);
    return fields_of(bytes, ffk_plane_shift(plane, first), plane.bits, lift);
}

/* Codes that may take `room` bits need not be shifted all the way down. This is how far up those of
 * the 16 weights from `col` on are left. Their sums are shifted instead. */
FFK_INLINE int lift_of(ffk_type type, int col, int room) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int shift = ffk_plane_shift(format->low, place_of(type, col));
    const int spare = format->codes == FFK_CODES_UNSIGNED ? room - code_bits(type) : 0;
    return shift <= spare ? shift : shift % 4 <= spare ? shift % 4 : 0;
}

FFK_INLINE words look_up_with_zero(ffk_type type, words fields, int zero) {
    typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));
    sixteen_bytes table;
    memcpy(&table, ffk_cpu_code_table(type), sizeof table);
    table += (uint8_t)zero;
    return words_look_up((const uint8_t *)&table, fields);
}

/* Four codes from `col` on, with code_zero() in them. */
FFK_INLINE words codes_at(ffk_type type, bool wide, group_source from, int col, int lift) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int block = block_of(type, col);
    const int first = place_of(type, col);
    words fields = plane_at(format->low, from.raw, block, first, lift);
    if (format->high.bits > 0) {
        fields |= plane_at(format->high, from.high, block, first, format->low.bits + lift);
    }
    switch (format->codes) {
    case FFK_CODES_INT8:
        return fields ^ 0x01010101U * (uint32_t)code_zero(type, wide);
    case FFK_CODES_E2M1:
    case FFK_CODES_TABLE:
        return look_up_with_zero(type, fields, code_zero(type, wide));
    case FFK_CODES_UNSIGNED:
        break;
    }
    return fields;
}

/* Two of those four as int16: the first and third, or if `odd` the others. */
FFK_INLINE words widen(words bytes, int odd) {
    return odd ? (words)((word_halves)bytes >> 8) : bytes & 0x00FF00FFU;
}

/* The same from raw words. Plain fields need only a mask. */
FFK_INLINE words pair_at(ffk_type type, group_source from, int col, int lift, int odd) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    if (format->codes != FFK_CODES_UNSIGNED || format->high.bits > 0) {
        return widen(codes_at(type, true, from, col, lift), odd);
    }
    const int at = block_of(type, col) + ffk_plane_byte(format->low, place_of(type, col));
    const words bytes =
        at % 4 == 0 ? bytes_at(from.raw, at + odd, 3) : bytes_at(from.raw, at, 4) >> 8 * odd;
    return bytes & 0x00010001U * (((1U << format->low.bits) - 1) << lift);
}

/* ---- Scales and offsets ---------------------------------------------------------------------- */

FFK_INLINE int scaled_cols(ffk_type type) {
    return ffk_cpu_format_of(type)->scales_halves ? FFK_HALF_GROUP : FFK_GROUP;
}

FFK_INLINE vec byte_of(words four, int index) {
    return vec_from_words(four >> index * 8 & 255);
}

/* As six_bit_multiple(), for 12 bytes that are three whole words. */
FFK_INLINE vec six_bit_multiples(const words *packed, int group, int which) {
    if (group < 4) {
        return vec_from_words(bytes_at(packed, 4 * which + group, 1) & 63);
    }
    return byte_of(fields_of(packed[2], 4 * which, 4, 0) | fields_of(packed[which], 6, 2, 4),
                   group % 4);
}

/* 2^24 times each. A load that starts early brings the byte to the top of its word, so `at` is at
 * least 4. */
FFK_INLINE vec raised_bytes_at(const words *raw, int at) {
    words bytes;
    memcpy(&bytes, (const char *)&raw[at / 4] + at % 4 - 3, sizeof bytes);
    return vec_from_words(bytes & 0xFF000000U);
}

/* 2^(e - 128). The two smallest are subnormal. */
FFK_INLINE vec exponent_scales(words e) {
    const signed_words subnormal = (signed_words)((e + 1) << 21);
    signed_words bits = (signed_words)((e - 1) << 23);
    FFK_UNROLL for (int r = 0; r < LANES; r++) {
        bits[r] = bits[r] > subnormal[r] ? bits[r] : subnormal[r];
    }
    return (vec)bits;
}

/* As plane_field(), at bit `lift`. */
FFK_INLINE words plane_fields(ffk_bit_plane plane, const words *raw, int block, int index,
                              int lift) {
    const words bytes = bytes_at(raw, block + ffk_plane_byte(plane, index), 1);
    const int shift = ffk_plane_shift(plane, index);
    const words moved = shift >= lift ? bytes >> (shift - lift) : bytes << (lift - shift);
    return moved & ((1U << plane.bits) - 1) << lift;
}

/* Where neighbours lie in neighbouring bytes, four of them are put together at once. */
FFK_INLINE vec split_multiples(ffk_type type, const words *raw, int block, int index) {
    const ffk_bit_plane low = ffk_cpu_format_of(type)->low_multiples;
    const ffk_bit_plane high = ffk_cpu_format_of(type)->high_multiples;
    if (low.run % 4 != 0 || high.run % 4 != 0) {
        return vec_from_words(plane_fields(low, raw, block, index, 0) |
                              plane_fields(high, raw, block, index, 4));
    }
    const int first = index - index % 4;
    return byte_of(plane_at(low, raw, block, first, 0) | plane_at(high, raw, block, first, 4),
                   index % 4);
}

/* As e4m3_scale(). */
FFK_INLINE vec e4m3_scales(words bytes) {
    const words kept = bytes & 0x7F & (words)((bytes & 255) != 0x7F);
    return vec_mul(vec_from_low_f16(kept << 7), vec_splat(128.0F));
}

/* Sets the scale of weight `col`, and any offset, as those of `half` of the group. */
FFK_INLINE void decode_factors(ffk_type type, group_source from, int col, int half,
                               row_groups *restrict result) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const words *raw = from.raw;
    const int block = block_of(type, col);
    const int index = place_of(type, col) / scaled_cols(type);
    const int head = block + format->d_at;
    const int multiples = block + format->multiples_at;
    vec d = vec_from_low_f16(bytes_at(raw, head, 2));
    vec m = format->has_offset ? vec_from_low_f16(bytes_at(raw, head + 2, 2)) : d;
    switch (format->scales) {
    case FFK_SCALES_SIX_BIT:
        d = d * six_bit_multiples(raw + multiples / 4, index, 0);
        m = -m * six_bit_multiples(raw + multiples / 4, index, 1);
        break;
    case FFK_SCALES_INT8:
        d = d * 0x1p-24F * raised_bytes_at(raw, multiples + index);
        break;
    case FFK_SCALES_NIBBLES:
        d = d * vec_from_words(bytes_at(raw, multiples + index, 1) & 0x0F);
        m = m * -0x1p-4F * vec_from_words(bytes_at(raw, multiples + index, 1) & 0xF0);
        break;
    case FFK_SCALES_SPLIT:
        d = d * (split_multiples(type, raw, block, index) - 32.0F);
        break;
    case FFK_SCALES_E4M3:
        d = e4m3_scales(bytes_at(raw, multiples + index, 1));
        break;
    case FFK_SCALES_EXPONENT:
        d = exponent_scales(bytes_at(raw, head, 1) & 255);
        break;
    case FFK_SCALES_APART:
        d = from.grid->scales[(from.col + col) >> from.grid->run_shift];
        break;
    case FFK_SCALES_F16:
        break;
    }
    result->scales[half] = d;
    if (format->has_offset) {
        result->offsets[half] = m;
    }
}

/* The same within a period. */
FFK_INLINE void take_factors(ffk_type type, group_source from, int col, int half,
                             row_groups *restrict result) {
    if (!is_large(type)) {
        decode_factors(type, from, col, half, result);
        return;
    }
    result->scales[half] = from.scales[col / scaled_cols(type)];
    if (ffk_cpu_format_of(type)->has_offset) {
        result->offsets[half] = from.offsets[col / scaled_cols(type)];
    }
}

/* What stands for 0 among the wide codes at `col`. */
FFK_INLINE words zeros_at(ffk_type type, group_source from, int col) {
    if (ffk_has_zero_point(type)) {
        return from.grid->zeros[(from.col + col) >> from.grid->run_shift];
    }
    return words_splat((uint32_t)code_zero(type, true));
}

/* ---- Large blocks ---------------------------------------------------------------------------- */

/* The code for eight groups does not reliably stay in Zen 3's cache of decoded instructions, which
 * costs up to a quarter of the speed. So a loop takes a large block in two halves, and this holds
 * what it cannot find by moving a pointer. */
typedef struct large_block {
    vec scales[2 * FFK_CPU_LARGE_GROUPS], offsets[2 * FFK_CPU_LARGE_GROUPS];
    words later_bits[2 * CHUNK_WORDS]; /* A plane of single bits, with the second half's lowest. */
} large_block;

FFK_INLINE void begin_large_block(ffk_type type, group_source from, large_block *restrict block) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int count = FFK_CPU_LARGE_GROUPS * FFK_GROUP / scaled_cols(type);
    FFK_UNROLL for (int i = 0; i < count; i++) {
        row_groups own;
        decode_factors(type, from, i * scaled_cols(type), 0, &own);
        block->scales[i] = own.scales[0];
        if (format->has_offset) {
            block->offsets[i] = own.offsets[0];
        }
    }
    if (format->high.bits == 1) {
        FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
            const int at = format->high.at / 4 + i;
            block->later_bits[at] = from.raw[at] >> FFK_CPU_LARGE_GROUPS / 2;
        }
    }
}

FFK_INLINE group_source half_of(ffk_type type, group_source from, const large_block *block,
                                int64_t half) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int64_t col = half * (FFK_CPU_LARGE_GROUPS / 2) * FFK_GROUP;
    const bool moved = format->high.bits == 1 && half > 0;
    return (group_source){
        .raw = from.raw + col / 32 * format->low.bits,
        .high = moved ? block->later_bits : from.raw + col / 32 * format->high.bits,
        .scales = block->scales + col / scaled_cols(type),
        .offsets = block->offsets + col / scaled_cols(type),
    };
}

/* ---- Groups ---------------------------------------------------------------------------------- */

/* Stores word `i` of a group as int16, without the zero. */
FFK_INLINE void store_widened(words bytes, words zeros, int i, row_groups *result) {
    const word_halves both = (word_halves)(zeros | zeros << 16);
    result->codes[0][i] = (words)((word_halves)widen(bytes, 0) - both);
    result->codes[1][i] = (words)((word_halves)widen(bytes, 1) - both);
}

/* The group that starts at `col`, which is within a period. Its codes are bytes, unless the format
 * is always wide. */
FFK_INLINE void decode_groups(ffk_type type, group_source from, int col,
                              row_groups *restrict result) {
    const bool wide = always_wide(type);
    take_factors(type, from, col, 0, result);
    if (ffk_cpu_format_of(type)->scales_halves) {
        take_factors(type, from, col + FFK_HALF_GROUP, 1, result);
    }
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
        const words bytes = codes_at(type, wide, from, col + 4 * i, 0);
        if (wide) {
            store_widened(bytes, zeros_at(type, from, col), i, result);
        } else {
            result->codes[0][i] = bytes;
        }
    }
}

/* For the other formats. One pass serves them all, which halves their code. */
static void widen_groups(ffk_type type, int64_t count, row_groups *groups) {
    const int zero = code_zero(type, true);
    const uint32_t flip =
        DOT_BYTE_ZERO == BYTE_ZERO ? 0 : 0x01010101U * (uint32_t)(zero ^ code_zero(type, false));
    for (row_groups *group = groups; group < groups + count; group++) {
        FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
            store_widened(group->codes[0][i] ^ flip, words_splat((uint32_t)zero), i, group);
        }
    }
}
