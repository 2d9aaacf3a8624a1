/* Sizes and slices of the matrices in steps. */
#ifndef FFK_CORE_MATRIX_H
#define FFK_CORE_MATRIX_H

#include "core/formats.h"
#include "core/step.h"

static inline int64_t ffk_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t ffk_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t ffk_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}
static inline int64_t ffk_round_up(int64_t a, int64_t b) {
    return ffk_ceil_div(a, b) * b;
}

/* The bytes of `values` values, which are a whole number of the type's blocks. */
static inline int64_t ffk_bytes_of(ffk_type type, int64_t values) {
    const ffk_type_info *info = ffk_info_of(type);
    return (info->block_values == 1 ? values : values / info->block_values) * info->block_bytes;
}

static inline bool ffk_is_packed(const ffk_matrix *matrix) {
    return matrix->layout == FFK_LAYOUT_PACKED;
}

/* The same matrix once it is packed at `data`. */
static inline ffk_matrix ffk_as_packed(const ffk_matrix *matrix, void *data) {
    ffk_matrix packed = *matrix;
    packed.data = data;
    packed.layout = FFK_LAYOUT_PACKED;
    packed.row_bytes =
        ffk_bytes_of(matrix->type, ffk_round_up(matrix->cols, ffk_packed_unit_cols(matrix->type)));
    return packed;
}

/* The rows that a matrix has in memory, and the bytes of each that are not a gap. */
static inline int64_t ffk_stored_rows(const ffk_matrix *matrix) {
    return ffk_is_packed(matrix) ? ffk_round_up(matrix->rows, FFK_PACKED_ROWS) : matrix->rows;
}
static inline int64_t ffk_stored_width(const ffk_matrix *matrix) {
    return ffk_is_packed(matrix) ? matrix->row_bytes : ffk_bytes_of(matrix->type, matrix->cols);
}

static inline int64_t ffk_packed_size(const ffk_matrix *matrix) {
    const ffk_matrix packed = ffk_as_packed(matrix, NULL);
    return ffk_stored_rows(&packed) * packed.row_bytes;
}

/* Through integers, because queries plan with NULL pointers, to which C forbids adding. */
static inline void *ffk_advance(const void *pointer, int64_t bytes) {
    return (void *)((uintptr_t)pointer + (uintptr_t)bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* Whether every row starts at a multiple of `bytes`, a power of two. */
static inline bool ffk_rows_aligned(const ffk_matrix *matrix, int64_t bytes) {
    return (((uintptr_t)matrix->data | (uintptr_t)matrix->row_bytes) & (uintptr_t)(bytes - 1)) == 0;
}

/* `rows` rows from `first` on, with their scales. An absent matrix stays absent. A packed one is
 * cut only between bands. */
static inline ffk_matrix ffk_slice_rows(const ffk_matrix *matrix, int64_t first, int64_t rows) {
    ffk_matrix slice = *matrix;
    ffk_grid *scales = &slice.scales;
    slice.data = ffk_advance(slice.data, first * slice.row_bytes);
    slice.rows = rows;
    if (scales->type != FFK_TYPE_NONE && scales->block_rows != FFK_BLOCK_WHOLE) {
        const int64_t row = first + scales->row_offset;
        const int64_t skipped = row / scales->block_rows * scales->row_stride;
        scales->data = ffk_advance(scales->data, ffk_bytes_of(scales->type, skipped));
        scales->row_offset = row % scales->block_rows;
    }
    return slice;
}

/* The matrix that lies `offsets` further on. */
static inline ffk_matrix ffk_shift_matrix(const ffk_matrix *matrix, ffk_offsets offsets) {
    ffk_matrix shifted = *matrix;
    shifted.data = ffk_advance(shifted.data, offsets.weights);
    shifted.scales.data = ffk_advance(shifted.scales.data, offsets.scales);
    return shifted;
}

/* For a bank whose table, if it has one, is in host memory. */
static inline ffk_offsets ffk_expert_offsets(const ffk_bank *bank, int64_t expert) {
    if (bank->scattered)
        return bank->table[expert];
    return (ffk_offsets){expert * bank->stride.weights, expert * bank->stride.scales};
}

/* `cols` columns from `first` on, of a matrix without scales. */
static inline ffk_matrix ffk_slice_cols(const ffk_matrix *matrix, int64_t first, int64_t cols) {
    ffk_matrix slice = *matrix;
    slice.data = ffk_advance(slice.data, ffk_bytes_of(slice.type, first));
    slice.cols = cols;
    return slice;
}

#endif
