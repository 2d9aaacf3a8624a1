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

/* Takes totals of [matrices, tokens, FFK_CPU_STRIP] through the epilogue. */
void ffk_cpu_finish_totals(const ffk_cpu_share *share, int64_t tokens, const double *totals);

/* Whether ffk_cpu_group_product() takes weights of this type. */
bool ffk_cpu_has_group_product(const ffk_cpu_kernels *kernels, ffk_type type);

/* Writes int8 whose scales change only between groups as [groups, tokens]. */
void ffk_cpu_regroup(const ffk_cpu *cpu, const ffk_matrix *codes, ffk_cpu_group *groups);

/* x comes from ffk_cpu_regroup(), and `totals` is scratch as above. */
void ffk_cpu_group_product(const ffk_cpu_share *share, const ffk_cpu_group *x, double *totals);

/* The weights and x are int8, and neither has more than one scale in a row. */
void ffk_cpu_int8_product(const ffk_cpu_share *share, const ffk_matrix *x);

#endif
