#include "host/weights/bank.h"

#include "host/api/sized.h"

/* The three fields that ffk_weights and ffk_scales share, in a copy of the caller's struct. */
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

ffk_status ffk_read_bank(const ffk_weights *given, const char *name, int32_t experts,
                         ffk_access access, ffk_weights *weights, ffk_matrix *matrix,
                         ffk_bank_source *source) {
    ffk_weights first;
    ffk_scales scales;
    *source = (ffk_bank_source){0};
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_weights), given, name, &first));
    first.struct_size = sizeof first;
    FFK_TRY(ffk_inside(
        name, take_spacing((expert_fields){&first.data, &first.expert_stride, &first.expert_data},
                           &source->weights)));
    if (first.scales) {
        FFK_TRY(ffk_inside(
            name, ffk_sized_read(FFK_SIZED_TYPE(ffk_scales), first.scales, "scales", &scales)));
        scales.struct_size = sizeof scales;
        first.scales = &scales;
        const expert_fields fields = {&scales.data, &scales.expert_stride, &scales.expert_data};
        FFK_TRY(ffk_inside(name, ffk_inside("scales", take_spacing(fields, &source->scales))));
    }
    FFK_TRY(ffk_read_weights(&first, name, access, weights, matrix));
    weights->scales = NULL; /* It led to this function's copy. */

    const ffk_type_info *type = ffk_info_of(matrix->type);
    const int64_t row_values = matrix->row_bytes / type->block_bytes * type->block_values;
    const int64_t stored_rows = weights->transposed ? matrix->cols : ffk_stored_rows(matrix);
    if (ffk_is_packed(matrix))
        FFK_TRY(ffk_inside(name, check_packed_spacing(&source->weights, experts)));
    FFK_TRY(ffk_inside(name, check_spacing(matrix->type, experts, stored_rows * row_values, access,
                                           &source->weights)));
    if (!first.scales)
        return FFK_OK;
    const ffk_grid *grid = &matrix->scales;
    /* The larger, for a grid that is stored by columns. */
    const int64_t grid_values = ffk_max(ffk_scale_rows(matrix) * grid->row_stride,
                                        ffk_scale_cols(matrix) * grid->col_stride);
    return ffk_inside(name, ffk_inside("scales", check_spacing(grid->type, experts, grid_values,
                                                               access, &source->scales)));
}

static int64_t offset_of(const ffk_spacing *spacing, int64_t expert) {
    if (!spacing->pointers)
        return expert * spacing->stride;
    return (int64_t)((uintptr_t)spacing->pointers[expert] - (uintptr_t)spacing->pointers[0]);
}

ffk_offsets ffk_source_offsets(const ffk_bank_source *source, int64_t expert) {
    return (ffk_offsets){offset_of(&source->weights, expert), offset_of(&source->scales, expert)};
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
    if (is_even(&source->weights, experts) && is_even(&source->scales, experts))
        return (ffk_bank){.stride = ffk_source_offsets(source, 1)};
    int64_t bits = FFK_SECTOR_BYTES;
    for (int32_t expert = 1; expert < experts; expert++)
        bits |= offset_of(&source->weights, expert);
    return (ffk_bank){.stride.weights = bits & -bits, .scattered = true};
}
