/* Seeded weights in a format, laid out in one block of memory. */
#ifndef FFK_BENCH_HARNESS_MATRIX_H
#define FFK_BENCH_HARNESS_MATRIX_H

#include "bench/harness/formats.h"

/* `parts` matrices of one shape, one above the other as gate and up are, and then their scales,
 * zero points and global scales. */
typedef struct bench_matrix {
    const bench_format *format;
    int64_t rows, cols;
    int parts;
    int64_t scale_rows, scale_cols, scale_stride;
    size_t offset, scale_offset, end;  /* Bytes from the start of the block. */
    size_t zeros_after, globals_after; /* Bytes from the start of the scales. */
} bench_matrix;

/* Places the matrix at the first aligned offset from `start` on. */
bench_matrix bench_matrix_place(const bench_format *format, int64_t rows, int64_t cols, int parts,
                                size_t start);

/* Writes weights that keep the size of their input into a block of host memory. */
void bench_matrix_fill(const bench_matrix *matrix, char *block, uint64_t seed);

/* The same for any number of rows, and for the scales of every part, each in memory of its own. */
void bench_matrix_fill_rows(const bench_matrix *matrix, int64_t rows, char *values, char *scales,
                            uint64_t seed);

typedef struct bench_weights {
    ffk_weights weights;
    ffk_scales scales;
    ffk_zero_points zero_points;
    ffk_view global_scale;
} bench_weights;

/* Whether several parts can be one matrix. */
static inline bool bench_parts_join(const bench_format *format) {
    return !format->zero_points && !format->global_scale;
}

/* Describes `parts` parts, from `first` on, as one matrix. The result points into `storage`. */
const ffk_weights *bench_matrix_describe(const bench_matrix *matrix, const char *block, int first,
                                         int parts, bench_weights *storage);

/* The same for values and scales that are apart. `values` are the first part's, and `scales` are
 * where those of all the parts start. */
void bench_matrix_describe_apart(const bench_matrix *matrix, const char *values, const char *scales,
                                 int first, int parts, bench_weights *storage);

/* Makes a part stand for that of `experts` experts, whose scales are `parts` parts apart. */
void bench_matrix_repeat(const bench_matrix *matrix, int experts, int parts,
                         bench_weights *storage);

static inline ffk_view bench_view(void *data, ffk_type type, int64_t rows, int64_t cols) {
    return (ffk_view){FFK_SIZED(ffk_view), .data = data, .type = type, .rows = rows, .cols = cols};
}

#endif
