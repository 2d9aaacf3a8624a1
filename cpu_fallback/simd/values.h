/* The part of body.h that converts rows of single values. */

FFK_INLINE bool has_scales(ffk_type type) {
    return type == FFK_TYPE_E4M3 || type == FFK_TYPE_I8;
}

/* What a decoder's 1 stands for. Multiplying by it is exact, before or after the scale. */
FFK_INLINE float unit_of(ffk_type type) {
    return type == FFK_TYPE_E4M3 ? E4M3_UNIT : 1.0F; /* NOLINT(bugprone-branch-clone) */
}

/* One half of the STEP values that start at `col`, in units. */
FFK_INLINE vec decode_vector(ffk_type type, const void *row, int64_t col, int64_t half) {
    switch (type) {
    case FFK_TYPE_F16:
        return vec_from_f16((const uint16_t *)row + col, half);
    case FFK_TYPE_BF16:
        return vec_from_bf16((const uint16_t *)row + col, half);
    case FFK_TYPE_E4M3:
        return vec_from_e4m3((const uint8_t *)row + col, half);
    case FFK_TYPE_I8:
        return vec_from_i8((const int8_t *)row + col, half);
    default:
        return vec_load((const float *)row + col + half * LANES);
    }
}

FFK_INLINE void decode_as(ffk_type type, const void *row, int64_t col, int64_t count, float scale,
                          float *values) {
    const vec scales = vec_splat(scale);
    const vec units = vec_splat(unit_of(type));
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        const vec low = decode_vector(type, row, col + i, 0);
        const vec high = decode_vector(type, row, col + i, 1);
        vec_store(values + i, vec_mul(vec_mul(low, units), scales));
        vec_store(values + i + LANES, vec_mul(vec_mul(high, units), scales));
    }
    for (; i < count; i++) {
        values[i] = ffk_value_at(type, row, col + i) * scale;
    }
}

static void decode(ffk_type type, const void *row, int64_t col, int64_t count, float scale,
                   float *values) {
    WITH_TYPE(type, decode_as, row, col, count, scale, values);
}

FFK_INLINE void encode_as(ffk_type type, void *restrict row, int64_t col, int64_t count,
                          const float *restrict values) {
    for (int64_t i = 0; i < count; i++) {
        ffk_set_value_at(type, row, col + i, values[i]);
    }
}

static void encode(ffk_type type, void *row, int64_t col, int64_t count, const float *values) {
    if (type == FFK_TYPE_I32) {
        encode_as(FFK_TYPE_I32, row, col, count, values);
        return;
    }
    WITH_TYPE(type, encode_as, row, col, count, values);
}

/* As integers magnitudes keep their order, and NaN is the largest instead of being lost. */
static uint32_t largest(const float *values, int64_t count) {
    int32_t most = 0;
    for (int64_t i = 0; i < count; i++) {
        const int32_t magnitude = (int32_t)(ffk_bits_of(values[i]) & FFK_F32_MAGNITUDE);
        most = magnitude > most ? magnitude : most;
    }
    return (uint32_t)most;
}

static void narrow(const double *totals, int64_t count, float *values) {
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)totals[i];
    }
}
