#include "bench/harness/statistics.h"

#include <stdlib.h>

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double percentile(const double *sorted, int64_t count, int64_t percent) {
    const int64_t place = (count - 1) * percent, below = place / 100;
    if (place % 100 == 0)
        return sorted[below];
    return sorted[below] + (sorted[below + 1] - sorted[below]) * (double)(place % 100) / 100;
}

bench_summary bench_summarize(double *samples, int64_t count) {
    qsort(samples, (size_t)count, sizeof *samples, compare);
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += samples[i];
    const double median = percentile(samples, count, 50);
    return (bench_summary){
        .mean = sum / (double)count,
        .min = samples[0],
        .max = samples[count - 1],
        .p50 = median,
        .p90 = percentile(samples, count, 90),
        .p95 = percentile(samples, count, 95),
        .p99 = percentile(samples, count, 99),
        .spread = (samples[count - 1 - count / 4] - samples[count / 4]) / median,
    };
}

double bench_median(double *samples, int count) {
    return bench_summarize(samples, count).p50;
}
