/* The part of body.h that turns one block of a token into groups of integers.
 *
 * Floats become int16 with a scale for each group, which costs each of them about 9e-6 of the
 * group's largest. That is harmless while the largest takes its share of the products. But a model
 * may meet a huge input with tiny weights, and its neighbours must then keep their bits. So inputs
 * that stand out from their block are left out of the groups, and multiplied in f32. A block
 * with too many of them is not rounded at all. */

/* The root mean square of the groups' largest values, at most, over the block's typical_size().
 * Gaussian values reach about 1.4, and the intermediate of a SwiGLU 2.2. A gate and an activation
 * may double the error of a product, so their input is held to less. */
#define MOST_CREST 2.5
#define MOST_ACTIVATED_CREST 1.5
#define INT16_TOP 32767.0F

enum {
    STEP_UNTYPICAL = 2, /* The largest values of a step, on average, that typical_size() skips. */
    SIZE_SHIFT = 21,    /* A size is a magnitude cut to three bits. */
    OCTAVE_SIZES = 4
};

/* Where a group tile decodes the weight of a column. */
FFK_INLINE int decoded_place(ffk_type type, int col) {
    const int run = ffk_cpu_format_of(type)->low.run;
    if (!ffk_cpu_scales_apart(type)) {
        return col;
    }
    const int within = col & (2 * run - 1);
    return col - within + within / 2 + within % 2 * run;
}

/* In the order of widen(). */
FFK_INLINE void store_pairs(ffk_type type, const int16_t *restrict values, int8_t *restrict pairs) {
    int16_t ordered[FFK_GROUP];
    FFK_UNROLL for (int half = 0; half < FFK_GROUP; half += FFK_HALF_GROUP) {
        FFK_UNROLL for (int col = half; col < half + FFK_HALF_GROUP; col++) {
            const int place = decoded_place(type, col);
            ordered[(place & ~3) + place % 2 * 2 + place / 2 % 2] = values[col];
        }
    }
    memcpy(pairs, ordered, sizeof ordered);
}

/* What the zero in the codes adds to the two partial sums of half a group, modulo 2^16. */
static int32_t partial_excess(int zero, const int16_t values[FFK_HALF_GROUP]) {
    int sums[4] = {0};
    for (int i = 0; i < FFK_HALF_GROUP; i += 4) {
        for (int byte = 0; byte < 4; byte++) {
            sums[byte] += values[i + byte];
        }
    }
    const uint32_t low = (uint16_t)(zero * (sums[0] + sums[1]));
    const uint32_t high = (uint16_t)(zero * (sums[2] + sums[3]));
    return (int32_t)(low | high << 16);
}

static void write_group(ffk_type type, bool wide, const int16_t values[FFK_GROUP], float scale,
                        ffk_cpu_group *group) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    int32_t halves[2] = {0, 0};
    FFK_KEEP_LOOP for (int i = 0; i < FFK_HALF_GROUP; i++) {
        halves[0] += values[i];
        halves[1] += values[i + FFK_HALF_GROUP];
    }
    const int32_t sums[2] = {halves[0] + (format->scales_halves ? 0 : halves[1]), halves[1]};
    /* A row's own zero point is multiplied in later. */
    const int32_t zero = ffk_has_zero_point(type) ? 1 : code_zero(type, wide);
    *group = (ffk_cpu_group){.scale = scale};
    FFK_UNROLL for (int half = 0; half < 2; half++) {
        if (format->has_offset) {
            group->sums[half] = (float)sums[half];
        } else if (partials_wrap(type, wide)) {
            group->starts[half] = partial_excess(zero, half ? values + FFK_HALF_GROUP : values);
        } else {
            group->starts[half] = -zero * sums[half];
        }
    }
    if (!wide) {
        FFK_KEEP_LOOP for (int i = 0; i < FFK_GROUP; i++) {
            group->codes[i] = (int8_t)values[i];
        }
    } else if (ffk_cpu_scales_apart(type)) {
#define CALL(constant) store_pairs(constant, values, group->codes)
        SWITCH_ON_FORMAT(type, FFK_CPU_NIBBLE_FORMATS);
#undef CALL
    } else {
        store_pairs(FFK_TYPE_Q4_0, values, group->codes);
    }
}

FFK_INLINE ffk_cpu_group *group_at(const void *groups, bool wide, int64_t index) {
    return ffk_advance(groups, index * ffk_cpu_group_bytes(wide));
}

/* A dot product is below 2^28, so it times a scale of up to 2^96 is finite. */
static void lower_huge_scales(bool wide, int64_t steps, void *groups) {
    bool lowered = false;
    for (int64_t i = 0; i < steps; i++) {
        lowered |= fabsf(group_at(groups, wide, i)->scale) > 0x1p96F;
    }
    for (int64_t i = 0; lowered && i < steps; i++) {
        group_at(groups, wide, i)->scale /= FFK_CPU_LOWERING;
    }
    group_at(groups, wide, 0)->lowered = lowered;
}

static void fill_groups(ffk_type type, const int8_t *bytes, const float *scales, int64_t steps,
                        void *groups) {
    const bool wide = always_wide(type);
    for (int64_t step = 0; step < steps; step++) {
        int16_t values[FFK_GROUP];
        FFK_KEEP_LOOP for (int i = 0; i < FFK_GROUP; i++) {
            values[i] = (int16_t)bytes[step * FFK_GROUP + i];
        }
        write_group(type, wide, values, scales[step], group_at(groups, wide, step));
    }
    lower_huge_scales(wide, steps, groups);
}

FFK_INLINE int count_from(const int16_t *sizes, int64_t steps, int least) {
    const int16_t below = (int16_t)(least - 1);
    int16_t count = 0;
    for (int64_t i = 0; i < steps * FFK_GROUP; i++) {
        count = (int16_t)(count + (sizes[i] > below));
    }
    return count;
}

/* The largest size that is left without the few largest. */
static int typical_size(const int16_t *sizes, int64_t steps) {
    int found = 0;
    for (int bit = 1 << 9; bit > 0; bit >>= 1) {
        found += count_from(sizes, steps, found + bit) > steps * STEP_UNTYPICAL ? bit : 0;
    }
    return found;
}

/* Whether outliers are so many that the typical size is one of theirs. The ordinary inputs are then
 * a second peak: two octaves that are far fuller than one above them. Their distance alone would
 * not tell, since the long tail of an activation has as much. */
static bool is_crowded(const int16_t *sizes, int64_t steps, int typical) {
    /* Two octaves hold over half of a Gaussian, which is nine in a step if half are outliers. */
    const int64_t peak = 5 * steps + 8;
    const int nonzero = count_from(sizes, steps, 1);
    int above = count_from(sizes, steps, typical);
    int previous = 0;
    int64_t fewest = FFK_CPU_BLOCK_COLS;
    for (int least = typical - OCTAVE_SIZES; least > 0 && nonzero - above + previous > peak;
         least -= OCTAVE_SIZES) {
        const int within = count_from(sizes, steps, least) - above;
        if (previous + within > 6 * fewest + peak) {
            return true;
        }
        fewest = ffk_min(fewest, within);
        previous = within;
        above += within;
    }
    return false;
}

/* Moves the largest values to `outliers` until the root mean square of the groups' largest is
 * `most`, and returns how many. NaN and infinity go first. `tops` has the bits of each group's
 * largest magnitude. */
static int64_t take_outliers(ffk_type type, double most, float *values, int64_t steps,
                             uint32_t *tops, ffk_cpu_outlier *outliers) {
    const int64_t room = steps * STEP_UNTYPICAL;
    int64_t count = 0;
    for (; count < room; count++) {
        double squares = 0;
        int64_t worst = 0;
        for (int64_t step = 0; step < steps; step++) {
            squares += (double)ffk_float_of(tops[step]) * ffk_float_of(tops[step]);
            worst = tops[step] > tops[worst] ? step : worst;
        }
        if (squares <= (double)steps * most * most) {
            break;
        }
        int64_t col = worst * FFK_GROUP;
        while ((ffk_bits_of(values[col]) & FFK_F32_MAGNITUDE) != tops[worst]) {
            col++;
        }
        outliers[count] = (ffk_cpu_outlier){decoded_place(type, (int)col), values[col]};
        values[col] = 0.0F;
        tops[worst] = largest(values + worst * FFK_GROUP, FFK_GROUP);
    }
    return count;
}

/* Rounds to an integer, which the low bits of the result then hold. */
#define ROUNDER 0x1.8p23F

/* A power of two keeps integers and most 16-bit floats exact. Where it would not, it wastes half a
 * bit on average, so the scale then maps the largest magnitude `top` to the largest code. */
FFK_INLINE float choose_scale(const float values[FFK_GROUP], uint32_t top) {
    const float power = ffk_float_of(top & FFK_F32_INFINITY) * 0x1p-14F;
    if (power >= FLT_MIN) {
        const float inverse = 1.0F / power;
        int inexact = 0;
        FFK_KEEP_LOOP for (int i = 0; i < FFK_GROUP; i++) {
            inexact |= (values[i] * inverse + ROUNDER - ROUNDER) * power != values[i];
        }
        if (!inexact) {
            return power;
        }
    }
    /* A subnormal scale takes a step more, so that it is neither zero nor too small. */
    const float scale = ffk_float_of(top) / INT16_TOP;
    return ffk_float_of(ffk_bits_of(scale) + (scale < FLT_MIN));
}

static void keep_floats(const float *values, int64_t steps, void *groups,
                        ffk_cpu_outlier *outliers) {
    for (int64_t step = 0; step < steps; step++, values += FFK_GROUP) {
        ffk_cpu_group *group = group_at(groups, true, step);
        *group = (ffk_cpu_group){.unrounded = true};
        memcpy(group->codes, values, FFK_CPU_HALF_STEP_BYTES);
        memcpy(outliers + step * FFK_CPU_STEP_OUTLIERS, values + FFK_HALF_GROUP,
               FFK_CPU_HALF_STEP_BYTES);
    }
}

static void round_groups(ffk_type type, bool activated, float *values, int64_t steps, void *groups,
                         ffk_cpu_outlier *outliers) {
    int16_t sizes[FFK_CPU_BLOCK_COLS];
    for (int64_t i = 0; i < steps * FFK_GROUP; i++) {
        sizes[i] = (int16_t)((ffk_bits_of(values[i]) & FFK_F32_MAGNITUDE) >> SIZE_SHIFT);
    }
    const int size = typical_size(sizes, steps);
    const float typical = ffk_float_of((uint32_t)size << SIZE_SHIFT);
    if (!isfinite(typical) || is_crowded(sizes, steps, size)) {
        keep_floats(values, steps, groups, outliers);
        return;
    }
    uint32_t tops[FFK_CPU_BLOCK_STEPS] = {0};
    for (int64_t step = 0; step < steps; step++) {
        tops[step] = largest(values + step * FFK_GROUP, FFK_GROUP);
    }
    const double crest = activated ? MOST_ACTIVATED_CREST : MOST_CREST;
    const int64_t count = take_outliers(type, crest * typical, values, steps, tops, outliers);
    for (int64_t step = 0; step < steps; step++, values += FFK_GROUP) {
        int16_t rounded[FFK_GROUP] = {0};
        float scale = 0.0F;
        if (tops[step] > 0) {
            scale = choose_scale(values, tops[step]);
            FFK_KEEP_LOOP for (int i = 0; i < FFK_GROUP; i++) {
                rounded[i] = (int16_t)ffk_bits_of(values[i] / scale + ROUNDER);
            }
        }
        write_group(type, true, rounded, scale, group_at(groups, true, step));
    }
    lower_huge_scales(true, steps, groups);
    group_at(groups, true, 0)->outliers = (uint16_t)count;
}
