/* The part of body.h that converts rows of single values. */

FFK_INLINE bool has_scales(ffk_type type) {
    return ffk_cpu_format_of(type)->needs_scales;
}

/* The power of two by which the results of decode_vector() are too small. Multiplying by it is
 * exact, before or after the scale. */
FFK_INLINE float unit_of(ffk_type type) {
    return type == FFK_TYPE_E4M3 ? E4M3_UNIT : 1.0F; /* NOLINT(bugprone-branch-clone) */
}

FFK_INLINE vec vec_from_f32(const float *values, int64_t half) {
    return vec_load(values + half * LANES);
}

/* One half of the STEP values that start at `col`, still to be multiplied by unit_of(type). */
FFK_INLINE vec decode_vector(ffk_type type, const void *row, int64_t col, int64_t half) {
#define DECODE(ID, name, values, bytes, ...)                                                       \
    case FFK_TYPE_##ID:                                                                            \
        return vec_from_##name((const void *)((const char *)row + col * (bytes)), half);
    switch (type) {
        PLAIN_FORMATS(DECODE)
    default:
        FFK_UNREACHABLE();
        return vec_splat(NAN);
    }
#undef DECODE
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
#define CALL(constant) decode_as(constant, row, col, count, scale, values)
    SWITCH_ON_FORMAT(type, PLAIN_FORMATS);
#undef CALL
}

FFK_INLINE void encode_as(ffk_type type, void *restrict row, int64_t col, int64_t count,
                          const float *restrict values) {
    for (int64_t i = 0; i < count; i++) {
        ffk_set_value_at(type, row, col + i, values[i]);
    }
}

static void encode(ffk_type type, void *row, int64_t col, int64_t count, const float *values) {
#define CALL(constant) encode_as(constant, row, col, count, values)
    SWITCH_ON_FORMAT(type, FFK_VALUE_FORMATS);
#undef CALL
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
