#include "host/api/overlap.h"

#include "core/error.h"
#include "host/api/extras.h"

#include <inttypes.h>

static ffk_region make_region(const void *data, int64_t rows, int64_t width, int64_t pitch,
                              const char *name) {
    if (!data || rows == 0 || width == 0)
        return (ffk_region){.name = name};
    if (rows == 1 || pitch <= width) {
        width += (rows - 1) * pitch;
        pitch = width;
        rows = 1;
    }
    return (ffk_region){name, (uintptr_t)data, (size_t)rows, (size_t)width, (size_t)pitch};
}

ffk_region ffk_bytes_region(const void *data, size_t bytes, const char *name) {
    return make_region(data, 1, (int64_t)bytes, 0, name);
}

ffk_region ffk_vector_region(ffk_vector vector, int64_t length, const char *name) {
    if (vector.type == FFK_TYPE_NONE)
        return (ffk_region){.name = name};
    return make_region(vector.data, 1, ffk_bytes_of(vector.type, length), 0, name);
}

ffk_region ffk_matrix_region(const ffk_matrix *matrix, const char *name) {
    if (matrix->type == FFK_TYPE_NONE)
        return (ffk_region){.name = name};
    return make_region(matrix->data, ffk_stored_rows(matrix), ffk_stored_width(matrix),
                       matrix->row_bytes, name);
}

/* A grid of values of `size` bytes, whose pitches are in bytes too. */
static ffk_region grid_region(const void *data, int64_t rows, int64_t cols, int64_t row_pitch,
                              int64_t col_pitch, int64_t size, const char *name) {
    if (cols == 1 || (rows > 1 && row_pitch >= col_pitch))
        return make_region(data, rows, (cols - 1) * col_pitch + size, row_pitch, name);
    return make_region(data, cols, (rows - 1) * row_pitch + size, col_pitch, name);
}

ffk_region ffk_scales_region(const ffk_matrix *matrix, const char *name) {
    const ffk_grid *grid = &matrix->scales;
    if (grid->type == FFK_TYPE_NONE || matrix->rows == 0 || ffk_holds_scales(matrix))
        return (ffk_region){.name = name};
    const int64_t size = ffk_bytes_of(grid->type, 1);
    return grid_region(grid->data, ffk_scale_rows(matrix), ffk_scale_cols(matrix),
                       grid->row_stride * size, grid->col_stride * size, size, name);
}

ffk_region ffk_plane_region(const ffk_matrix *weights, ffk_plane plane, const char *name) {
    const ffk_extras *extras = &weights->extras;
    switch (plane) {
    case FFK_PLANE_CODES:
        return ffk_matrix_region(weights, name);
    case FFK_PLANE_SCALES:
        return ffk_scales_region(weights, name);
    case FFK_PLANE_ZEROS:
        if (!extras->has_zeros || ffk_holds_scales(weights))
            break;
        return grid_region(extras->zeros, ffk_zero_rows(weights), ffk_scale_cols(weights),
                           extras->zero_row_bytes, extras->zero_col_bytes,
                           ffk_bytes_of(ffk_zero_storage(weights), 1), name);
    case FFK_PLANE_GLOBAL_SCALE:
        return make_region(extras->global_scale, 1, ffk_global_scale_bytes(weights), 0, name);
    case FFK_PLANE_GROUP_INDEX:
        return make_region(extras->group_index, 1, ffk_group_index_bytes(weights), 0, name);
    case FFK_PLANE_COUNT:
        break;
    }
    return (ffk_region){.name = name};
}

static uintptr_t end_of(const ffk_region *region) {
    return region->start + (region->rows - 1) * region->pitch + region->width;
}

ffk_region ffk_repeat_region(ffk_region region, int64_t count, int64_t stride) {
    if (count <= 1 || region.rows == 0)
        return region;
    return make_region(ffk_advance(NULL, (int64_t)region.start), count,
                       (int64_t)(end_of(&region) - region.start), stride, region.name);
}

/* Whether the region holds any of the `width` bytes from `start` on. */
static bool holds_any(const ffk_region *region, uintptr_t start, size_t width) {
    const uintptr_t first_end = region->start + region->width;
    const size_t rows_before = start < first_end ? 0 : (start - first_end) / region->pitch + 1;
    return rows_before < region->rows &&
           region->start + rows_before * region->pitch < start + width;
}

static bool overlap(const ffk_region *a, const ffk_region *b) {
    if (a->rows == 0 || b->rows == 0 || end_of(a) <= b->start || end_of(b) <= a->start)
        return false;
    /* With one pitch the pattern repeats, so the later region's first row decides. */
    if (a->pitch == b->pitch)
        return a->start <= b->start ? holds_any(a, b->start, b->width)
                                    : holds_any(b, a->start, a->width);
    const ffk_region *fewer = a->rows < b->rows ? a : b;
    const ffk_region *more = fewer == a ? b : a;
    for (size_t row = 0; row < fewer->rows; row++)
        if (holds_any(more, fewer->start + row * fewer->pitch, fewer->width))
            return true;
    return false;
}

ffk_status ffk_check_apart(const ffk_region *written, const ffk_region *others, int count) {
    for (int i = 0; i < count; i++)
        if (overlap(written, &others[i]))
            return ffk_fail(FFK_ERROR_INVALID,
                            "%s at 0x%" PRIxPTR " overlaps %s at 0x%" PRIxPTR
                            "; what a call writes must not overlap anything else that it uses",
                            written->name, written->start, others[i].name, others[i].start);
    return FFK_OK;
}

ffk_status ffk_check_apart_from_weights(const ffk_region *written, const ffk_matrix *weights) {
    static const char *const names[FFK_PLANE_COUNT] = FFK_PLANE_NAMES("weights", "weights");
    ffk_region read[FFK_PLANE_COUNT];
    for (ffk_plane plane = 0; plane < FFK_PLANE_COUNT; plane++)
        read[plane] = ffk_plane_region(weights, plane, names[plane]);
    return ffk_check_apart(written, read, FFK_PLANE_COUNT);
}

bool ffk_same_matrix(const ffk_matrix *a, const ffk_matrix *b) {
    return a->data == b->data && a->type == b->type && a->rows == b->rows && a->cols == b->cols &&
           (a->row_bytes == b->row_bytes || a->rows <= 1);
}
