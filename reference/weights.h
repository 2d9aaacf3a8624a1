/* What the descriptors of weights and of scales mean. */
#ifndef FFK_REFERENCE_WEIGHTS_H
#define FFK_REFERENCE_WEIGHTS_H

#include <ffk/ffk.h>

static inline int64_t reference_or_default(int64_t value, int64_t fallback) {
    return value ? value : fallback;
}

/* Multiplies one row of a matrix by its scales. */
void reference_apply_scales(const ffk_scales *scales, int64_t row, int64_t cols, double *values);

static inline ffk_view reference_row_of(const ffk_view *view, int64_t row) {
    const ffk_type_info *type = ffk_type_describe(view->type);
    ffk_view one = *view;
    one.data = (char *)view->data +
               row * reference_or_default(view->row_stride, view->cols) * type->block_bytes;
    one.rows = 1;
    return one;
}

/* The weights of one expert, and all that they point to. */
typedef struct reference_expert {
    ffk_weights weights;
    ffk_scales scales;
    ffk_zero_points zero_points;
    ffk_view bias, global_scale, group_index;
} reference_expert;

/* Returns a pointer into `one`, or NULL if `all` is. */
const ffk_weights *reference_pick_expert(const ffk_weights *all, int32_t expert,
                                         reference_expert *one);

#endif
