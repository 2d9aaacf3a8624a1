#include "reference/weights.h"

#include "reference/reference.h"

#include <math.h>
#include <string.h>

/* Which output each field of a word of AWQ's holds is 0, 2, 4, 6, 1, 3, 5, 7. This is the inverse.
 */
static const int awq_fields[8] = {0, 4, 1, 5, 2, 6, 3, 7};

/* From one row of a grid to the next, and from one column. */
typedef struct strides {
    int64_t row, col;
} strides;

static strides strides_of(int64_t row_stride, int64_t col_stride, int64_t cols) {
    const int64_t col = reference_or_default(col_stride, 1);
    return (strides){reference_or_default(row_stride, cols * col), col};
}

static int64_t block_size(int64_t size) {
    return size == FFK_WHOLE ? INT64_MAX : reference_or_default(size, 128);
}

static int64_t grid_row_of(const ffk_scales *scales, int64_t row) {
    return (row + scales->row_offset) / block_size(scales->block_rows);
}

static double scale_at(const ffk_scales *scales, int64_t grid_row, int64_t grid_col) {
    const strides step = strides_of(scales->row_stride, scales->col_stride, scales->cols);
    return reference_value(scales->data, scales->type, grid_row * step.row + grid_col * step.col);
}

void reference_apply_scales(const ffk_scales *scales, int64_t row, int64_t cols, double *values) {
    const int64_t width = block_size(scales->block_cols);
    for (int64_t col = 0; col < cols;) {
        const int64_t at = col + scales->col_offset;
        const double scale = scale_at(scales, grid_row_of(scales, row), at / width);
        for (int64_t left = width - at % width; left > 0 && col < cols; left--)
            values[col++] *= scale;
    }
}

/* ---- Codes in words -------------------------------------------------------------------------- */

static int codes_in_a_word(const ffk_weights *weights) {
    return 32 / ffk_type_describe(weights->type)->code_bits;
}

/* How many rows are stored, and the values from one to the next. */
static int64_t stored_rows(const ffk_weights *weights) {
    if (weights->layout == FFK_LAYOUT_GPTQ)
        return weights->cols / codes_in_a_word(weights);
    return weights->transposed || weights->layout == FFK_LAYOUT_AWQ ? weights->cols : weights->rows;
}

static int64_t stored_stride(const ffk_weights *weights) {
    return reference_or_default(weights->row_stride,
                                weights->rows * weights->cols / stored_rows(weights));
}

static void read_codes(const ffk_weights *weights, int64_t row, double *values) {
    const int64_t stride = stored_stride(weights), cols = weights->cols;
    if (weights->layout == FFK_LAYOUT_GPTQ) {
        const int64_t each = codes_in_a_word(weights);
        for (int64_t col = 0; col < cols; col += each)
            reference_read_values(weights->data, weights->type, col / each * stride + row * each, 1,
                                  each, values + col);
    } else if (weights->layout == FFK_LAYOUT_AWQ) {
        reference_read_values(weights->data, weights->type, row / 8 * 8 + awq_fields[row % 8],
                              stride, cols, values);
    } else {
        reference_read_values(weights->data, weights->type,
                              weights->transposed ? row : row * stride,
                              weights->transposed ? stride : 1, cols, values);
    }
}

/* ---- Groups ---------------------------------------------------------------------------------- */

static int64_t zeros_in_an_element(const ffk_weights *weights) {
    return weights->zero_points->form == FFK_ZEROS_BYTES ? 1 : codes_in_a_word(weights);
}

/* How far a group's zero point lies above the default one. */
static double zero_at(const ffk_weights *weights, int64_t grid_row, int64_t grid_col) {
    const ffk_zero_points *zeros = weights->zero_points;
    if (!zeros)
        return 0;
    const strides step = strides_of(zeros->row_stride, zeros->col_stride, weights->scales->cols);
    const int64_t each = zeros_in_an_element(weights), row = grid_row + zeros->row_offset;
    const int64_t index = row / each * step.row + grid_col * step.col;
    if (zeros->form == FFK_ZEROS_BYTES)
        return ((const uint8_t *)zeros->data)[index] - (weights->type == FFK_TYPE_U4 ? 8 : 128);
    uint32_t word = 0;
    memcpy(&word, (const char *)zeros->data + 4 * index, sizeof word);
    for (int64_t field = 0; field < each && zeros->form == FFK_ZEROS_GPTQ_V1; field++)
        word += UINT32_C(1) << field * 32 / each;
    return reference_value(&word, weights->type,
                           zeros->form == FFK_ZEROS_AWQ ? awq_fields[row % 8] : row % each);
}

static void apply_groups(const ffk_weights *weights, int64_t row, double *values) {
    const ffk_scales *scales = weights->scales;
    const int64_t grid_row = grid_row_of(scales, row), width = block_size(scales->block_cols);
    for (int64_t col = 0; col < weights->cols;) {
        const int64_t at = col + scales->col_offset;
        const int64_t group =
            weights->group_index
                ? (int64_t)reference_value(weights->group_index->data, FFK_TYPE_I32, col)
                : at / width;
        const bool exists = group >= 0 && group < scales->cols;
        const double scale = exists ? scale_at(scales, grid_row, group) : NAN;
        const double zero = exists ? zero_at(weights, grid_row, group) : 0;
        int64_t left = weights->group_index ? 1 : width - at % width;
        for (; left > 0 && col < weights->cols; left--, col++)
            values[col] = (values[col] - zero) * scale;
    }
}

void reference_decode_row(const ffk_weights *weights, int64_t row, double *values) {
    read_codes(weights, row, values);
    if (weights->scales)
        apply_groups(weights, row, values);
    if (!weights->global_scale)
        return;
    const double global = reference_value(weights->global_scale->data, FFK_TYPE_F32, 0);
    for (int64_t col = 0; col < weights->cols; col++)
        values[col] = weights->global_scale_divides ? values[col] / global : values[col] * global;
}

/* ---- Experts --------------------------------------------------------------------------------- */

static const void *data_of(const void *data, const void *const *each, ffk_type type, int64_t stride,
                           int32_t expert) {
    return each ? each[expert] : (const char *)data + reference_bytes(type, expert * stride);
}

/* The default stride of experts, for a grid that is stored by rows or by columns. */
static int64_t grid_size(strides step, int64_t rows, int64_t cols) {
    return rows * step.row > cols * step.col ? rows * step.row : cols * step.col;
}

static ffk_scales pick_scales(const ffk_scales *all, int32_t expert) {
    const strides step = strides_of(all->row_stride, all->col_stride, all->cols);
    ffk_scales one = *all;
    one.data = data_of(
        all->data, all->expert_data, all->type,
        reference_or_default(all->expert_stride, grid_size(step, all->rows, all->cols)), expert);
    return one;
}

static ffk_zero_points pick_zeros(const ffk_weights *weights, int32_t expert) {
    const ffk_zero_points *all = weights->zero_points;
    const int64_t each = zeros_in_an_element(weights), cols = weights->scales->cols;
    const int64_t rows = (weights->scales->rows + all->row_offset + each - 1) / each;
    const int64_t size = grid_size(strides_of(all->row_stride, all->col_stride, cols), rows, cols);
    ffk_zero_points one = *all;
    one.data = data_of(all->data, all->expert_data, each == 1 ? FFK_TYPE_U8 : FFK_TYPE_I32,
                       reference_or_default(all->expert_stride, size), expert);
    return one;
}

static const ffk_view *pick_row(const ffk_view *all, int32_t expert, ffk_view *one) {
    if (!all)
        return NULL;
    *one = reference_row_of(all, expert);
    return one;
}

const ffk_weights *reference_pick_expert(const ffk_weights *all, int32_t expert,
                                         reference_expert *one) {
    if (!all)
        return NULL;
    ffk_weights *weights = &one->weights;
    *weights = *all;
    weights->data = data_of(
        all->data, all->expert_data, all->type,
        reference_or_default(all->expert_stride, stored_rows(all) * stored_stride(all)), expert);
    if (all->scales) {
        one->scales = pick_scales(all->scales, expert);
        weights->scales = &one->scales;
    }
    if (all->scales && all->zero_points) {
        one->zero_points = pick_zeros(all, expert);
        weights->zero_points = &one->zero_points;
    }
    weights->bias = pick_row(all->bias, expert, &one->bias);
    weights->global_scale = pick_row(all->global_scale, expert, &one->global_scale);
    weights->group_index = pick_row(all->group_index, expert, &one->group_index);
    return weights;
}
