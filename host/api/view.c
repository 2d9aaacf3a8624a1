/* The static functions name the field that is wrong; their callers put the argument before it. */
#include "host/api/view.h"

#include "host/api/extras.h"
#include "host/api/sized.h"
#include "host/streams/memory.h"

#include <inttypes.h>

#define MAX_WIDTH (INT64_C(1) << 30)

enum {
    DEFAULT_BLOCK = 128
};

static bool is_in_set(ffk_type type, const ffk_type_info *info, ffk_type_set set) {
    const bool is_code = type == FFK_TYPE_I8 || type == FFK_TYPE_E4M3;
    switch (set) {
    case FFK_TYPES_FLOAT:
        return info->is_float;
    case FFK_TYPES_CODES:
        return is_code;
    case FFK_TYPES_FLOAT_OR_CODES:
        return info->is_float || is_code;
    case FFK_TYPES_FLOAT_OR_I32:
        return info->is_float || type == FFK_TYPE_I32;
    case FFK_TYPES_I8:
        return type == FFK_TYPE_I8;
    case FFK_TYPES_INDICES:
        return type == FFK_TYPE_I32 || type == FFK_TYPE_I64;
    case FFK_TYPES_SCALES:
        return info->is_float || type == FFK_TYPE_UE8M0;
    case FFK_TYPES_FP4_SCALES:
        return info->is_float || type == FFK_TYPE_UE8M0 || type == FFK_TYPE_E4M3;
    case FFK_TYPES_F32:
        return type == FFK_TYPE_F32;
    case FFK_TYPES_I32:
        return type == FFK_TYPE_I32;
    case FFK_TYPES_WEIGHTS:
        return info->is_weight;
    }
    return false;
}

ffk_status ffk_check_type(ffk_type type, ffk_type_set set) {
    static const char *const members[] = {
        [FFK_TYPES_FLOAT] = "a float type: f32, f16 or bf16",
        [FFK_TYPES_CODES] = "i8 or e4m3",
        [FFK_TYPES_FLOAT_OR_CODES] = "a float type, i8 or e4m3",
        [FFK_TYPES_FLOAT_OR_I32] = "a float type or i32",
        [FFK_TYPES_I8] = "i8",
        [FFK_TYPES_INDICES] = "i32 or i64",
        [FFK_TYPES_SCALES] = "a float type or ue8m0",
        [FFK_TYPES_FP4_SCALES] = "a float type, ue8m0 or e4m3",
        [FFK_TYPES_F32] = "f32",
        [FFK_TYPES_I32] = "i32",
        [FFK_TYPES_WEIGHTS] = "a type of weights",
    };
    const ffk_type_info *info = ffk_type_describe(type);
    if (!info)
        return ffk_fail(FFK_ERROR_INVALID, "type is %d, which is %s; it must be %s", (int)type,
                        type == FFK_TYPE_NONE ? "FFK_TYPE_NONE" : "unknown", members[set]);
    if (!is_in_set(type, info, set))
        return ffk_fail(FFK_ERROR_INVALID, "type is %s; it must be %s", info->name, members[set]);
    return FFK_OK;
}

ffk_status ffk_check_range(int64_t value, const char *name, int64_t least, int64_t most) {
    if (value < least || value > most)
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s is %" PRId64 "; it must be from %" PRId64 " to %" PRId64, name, value,
                        least, most);
    return FFK_OK;
}

static ffk_status check_memory(ffk_memory memory, ffk_access access) {
    if (memory == FFK_MEMORY_HOST && !access.pageable)
        return ffk_fail(FFK_ERROR_INVALID,
                        "memory is FFK_MEMORY_HOST; a GPU takes pageable memory "
                        "only as the source of copied weights, and in ffk_run()");
    return ffk_check_memory_kind(memory);
}

ffk_status ffk_check_data(const void *data, const ffk_type_info *type, bool may_be_null) {
    if (((uintptr_t)data & (uintptr_t)(type->alignment - 1)) != 0)
        return ffk_fail(FFK_ERROR_INVALID, "data is %p; %s must be aligned to %" PRId32 " bytes",
                        data, type->name, type->alignment);
    return may_be_null ? FFK_OK : ffk_require(data, "data");
}

/* Refuses `count` steps of `stride` values, neither negative, that no memory could hold. */
static ffk_status check_extent(int64_t count, int64_t stride, const char *name,
                               const ffk_type_info *type) {
    int64_t values = 0;
    int64_t bytes = 0;
    if (__builtin_mul_overflow(ffk_max(count, 1), stride, &values) ||
        __builtin_mul_overflow(values / type->block_values, type->block_bytes, &bytes) ||
        bytes > FFK_MAX_BYTES)
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s is %" PRId64 "; %" PRId64 " times that many values of %s overflow the "
                        "address space",
                        name, stride, count, type->name);
    return FFK_OK;
}

static ffk_status check_whole_blocks(int64_t values, const char *name, const ffk_type_info *type) {
    if (type->block_values != 1 && values % type->block_values != 0)
        return ffk_fail(FFK_ERROR_INVALID, "%s is %" PRId64 "; %s needs a multiple of %" PRId32,
                        name, values, type->name, type->block_values);
    return FFK_OK;
}

ffk_status ffk_check_stride(int64_t count, int64_t stride, const char *name,
                            const ffk_type_info *type) {
    FFK_TRY(ffk_check_range(stride, name, 0, INT64_MAX));
    FFK_TRY(check_whole_blocks(stride, name, type));
    return check_extent(count, stride, name, type);
}

ffk_status ffk_refuse_experts(int64_t stride, const void *const *data) {
    if (stride != 0 || data)
        return ffk_fail(FFK_ERROR_INVALID, "%s is set, but there are no experts here",
                        data ? "expert_data" : "expert_stride");
    return FFK_OK;
}

/* One dimension of a grid of scales, first as the caller gives it and then as steps want it. */
typedef struct axis {
    int64_t count, block, offset, stride;
} axis;

typedef struct axis_names {
    const char *count, *block, *offset, *stride;
} axis_names;

static ffk_status read_axis(axis *along, const axis_names *names, int64_t extent,
                            const ffk_type_info *type) {
    const int64_t block = along->block ? along->block : DEFAULT_BLOCK;
    const bool whole = block == FFK_WHOLE;
    if (block < 0 && !whole)
        return ffk_fail(FFK_ERROR_INVALID, "%s is %" PRId64 "; it must be positive or FFK_WHOLE",
                        names->block, block);
    FFK_TRY(ffk_check_range(along->offset, names->offset, 0,
                            whole ? FFK_MAX_BYTES : ffk_min(block - 1, FFK_MAX_BYTES)));

    const bool covers = whole || extent <= block - along->offset;
    const int64_t touched = covers ? extent > 0 : ffk_ceil_div(extent + along->offset, block);
    /* The one scale of a whole tensor may stay when the batch is empty. */
    if (along->count != touched && !(whole && along->count == 1))
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s is %" PRId64 "; it must be %" PRId64 ", for %" PRId64 " %s with %s of "
                        "%" PRId64 " and %s of %" PRId64,
                        names->count, along->count, touched, extent, names->count, names->block,
                        block, names->offset, along->offset);
    FFK_TRY(ffk_check_range(along->stride, names->stride, 1, INT64_MAX));
    FFK_TRY(check_extent(along->count, along->stride, names->stride, type));
    along->block = covers ? FFK_BLOCK_WHOLE : block;
    along->offset = covers ? 0 : along->offset;
    return FFK_OK;
}

/* Under a group index the columns of a grid are no blocks, and there may be any number of them. */
static ffk_status read_groups(axis *along, const axis_names *names, const ffk_type_info *type) {
    FFK_TRY(ffk_check_range(along->count, names->count, 1, MAX_WIDTH));
    FFK_TRY(ffk_check_range(along->stride, names->stride, 1, INT64_MAX));
    along->block = FFK_BLOCK_WHOLE;
    along->offset = 0;
    return check_extent(along->count, along->stride, names->stride, type);
}

static ffk_status read_grid(const ffk_scales *scales, bool indexed, ffk_access access,
                            ffk_matrix *matrix) {
    static const axis_names row_names = {"rows", "block_rows", "row_offset", "row_stride"};
    static const axis_names col_names = {"cols", "block_cols", "col_offset", "col_stride"};
    FFK_TRY(ffk_check_type(scales->type, matrix->type == FFK_TYPE_E2M1 ? FFK_TYPES_FP4_SCALES
                                                                       : FFK_TYPES_SCALES));
    FFK_TRY(ffk_refuse_experts(scales->expert_stride, scales->expert_data));
    const ffk_type_info *type = ffk_type_describe(scales->type);
    /* Whether packed weights need the data depends on the grid, so read_packed() asks again. */
    FFK_TRY(ffk_check_data(scales->data, type,
                           access.unread || matrix->rows == 0 || ffk_is_packed(matrix)));

    axis cols = {scales->cols, scales->block_cols, scales->col_offset,
                 scales->col_stride ? scales->col_stride : 1};
    FFK_TRY(indexed ? read_groups(&cols, &col_names, type)
                    : read_axis(&cols, &col_names, matrix->cols, type));
    matrix->extras.groups = indexed ? (int32_t)cols.count : 0;
    axis rows = {scales->rows, scales->block_rows, scales->row_offset,
                 scales->row_stride ? scales->row_stride : cols.count * cols.stride};
    FFK_TRY(read_axis(&rows, &row_names, matrix->rows, type));
    matrix->scales = (ffk_grid){.data = (void *)scales->data,
                                .type = scales->type,
                                .block_rows = rows.block,
                                .block_cols = cols.block,
                                .row_offset = rows.offset,
                                .col_offset = cols.offset,
                                .row_stride = rows.stride,
                                .col_stride = cols.stride};
    return FFK_OK;
}

static ffk_status read_scales(const ffk_scales *given, bool indexed, ffk_access access,
                              ffk_matrix *matrix) {
    const ffk_type_info *type = ffk_info_of(matrix->type);
    if (type->needs_scales != (given != NULL))
        return ffk_fail(FFK_ERROR_INVALID, "scales is %s, but %s %s", given ? "set" : "NULL",
                        type->name, given ? "takes none" : "needs them");
    if (!given)
        return FFK_OK;
    ffk_scales scales;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_scales), given, "scales", &scales));
    return ffk_inside("scales", read_grid(&scales, indexed, access, matrix));
}

/* What views and weights have in common, but for their scales. */
static ffk_status read_matrix(const ffk_view *view, ffk_type_set types, ffk_access access,
                              ffk_matrix *matrix) {
    FFK_TRY(ffk_check_type(view->type, types));
    const ffk_type_info *type = ffk_type_describe(view->type);
    const int64_t stride = view->row_stride ? view->row_stride : view->cols;
    FFK_TRY(check_memory(view->memory, access));
    FFK_TRY(ffk_check_range(view->rows, "rows", 0, FFK_MAX_BYTES));
    FFK_TRY(ffk_check_range(view->cols, "cols", 1, MAX_WIDTH));
    if (stride < view->cols)
        return ffk_fail(FFK_ERROR_INVALID,
                        "row_stride is %" PRId64 "; it must be at least the %" PRId64
                        " values of a stored row",
                        stride, view->cols);
    FFK_TRY(check_whole_blocks(view->cols, "cols", type));
    FFK_TRY(ffk_check_stride(view->rows, stride, "row_stride", type));
    FFK_TRY(ffk_check_data(view->data, type, access.unread || view->rows == 0));
    *matrix = (ffk_matrix){.data = view->data,
                           .type = view->type,
                           .rows = view->rows,
                           .cols = view->cols,
                           .row_bytes = ffk_bytes_of(view->type, stride)};
    return FFK_OK;
}

ffk_status ffk_read_view(const ffk_view *given, const char *name, ffk_type_set types,
                         ffk_access access, ffk_matrix *matrix) {
    ffk_view view;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_view), given, name, &view));
    FFK_TRY(ffk_inside(name, read_matrix(&view, types, access, matrix)));
    return ffk_inside(name, read_scales(view.scales, false, access, matrix));
}

ffk_status ffk_read_vector(const ffk_view *given, const char *name, int64_t length,
                           ffk_access access, ffk_vector *vector) {
    ffk_matrix matrix = {0};
    FFK_TRY(ffk_read_view(given, name, FFK_TYPES_FLOAT, access, &matrix));
    FFK_TRY(ffk_check_shape(&matrix, name, 1, length));
    *vector = (ffk_vector){matrix.data, matrix.type};
    return FFK_OK;
}

ffk_status ffk_check_packable(const ffk_matrix *matrix, ffk_access access) {
    const ffk_type type = matrix->type;
    if (!access.packed)
        return ffk_fail(FFK_ERROR_UNSUPPORTED,
                        "layout cannot be packed on a CPU; only a GPU has that layout");
    if (ffk_info_of(type)->is_float)
        return ffk_fail(FFK_ERROR_UNSUPPORTED,
                        "type is %s; only quantised types have a packed layout",
                        ffk_info_of(type)->name);
    if (matrix->extras.groups > 0)
        return ffk_fail(FFK_ERROR_UNSUPPORTED,
                        "group_index is set; such weights are packed only when they are copied");
    if (ffk_is_grouped(type) && ffk_slot_cols(matrix) == 0)
        return ffk_fail(FFK_ERROR_UNSUPPORTED, "scales do not suit the packed layout; %s needs %s",
                        ffk_info_of(type)->name,
                        ffk_has_zero_point(type)
                            ? "f16 or bf16, in groups of a multiple of 32 columns"
                            : "e4m3 in groups of a multiple of 16 columns, or ue8m0 of 32");
    return FFK_OK;
}

static ffk_status read_packed(const ffk_weights *weights, ffk_access access, ffk_matrix *matrix) {
    const ffk_grid *scales = &matrix->scales;
    FFK_TRY(ffk_check_packable(matrix, access));
    if (scales->type != FFK_TYPE_NONE && !ffk_holds_scales(matrix) && !access.unread)
        FFK_TRY(ffk_require(scales->data, "scales.data"));
    if (weights->row_stride != 0)
        return ffk_fail(FFK_ERROR_INVALID, "row_stride is set; packed weights have none");
    if ((uintptr_t)weights->data % FFK_PACKED_ALIGNMENT != 0)
        return ffk_fail(FFK_ERROR_INVALID, "data is %p; packed weights must be aligned to %d bytes",
                        weights->data, FFK_PACKED_ALIGNMENT);
    *matrix = ffk_as_packed(matrix, matrix->data);
    return FFK_OK;
}

/* Turns `stored` into the codes as a layout of words holds them. */
static ffk_status lay_out_words(const ffk_weights *weights, ffk_view *stored) {
    const bool gptq = weights->layout == FFK_LAYOUT_GPTQ;
    const char *layout = gptq ? "FFK_LAYOUT_GPTQ" : "FFK_LAYOUT_AWQ";
    if (gptq ? !ffk_has_zero_point(weights->type) : weights->type != FFK_TYPE_U4)
        return ffk_fail(FFK_ERROR_INVALID, "layout is %s; it needs %s, not %s", layout,
                        gptq ? "u4 or u8" : "u4", ffk_info_of(weights->type)->name);
    const int codes = 1 << ffk_word_shift(weights->type);
    const struct {
        const char *name;
        int64_t value;
    } in_words[] = {{gptq ? "cols" : "rows", gptq ? weights->cols : weights->rows},
                    {"row_stride", weights->row_stride}};
    for (size_t i = 0; i < sizeof in_words / sizeof *in_words; i++)
        if (in_words[i].value % codes != 0)
            return ffk_fail(FFK_ERROR_INVALID, "%s is %" PRId64 "; %s needs a multiple of %d",
                            in_words[i].name, in_words[i].value, layout, codes);
    if ((uintptr_t)weights->data % sizeof(int32_t) != 0)
        return ffk_fail(FFK_ERROR_INVALID, "data is %p; %s must be aligned to 4 bytes",
                        weights->data, layout);
    const int64_t inputs = ffk_word_inputs(weights->type, weights->layout);
    FFK_TRY(ffk_check_range(weights->rows, "rows", 1, MAX_WIDTH / inputs));
    stored->rows = weights->cols / inputs;
    stored->cols = weights->rows * inputs;
    return FFK_OK;
}

static ffk_status read_weight_matrix(const ffk_weights *weights, int32_t experts, ffk_access access,
                                     ffk_matrix *matrix) {
    const bool transposed = weights->transposed;
    FFK_TRY(ffk_check_type(weights->type, FFK_TYPES_WEIGHTS));
    FFK_TRY(ffk_refuse_experts(weights->expert_stride, weights->expert_data));
    FFK_TRY(ffk_check_range(weights->rows, "rows", 1, MAX_WIDTH));
    FFK_TRY(ffk_check_range(weights->cols, "cols", 1, MAX_WIDTH));
    const ffk_type_info *type = ffk_type_describe(weights->type);
    if (transposed && !type->is_float)
        return ffk_fail(FFK_ERROR_INVALID, "transposed is set; it needs a float type, not %s",
                        type->name);
    if ((unsigned)weights->layout > FFK_LAYOUT_AWQ)
        return ffk_fail(FFK_ERROR_INVALID, "layout is %d, which is no ffk_layout",
                        (int)weights->layout);
    ffk_view stored = {.data = (void *)weights->data,
                       .memory = weights->memory,
                       .type = weights->type,
                       .rows = transposed ? weights->cols : weights->rows,
                       .cols = transposed ? weights->rows : weights->cols,
                       .row_stride = weights->row_stride};
    if (weights->layout == FFK_LAYOUT_GPTQ || weights->layout == FFK_LAYOUT_AWQ) {
        FFK_TRY(lay_out_words(weights, &stored));
        FFK_TRY(check_whole_blocks(weights->cols, "cols", type));
    }
    FFK_TRY(read_matrix(&stored, FFK_TYPES_WEIGHTS, access, matrix));
    matrix->rows = weights->rows;
    matrix->cols = weights->cols;
    matrix->layout = weights->layout;
    FFK_TRY(read_scales(weights->scales, weights->group_index != NULL, access, matrix));
    FFK_TRY(ffk_read_extras(weights, experts, access, matrix));
    return ffk_is_packed(matrix) ? read_packed(weights, access, matrix) : FFK_OK;
}

ffk_status ffk_read_first_weights(const ffk_weights *given, const char *name, int32_t experts,
                                  ffk_access access, ffk_weights *weights, ffk_matrix *matrix) {
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_weights), given, name, weights));
    return ffk_inside(name, read_weight_matrix(weights, experts, access, matrix));
}

ffk_status ffk_read_weights(const ffk_weights *given, const char *name, ffk_access access,
                            ffk_weights *weights, ffk_matrix *matrix) {
    return ffk_read_first_weights(given, name, 1, access, weights, matrix);
}

ffk_status ffk_refuse_transposed(const ffk_weights *weights, const char *name) {
    if (weights->transposed)
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s.transposed is set; only weights that are copied can be transposed",
                        name);
    return FFK_OK;
}

ffk_status ffk_read_weights_in_place(const ffk_weights *given, const char *name, ffk_access access,
                                     ffk_weights *weights, ffk_matrix *matrix) {
    FFK_TRY(ffk_read_weights(given, name, access, weights, matrix));
    return ffk_refuse_transposed(weights, name);
}

ffk_status ffk_check_shape(const ffk_matrix *matrix, const char *name, int64_t rows, int64_t cols) {
    if (matrix->rows != rows || matrix->cols != cols)
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s has %" PRId64 " rows and %" PRId64 " columns; its shape must be "
                        "[%" PRId64 ", %" PRId64 "]",
                        name, matrix->rows, matrix->cols, rows, cols);
    return FFK_OK;
}
