/* Q4_0, Q8_0 and Q4_K times int8 that has a scale for every 32 inputs. Each token sums its groups
 * in order, a block of columns at a time, however the rows and the tokens are tiled. */
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"

enum {
    /* Up to here it matters most to read the weights in order. Beyond, it matters more that one
     * block of x stays in the cache for all the rows of a share. */
    FEW_TOKENS = 16
};

bool ffk_cpu_has_group_product(const ffk_cpu_kernels *kernels, ffk_type type) {
    return kernels->group_tile &&
           (type == FFK_TYPE_Q4_0 || type == FFK_TYPE_Q8_0 || type == FFK_TYPE_Q4_K);
}

/* ---- The operand ----------------------------------------------------------------------------- */

typedef struct regroup_job {
    const ffk_matrix *codes;
    ffk_cpu_group *groups;
} regroup_job;

/* An item is one group of every token, so that no two threads write near each other. */
static void regroup_column(const void *argument, int64_t item, int32_t slot) {
    (void)slot;
    const regroup_job *job = argument;
    const ffk_matrix *x = job->codes;
    const int64_t col = item * FFK_GROUP;
    const int64_t scale_col = ffk_cpu_scale_col(&x->scales, col);
    for (int64_t token = 0; token < x->rows; token++) {
        ffk_cpu_group *group = &job->groups[item * x->rows + token];
        memcpy(group->codes, (const int8_t *)ffk_cpu_row(x, token) + col, FFK_GROUP);
        int32_t sum = 0;
        for (int i = 0; i < FFK_GROUP; i++) {
            sum += group->codes[i];
        }
        group->sum = (float)sum;
        group->scale = ffk_value_at(x->scales.type, x->scales.data,
                                    ffk_cpu_scale_row(&x->scales, token) + scale_col);
    }
}

void ffk_cpu_regroup(const ffk_cpu *cpu, const ffk_matrix *codes, ffk_cpu_group *groups) {
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){regroup_column, &(regroup_job){codes, groups},
                                               codes->cols / FFK_GROUP, codes->rows * codes->cols});
}

/* ---- The product ----------------------------------------------------------------------------- */

/* One matrix of a share. Its totals are [tokens, FFK_CPU_STRIP]. */
typedef struct product {
    const ffk_cpu_share *share;
    const ffk_matrix *weights;
    const ffk_cpu_group *x;
    int64_t tokens;
    double *totals;
    const void *next; /* What this thread reads after the share's last row. */
} product;

/* A tile's rows from `row` of the share on, for every token and the block from `col` on. */
static void multiply_block(const product *p, int64_t row, int64_t col) {
    const ffk_cpu_kernels *kernels = p->share->kernels;
    const ffk_matrix *weights = p->weights;
    const int64_t rows = ffk_min(kernels->group_rows, p->share->rows - row);
    const uint8_t *start = ffk_cpu_row(weights, p->share->first_row + row);
    const void *after = row + rows < p->share->rows ? start + rows * weights->row_bytes : p->next;
    const int64_t skipped = ffk_bytes_of(weights->type, col);
    ffk_cpu_group_tile tile = {
        .type = weights->type,
        .weights = start + skipped,
        .rows = rows,
        .row_bytes = weights->row_bytes,
        .bytes = ffk_bytes_of(weights->type, ffk_min(FFK_CPU_BLOCK_COLS, weights->cols - col)),
        .x_stride = p->tokens,
        .totals_stride = FFK_CPU_STRIP,
        .ahead = (uintptr_t)after + (uintptr_t)(kernels->group_rows * skipped),
    };
    for (int64_t token = 0; token < p->tokens; token += FFK_CPU_GROUP_TOKENS) {
        tile.tokens = ffk_min(FFK_CPU_GROUP_TOKENS, p->tokens - token);
        tile.x = p->x + col / FFK_GROUP * p->tokens + token;
        tile.totals = p->totals + token * FFK_CPU_STRIP + row;
        kernels->group_tile(&tile);
    }
}

static void multiply(const product *p) {
    const int64_t rows = p->share->rows;
    const int64_t step = p->share->kernels->group_rows;
    const int64_t band = p->tokens <= FEW_TOKENS ? step : rows;
    for (int64_t first = 0; first < rows; first += band) {
        for (int64_t col = 0; col < p->weights->cols; col += FFK_CPU_BLOCK_COLS) {
            for (int64_t row = first; row < first + band; row += step) {
                multiply_block(p, row, col);
            }
        }
    }
}

void ffk_cpu_group_product(const ffk_cpu_share *share, const ffk_cpu_group *x, double *totals) {
    const int matrices = ffk_cpu_matrix_count(share->epilogue);
    const int64_t tokens = share->epilogue->y.rows;
    memset(totals, 0, (size_t)(matrices * tokens * FFK_CPU_STRIP) * sizeof *totals);
    for (int m = 0; m < matrices; m++) {
        /* After the last matrix, the likeliest next share is the one below. */
        const void *next =
            m + 1 < matrices ? ffk_cpu_row(&share->weights[m + 1], share->first_row)
                             : ffk_advance(share->weights->data, (share->first_row + share->rows) *
                                                                     share->weights->row_bytes);
        multiply(&(product){share, &share->weights[m], x, tokens,
                            totals + m * tokens * FFK_CPU_STRIP, next});
    }
    ffk_cpu_finish_totals(share, tokens, totals);
}
