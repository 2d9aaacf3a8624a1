/* The pieces of the float64 reference that the suites use on their own. */
#ifndef FFK_BENCH_REFERENCE_H
#define FFK_BENCH_REFERENCE_H

#include "bench.h"

/* One row of weights in host memory, times its scales. */
void bench_decode_row(const ffk_weights *weights, int64_t row, double *values);

/* y[tokens, rows] = x[tokens, cols] * weights^T + bias, with dense x and y. */
ffk_status bench_project(const ffk_weights *weights, const double *x, int64_t tokens, double *y);

/* The larger of two errors. Unlike fmax(), it keeps a NaN. */
static inline double bench_worse(double a, double b) {
    return a != a || a > b ? a : b;
}

#endif
