/* What the two kernels on packed weights have in common. */
#ifndef FFK_HOST_PLAN_PACKED_H
#define FFK_HOST_PLAN_PACKED_H

#include "host/plan/kernels.h"

/* Whether they can read the planes of a grouped format: a row of scales for each row, with groups
 * of at least one decoder's, and offsets that fit in 32 bits. */
static inline bool ffk_suits_group_scales(const ffk_matrix *weights) {
    const ffk_grid *scales = &weights->scales;
    const ffk_extras *extras = &weights->extras;
    const bool integers = ffk_has_zero_point(weights->type);
    if (extras->groups > 0 || ffk_info_of(scales->type)->block_bytes != (integers ? 2 : 1) ||
        (scales->block_rows != 1 && weights->rows > 1) ||
        !ffk_scales_hold_steps(weights, integers ? 32 : 16))
        return false;
    const int64_t groups = ffk_ceil_div(weights->cols + scales->col_offset, scales->block_cols);
    return weights->rows * scales->row_stride + groups * scales->col_stride < 1 << 30 &&
           (weights->rows + 8) * extras->zero_row_bytes + groups * extras->zero_col_bytes < 1 << 30;
}

/* Whether they could multiply the matrix, once it is packed. They read x in whole pieces of 8. */
static inline bool ffk_suits_packed_kernels(const ffk_matrix *weights) {
    return !ffk_info_of(weights->type)->is_float && weights->cols % 8 == 0 &&
           (ffk_is_grouped(weights->type) ? ffk_suits_group_scales(weights)
                                          : ffk_scales_hold_steps(weights, FFK_PACKED_COLS));
}

static inline bool ffk_product_suits_packed_kernels(const ffk_projection *product) {
    return ffk_suits_packed_kernels(&product->weights[FFK_UP]) &&
           (!product->epilogue.gated || (ffk_suits_packed_kernels(&product->weights[FFK_GATE]) &&
                                         ffk_scales_are_alike(product)));
}

static inline bool ffk_packed_takes_rows(const ffk_matrix *x) {
    return ffk_info_of(x->type)->is_float && ffk_rows_aligned(x, 16) && x->row_bytes <= UINT32_MAX;
}

static inline bool ffk_packed_x_is_ready(const ffk_input *input) {
    return ffk_packed_takes_rows(&input->x) && input->x.type == FFK_TYPE_BF16 &&
           ffk_input_is_plain(input);
}

static inline int64_t ffk_packed_steps(const ffk_projection *product) {
    return ffk_ceil_div(product->weights[FFK_UP].cols, FFK_PACKED_COLS);
}

#endif
