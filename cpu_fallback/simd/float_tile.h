/* The part of body.h that multiplies a few tokens by rows as they are stored. */

/* The state of a tile's main loop. All of it stays in registers. */
typedef struct tile_walk {
    const uint8_t *rows[ROWS];
    const float *x;
    int64_t x_stride;
    ffk_cpu_ahead ahead;
    vec sums[TILE_TOKENS][ROWS];
} tile_walk;

FFK_INLINE void begin_walk(int count, const ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens,
                           tile_walk *walk) {
    walk->x = tokens->x;
    walk->x_stride = tokens->steps * FFK_CPU_STEP_WORDS;
    walk->ahead = tile->ahead;
    FFK_UNROLL for (int r = 0; r < ROWS; r++) {
        walk->rows[r] = tile->rows[r];
        FFK_UNROLL for (int t = 0; t < count; t++) {
            walk->sums[t][r] = vec_splat(0.0F);
        }
    }
}

/* Multiplies the words of row `r` that start `at` words into the step. */
FFK_INLINE void add_weights(int tokens, ffk_type type, tile_walk *walk, int r, int at,
                            vec weights) {
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        const vec x = vec_load(walk->x + t * walk->x_stride + at);
        walk->sums[t][r] = add_product(type, weights, x, walk->sums[t][r]);
    }
}

#ifdef stage_e4m3
#define STAGES_E4M3 true
#else
#define STAGES_E4M3 false
#define stage_e4m3(values, f16) ((void)(values), (void)(f16))
#endif

FFK_INLINE bool is_staged(ffk_type type) {
    return STAGES_E4M3 && type == FFK_TYPE_E4M3;
}

/* Rows are turned into f16 this many steps before they are multiplied. On Zen 3, widening those to
 * f32 is twice as fast from memory as from a register. A pass of its own would leave the
 * multipliers and memory idle. */
enum {
    STAGE_LEAD = 2
};

typedef uint16_t staged_step[ROWS][FFK_CPU_STEP_WORDS];

FFK_INLINE void stage_row(const tile_walk *walk, int r, int64_t step, staged_step *staged) {
    stage_e4m3(walk->rows[r] + step * FFK_CPU_STEP_WORDS, staged[step][r]);
}

/* A step of narrow weights is fewer cache lines, so it takes fewer and longer prefetches. */
FFK_INLINE void end_step(tile_walk *walk, int lines) {
    ffk_cpu_ahead ahead = walk->ahead;
    ahead.stride *= (uintptr_t)(FFK_CPU_PREFETCHES_IN_A_STEP / lines);
    prefetch_twice(&ahead, lines);
    walk->ahead.at = ahead.at;
    walk->x += FFK_CPU_STEP_WORDS;
}

FFK_INLINE void end_walk(int count, ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens,
                         const tile_walk *walk) {
    tile->ahead = walk->ahead;
    FFK_UNROLL for (int64_t t = 0; t < count; t++) {
        vec_add_totals(walk->sums[t], tokens->totals + t * FFK_CPU_STRIP);
    }
}

_Static_assert(!STAGES_E4M3 || ROWS * LANES == FFK_CPU_STEP_WORDS,
               "a row is staged for each vector");

/* If there are `more`, it also stages a later step. */
FFK_INLINE void add_staged_step(int tokens, tile_walk *walk, int64_t step, bool more,
                                const run_factors factors[ROWS], staged_step *staged) {
    FFK_UNROLL for (int v = 0; v < ROWS; v++) {
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            const vec values =
                decode_vector(FFK_TYPE_F16, staged[step][r], (int64_t)v % 2 * STEP, v / 2);
            add_weights(tokens, FFK_TYPE_E4M3, walk, r, v * LANES,
                        vec_mul(values, factors[r].scale));
        }
        if (more) {
            stage_row(walk, v, step + STAGE_LEAD, staged);
        }
    }
    end_step(walk, ROWS * FFK_CPU_STEP_WORDS / FFK_CPU_CACHE_LINE);
}

FFK_INLINE void add_step(int tokens, ffk_type type, tile_walk *walk, int64_t step,
                         const run_factors factors[ROWS]) {
    const ffk_type stored = is_paired(type) ? FFK_TYPE_F32 : type;
    FFK_UNROLL for (int at = 0; at < FFK_CPU_STEP_WORDS; at += LANES) {
        const int64_t col = step * FFK_CPU_STEP_WORDS + at - at % STEP;
        const int half = at % STEP / LANES;
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            const run_factors *own = &factors[r];
            add_weights(tokens, type, walk, r, at,
                        has_scales(type)
                            ? scaled_vector(type, walk->rows[r], col, half, own->zero, own->scale)
                            : decode_vector(stored, walk->rows[r], col, half));
        }
    }
    end_step(walk, ROWS * FFK_CPU_STEP_WORDS * ffk_code_bits(stored) / 8 / FFK_CPU_CACHE_LINE);
}

FFK_INLINE run_factors factors_at(ffk_type type, ffk_cpu_factors factors, int64_t run) {
    run_factors result = splat_factors(type, factors, run);
    if (unit_of(type) != 1.0F) {
        result.scale = vec_mul(result.scale, vec_splat(unit_of(type)));
    }
    return result;
}

FFK_INLINE void float_tile_of(int count, ffk_type type, ffk_cpu_float_tile *tile,
                              const ffk_cpu_tokens *tokens) {
    tile_walk walk;
    begin_walk(count, tile, tokens, &walk);
    const int64_t steps = tokens->steps;
    _Alignas(FFK_CPU_CACHE_LINE) staged_step staged[FFK_CPU_BLOCK_STEPS];
    for (int64_t step = 0; is_staged(type) && step < ffk_min(STAGE_LEAD, steps); step++) {
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            stage_row(&walk, r, step, staged);
        }
    }
    const int64_t run_steps =
        has_scales(type) ? ffk_max(tile->run_cols / FFK_CPU_STEP_WORDS, 1) : steps;
    for (int64_t step = 0, run = 0; step < steps; run++) {
        run_factors factors[ROWS];
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            factors[r] = factors_at(type, tile->factors[r], run);
        }
        for (const int64_t end = ffk_min(step + run_steps, steps); step < end; step++) {
            if (is_staged(type)) {
                add_staged_step(count, &walk, step, step + STAGE_LEAD < steps, factors, staged);
            } else {
                add_step(count, type, &walk, step, factors);
            }
        }
    }
    end_walk(count, tile, tokens, &walk);
}

/* A full tile needs every register. Within one function for all types, GCC spills some of them.
 * The formats of group tiles have none, and take a panel where those cannot run. */
#define DEFINE_TILE(ID, name, ...)                                                                 \
    static void float_tile_##name(ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens) {        \
        if (!ffk_cpu_scales_apart(FFK_TYPE_##ID)) {                                                \
            WITH_TOKENS(tokens->count, float_tile_of, FFK_TYPE_##ID, tile, tokens);                \
        }                                                                                          \
    }
UNBLOCKED_FORMATS(DEFINE_TILE)
#undef DEFINE_TILE

static void float_tile(ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens) {
#define TILE_OF(ID, name, ...) [FFK_TYPE_##ID] = float_tile_##name,
    static void (*const tiles[])(ffk_cpu_float_tile *,
                                 const ffk_cpu_tokens *) = {UNBLOCKED_FORMATS(TILE_OF)};
#undef TILE_OF
    tiles[tile->type](tile, tokens);
}
