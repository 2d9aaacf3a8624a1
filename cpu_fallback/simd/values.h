/* The part of body.h that converts rows of single values. */

FFK_INLINE bool has_scales(ffk_type type) {
    return !ffk_is_float(type);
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

/* One half of the STEP weights that start at `col`. With a `scale` that is unit_of(type) times
 * their own, they are the weights' values. */
FFK_INLINE vec scaled_vector(ffk_type type, const void *row, int64_t col, int64_t half, vec zero,
                             vec scale) {
#define DECODE(ID, name, values, bytes, ...)                                                       \
    case FFK_TYPE_##ID:                                                                            \
        return vec_scaled_##name((const uint8_t *)row + (size_t)col / (values) * (bytes) +         \
                                     half * (LANES / (values) * (bytes)),                          \
                                 zero, scale);
    switch (type) {
        FFK_GROUPED_FORMATS(DECODE)
    default:
        return vec_mul(decode_vector(type, row, col, half), scale);
    }
#undef DECODE
}

/* Of one run of one row. */
typedef struct run_factors {
    vec zero, scale;
} run_factors;

FFK_INLINE run_factors splat_factors(ffk_type type, ffk_cpu_factors factors, int64_t run) {
    return (run_factors){vec_splat(ffk_has_zero_point(type) ? factors.zeros[run] : 0.0F),
                         vec_splat(has_scales(type) ? factors.scales[run] : 1.0F)};
}

/* The STEP weights that start at `col`. The unit is applied on its own, since a scale times it may
 * overflow. */
FFK_INLINE void decode_step(ffk_type type, const void *stored, int64_t col,
                            const run_factors halves[2], float *values) {
    vec decoded[2];
    FFK_UNROLL for (int64_t half = 0; half < 2; half++) {
        const run_factors own = halves[half];
        decoded[half] = unit_of(type) == 1.0F
                            ? scaled_vector(type, stored, col, half, own.zero, own.scale)
                            : vec_mul(scaled_vector(type, stored, col, half, own.zero,
                                                    vec_splat(unit_of(type))),
                                      own.scale);
    }
    vec_store(values + col, decoded[0]);
    vec_store(values + col + LANES, decoded[1]);
}

FFK_INLINE void decode_runs_as(ffk_type type, const uint8_t *stored, int64_t count,
                               int64_t run_cols, ffk_cpu_factors factors, float *values) {
    /* From the run of the first vector of a step to that of the second. */
    const int64_t second = (int)STEP > FFK_HALF_GROUP && run_cols < STEP;
    int64_t col = 0;
    for (int64_t run = 0; col + STEP <= count; run += second + 1) {
        const run_factors halves[2] = {splat_factors(type, factors, run),
                                       splat_factors(type, factors, run + second)};
        for (const int64_t end = ffk_min(col + ffk_max(run_cols, STEP), count); col + STEP <= end;
             col += STEP) {
            decode_step(type, stored, col, halves, values);
        }
    }
    if (col < count) {
        uint8_t last[STEP] = {0};
        float decoded[STEP];
        memcpy(last, stored + ffk_bytes_of(type, col), (size_t)ffk_bytes_of(type, count - col));
        const int64_t run = col / run_cols;
        const run_factors halves[2] = {splat_factors(type, factors, run),
                                       splat_factors(type, factors, run + second)};
        decode_step(type, last, 0, halves, decoded);
        memcpy(values + col, decoded, (size_t)(count - col) * sizeof *values);
    }
}

static void decode_runs(ffk_type type, const void *stored, int64_t count, int64_t run_cols,
                        ffk_cpu_factors factors, float *values) {
#define CALL(constant) decode_runs_as(constant, stored, count, run_cols, factors, values)
    SWITCH_ON_FORMAT(type, PLANE_FORMATS);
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
