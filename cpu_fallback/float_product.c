/* A few tokens take their weights straight from memory, decoded in registers. Many tokens share a
 * panel of weights that is decoded once. Both feed the same values to the same sums in the same
 * order, so a token's bits do not depend on which ran. */
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"

enum {
    TILE_ROWS = FFK_CPU_TILE_ROWS,
    BLOCK_COLS = FFK_CPU_BLOCK_COLS,
    PANEL_ROWS = 2 * TILE_ROWS, /* 16 KiB: half of a common L1 cache, with the rest for x. */
    /* Up to here it matters most to read the weights in order. Beyond, it matters more that one
     * block of x stays in the L2 cache for all the panels of a share. */
    FEW_TOKENS = 32
};

/* One matrix of a share. Its totals are [tokens, FFK_CPU_STRIP]. */
typedef struct product {
    const ffk_cpu_kernels *kernels;
    const ffk_matrix *weights;
    int64_t first_row, end_row;
    const ffk_cpu_packed *x;
    double *totals;
    ffk_cpu_float_tile tile;
} product;

/* Multiplies the tile's rows, of which the first is `row`, by the block of x from `col` on. */
static void run_tile(product *p, int64_t row, int64_t col, int64_t token) {
    p->tile.cols = ffk_cpu_packed_width(p->x, col);
    p->tile.tokens = ffk_min(p->kernels->tile_tokens, p->x->tokens - token);
    p->tile.x = ffk_cpu_packed_at(p->x, token, col);
    p->tile.totals = p->totals + token * FFK_CPU_STRIP + (row - p->first_row);
    p->kernels->float_tile(&p->tile);
}

static void multiply_panel(product *p, int64_t row, int64_t rows, int64_t col) {
    _Alignas(64) float panel[PANEL_ROWS][BLOCK_COLS];
    const int64_t count = ffk_min(BLOCK_COLS, p->weights->cols - col);
    const int64_t padding = ffk_cpu_packed_width(p->x, col) - count;
    for (int64_t r = 0; r < rows; r++) {
        ffk_cpu_read(p->kernels, p->weights, row + r, col, count, panel[r]);
        memset(panel[r] + count, 0, (size_t)padding * sizeof(float));
    }
    p->tile.type = FFK_TYPE_F32;
    p->tile.first_col = 0;
    for (int64_t token = 0; token < p->x->tokens; token += p->kernels->tile_tokens) {
        for (int64_t first = 0; first < rows; first += TILE_ROWS) {
            /* A short tile repeats its last row, into totals that are never read. */
            for (int r = 0; r < TILE_ROWS; r++) {
                p->tile.rows[r] = panel[ffk_min(first + r, rows - 1)];
            }
            run_tile(p, row + first, col, token);
        }
    }
}

static void multiply_panels(product *p, int64_t first, int64_t rows) {
    for (int64_t col = 0; col < p->weights->cols; col += BLOCK_COLS) {
        for (int64_t done = 0; done < rows; done += PANEL_ROWS) {
            multiply_panel(p, first + done, ffk_min(PANEL_ROWS, rows - done), col);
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

/* The scales of a tile's rows for the block from `col` on. False if a tile cannot take them. */
static bool gather_scales(const product *p, const int64_t scale_rows[TILE_ROWS], int64_t col,
                          float *scales) {
    const ffk_grid *grid = &p->weights->scales;
    const int64_t end = ffk_min(col + BLOCK_COLS, p->weights->cols);
    bool in_range = true;
    for (; col < end; col += p->tile.run_cols, scales += TILE_ROWS) {
        const int64_t scale_col = ffk_cpu_scale_col(grid, col);
        for (int r = 0; r < TILE_ROWS; r++) {
            scales[r] = ffk_value_at(grid->type, grid->data, scale_rows[r] + scale_col);
            in_range &= fabsf(scales[r]) < FFK_CPU_TILE_SCALE_LIMIT;
        }
    }
    return in_range;
}

static void stream_rows(product *p, int64_t row, int64_t rows) {
    const ffk_matrix *weights = p->weights;
    const bool scaled = weights->scales.type != FFK_TYPE_NONE;
    const void *sources[TILE_ROWS];
    int64_t scale_rows[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) {
        const int64_t source = row + ffk_min(r, rows - 1);
        sources[r] = ffk_cpu_row(weights, source);
        scale_rows[r] = scaled ? ffk_cpu_scale_row(&weights->scales, source) : 0;
    }
    float scales[BLOCK_COLS / FFK_CPU_STEP_COLS * TILE_ROWS];
    for (int64_t col = 0; col < weights->cols; col += BLOCK_COLS) {
        const bool ragged = col + ffk_cpu_packed_width(p->x, col) > weights->cols;
        if (ragged || (scaled && !gather_scales(p, scale_rows, col, scales))) {
            multiply_panel(p, row, rows, col);
            continue;
        }
        p->tile.type = weights->type;
        p->tile.first_col = col;
        p->tile.scales = scales;
        memcpy(p->tile.rows, sources, sizeof sources);
        for (int64_t token = 0; token < p->x->tokens; token += p->kernels->tile_tokens) {
            run_tile(p, row, col, token);
        }
    }
}

/* Spreads the prefetch of one group of rows evenly over the work on the group before it. */
static uintptr_t prefetch_stride(const product *p, int64_t passes) {
    const int64_t prefetches = ffk_ceil_div(p->weights->cols, FFK_CPU_COLS_PER_PREFETCH) * passes;
    const int64_t stride = ffk_ceil_div(TILE_ROWS * p->weights->row_bytes, prefetches);
    /* Past a cache line, the rows are far apart or the hardware does better by itself. */
    return stride <= 64 ? (uintptr_t)stride : 0;
}

/* Each pass over the tokens decodes again, which only the float types can afford. Set on Zen 3.
 * Tiles cannot decode block formats at all. */
static int64_t streamed_passes(const ffk_matrix *weights) {
    if (ffk_cpu_in_blocks(weights)) {
        return 0;
    }
    return weights->scales.type == FFK_TYPE_NONE ? 4 : 1;
}

/* `next` is what this thread reads afterwards, if that is known. */
static void multiply(product *p, const void *next) {
    const int64_t passes = ffk_ceil_div(p->x->tokens, p->kernels->tile_tokens);
    p->tile.run_cols = run_cols(&p->weights->scales);
    const bool streams =
        passes <= streamed_passes(p->weights) && p->tile.run_cols >= FFK_CPU_STEP_COLS;
    const int64_t panel_group = p->x->tokens <= FEW_TOKENS ? PANEL_ROWS : FFK_CPU_STRIP;
    const int64_t group = streams ? TILE_ROWS : panel_group;
    const uintptr_t stride = prefetch_stride(p, passes);
    for (int64_t row = p->first_row; row < p->end_row; row += group) {
        const void *ahead = row + group < p->end_row ? ffk_cpu_row(p->weights, row + group) : next;
        p->tile.ahead = (uintptr_t)(ahead ? ahead : p);
        p->tile.ahead_stride = ahead ? stride : 0;
        (streams ? stream_rows : multiply_panels)(p, row, ffk_min(group, p->end_row - row));
    }
}

void ffk_cpu_float_product(const ffk_cpu_share *share, const ffk_cpu_packed *x, double *totals) {
    const int matrices = ffk_cpu_matrix_count(share->epilogue);
    const int64_t matrix_totals = x->tokens * FFK_CPU_STRIP;
    memset(totals, 0, (size_t)(matrices * matrix_totals) * sizeof *totals);
    for (int m = 0; m < matrices; m++) {
        product p = {.kernels = share->kernels,
                     .weights = &share->weights[m],
                     .first_row = share->first_row,
                     .end_row = share->first_row + share->rows,
                     .x = x,
                     .totals = totals + m * matrix_totals,
                     .tile.totals_stride = FFK_CPU_STRIP};
        multiply(&p, m + 1 < matrices ? ffk_cpu_row(&share->weights[m + 1], p.first_row) : NULL);
    }
    ffk_cpu_finish_totals(share, x->tokens, totals);
}

void ffk_cpu_finish_totals(const ffk_cpu_share *share, int64_t tokens, const double *totals) {
    const int matrices = ffk_cpu_matrix_count(share->epilogue);
    const int64_t matrix_totals = tokens * FFK_CPU_STRIP;
    ffk_cpu_strip strip;
    for (int64_t token = 0; token < tokens; token++) {
        for (int m = 0; m < matrices; m++) {
            for (int64_t r = 0; r < share->rows; r++) {
                strip.sums[m][r] = (float)totals[m * matrix_totals + token * FFK_CPU_STRIP + r];
            }
        }
        ffk_cpu_finish(share->kernels, share->epilogue, token, share->first_row, share->rows,
                       &strip);
    }
}
