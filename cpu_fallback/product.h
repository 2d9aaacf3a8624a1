/* One thread's share of a matmul: a few rows of the weights, for some of the tokens. */
#ifndef FFK_CPU_FALLBACK_PRODUCT_H
#define FFK_CPU_FALLBACK_PRODUCT_H

#include "cpu_fallback/bands.h"
#include "cpu_fallback/epilogue.h"
#include "cpu_fallback/input.h"

/* Shares have no bearing on each other, so a job may hold those of any number of matrices. */
typedef struct ffk_cpu_share {
    const ffk_cpu_kernels *kernels;
    const ffk_matrix *weights; /* Indexed by FFK_UP and FFK_GATE. */
    const ffk_epilogue *epilogue;
    int64_t first_row, rows; /* At most FFK_CPU_STRIP rows. */
    int64_t first_token, tokens;
} ffk_cpu_share;

/* The weights and x are int8, and neither has more than one scale in a row. Writes y. */
void ffk_cpu_int8_product(const ffk_cpu_share *share, const ffk_matrix *x);

/* One matrix of a share, whose products are added to totals of [tokens, FFK_CPU_STRIP]. */
typedef struct ffk_cpu_product {
    const ffk_cpu_share *share;
    const ffk_matrix *weights;
    const ffk_cpu_packed *x;
    double *totals;
    float *panels;    /* FFK_CPU_PANEL_WORDS of scratch, for the wide product. */
    const void *next; /* The rows that are read afterwards, or NULL. */
} ffk_cpu_product;

enum {
    /* Shorter sums gain little from a 16-bit operand, and cancel enough to magnify its rounding. */
    FFK_CPU_LEAST_ROUNDED_COLS = 256,
    FFK_CPU_PANEL_WORDS = (FFK_CPU_STRIP + FFK_CPU_MAX_LANES) * FFK_CPU_PADDED_BLOCK
};

/* Weights of any type times f32, or bf16 times bf16. The two give the same bits. */
void ffk_cpu_float_product(const ffk_cpu_product *product);
void ffk_cpu_wide_product(const ffk_cpu_product *product);

/* Whether these weights can be multiplied by groups of integers, and that product. */
bool ffk_cpu_takes_groups(const ffk_matrix *weights);
void ffk_cpu_group_product(const ffk_cpu_product *product);

/* All the share's tokens in the block from `col` on, for tiles that start at `row` of the share. */
static inline ffk_cpu_tokens ffk_cpu_tokens_at(const ffk_cpu_product *product, int64_t row,
                                               int64_t col) {
    return (ffk_cpu_tokens){ffk_cpu_packed_at(product->x, product->share->first_token, col),
                            product->share->tokens, ffk_cpu_block_steps(product->x, col),
                            product->totals + row, NULL};
}

/* As ffk_cpu_read(), for the whole block of `row` of the share that starts at `col`. */
static inline void ffk_cpu_read_block(const ffk_cpu_product *product, int64_t row, int64_t col,
                                      float *values) {
    const ffk_cpu_kernels *kernels = product->share->kernels;
    const ffk_matrix *weights = product->weights;
    row += product->share->first_row;
    if (ffk_is_packed(weights)) {
        ffk_cpu_read_band(kernels, weights, row, col, values);
    } else {
        ffk_cpu_read(kernels, weights, row, col, ffk_cpu_cols_at(weights, col), values);
    }
}

/* Where `row` of the share starts. Past its last row that is what is read next. */
static inline const void *ffk_cpu_share_row(const ffk_cpu_product *product, int64_t row) {
    const ffk_matrix *weights = product->weights;
    return row < product->share->rows
               ? ffk_advance(weights->data, (product->share->first_row + row) * weights->row_bytes)
               : product->next;
}

#endif
