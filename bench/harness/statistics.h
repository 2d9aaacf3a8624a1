/* What is said of a set of samples. */
#ifndef FFK_BENCH_HARNESS_STATISTICS_H
#define FFK_BENCH_HARNESS_STATISTICS_H

#include <stdint.h>

typedef struct bench_summary {
    double mean, min, max;
    double p50, p90, p95, p99; /* Interpolated between the two nearest samples. */
    double spread;             /* The interquartile range over the median. */
} bench_summary;

/* Both sort the samples, of which there is at least one. */
bench_summary bench_summarize(double *samples, int64_t count);
double bench_median(double *samples, int count);

#endif
