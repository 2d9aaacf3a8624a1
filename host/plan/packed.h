/* What the kernels on packed weights have in common. */
#ifndef FFK_HOST_PLAN_PACKED_H
#define FFK_HOST_PLAN_PACKED_H

#include "host/plan/kernels.h"

/* Whether they could multiply the matrix, once it is packed. They read x in whole pieces of 8. */
static inline bool ffk_suits_packed_kernels(const ffk_matrix *weights) {
    return !ffk_info_of(weights->type)->is_float && weights->cols % 8 == 0 &&
           (ffk_slot_cols(weights) > 0 ||
            (!ffk_is_grouped(weights->type) && ffk_scales_hold_steps(weights, FFK_PACKED_COLS)));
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

/* As ffk_config.chunk: even shares of the experts, or of the rows in whole tiles. */
int32_t ffk_packed_chunk(const ffk_projection *product);

#endif
