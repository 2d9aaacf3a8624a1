/* Pieces of the rows of any matrix, as floats. */
#ifndef FFK_CPU_FALLBACK_ROWS_H
#define FFK_CPU_FALLBACK_ROWS_H

#include "core/matrix.h"
#include "core/numbers.h"
#include "cpu_fallback/kernels.h"

static inline void *ffk_cpu_row(const ffk_matrix *matrix, int64_t row) {
    return (char *)matrix->data + row * matrix->row_bytes;
}

static inline bool ffk_cpu_in_blocks(const ffk_matrix *matrix) {
    return ffk_info_of(matrix->type)->is_block;
}

/* index / block, without the division in the commonest cases. */
static inline int64_t ffk_cpu_block_of(int64_t index, int64_t block) {
    if (index < block) {
        return 0;
    }
    return block == 1 ? index : index / block;
}

static inline int64_t ffk_cpu_grid_row(const ffk_matrix *matrix, int64_t row) {
    return ffk_cpu_block_of(row + matrix->scales.row_offset, matrix->scales.block_rows);
}

/* The scale of (row, col) is at the sum of these two indices. */
static inline int64_t ffk_cpu_scale_row(const ffk_grid *scales, int64_t row) {
    return ffk_cpu_block_of(row + scales->row_offset, scales->block_rows) * scales->row_stride;
}

static inline int64_t ffk_cpu_scale_col(const ffk_grid *scales, int64_t col) {
    return ffk_cpu_block_of(col + scales->col_offset, scales->block_cols) * scales->col_stride;
}

/* Of a power of two. */
static inline int ffk_cpu_log2(int64_t power) {
    /* The exponent of its float: C11 cannot count zeros. */
    return (int)(ffk_bits_of((float)power) >> 23) - 127;
}

/* The largest power of two, up to a block, such that aligned runs of that many share a scale. */
static inline int64_t ffk_cpu_run_cols(const ffk_matrix *matrix) {
    const int64_t edges =
        matrix->scales.block_cols | matrix->scales.col_offset | FFK_CPU_BLOCK_COLS;
    return matrix->extras.groups > 0 ? 1 : edges & -edges;
}

/* The scales of `count` such runs of a row from `col` on, with the global scale in them. `zeros` is
 * of use only for a format that has zero points. */
void ffk_cpu_read_factors(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                          int64_t col, int64_t count, float *scales, float *zeros);

/* Writes `count` codes from (row, col) on of a layout of words as a row holds them. `col` starts a
 * word of GPTQ's, and `count` ends one. */
void ffk_cpu_gather_codes(const ffk_matrix *matrix, int64_t row, int64_t col, int64_t count,
                          uint8_t *codes);

/* The width of the block that starts at `col`, and the column at which the last one starts. */
static inline int64_t ffk_cpu_cols_at(const ffk_matrix *matrix, int64_t col) {
    return ffk_min(FFK_CPU_BLOCK_COLS, matrix->cols - col);
}
static inline int64_t ffk_cpu_last_block(const ffk_matrix *matrix) {
    return (matrix->cols - 1) / FFK_CPU_BLOCK_COLS * FFK_CPU_BLOCK_COLS;
}

/* At most FFK_CPU_BLOCK_COLS values from (row, col) on, as ffk_dequantize() gives them in f32. They
 * are whole blocks of the type. */
void ffk_cpu_read(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                  int64_t col, int64_t count, float *values);

/* Rounds to the matrix's type. Its scales play no part. */
static inline void ffk_cpu_write(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix,
                                 int64_t row, int64_t col, int64_t count, const float *values) {
    kernels->encode(matrix->type, ffk_cpu_row(matrix, row), col, count, values);
}

#endif
