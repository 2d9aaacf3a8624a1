/* The part of body.h that decodes block formats to floats. */

FFK_INLINE float f16_at(const uint8_t *bytes) {
    return float_from_f16((uint16_t)(bytes[0] | bytes[1] << 8));
}

FFK_INLINE void scale_group(ffk_type type, const int8_t *group, ffk_group_factors factors,
                            float *values) {
    FFK_UNROLL for (int i = 0; i < FFK_GROUP; i += LANES) {
        const vec code = vec_from_i8(group + i - i % STEP, i % STEP / LANES);
        const vec scale = vec_splat(factors.scales[i / FFK_HALF_GROUP]);
        vec_store(values + i, ffk_has_offset(type)
                                  ? vec_mul_add(code, scale, vec_splat(factors.offset))
                                  : vec_mul(code, scale));
    }
}

/* Codes go through memory in a pass of their own, because widening them is free in a load. */
FFK_INLINE void decode_blocks_as(ffk_type type, const uint8_t *blocks, int64_t count,
                                 float *values) {
    const int block_bytes = ffk_block_bytes(type);
    const int groups = ffk_groups_in_block(type);
    _Alignas(64) int8_t unpacked[FFK_CPU_BLOCK_COLS];
    const uint8_t *block = blocks;
    for (int64_t col = 0; col < count; block += block_bytes) {
        FFK_UNROLL for (int group = 0; group < groups; group++, col += FFK_GROUP) {
            ffk_group_codes(type, block, group, unpacked + col);
        }
    }
    block = blocks;
    for (int64_t col = 0; col < count; block += block_bytes) {
        const float d = f16_at(block + ffk_d_position(type));
        const float m = ffk_has_offset(type) ? f16_at(block + 2) : 0.0F;
        FFK_UNROLL for (int group = 0; group < groups; group++, col += FFK_GROUP) {
            scale_group(type, unpacked + col, ffk_factors_of(type, block, group, d, m),
                        values + col);
        }
    }
}

static void decode_blocks(ffk_type type, const void *row, int64_t col, int64_t count,
                          float *values) {
    const uint8_t *blocks = (const uint8_t *)row + ffk_bytes_of(type, col);
    WITH_BLOCK_TYPE(type, decode_blocks_as, blocks, count, values);
}
