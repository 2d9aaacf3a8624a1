/* int8 times int8, summed exactly in int32: ffk_int8_gemv(), and W8A8 layers. */
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"

static void read_row_scales(const ffk_matrix *matrix, int64_t first, int64_t count, float *scales) {
    const ffk_grid *grid = &matrix->scales;
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = ffk_cpu_scale_row(grid, first + i);
        scales[i] = ffk_apply_global_scale(matrix, ffk_value_at(grid->type, grid->data, at));
    }
}

/* What to prefetch: the share's rows from `row` on. Past their end that is the next matrix, or else
 * the next share. */
static ffk_cpu_ahead look_ahead(const ffk_cpu_share *share, int matrix, int64_t row) {
    if (row >= share->rows) {
        matrix = (matrix + 1) % ffk_cpu_matrix_count(share->epilogue);
        row = matrix == 0 ? share->rows : 0;
    }
    const ffk_matrix *weights = &share->weights[matrix];
    const void *start = ffk_advance(weights->data, (share->first_row + row) * weights->row_bytes);
    return (ffk_cpu_ahead){(uintptr_t)start, FFK_CPU_CACHE_LINE};
}

/* Fills one matrix's sums in a strip for each of the tile's tokens, as yet without scales. */
static void multiply(const ffk_cpu_share *share, int matrix, ffk_cpu_int8_tile *tile,
                     ffk_cpu_strip *strips) {
    for (int64_t first = 0; first < share->rows; first += FFK_CPU_TILE_ROWS) {
        /* A short tile repeats its last row, into sums that are never read. */
        for (int r = 0; r < FFK_CPU_TILE_ROWS; r++) {
            const int64_t row = share->first_row + ffk_min(first + r, share->rows - 1);
            tile->rows[r] = ffk_cpu_row(&share->weights[matrix], row);
        }
        tile->ahead = look_ahead(share, matrix, first + FFK_CPU_TILE_ROWS);
        share->kernels->int8_tile(tile);
        for (int64_t t = 0; t < tile->tokens; t++) {
            for (int r = 0; r < FFK_CPU_TILE_ROWS; r++) {
                strips[t].sums[matrix][first + r] = (float)tile->sums[t][r];
            }
        }
    }
}

static void apply_scales(float *sums, const float *channel_scales, float token_scale,
                         int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        sums[i] = sums[i] * channel_scales[i] * token_scale;
    }
}

void ffk_cpu_int8_product(const ffk_cpu_share *share, const ffk_matrix *x) {
    const int matrices = ffk_cpu_matrix_count(share->epilogue);
    float channel_scales[2][FFK_CPU_STRIP];
    for (int m = 0; m < matrices; m++) {
        read_row_scales(&share->weights[m], share->first_row, share->rows, channel_scales[m]);
    }
    float token_scales[FFK_CPU_MAX_TILE_TOKENS] = {0};
    ffk_cpu_strip strips[FFK_CPU_MAX_TILE_TOKENS];
    ffk_cpu_int8_tile tile = {.cols = x->cols, .x_stride = x->row_bytes};
    const int64_t end = share->first_token + share->tokens;
    for (int64_t token = share->first_token; token < end; token += tile.tokens) {
        tile.tokens = ffk_min(share->kernels->tile_tokens, end - token);
        tile.x = ffk_cpu_row(x, token);
        share->kernels->begin_int8_tiles(&tile);
        read_row_scales(x, token, tile.tokens, token_scales);
        for (int m = 0; m < matrices; m++) {
            multiply(share, m, &tile, strips);
        }
        for (int64_t t = 0; t < tile.tokens; t++) {
            for (int m = 0; m < matrices; m++) {
                apply_scales(strips[t].sums[m], channel_scales[m], token_scales[t], share->rows);
            }
            ffk_cpu_finish(share->kernels, share->epilogue, token + t, share->first_row,
                           share->rows, &strips[t]);
        }
    }
}
