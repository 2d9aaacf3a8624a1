#include "host/weights/bank.h"

#include "host/api/extras.h"
#include "host/api/sized.h"

#include <inttypes.h>

/* The three fields that weights, scales and zero points share, in a copy of the caller's struct. */
typedef struct expert_fields {
    const void **data;
    int64_t *stride;
    const void *const **pointers;
} expert_fields;

/* Leaves a struct that describes expert 0 alone. The stride stays in values for now. */
static ffk_status take_spacing(expert_fields fields, ffk_spacing *spacing) {
    *spacing = (ffk_spacing){*fields.stride, *fields.pointers};
    if (spacing->pointers && (*fields.data || spacing->stride != 0))
        return ffk_fail(FFK_ERROR_INVALID, "expert_data is set, so %s must not be",
                        *fields.data ? "data" : "expert_stride");
    if (spacing->pointers)
        *fields.data = spacing->pointers[0];
    *fields.stride = 0;
    *fields.pointers = NULL;
    return FFK_OK;
}

static ffk_status check_spacing(ffk_type type, int32_t experts, int64_t stacked_values,
                                ffk_access access, ffk_spacing *spacing) {
    const ffk_type_info *info = ffk_info_of(type);
    for (int32_t expert = 0; spacing->pointers && expert < experts; expert++) {
        const ffk_status status = ffk_check_data(spacing->pointers[expert], info, access.unread);
        if (status != FFK_OK)
            return ffk_fail(status, "expert_data[%d]%s", (int)expert,
                            ffk_last_error() + strlen("data"));
    }
    if (spacing->pointers)
        return FFK_OK;
    const int64_t stride = spacing->stride != 0 ? spacing->stride : stacked_values;
    FFK_TRY(ffk_check_stride(experts, stride, "expert_stride", info));
    spacing->stride = ffk_bytes_of(type, stride);
    return FFK_OK;
}

static ffk_status check_packed_spacing(const ffk_spacing *spacing, int32_t experts) {
    if (spacing->stride != 0)
        return ffk_fail(FFK_ERROR_INVALID, "expert_stride is set; packed weights have none");
    for (int32_t expert = 0; spacing->pointers && expert < experts; expert++)
        if ((uintptr_t)spacing->pointers[expert] % FFK_PACKED_ALIGNMENT != 0)
            return ffk_fail(FFK_ERROR_INVALID,
                            "expert_data[%d] is %p; packed weights must be aligned to %d bytes",
                            (int)expert, spacing->pointers[expert], FFK_PACKED_ALIGNMENT);
    return FFK_OK;
}

static ffk_status check_word_spacing(const ffk_spacing *spacing, int32_t experts) {
    if (spacing->stride % (int64_t)sizeof(int32_t) != 0)
        return ffk_fail(FFK_ERROR_INVALID,
                        "expert_stride comes to %" PRId64
                        " bytes; this layout needs whole int32 words",
                        spacing->stride);
    for (int32_t expert = 0; spacing->pointers && expert < experts; expert++)
        if ((uintptr_t)spacing->pointers[expert] % sizeof(int32_t) != 0)
            return ffk_fail(FFK_ERROR_INVALID,
                            "expert_data[%d] is %p; this layout must be aligned to 4 bytes",
                            (int)expert, spacing->pointers[expert]);
    return FFK_OK;
}

/* The caller's structs, with only expert 0 left in them. */
typedef struct first_expert {
    ffk_weights weights;
    ffk_scales scales;
    ffk_zero_points zeros;
} first_expert;

/* `first` has the caller's weights, and gets the rest. */
static ffk_status take_spacings(first_expert *first, ffk_bank_source *source) {
    ffk_weights *weights = &first->weights;
    weights->struct_size = sizeof *weights;
    FFK_TRY(take_spacing(
        (expert_fields){&weights->data, &weights->expert_stride, &weights->expert_data},
        &source->weights));
    if (weights->scales) {
        ffk_scales *scales = &first->scales;
        FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_scales), weights->scales, "scales", scales));
        scales->struct_size = sizeof *scales;
        weights->scales = scales;
        const expert_fields fields = {&scales->data, &scales->expert_stride, &scales->expert_data};
        FFK_TRY(ffk_inside("scales", take_spacing(fields, &source->scales)));
    }
    if (weights->zero_points) {
        ffk_zero_points *zeros = &first->zeros;
        FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_zero_points), weights->zero_points, "zero_points",
                               zeros));
        zeros->struct_size = sizeof *zeros;
        weights->zero_points = zeros;
        const expert_fields fields = {&zeros->data, &zeros->expert_stride, &zeros->expert_data};
        FFK_TRY(ffk_inside("zero_points", take_spacing(fields, &source->zeros)));
    }
    return FFK_OK;
}

/* Of a view that has been checked, or is NULL. */
static int64_t row_bytes_of(const ffk_view *view) {
    return view ? ffk_bytes_of(view->type, view->row_stride ? view->row_stride : view->cols) : 0;
}

static ffk_status check_spacings(const ffk_weights *weights, const ffk_matrix *matrix,
                                 int32_t experts, ffk_access access, ffk_bank_source *source) {
    const ffk_type_info *type = ffk_info_of(matrix->type);
    const int64_t row_values = matrix->row_bytes / type->block_bytes * type->block_values;
    const int64_t stored_rows = weights->transposed ? matrix->cols : ffk_stored_rows(matrix);
    if (ffk_is_packed(matrix))
        FFK_TRY(check_packed_spacing(&source->weights, experts));
    FFK_TRY(
        check_spacing(matrix->type, experts, stored_rows * row_values, access, &source->weights));
    if (ffk_is_in_words(matrix))
        FFK_TRY(check_word_spacing(&source->weights, experts));
    source->global_scale_stride = row_bytes_of(weights->global_scale);
    source->group_index_stride = row_bytes_of(weights->group_index);

    const ffk_grid *grid = &matrix->scales;
    if (grid->type == FFK_TYPE_NONE || ffk_holds_scales(matrix)) {
        source->scales = source->zeros = (ffk_spacing){0};
        return FFK_OK;
    }
    /* The larger, for a grid that is stored by columns. */
    const int64_t grid_values = ffk_max(ffk_scale_rows(matrix) * grid->row_stride,
                                        ffk_scale_cols(matrix) * grid->col_stride);
    FFK_TRY(ffk_inside("scales",
                       check_spacing(grid->type, experts, grid_values, access, &source->scales)));
    if (!matrix->extras.has_zeros)
        return FFK_OK;
    const ffk_type stored = ffk_zero_storage(matrix);
    const int64_t zero_bytes = ffk_max(ffk_zero_rows(matrix) * matrix->extras.zero_row_bytes,
                                       ffk_scale_cols(matrix) * matrix->extras.zero_col_bytes);
    return ffk_inside("zero_points",
                      check_spacing(stored, experts, zero_bytes / ffk_bytes_of(stored, 1), access,
                                    &source->zeros));
}

ffk_status ffk_read_bank(const ffk_weights *given, const char *name, int32_t experts,
                         ffk_access access, ffk_weights *weights, ffk_matrix *matrix,
                         ffk_bank_source *source) {
    first_expert first;
    *source = (ffk_bank_source){0};
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_weights), given, name, &first.weights));
    FFK_TRY(ffk_inside(name, take_spacings(&first, source)));
    FFK_TRY(ffk_read_first_weights(&first.weights, name, experts, access, weights, matrix));
    /* They led to this function's copies. */
    weights->scales = NULL;
    weights->zero_points = NULL;
    return ffk_inside(name, check_spacings(weights, matrix, experts, access, source));
}

static int64_t offset_of(const ffk_spacing *spacing, int64_t expert) {
    if (!spacing->pointers)
        return expert * spacing->stride;
    return (int64_t)((uintptr_t)spacing->pointers[expert] - (uintptr_t)spacing->pointers[0]);
}

ffk_offsets ffk_source_offsets(const ffk_bank_source *source, int64_t expert) {
    return (ffk_offsets){offset_of(&source->weights, expert), offset_of(&source->scales, expert),
                         offset_of(&source->zeros, expert), expert * source->global_scale_stride,
                         expert * source->group_index_stride};
}

static bool is_even(const ffk_spacing *spacing, int32_t experts) {
    if (!spacing->pointers)
        return true;
    for (int32_t expert = 2; expert < experts; expert++)
        if (offset_of(spacing, expert) - offset_of(spacing, expert - 1) != offset_of(spacing, 1))
            return false;
    return offset_of(spacing, 1) > 0; /* TMA has no other strides. */
}

ffk_bank ffk_bank_of(const ffk_bank_source *source, int32_t experts) {
    if (experts == 1)
        return (ffk_bank){0};
    if (is_even(&source->weights, experts) && is_even(&source->scales, experts) &&
        is_even(&source->zeros, experts))
        return (ffk_bank){.stride = ffk_source_offsets(source, 1)};
    int64_t bits = FFK_SECTOR_BYTES;
    for (int32_t expert = 1; expert < experts; expert++)
        bits |= offset_of(&source->weights, expert);
    return (ffk_bank){.stride.weights = bits & -bits, .scattered = true};
}
