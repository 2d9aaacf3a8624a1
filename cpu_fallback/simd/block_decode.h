/* The part of body.h that decodes one row of a block format to floats, 32 weights at a time. The
 * loops have fixed lengths, so that the compiler vectorises them for each instruction set. */

/* ---- Codes ----------------------------------------------------------------------------------- */

FFK_INLINE int field_of(uint8_t byte, int shift, int width) {
    return (byte >> shift) & ((1 << width) - 1);
}

/* Adds `worth` to code i if bit i of four bytes is set. */
FFK_INLINE void add_packed_bits(const uint8_t *restrict bits, int worth, int8_t *restrict group) {
    static const uint16_t masks[FFK_HALF_GROUP] = {1,   2,   4,    8,    16,   32,   64,    128,
                                                   256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    FFK_UNROLL for (int half = 0; half < 2; half++, bits += 2, group += FFK_HALF_GROUP) {
        const uint16_t word = (uint16_t)(bits[0] | bits[1] << 8);
        FFK_KEEP_LOOP for (int i = 0; i < FFK_HALF_GROUP; i++) {
            group[i] = (int8_t)(group[i] + (word & masks[i] ? worth : 0));
        }
    }
}

/* Replaces codes by what they stand for. The last vector may reach past `count`. */
FFK_INLINE void look_up_codes(const int8_t table[16], int8_t *unpacked, int64_t count) {
#ifdef HAS_WORDS
    for (int64_t i = 0; i < count; i += (int64_t)sizeof(words)) {
        words indices;
        memcpy(&indices, unpacked + i, sizeof indices);
        indices = words_look_up((const uint8_t *)table, indices);
        memcpy(unpacked + i, &indices, sizeof indices);
    }
#else
    for (int64_t i = 0; i < count; i++) {
        unpacked[i] = table[unpacked[i]];
    }
#endif
}

/* Runs of 8 bytes are too short for a vector, and just fit an integer. */
FFK_INLINE void unpack_short_runs(const uint8_t *restrict bytes, int8_t *restrict group) {
    FFK_UNROLL for (int at = 0; at < FFK_GROUP; at += 8) {
        uint64_t run;
        memcpy(&run, bytes + (ptrdiff_t)(at / 16) * 8, sizeof run);
        run = run >> (at / 2 % 8) & UINT64_C(0x0F0F0F0F0F0F0F0F);
        memcpy(group + at, &run, sizeof run);
    }
}

/* The group's fields, less the zero. A vector is as long as the runs allow: 32 bytes or 16. */
FFK_INLINE void unpack_fields(ffk_type type, const uint8_t *restrict block, int first,
                              int8_t *restrict group) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const ffk_bit_plane low = format->low;
    const ffk_bit_plane high = format->high;
    const bool high_in_runs = high.run > 1;
    const int length = low.run < FFK_GROUP ? FFK_HALF_GROUP : FFK_GROUP;
    FFK_KEEP_LOOP for (int i = 0; i < length; i++) {
        FFK_UNROLL for (int at = 0; at < FFK_GROUP; at += length) {
            int code = field_of(block[ffk_plane_byte(low, first + at) + i],
                                ffk_plane_shift(low, first + at), low.bits);
            if (high_in_runs) {
                code += (1 << low.bits) * field_of(block[ffk_plane_byte(high, first + at) + i],
                                                   ffk_plane_shift(high, first + at), high.bits);
            }
            group[at + i] = (int8_t)(code - format->zero);
        }
    }
    if (high.run == 1) {
        add_packed_bits(block + ffk_plane_byte(high, first), 1 << low.bits, group);
    }
}

/* The codes of the group that starts with weight `first`, which may still need their table. */
FFK_INLINE void unpack_codes(ffk_type type, const uint8_t *restrict block, int first,
                             int8_t *restrict group) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    if (format->codes == FFK_CODES_INT8) {
        memcpy(group, block + ffk_plane_byte(format->low, first), FFK_GROUP);
    } else if (format->low.run == 8) {
        unpack_short_runs(block + ffk_plane_byte(format->low, first), group);
    } else {
        unpack_fields(type, block, first, group);
    }
}

/* ---- Scales and offsets ---------------------------------------------------------------------- */

/* Of one half of a group. */
typedef struct group_factors {
    float scale;
    float offset; /* If the format has one. */
} group_factors;

FFK_INLINE float f16_at(const uint8_t *bytes) {
    return float_from_f16((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* 2^(e - 128), of which the two smallest are subnormal. */
FFK_INLINE float exponent_scale(uint32_t e) {
    return ffk_float_of(e < 2 ? UINT32_C(0x200000) << e : (e - 1) << 23);
}

/* A group's multiple of d (which = 0) or of -m (which = 1). Those of the first four groups have a
 * byte each, whose top two bits belong to the last four. */
FFK_INLINE float six_bit_multiple(const uint8_t *packed, int group, int which) {
    const uint8_t byte = packed[4 * which + group % 4];
    return (float)(group < 4 ? byte & 63
                             : field_of(packed[4 + group], 4 * which, 4) + 16 * (byte >> 6));
}

FFK_INLINE int plane_field(ffk_bit_plane plane, const uint8_t *block, int index) {
    return field_of(block[ffk_plane_byte(plane, index)], ffk_plane_shift(plane, index), plane.bits);
}

/* Shifted left by 7, the byte is the f16 of its value / 256. */
FFK_INLINE float e4m3_scale(uint8_t byte) {
    return float_from_f16((uint16_t)((byte == 0x7F ? 0 : byte & 0x7F) << 7)) * 128.0F;
}

/* `index` counts the scales of the block. The caller converts `d` and `m` once for all of them. */
FFK_INLINE group_factors factors_of(ffk_type type, const uint8_t *block, int index, float d,
                                    float m) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const uint8_t *multiples = block + format->multiples_at;
    switch (format->scales) {
    case FFK_SCALES_SIX_BIT:
        d *= six_bit_multiple(multiples, index, 0);
        m = -(m * six_bit_multiple(multiples, index, 1));
        break;
    case FFK_SCALES_INT8:
        d *= (float)(int8_t)multiples[index];
        break;
    case FFK_SCALES_NIBBLES:
        d *= (float)field_of(multiples[index], 0, 4);
        m = -(m * (float)field_of(multiples[index], 4, 4));
        break;
    case FFK_SCALES_SPLIT:
        d *= (float)(plane_field(format->low_multiples, block, index) +
                     16 * plane_field(format->high_multiples, block, index) - 32);
        break;
    case FFK_SCALES_E4M3:
        d = e4m3_scale(multiples[index]);
        break;
    case FFK_SCALES_F16:
    case FFK_SCALES_APART:
    case FFK_SCALES_EXPONENT:
        break;
    }
    return (group_factors){d, m};
}

FFK_INLINE void scale_group(bool has_offset, const int8_t *group, const group_factors halves[2],
                            float *values) {
    FFK_UNROLL for (int i = 0; i < FFK_GROUP; i += LANES) {
        const vec code = vec_from_i8(group + i - i % STEP, i % STEP / LANES);
        const group_factors factors = halves[i / FFK_HALF_GROUP];
        const vec scale = vec_splat(factors.scale);
        vec_store(values + i, has_offset ? vec_mul_add(code, scale, vec_splat(factors.offset))
                                         : vec_mul(code, scale));
    }
}

/* ---- Rows ------------------------------------------------------------------------------------ */

/* Codes go through memory in a pass of their own, because widening them is free in a load. */
FFK_INLINE void decode_blocks_as(ffk_type type, const uint8_t *blocks, int64_t count,
                                 float *values) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int groups = format->groups;
    _Alignas(64) int8_t unpacked[FFK_CPU_BLOCK_COLS];
    const uint8_t *block = blocks;
    for (int64_t col = 0; col < count; block += format->bytes) {
        FFK_UNROLL for (int group = 0; group < groups; group++, col += FFK_GROUP) {
            unpack_codes(type, block, group * FFK_GROUP, unpacked + col);
        }
    }
    if (ffk_cpu_code_table(type)) {
        look_up_codes(ffk_cpu_code_table(type), unpacked, count);
    }
    const int second = format->scales_halves; /* From the scale of a group's first half. */
    block = blocks;
    for (int64_t col = 0; col < count; block += format->bytes) {
        const uint8_t *head = block + format->d_at;
        const float d =
            format->scales == FFK_SCALES_EXPONENT ? exponent_scale(head[0]) : f16_at(head);
        const float m = format->has_offset ? f16_at(head + 2) : 0.0F;
        FFK_UNROLL for (int group = 0; group < groups; group++, col += FFK_GROUP) {
            const int index = group << second;
            const group_factors halves[2] = {factors_of(type, block, index, d, m),
                                             factors_of(type, block, index + second, d, m)};
            scale_group(format->has_offset, unpacked + col, halves, values + col);
        }
    }
}

static void decode_blocks(ffk_type type, const void *row, int64_t col, int64_t count,
                          float *values) {
    const uint8_t *blocks = (const uint8_t *)row + ffk_bytes_of(type, col);
#define CALL(constant) decode_blocks_as(constant, blocks, count, values)
    SWITCH_ON_FORMAT(type, FFK_BLOCK_FORMATS);
#undef CALL
}
