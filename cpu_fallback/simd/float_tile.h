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

/* `factors` are those of each half of the step. */
FFK_INLINE void add_step(int tokens, ffk_type type, tile_walk *walk, int64_t step,
                         run_factors factors[2][ROWS]) {
    const ffk_type stored = is_paired(type) ? FFK_TYPE_F32 : type;
    FFK_UNROLL for (int at = 0; at < FFK_CPU_STEP_WORDS; at += LANES) {
        const int64_t col = step * FFK_CPU_STEP_WORDS + at - at % STEP;
        const int half = at % STEP / LANES;
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            const run_factors *own = &factors[at / FFK_HALF_GROUP][r];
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
    const int64_t run_steps =
        has_scales(type) ? ffk_max(tile->run_cols / FFK_CPU_STEP_WORDS, 1) : steps;
    /* From the run of the first half of a step to that of the second. */
    const int64_t second = ffk_cpu_scales_half_steps(type) && tile->run_cols == FFK_HALF_GROUP;
    for (int64_t step = 0, run = 0; step < steps; run += 1 + second) {
        run_factors factors[2][ROWS];
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            factors[0][r] = factors_at(type, tile->factors[r], run);
            factors[1][r] = factors_at(type, tile->factors[r], run + second);
        }
        for (const int64_t end = ffk_min(step + run_steps, steps); step < end; step++) {
            add_step(count, type, &walk, step, factors);
        }
    }
    end_walk(count, tile, tokens, &walk);
}

/* A full tile needs every register. Within one function for all types, GCC spills some of them. */
#define DEFINE_TILE(ID, name, ...)                                                                 \
    static void float_tile_##name(ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens) {        \
        WITH_TOKENS(tokens->count, float_tile_of, FFK_TYPE_##ID, tile, tokens);                    \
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
