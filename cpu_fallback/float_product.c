/* A few tokens take their weights straight from memory, decoded in registers. More share a panel
 * that is decoded once, and many a panel that is also transposed. All three feed the same values to
 * the same sums in the same order, so a token's bits do not depend on which ran. */
#include "cpu_fallback/formats.h"
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"

enum {
    TILE_ROWS = FFK_CPU_TILE_ROWS,
    STEP_BYTES = FFK_CPU_STEP_WORDS * sizeof(float),
    /* The runs whose factors are converted at once: whole blocks, and enough for vectors to pay. */
    SPAN_RUNS = 128
};

/* The block from `col` on of `row` of the share, as the words that tiles multiply. */
static void read_words(const ffk_cpu_product *p, int64_t row, int64_t col, float *words) {
    const int64_t count = ffk_min(ffk_cpu_block_cols(p->x), p->x->cols - col);
    const int64_t bytes = ffk_bytes_of(p->x->type, count);
    if (p->x->type == p->weights->type) {
        memcpy(words, ffk_advance(ffk_cpu_share_row(p, row), ffk_bytes_of(p->x->type, col)),
               (size_t)bytes);
    } else {
        ffk_cpu_read_block(p, row, col, words);
    }
    if (bytes % STEP_BYTES != 0) {
        memset(ffk_advance(words, bytes), 0, (size_t)(STEP_BYTES - bytes % STEP_BYTES));
    }
}

/* ---- Rows as they lie ------------------------------------------------------------------------ */

typedef struct float_product {
    const ffk_cpu_product *p;
    int64_t pass_tokens; /* Tokens are split evenly, because a tile of few is slow. */
    ffk_cpu_float_tile tile;
    float scales[TILE_ROWS][SPAN_RUNS], zeros[TILE_ROWS][SPAN_RUNS];
    /* Rows of the share up to here have the first of those factors, which need no reading again. */
    int64_t served_rows;
} float_product;

/* Multiplies the tile's rows, of which the first is `row`, by the block of x from `col` on. */
static void run_tile(float_product *self, int64_t row, int64_t col) {
    const ffk_cpu_kernels *kernels = self->p->share->kernels;
    ffk_cpu_tokens tokens = ffk_cpu_tokens_at(self->p, row, col);
    for (int64_t left = tokens.count; left > 0; left -= tokens.count) {
        tokens.count = ffk_min(self->pass_tokens, left);
        kernels->float_tile(&self->tile, &tokens);
        tokens.x = ffk_advance(tokens.x, tokens.count * tokens.steps * STEP_BYTES);
        tokens.totals += left > tokens.count ? tokens.count * FFK_CPU_STRIP : 0;
    }
}

static void multiply_panel(float_product *self, int64_t row, int64_t rows, int64_t col) {
    _Alignas(FFK_CPU_CACHE_LINE) float panel[TILE_ROWS][FFK_CPU_BLOCK_COLS];
    for (int64_t r = 0; r < TILE_ROWS; r++) {
        if (r < rows) {
            read_words(self->p, row + r, col, panel[r]);
        }
        self->tile.rows[r] = panel[ffk_min(r, rows - 1)];
    }
    self->tile.type = self->p->x->type;
    run_tile(self, row, col);
}

/* Gives the tile the factors of its rows for the span from `col` on. False if it cannot take them.
 */
static bool read_span(float_product *self, int64_t row, int64_t rows, int64_t col) {
    const ffk_cpu_kernels *kernels = self->p->share->kernels;
    const ffk_matrix *weights = self->p->weights;
    if (row + rows <= self->served_rows) {
        for (int r = 0; r < TILE_ROWS; r++) {
            self->tile.factors[r] = (ffk_cpu_factors){self->scales[0], self->zeros[0]};
        }
        return true;
    }
    const int64_t runs = ffk_min(ffk_ceil_div(weights->cols - col, self->tile.run_cols), SPAN_RUNS);
    bool in_range = true;
    for (int64_t r = 0, own = 0, last = -1; r < TILE_ROWS; r++) {
        const int64_t source = self->p->share->first_row + row + ffk_min(r, rows - 1);
        const int64_t scale_row = ffk_cpu_scale_row(&weights->scales, source);
        if (scale_row != last) {
            own = r;
            last = scale_row;
            ffk_cpu_read_factors(kernels, weights, source, col, runs, self->scales[r],
                                 self->zeros[r]);
            in_range &= weights->type != FFK_TYPE_E4M3 || kernels->largest(self->scales[r], runs) <
                                                              ffk_bits_of(FFK_CPU_TILE_SCALE_LIMIT);
        }
        self->tile.factors[r] = (ffk_cpu_factors){self->scales[own], self->zeros[own]};
    }
    const ffk_grid *grid = &weights->scales;
    self->served_rows = 0;
    if (in_range && grid->block_rows > TILE_ROWS && col == 0 && runs < SPAN_RUNS) {
        const int64_t behind =
            (self->p->share->first_row + row + grid->row_offset) % grid->block_rows;
        self->served_rows = row + ffk_min(grid->block_rows - behind, FFK_CPU_STRIP);
    }
    return in_range;
}

/* A short tile repeats its last row, into totals that are never read. */
static void multiply_rows(float_product *self, int64_t row, int64_t rows, bool streams) {
    const ffk_cpu_product *p = self->p;
    const ffk_matrix *weights = p->weights;
    const bool scaled = streams && weights->scales.type != FFK_TYPE_NONE;
    const void *sources[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) {
        sources[r] = ffk_cpu_row(weights, p->share->first_row + row + ffk_min(r, rows - 1));
    }
    const int64_t block_cols = ffk_cpu_block_cols(p->x);
    const int64_t block_bytes = ffk_bytes_of(weights->type, block_cols);
    const int64_t block_runs = FFK_CPU_BLOCK_COLS >> ffk_cpu_log2(self->tile.run_cols);
    const bool ragged = weights->cols % ffk_cpu_step_cols(p->x) != 0;
    for (int64_t col = 0, skipped = 0, run = 0; col < weights->cols;
         col += block_cols, skipped += block_bytes, run += block_runs) {
        if (scaled && run % SPAN_RUNS == 0) {
            streams = read_span(self, row, rows, col);
        } else if (scaled) {
            for (int r = 0; r < TILE_ROWS; r++) {
                self->tile.factors[r].scales += block_runs;
                self->tile.factors[r].zeros += block_runs;
            }
        }
        if (!streams || (ragged && col + block_cols > weights->cols)) {
            multiply_panel(self, row, rows, col);
            continue;
        }
        self->tile.type = weights->type;
        for (int r = 0; r < TILE_ROWS; r++) {
            self->tile.rows[r] = ffk_advance(sources[r], skipped);
        }
        run_tile(self, row, col);
    }
}

/* Each pass over the tokens decodes again, which only the float types can afford. */
static bool streams(const ffk_cpu_product *p, int64_t passes, int64_t run_cols) {
    const ffk_type type = p->weights->type;
    if (ffk_cpu_format_of(type)->groups > 0) {
        return false;
    }
    if (type == FFK_TYPE_BF16 && p->share->kernels->pairs_bf16) {
        return p->x->type == FFK_TYPE_BF16; /* These tiles multiply bf16 by nothing else. */
    }
    return ffk_info_of(type)->is_float || (passes == 1 && run_cols >= FFK_CPU_STEP_WORDS);
}

/* Spreads the prefetch of one tile's rows evenly over the work on the tile before it. */
static uintptr_t prefetch_stride(const ffk_cpu_product *p, int64_t passes) {
    const int64_t steps = ffk_cpu_steps_in(p->x, p->x->cols);
    const int64_t stride = ffk_ceil_div(TILE_ROWS * p->weights->row_bytes,
                                        steps * passes * FFK_CPU_PREFETCHES_IN_A_STEP);
    /* Past a cache line, the rows are far apart. */
    return stride <= FFK_CPU_CACHE_LINE ? (uintptr_t)stride : 0;
}

void ffk_cpu_float_product(const ffk_cpu_product *product) {
    const ffk_cpu_share *share = product->share;
    const int64_t passes = ffk_ceil_div(share->tokens, share->kernels->tile_tokens);
    float_product self; /* Its factors are too many to clear for every share. */
    self.p = product;
    self.served_rows = 0;
    self.pass_tokens = ffk_ceil_div(share->tokens, passes);
    self.tile = (ffk_cpu_float_tile){.run_cols = ffk_cpu_run_cols(product->weights)};
    const bool in_place = streams(product, passes, self.tile.run_cols);
    const uintptr_t stride = prefetch_stride(product, passes);
    for (int64_t row = 0; row < share->rows; row += TILE_ROWS) {
        const void *ahead = ffk_cpu_share_row(product, row + TILE_ROWS);
        self.tile.ahead = (ffk_cpu_ahead){(uintptr_t)(ahead ? ahead : &self), ahead ? stride : 0};
        multiply_rows(&self, row, ffk_min(TILE_ROWS, share->rows - row), in_place);
    }
}

/* ---- Transposed panels ----------------------------------------------------------------------- */

/* Rows past the end of the share are zeros, into totals that are never read. */
static void fill_panel(const ffk_cpu_product *p, int64_t row, int64_t col, float *panel) {
    const ffk_cpu_kernels *kernels = p->share->kernels;
    float *rows = panel + kernels->wide_rows * FFK_CPU_PADDED_BLOCK;
    const int64_t steps = ffk_cpu_block_steps(p->x, col);
    const bool as_stored =
        p->weights->type == p->x->type && col + steps * ffk_cpu_step_cols(p->x) <= p->x->cols;
    for (int64_t first = 0; first < kernels->wide_rows; first += kernels->lanes) {
        if (as_stored && row + first + kernels->lanes <= p->share->rows) {
            const void *start = ffk_cpu_share_row(p, row + first);
            kernels->transpose(ffk_advance(start, ffk_bytes_of(p->x->type, col)),
                               p->weights->row_bytes, steps, first, panel);
            continue;
        }
        for (int64_t r = 0; r < kernels->lanes; r++) {
            float *words = rows + r * FFK_CPU_PADDED_BLOCK;
            if (row + first + r < p->share->rows) {
                read_words(p, row + first + r, col, words);
            } else {
                memset(words, 0, FFK_CPU_BLOCK_COLS * sizeof *words);
            }
        }
        kernels->transpose(rows, FFK_CPU_PADDED_BLOCK * sizeof *rows, steps, first, panel);
    }
}

/* Tells the tile of the panel that follows the one at (row, col). */
static void look_ahead(const ffk_cpu_product *p, int64_t row, int64_t col,
                       ffk_cpu_wide_tile *tile) {
    const ffk_matrix *weights = p->weights;
    const int64_t block_cols = ffk_cpu_block_cols(p->x);
    row += p->share->kernels->wide_rows;
    if (row >= p->share->rows) {
        col = col + block_cols < weights->cols ? col + block_cols : 0;
        row = col > 0 ? 0 : row;
    }
    const void *start = ffk_cpu_share_row(p, row);
    tile->next = (uintptr_t)ffk_advance(start, ffk_bytes_of(weights->type, col));
    tile->next_rows = start ? p->share->kernels->wide_rows : 0;
    tile->next_row_bytes = weights->row_bytes;
    tile->next_bytes = ffk_bytes_of(weights->type, ffk_min(block_cols, weights->cols - col));
}

void ffk_cpu_wide_product(const ffk_cpu_product *product) {
    const ffk_cpu_kernels *kernels = product->share->kernels;
    ffk_cpu_wide_tile tile = {.type = product->x->type, .panel = product->panels};
    for (int64_t col = 0; col < product->x->cols; col += ffk_cpu_block_cols(product->x)) {
        for (int64_t row = 0; row < product->share->rows; row += kernels->wide_rows) {
            const ffk_cpu_tokens tokens = ffk_cpu_tokens_at(product, row, col);
            fill_panel(product, row, col, product->panels);
            look_ahead(product, row, col, &tile);
            kernels->wide_tile(&tile, &tokens);
        }
    }
}
