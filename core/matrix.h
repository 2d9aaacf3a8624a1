/* Sizes and slices of the matrices in steps. */
#ifndef FFK_CORE_MATRIX_H
#define FFK_CORE_MATRIX_H

#include "core/codes.h"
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

/* Whether it is in GPTQ's or AWQ's layout, whose stored rows run along the outputs. */
static inline bool ffk_is_in_words(const ffk_matrix *matrix) {
    return matrix->layout == FFK_LAYOUT_GPTQ || matrix->layout == FFK_LAYOUT_AWQ;
}

/* The inputs in each of those rows. */
static inline int64_t ffk_word_inputs(ffk_type type, ffk_layout layout) {
    return layout == FFK_LAYOUT_GPTQ ? 1 << ffk_word_shift(type) : 1;
}

static inline bool ffk_has_extras(const ffk_matrix *matrix) {
    const ffk_extras *extras = &matrix->extras;
    return extras->has_zeros || extras->global_power != 0 || extras->groups > 0;
}

/* The same matrix once it is packed at `data`. Of scales that it holds, the grids keep their
 * shapes.
 */
static inline ffk_matrix ffk_as_packed(const ffk_matrix *matrix, void *data) {
    ffk_matrix packed = *matrix;
    packed.data = data;
    packed.layout = FFK_LAYOUT_PACKED;
    packed.row_bytes =
        ffk_bytes_of(matrix->type, ffk_round_up(matrix->cols, ffk_packed_unit_cols(matrix->type))) +
        ffk_ceil_div(matrix->cols, FFK_PACKED_COLS) * ffk_slots_of(matrix).bytes / FFK_PACKED_ROWS;
    if (ffk_holds_scales(&packed)) {
        ffk_extras *extras = &packed.extras;
        packed.scales.data = extras->zeros = NULL;
        packed.scales.row_stride = packed.scales.col_stride = 0;
        extras->zero_row_bytes = extras->zero_col_bytes = 0;
    }
    return packed;
}

/* The rows that a matrix has in memory, and the bytes of each that are not a gap. */
static inline int64_t ffk_stored_rows(const ffk_matrix *matrix) {
    if (ffk_is_in_words(matrix))
        return matrix->cols / ffk_word_inputs(matrix->type, matrix->layout);
    return ffk_is_packed(matrix) ? ffk_round_up(matrix->rows, FFK_PACKED_ROWS) : matrix->rows;
}
static inline int64_t ffk_stored_width(const ffk_matrix *matrix) {
    if (ffk_is_in_words(matrix))
        return ffk_bytes_of(matrix->type,
                            matrix->rows * ffk_word_inputs(matrix->type, matrix->layout));
    return ffk_is_packed(matrix) ? matrix->row_bytes : ffk_bytes_of(matrix->type, matrix->cols);
}

static inline int64_t ffk_packed_size(const ffk_matrix *matrix) {
    const ffk_matrix packed = ffk_as_packed(matrix, NULL);
    return ffk_stored_rows(&packed) * packed.row_bytes;
}

/* Through integers, because queries plan with NULL pointers, to which C forbids adding. */
static FFK_ANYWHERE void *ffk_advance(const void *pointer, int64_t bytes) {
    return (void *)((uintptr_t)pointer + (uintptr_t)bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* Whether every row starts at a multiple of `bytes`, a power of two. */
static inline bool ffk_rows_aligned(const ffk_matrix *matrix, int64_t bytes) {
    return (((uintptr_t)matrix->data | (uintptr_t)matrix->row_bytes) & (uintptr_t)(bytes - 1)) == 0;
}

/* `rows` rows from `first` on, with their scales and extras. An absent matrix stays absent. A
 * packed one is cut only between bands, and AWQ's layout only between words. */
static inline ffk_matrix ffk_slice_rows(const ffk_matrix *matrix, int64_t first, int64_t rows) {
    ffk_matrix slice = *matrix;
    ffk_grid *scales = &slice.scales;
    ffk_extras *extras = &slice.extras;
    slice.rows = first; /* For now it is the rows that are left out. */
    slice.data = ffk_advance(slice.data, ffk_is_in_words(matrix) ? ffk_stored_width(&slice)
                                                                 : first * slice.row_bytes);
    slice.rows = rows;
    if (scales->type != FFK_TYPE_NONE && scales->block_rows != FFK_BLOCK_WHOLE) {
        const int64_t row = first + scales->row_offset;
        const int64_t skipped = row / scales->block_rows;
        scales->data =
            ffk_advance(scales->data, ffk_bytes_of(scales->type, skipped * scales->row_stride));
        scales->row_offset = row % scales->block_rows;
        const int64_t zero_row = skipped + extras->zero_row_offset;
        const int shift = ffk_zero_shift(matrix);
        extras->zeros = ffk_advance(extras->zeros, (zero_row >> shift) * extras->zero_row_bytes);
        extras->zero_row_offset = (uint8_t)(zero_row & ((1 << shift) - 1));
    }
    return slice;
}

/* The matrix that lies `offsets` further on. */
static FFK_ANYWHERE ffk_matrix ffk_shift_matrix(const ffk_matrix *matrix, ffk_offsets offsets) {
    ffk_matrix shifted = *matrix;
    shifted.data = ffk_advance(shifted.data, offsets.weights);
    shifted.scales.data = ffk_advance(shifted.scales.data, offsets.scales);
    shifted.extras.zeros = ffk_advance(shifted.extras.zeros, offsets.zeros);
    shifted.extras.global_scale = ffk_advance(shifted.extras.global_scale, offsets.global_scale);
    shifted.extras.group_index = ffk_advance(shifted.extras.group_index, offsets.group_index);
    return shifted;
}

/* The bank's table, if it has one, must be in memory that the caller can read. */
static FFK_ANYWHERE ffk_offsets ffk_expert_offsets(const ffk_bank *bank, int64_t expert) {
    if (bank->scattered)
        return bank->table[expert];
    const ffk_offsets *stride = &bank->stride;
    const ffk_offsets offsets = {expert * stride->weights, expert * stride->scales,
                                 expert * stride->zeros, expert * stride->global_scale,
                                 expert * stride->group_index};
    return offsets;
}

/* `cols` columns from `first` on, of a matrix without scales. */
static inline ffk_matrix ffk_slice_cols(const ffk_matrix *matrix, int64_t first, int64_t cols) {
    ffk_matrix slice = *matrix;
    slice.data = ffk_advance(slice.data, ffk_bytes_of(slice.type, first));
    slice.cols = cols;
    return slice;
}

#endif
