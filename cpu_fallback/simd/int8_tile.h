/* The part of body.h that multiplies whole rows of int8. */

#ifndef CODE_BIAS
#define CODE_BIAS 0
#endif

FFK_INLINE int64_t vector_cols(const ffk_cpu_int8_tile *tile) {
    return tile->cols - tile->cols % CODE_LANES;
}

static void begin_int8_tiles(ffk_cpu_int8_tile *tile) {
    const int64_t cols = CODE_BIAS ? vector_cols(tile) : 0;
    for (int64_t t = 0; t < tile->tokens; t++) {
        int32_t sum = 0;
        for (int64_t col = 0; col < cols; col++) {
            sum += tile->x[t * tile->x_stride + col];
        }
        tile->excess[t] = sum * CODE_BIAS;
    }
}

FFK_INLINE void int8_step(int tokens, const ffk_cpu_int8_tile *tile, int64_t col,
                          dots sums[TILE_TOKENS][ROWS]) {
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        const codes x = codes_load(tile->x + t * tile->x_stride + col);
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            sums[t][r] = dots_add(codes_load(tile->rows[r] + col), x, sums[t][r]);
        }
    }
}

FFK_INLINE void int8_tile_of(int tokens, ffk_cpu_int8_tile *tile) {
    dots sums[TILE_TOKENS][ROWS];
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            sums[t][r] = dots_zero();
        }
    }
    ffk_cpu_ahead ahead = tile->ahead;
    for (int64_t col = 0; col + CODE_LANES <= tile->cols; col += CODE_LANES) {
        prefetch_twice(&ahead, ROWS * CODE_LANES / FFK_CPU_CACHE_LINE);
        int8_step(tokens, tile, col, sums);
    }
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        dots_store_totals(sums[t], tile->sums[t]);
    }
}

static void int8_tile(ffk_cpu_int8_tile *tile) {
    WITH_TOKENS(tile->tokens, int8_tile_of, tile);
    for (int64_t t = 0; t < tile->tokens; t++) {
        for (int r = 0; r < ROWS; r++) {
            /* Unsigned, because a sum that still has the bias in it may have wrapped around. */
            int32_t sum = (int32_t)((uint32_t)tile->sums[t][r] - (uint32_t)tile->excess[t]);
            for (int64_t col = vector_cols(tile); col < tile->cols; col++) {
                sum += tile->rows[r][col] * tile->x[t * tile->x_stride + col];
            }
            tile->sums[t][r] = sum;
        }
    }
}
