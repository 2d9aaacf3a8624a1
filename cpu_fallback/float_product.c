/* A few tokens take their weights straight from memory, decoded in registers. Many tokens share a
 * panel of weights that is decoded once. Both feed the same values to the same sums in the same
 * order, so a token's bits do not depend on which ran. */
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"

enum {
    TILE_ROWS = FFK_CPU_TILE_ROWS,
    BLOCK_COLS = FFK_CPU_BLOCK_COLS,
    PANEL_ROWS = 2 * TILE_ROWS /* 16 KiB: half of a common L1 cache, with the rest for x. */
};

/* One matrix of a share. Its totals are [tokens, FFK_CPU_STRIP]. */
typedef struct product {
    const ffk_cpu_kernels *kernels;
    const ffk_matrix *weights;
    int64_t first_row, end_row;
    const ffk_cpu_packed *x;
    double *totals;
} product;

/* Points a tile at the block of x from `col` on, and at the totals of `row`. */
static void aim_tile(const product *p, int64_t row, int64_t col, int64_t token,
                     ffk_cpu_float_tile *tile) {
    tile->cols = ffk_cpu_packed_width(p->x, col);
    tile->tokens = ffk_min(p->kernels->tile_tokens, p->x->tokens - token);
    tile->x = ffk_cpu_packed_at(p->x, token, col);
    tile->totals = p->totals + token * FFK_CPU_STRIP + (row - p->first_row);
    tile->totals_stride = FFK_CPU_STRIP;
}

static void multiply_panel(const product *p, int64_t row, int64_t rows, int64_t col) {
    _Alignas(64) float panel[PANEL_ROWS][BLOCK_COLS];
    const int64_t count = ffk_min(BLOCK_COLS, p->weights->cols - col);
    const int64_t padding = ffk_cpu_packed_width(p->x, col) - count;
    for (int64_t r = 0; r < rows; r++) {
        ffk_cpu_read(p->kernels, p->weights, row + r, col, count, panel[r]);
        memset(panel[r] + count, 0, (size_t)padding * sizeof(float));
    }
    ffk_cpu_float_tile tile = {.type = FFK_TYPE_F32};
    for (int64_t token = 0; token < p->x->tokens; token += p->kernels->tile_tokens) {
        for (int64_t first = 0; first < rows; first += TILE_ROWS) {
            /* A short tile repeats its last row, into totals that are never read. */
            for (int r = 0; r < TILE_ROWS; r++) {
                tile.rows[r] = panel[ffk_min(first + r, rows - 1)];
            }
            aim_tile(p, row + first, col, token, &tile);
            p->kernels->float_tile(&tile);
        }
    }
}

static void multiply_panels(const product *p) {
    for (int64_t col = 0; col < p->weights->cols; col += BLOCK_COLS) {
        for (int64_t row = p->first_row; row < p->end_row; row += PANEL_ROWS) {
            multiply_panel(p, row, ffk_min(PANEL_ROWS, p->end_row - row), col);
        }
    }
}

/* The largest power of two, up to a block, such that aligned runs of that many share a scale. */
static int64_t run_cols(const ffk_grid *scales) {
    if (scales->type == FFK_TYPE_NONE) {
        return BLOCK_COLS;
    }
    const int64_t edges = scales->block_cols | scales->col_offset | BLOCK_COLS;
    return edges & -edges;
}

static void gather_scales(const ffk_grid *grid, const int64_t scale_rows[TILE_ROWS],
                          const ffk_cpu_float_tile *tile, float *scales) {
    for (int64_t col = 0; col < tile->cols; col += tile->run_cols) {
        const int64_t scale_col = ffk_cpu_scale_col(grid, tile->first_col + col);
        for (int r = 0; r < TILE_ROWS; r++) {
            *scales++ = ffk_value_at(grid->type, grid->data, scale_rows[r] + scale_col);
        }
    }
}

static void stream_rows(const product *p, int64_t row, int64_t rows) {
    const ffk_grid *grid = &p->weights->scales;
    const bool scaled = grid->type != FFK_TYPE_NONE;
    float scales[BLOCK_COLS / FFK_CPU_STEP_COLS * TILE_ROWS];
    int64_t scale_rows[TILE_ROWS];
    ffk_cpu_float_tile tile = {
        .type = p->weights->type, .scales = scales, .run_cols = run_cols(grid)};
    for (int r = 0; r < TILE_ROWS; r++) {
        const int64_t source = row + ffk_min(r, rows - 1);
        tile.rows[r] = ffk_cpu_row(p->weights, source);
        scale_rows[r] = scaled ? ffk_cpu_scale_row(grid, source) : 0;
    }
    for (int64_t col = 0; col < p->weights->cols; col += BLOCK_COLS) {
        tile.first_col = col;
        aim_tile(p, row, col, 0, &tile);
        if (col + tile.cols > p->weights->cols) {
            multiply_panel(p, row, rows, col); /* A whole step would read past the row. */
            break;
        }
        if (scaled) {
            gather_scales(grid, scale_rows, &tile, scales);
        }
        p->kernels->float_tile(&tile);
    }
}

static void multiply(const product *p) {
    if (p->x->tokens > p->kernels->tile_tokens ||
        run_cols(&p->weights->scales) < FFK_CPU_STEP_COLS) {
        multiply_panels(p);
        return;
    }
    for (int64_t row = p->first_row; row < p->end_row; row += TILE_ROWS) {
        stream_rows(p, row, ffk_min(TILE_ROWS, p->end_row - row));
    }
}

void ffk_cpu_float_product(const ffk_cpu_share *share, const ffk_cpu_packed *x, double *totals) {
    const int matrices = ffk_cpu_matrix_count(share->epilogue);
    const int64_t matrix_totals = x->tokens * FFK_CPU_STRIP;
    memset(totals, 0, (size_t)(matrices * matrix_totals) * sizeof *totals);
    for (int m = 0; m < matrices; m++) {
        multiply(&(product){share->kernels, &share->weights[m], share->first_row,
                            share->first_row + share->rows, x, totals + m * matrix_totals});
    }
    ffk_cpu_strip strip;
    for (int64_t token = 0; token < x->tokens; token++) {
        for (int m = 0; m < matrices; m++) {
            for (int64_t r = 0; r < share->rows; r++) {
                strip.sums[m][r] = (float)totals[m * matrix_totals + token * FFK_CPU_STRIP + r];
            }
        }
        ffk_cpu_finish(share->kernels, share->epilogue, token, share->first_row, share->rows,
                       &strip);
    }
}
