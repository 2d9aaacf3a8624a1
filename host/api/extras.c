#include "host/api/extras.h"

#include "host/api/sized.h"

#include <inttypes.h>

static ffk_status refuse_unless(bool allowed, const char *name, const char *needs, ffk_type type) {
    if (!allowed)
        return ffk_fail(FFK_ERROR_INVALID, "%s is set; it needs %s, not %s", name, needs,
                        ffk_info_of(type)->name);
    return FFK_OK;
}

static ffk_status read_zero_grid(const ffk_zero_points *zeros, ffk_access access,
                                 ffk_matrix *matrix) {
    ffk_extras *extras = &matrix->extras;
    if ((unsigned)zeros->form > FFK_ZEROS_AWQ)
        return ffk_fail(FFK_ERROR_INVALID, "form is %d, which is no ffk_zero_form",
                        (int)zeros->form);
    if (zeros->form == FFK_ZEROS_AWQ && matrix->type != FFK_TYPE_U4)
        return ffk_fail(FFK_ERROR_INVALID, "form is FFK_ZEROS_AWQ; it needs u4, not %s",
                        ffk_info_of(matrix->type)->name);
    FFK_TRY(ffk_refuse_experts(zeros->expert_stride, zeros->expert_data));
    extras->zero_form = (uint8_t)zeros->form;
    const ffk_type_info *stored = ffk_info_of(ffk_zero_storage(matrix));
    FFK_TRY(ffk_check_data(zeros->data, stored, access.unread || ffk_is_packed(matrix)));
    FFK_TRY(ffk_check_range(zeros->row_offset, "row_offset", 0, (1 << ffk_zero_shift(matrix)) - 1));
    extras->zero_row_offset = (uint8_t)zeros->row_offset;

    const int64_t most = INT32_MAX / stored->block_bytes, cols = ffk_scale_cols(matrix);
    const int64_t col_stride = zeros->col_stride ? zeros->col_stride : 1;
    FFK_TRY(ffk_check_range(col_stride, "col_stride", 1, most));
    FFK_TRY(ffk_check_stride(cols, col_stride, "col_stride", stored));
    const int64_t row_stride = zeros->row_stride ? zeros->row_stride : cols * col_stride;
    FFK_TRY(ffk_check_range(row_stride, "row_stride", 1, most));
    FFK_TRY(ffk_check_stride(ffk_zero_rows(matrix), row_stride, "row_stride", stored));
    /* The strides of a copy must fit too. */
    FFK_TRY(ffk_check_range(cols, "cols, which are those of the scales,", 1, most));
    extras->zeros = (void *)zeros->data;
    extras->zero_row_bytes = (int32_t)(row_stride * stored->block_bytes);
    extras->zero_col_bytes = (int32_t)(col_stride * stored->block_bytes);
    extras->has_zeros = true;
    return FFK_OK;
}

static ffk_status read_zero_points(const ffk_zero_points *given, ffk_access access,
                                   ffk_matrix *matrix) {
    const char *name = "zero_points";
    ffk_zero_points zeros;
    FFK_TRY(refuse_unless(ffk_has_zero_point(matrix->type), name, "u4 or u8", matrix->type));
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_zero_points), given, name, &zeros));
    return ffk_inside(name, read_zero_grid(&zeros, access, matrix));
}

static ffk_status read_global_scale(const ffk_weights *weights, int32_t experts, ffk_access access,
                                    ffk_matrix *matrix) {
    const char *name = "global_scale";
    ffk_matrix scale = {0};
    FFK_TRY(refuse_unless(!ffk_is_float(matrix->type), name, "a quantised type", matrix->type));
    FFK_TRY(ffk_read_view(weights->global_scale, name, FFK_TYPES_F32, access, &scale));
    FFK_TRY(ffk_check_shape(&scale, name, experts, 1));
    matrix->extras.global_scale = scale.data;
    matrix->extras.global_power = weights->global_scale_divides ? -1 : 1;
    return FFK_OK;
}

static ffk_status check_indices(const ffk_matrix *index, int32_t groups) {
    for (int64_t row = 0; row < index->rows; row++) {
        const int32_t *values = ffk_advance(index->data, row * index->row_bytes);
        for (int64_t col = 0; col < index->cols; col++)
            if (values[col] < 0 || values[col] >= groups)
                return ffk_fail(FFK_ERROR_INVALID,
                                "group_index holds %" PRId32 " at [%" PRId64 ", %" PRId64
                                "]; it must be from 0 to %" PRId32
                                ", the last column of the scales",
                                values[col], row, col, groups - 1);
    }
    return FFK_OK;
}

static ffk_status read_group_index(const ffk_view *given, int32_t experts, ffk_access access,
                                   ffk_matrix *matrix) {
    const char *name = "group_index";
    ffk_matrix index = {0};
    FFK_TRY(refuse_unless(ffk_has_zero_point(matrix->type), name, "u4 or u8", matrix->type));
    FFK_TRY(ffk_read_view(given, name, FFK_TYPES_I32, access, &index));
    FFK_TRY(ffk_check_shape(&index, name, experts, matrix->cols));
    matrix->extras.group_index = index.data;
    /* Work that is queued on a GPU may still be writing pinned memory. */
    const bool readable = !access.unread && (access.on_cpu || given->memory == FFK_MEMORY_HOST);
    return readable ? check_indices(&index, matrix->extras.groups) : FFK_OK;
}

ffk_status ffk_read_extras(const ffk_weights *weights, int32_t experts, ffk_access access,
                           ffk_matrix *matrix) {
    if (weights->zero_points)
        FFK_TRY(read_zero_points(weights->zero_points, access, matrix));
    if (weights->global_scale)
        FFK_TRY(read_global_scale(weights, experts, access, matrix));
    else if (weights->global_scale_divides)
        return ffk_fail(FFK_ERROR_INVALID, "global_scale_divides is set, but global_scale is NULL");
    return weights->group_index ? read_group_index(weights->group_index, experts, access, matrix)
                                : FFK_OK;
}
