/* The part of body.h that takes float tiles of the formats for which ffk_cpu_has_block_tile()
 * holds. The weights have the bits that decode_blocks() gives. */

/* What turns the codes of one row into its weights, for one step. */
typedef struct row_factors {
    vec scale, offset;
} row_factors;

/* Weights `at` to at + LANES of a step. Where two steps share bytes, `half` says which it is. */
FFK_INLINE vec block_weights(ffk_type type, const uint8_t *bytes, int half, int at,
                             row_factors factors) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    if (format->codes == FFK_CODES_INT8) {
        return vec_mul(vec_from_i8((const int8_t *)bytes + (at - at % STEP), at % STEP / LANES),
                       factors.scale);
    }
    const int run = format->low.run;
    return vec_from_nibbles(bytes + at % run, half + at / run, (float)format->zero, factors.scale,
                            factors.offset);
}

/* The step whose codes start `skipped` bytes into each row. */
FFK_INLINE void add_block_step(int tokens, ffk_type type, tile_walk *walk, int64_t skipped,
                               int half, const row_factors factors[ROWS]) {
    FFK_UNROLL for (int at = 0; at < FFK_CPU_STEP_WORDS; at += LANES) {
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            add_weights(tokens, type, walk, r, at,
                        block_weights(type, walk->rows[r] + skipped, half, at, factors[r]));
        }
    }
    end_step(walk, ffk_cpu_format_of(type)->low.bits / 2);
}

/* Blocks of one step each. Adding -0 changes no value, not even the sign of a zero. */
FFK_INLINE void add_small_blocks(int tokens, ffk_type type, int64_t steps, tile_walk *walk) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    for (int64_t at = 0; at < steps * format->bytes; at += format->bytes) {
        row_factors factors[ROWS];
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            factors[r] =
                (row_factors){vec_splat_f16(walk->rows[r] + at + format->d_at), vec_splat(-0.0F)};
        }
        add_block_step(tokens, type, walk, at + format->low.at, 0, factors);
    }
}

/* A block's eight scales and then its eight offsets, from 16 bytes: d, m and the multiples that
 * six_bit_multiple() reads. */
FFK_INLINE void read_six_bit_factors(const uint8_t *block, float factors[16]) {
    typedef uint32_t four_words __attribute__((vector_size(16)));
    four_words head;
    memcpy(&head, block, sizeof head);
    const four_words packed = {head[1], head[1], head[2], head[2]};
    const four_words rest = {head[1], head[3], head[2], head[3]};
    const four_words bytes = (rest >> (four_words){0, 0, 0, 4} &
                              (four_words){0x3F3F3F3F, 0x0F0F0F0F, 0x3F3F3F3F, 0x0F0F0F0F}) |
                             (packed >> 2 & (four_words){0, 0x30303030, 0, 0x30303030});
    const vec d = vec_splat_f16(block);
    const vec m = -vec_splat_f16(block + 2);
    FFK_UNROLL for (int at = 0; at < 16; at += LANES) {
        signed_words is_min;
        FFK_UNROLL for (int lane = 0; lane < LANES; lane++) {
            is_min[lane] = at + lane < 8 ? 0 : -1;
        }
        const vec units = (vec)(((signed_words)m & is_min) | ((signed_words)d & ~is_min));
        const vec sizes = vec_from_i8((const int8_t *)&bytes + (at - at % STEP), at % STEP / LANES);
        vec_store(factors + at, vec_mul(sizes, units));
    }
}

/* Blocks of eight steps. */
FFK_INLINE void add_large_blocks(int tokens, ffk_type type, int64_t steps, tile_walk *walk) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int64_t block_bytes = format->bytes;
    for (int64_t block = 0; block < steps / 8 * block_bytes; block += block_bytes) {
        float stored[ROWS][16];
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            read_six_bit_factors(walk->rows[r] + block + format->d_at, stored[r]);
        }
        FFK_KEEP_LOOP for (int64_t pair = 0; pair < 4; pair++) {
            FFK_UNROLL for (int half = 0; half < 2; half++) {
                row_factors factors[ROWS];
                FFK_UNROLL for (int r = 0; r < ROWS; r++) {
                    const float *group = &stored[r][2 * pair + half];
                    factors[r] = (row_factors){vec_splat(group[0]), vec_splat(group[8])};
                }
                add_block_step(tokens, type, walk, block + format->low.at + 32 * pair, half,
                               factors);
            }
        }
    }
}

FFK_INLINE void block_tile_of(int count, ffk_type type, ffk_cpu_float_tile *tile,
                              const ffk_cpu_tokens *tokens) {
    tile_walk walk;
    begin_walk(count, tile, tokens, &walk);
    if (ffk_cpu_format_of(type)->scales == FFK_SCALES_SIX_BIT) {
        add_large_blocks(count, type, tokens->steps, &walk);
    } else {
        add_small_blocks(count, type, tokens->steps, &walk);
    }
    end_walk(count, tile, tokens, &walk);
}

FFK_INLINE void block_tile_as(ffk_type type, ffk_cpu_float_tile *tile,
                              const ffk_cpu_tokens *tokens) {
    if (ffk_cpu_has_block_tile(type)) {
        WITH_TOKENS(tokens->count, block_tile_of, type, tile, tokens);
    }
}

static void block_tile(ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens) {
#define CALL(constant) block_tile_as(constant, tile, tokens)
    SWITCH_ON_FORMAT(tile->type, FFK_BLOCK_FORMATS);
#undef CALL
}
