/* One thread's share of a matmul: a few rows of the weights, for every token, through to y. */
#ifndef FFK_CPU_FALLBACK_PRODUCT_H
#define FFK_CPU_FALLBACK_PRODUCT_H

#include "cpu_fallback/epilogue.h"
#include "cpu_fallback/input.h"

/* Shares have no bearing on each other, so a job may hold those of any number of matrices. */
typedef struct ffk_cpu_share {
    const ffk_cpu_kernels *kernels;
    const ffk_matrix *weights; /* Indexed by FFK_UP and FFK_GATE. */
    const ffk_epilogue *epilogue;
    int64_t first_row, rows; /* At most FFK_CPU_STRIP rows. */
} ffk_cpu_share;

/* Weights of any type. `totals` is scratch for FFK_CPU_STRIP values of each token and matrix. */
void ffk_cpu_float_product(const ffk_cpu_share *share, const ffk_cpu_packed *x, double *totals);

/* The weights and x are int8, and neither has more than one scale in a row. */
void ffk_cpu_int8_product(const ffk_cpu_share *share, const ffk_matrix *x);

#endif
