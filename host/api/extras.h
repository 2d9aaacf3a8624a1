/* Checks the zero points, the global scale and the group index of weights. */
#ifndef FFK_HOST_API_EXTRAS_H
#define FFK_HOST_API_EXTRAS_H

#include "host/api/view.h"

/* `matrix` has its scales already. The views have a row for each of `experts`, at least 1, and the
 * matrix gets the first. */
ffk_status ffk_read_extras(const ffk_weights *weights, int32_t experts, ffk_access access,
                           ffk_matrix *matrix);

/* What the grid of zero points is stored as: a type of bytes, or one of words. */
static inline ffk_type ffk_zero_storage(const ffk_matrix *matrix) {
    return matrix->extras.zero_form == FFK_ZEROS_BYTES ? FFK_TYPE_U8 : FFK_TYPE_I32;
}

/* The rows of those that it takes. It has the columns of the scales. */
static inline int64_t ffk_zero_rows(const ffk_matrix *matrix) {
    return ffk_ceil_div(ffk_scale_rows(matrix) + matrix->extras.zero_row_offset,
                        INT64_C(1) << ffk_zero_shift(matrix));
}

/* The bytes of each of the extras without gaps, or 0 if it is absent. */
static inline int64_t ffk_zero_bytes(const ffk_matrix *matrix) {
    if (!matrix->extras.has_zeros)
        return 0;
    return ffk_bytes_of(ffk_zero_storage(matrix), ffk_zero_rows(matrix) * ffk_scale_cols(matrix));
}
static inline int64_t ffk_global_scale_bytes(const ffk_matrix *matrix) {
    return ffk_bytes_of(FFK_TYPE_F32, matrix->extras.global_power != 0);
}
static inline int64_t ffk_group_index_bytes(const ffk_matrix *matrix) {
    return ffk_bytes_of(FFK_TYPE_I32, matrix->extras.groups > 0 ? matrix->cols : 0);
}

#endif
