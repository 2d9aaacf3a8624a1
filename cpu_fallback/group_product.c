/* Quantised weights times groups of integers. Each token sums its groups in order, a block of
 * columns at a time, however the rows and the tokens are tiled. */
#include "cpu_fallback/formats.h"
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"

bool ffk_cpu_takes_groups(const ffk_matrix *weights) {
    const ffk_cpu_format *format = ffk_cpu_format_of(weights->type);
    if (!ffk_cpu_scales_apart(weights->type)) {
        return format->groups > 0;
    }
    return weights->cols % FFK_GROUP == 0 &&
           ffk_cpu_run_cols(weights) >= (format->scales_halves ? FFK_HALF_GROUP : FFK_GROUP);
}

/* For `band` rows from `first` on. Those past the end of the matrix repeat its last. */
static void locate_grid_rows(const ffk_matrix *weights, int64_t first, int64_t band,
                             ffk_cpu_grid_rows *restrict located) {
    const ffk_grid *grid = &weights->scales;
    const ffk_extras *extras = &weights->extras;
    const int64_t row_bytes = ffk_bytes_of(grid->type, grid->row_stride);
    const int shift = extras->has_zeros ? ffk_zero_shift(weights) : 0;
    for (int64_t r = 0; r < band; r++) {
        const int64_t row = ffk_cpu_grid_row(weights, ffk_min(first + r, weights->rows - 1));
        located->scales[r] = row * row_bytes;
        if (extras->has_zeros) {
            const int64_t own = row + extras->zero_row_offset;
            const int field = extras->zero_form == FFK_ZEROS_AWQ ? ffk_awq_field(own)
                                                                 : (int)(own & ((1 << shift) - 1));
            located->zeros[r] = (own >> shift) * extras->zero_row_bytes;
            located->zero_shifts[r] = 4 * (uint32_t)field;
        }
    }
}

static bool is_unrounded(const ffk_cpu_product *p, int64_t token, int64_t col) {
    const ffk_cpu_group *first = ffk_cpu_packed_at(p->x, p->share->first_token + token, col);
    return first->unrounded;
}

static void read_unrounded(const ffk_cpu_packed *x, int64_t token, int64_t col, float *values) {
    const ffk_cpu_group *group = ffk_cpu_packed_at(x, token, col);
    const ffk_cpu_outlier *rest = ffk_cpu_outliers_at(x, token, col);
    for (int64_t step = 0; step < ffk_cpu_block_steps(x, col); step++, values += FFK_GROUP) {
        memcpy(values, group->codes, FFK_CPU_HALF_STEP_BYTES);
        memcpy(values + FFK_HALF_GROUP, rest + step * FFK_CPU_STEP_OUTLIERS,
               FFK_CPU_HALF_STEP_BYTES);
        group = ffk_advance(group, ffk_cpu_group_bytes(true));
    }
}

/* Adds the products of the block from `col` on, for the tokens that kept it as f32. A short tile
 * repeats its last row, into totals that are never read. */
static void multiply_unrounded(const ffk_cpu_product *p, int64_t col) {
    const ffk_cpu_share *share = p->share;
    int64_t first = 0;
    while (first < share->tokens && !is_unrounded(p, first, col)) {
        first++;
    }
    const int64_t steps = ffk_cpu_block_steps(p->x, col);
    _Alignas(FFK_CPU_CACHE_LINE) float panel[FFK_CPU_TILE_ROWS][FFK_CPU_BLOCK_COLS];
    _Alignas(FFK_CPU_CACHE_LINE) float x[FFK_CPU_BLOCK_COLS];
    for (int64_t row = 0; first < share->tokens && row < share->rows; row += FFK_CPU_TILE_ROWS) {
        ffk_cpu_float_tile tile = {.type = FFK_TYPE_F32, .ahead = {(uintptr_t)x, 0}};
        for (int64_t r = 0; r < FFK_CPU_TILE_ROWS; r++) {
            ffk_cpu_read_block(p, ffk_min(row + r, share->rows - 1), col, panel[r]);
            tile.rows[r] = panel[r];
        }
        for (int64_t token = first; token < share->tokens; token++) {
            if (is_unrounded(p, token, col)) {
                double *totals = p->totals + token * FFK_CPU_STRIP + row;
                read_unrounded(p->x, share->first_token + token, col, x);
                share->kernels->float_tile(&tile, &(ffk_cpu_tokens){x, 1, steps, totals, NULL});
            }
        }
    }
}

/* What a row has in the block from `col` on. Unless it is packed, that is only its codes. */
static ffk_cpu_segment segment_at(const ffk_matrix *weights, int64_t col) {
    if (ffk_is_packed(weights)) {
        return ffk_cpu_segment_at(weights, col);
    }
    const int64_t cols = ffk_cpu_cols_at(weights, col);
    return (ffk_cpu_segment){.bytes = ffk_bytes_of(weights->type, cols)};
}

void ffk_cpu_group_product(const ffk_cpu_product *product) {
    const ffk_cpu_share *share = product->share;
    const ffk_matrix *weights = product->weights;
    const int64_t lanes = share->kernels->lanes;
    const int64_t band = lanes * (share->tokens == 1 ? 1 : 2);
    const int64_t bytes = ffk_bytes_of(weights->type, weights->cols);
    const int64_t last = ffk_cpu_last_block(weights);
    const ffk_cpu_segment segments[2] = {segment_at(weights, 0), segment_at(weights, last)};
    ffk_cpu_grid_rows grid_rows;
    ffk_cpu_group_tile tile = {
        .type = weights->type,
        .wide = product->x->wide,
        .packed = ffk_is_packed(weights),
        .row_bytes = weights->row_bytes,
        .matrix = weights,
        .grid_rows = &grid_rows,
        .run_shift = ffk_cpu_log2(ffk_cpu_run_cols(weights)),
    };
    for (int64_t row = 0; row < share->rows; row += band) {
        /* Prefetches go in the order of memory, and a band that is not packed needs all its rows
         * from the start. So they then run more than a band ahead. */
        const void *next = ffk_cpu_share_row(product, row + band);
        const int64_t lead = tile.packed ? 0 : lanes / 2 * weights->row_bytes;
        tile.weights = ffk_cpu_share_row(product, row);
        tile.rows = ffk_min(band, share->rows - row);
        tile.bytes_left = bytes;
        tile.ahead = next ? (uintptr_t)ffk_advance(next, lead) : 0;
        if (ffk_cpu_scales_apart(weights->type) && !tile.packed) {
            locate_grid_rows(weights, share->first_row + row, band, &grid_rows);
        }
        for (tile.col = 0; tile.col < weights->cols; tile.col += FFK_CPU_BLOCK_COLS) {
            const ffk_cpu_segment *segment = &segments[tile.col == last];
            ffk_cpu_tokens tokens = ffk_cpu_tokens_at(product, row, tile.col);
            tokens.outliers = ffk_cpu_outliers_at(product->x, share->first_token, tile.col);
            tile.bytes = segment->bytes;
            tile.scales_at = segment->scales_at;
            tile.zeros_at = segment->zeros_at;
            share->kernels->group_tile(&tile, &tokens);
            tile.weights = ffk_advance(tile.weights, tile.bytes * (tile.packed ? lanes : 1));
            tile.bytes_left -= tile.bytes;
            tile.ahead += tile.ahead ? (uintptr_t)(band * tile.bytes) : 0;
        }
    }
    for (int64_t col = 0; !product->x->keeps_codes && col < weights->cols;
         col += FFK_CPU_BLOCK_COLS) {
        multiply_unrounded(product, col);
    }
}
