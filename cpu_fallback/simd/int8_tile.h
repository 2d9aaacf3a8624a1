/* The part of body.h that multiplies whole rows of int8. */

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
    for (int64_t col = 0; col + CODE_LANES <= tile->cols; col += CODE_LANES) {
        int8_step(tokens, tile, col, sums);
    }
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        dots_store_totals(sums[t], tile->sums[t]);
    }
}

static void int8_tile(ffk_cpu_int8_tile *tile) {
    WITH_TOKENS(tile->tokens, int8_tile_of, tile);
    for (int64_t col = tile->cols - tile->cols % CODE_LANES; col < tile->cols; col++) {
        for (int64_t t = 0; t < tile->tokens; t++) {
            for (int r = 0; r < ROWS; r++) {
                tile->sums[t][r] += tile->rows[r][col] * tile->x[t * tile->x_stride + col];
            }
        }
    }
}
