#include "checkpoint/weights/planes.h"

/* The outputs and inputs that one value of a plane serves. Either may be FFK_WHOLE. */
typedef struct cell {
    int64_t rows, cols;
} cell;

const ffk_stored_tensor *ffk_plane_tensor(const ffk_stored_weight *weight, ffk_plane plane) {
    if (plane == FFK_PLANE_CODES)
        return weight->tensor;
    if (plane == FFK_PLANE_ZEROS)
        return weight->zeros;
    return weight->layout == FFK_LAYOUT_SPLIT_BLOCKS ? NULL : weight->scale;
}

bool ffk_planes_are_transposed(const ffk_stored_weight *weight) {
    return weight->layout == FFK_LAYOUT_TRANSPOSED || weight->scheme.layout != FFK_LAYOUT_ROWS;
}

int64_t ffk_codes_per_value(const ffk_stored_weight *weight) {
    const ffk_type_info *type = ffk_type_describe(weight->type);
    return type->needs_scales ? weight->tensor->dtype.bits / type->code_bits : 1;
}

static cell cell_of(const ffk_stored_weight *weight, ffk_plane plane) {
    const ffk_scheme *scheme = &weight->scheme;
    const int64_t codes = ffk_codes_per_value(weight);
    if (plane == FFK_PLANE_CODES)
        return scheme->layout == FFK_LAYOUT_AWQ ? (cell){codes, 1} : (cell){1, codes};
    return (cell){plane == FFK_PLANE_ZEROS ? codes : scheme->block_rows, scheme->block_cols};
}

/* Which cell a row or a column is in. */
static int64_t place_of(int64_t index, int64_t size) {
    return size == FFK_WHOLE ? 0 : index / size;
}

void ffk_plane_shape(const ffk_stored_weight *weight, ffk_plane plane, int64_t shape[2]) {
    const cell size = cell_of(weight, plane);
    const bool transposed = ffk_planes_are_transposed(weight);
    shape[transposed] = place_of(weight->stored_rows - 1, size.rows) + 1;
    shape[!transposed] = place_of(weight->stored_cols - 1, size.cols) + 1;
}

ffk_piece ffk_plane_piece(const ffk_stored_weight *weight, ffk_plane plane) {
    const cell size = cell_of(weight, plane);
    /* Under an index, any input may belong to any group. */
    const bool all_groups = plane != FFK_PLANE_CODES && weight->index;
    const int64_t first_col = all_groups ? 0 : weight->first_col;
    const int64_t last_col = first_col + (all_groups ? weight->stored_cols : weight->cols) - 1;
    const int64_t row = place_of(weight->first_row, size.rows),
                  col = place_of(first_col, size.cols);
    const int64_t rows = place_of(weight->first_row + weight->rows - 1, size.rows) - row + 1;
    const int64_t cols = place_of(last_col, size.cols) - col + 1;
    int64_t shape[2];
    ffk_plane_shape(weight, plane, shape);
    const int64_t start = weight->expert * shape[0] * shape[1];
    if (ffk_planes_are_transposed(weight))
        return (ffk_piece){start + col * shape[1] + row, cols, rows, shape[1], weight->row_step};
    return (ffk_piece){start + row * shape[1] + col, rows, cols, shape[1] * weight->row_step, 1};
}

int64_t ffk_weight_row_multiple(const ffk_stored_weight *weight) {
    return cell_of(weight, FFK_PLANE_CODES).rows;
}

int64_t ffk_weight_col_multiple(const ffk_stored_weight *weight) {
    const int64_t in_value = cell_of(weight, FFK_PLANE_CODES).cols;
    const int64_t in_block = ffk_type_describe(weight->type)->block_values;
    return in_value > in_block ? in_value : in_block;
}

static int64_t bytes_in(const ffk_stored_weight *weight, ffk_plane plane) {
    const ffk_stored_tensor *tensor = ffk_plane_tensor(weight, plane);
    if (!tensor)
        return 0;
    const ffk_piece piece = ffk_plane_piece(weight, plane);
    return ffk_dtype_bytes(&tensor->dtype, piece.rows * piece.cols);
}

int64_t ffk_weight_bytes(const ffk_stored_weight *weight) {
    const ffk_type_info *type = ffk_type_describe(weight->type);
    return weight->rows * (weight->cols / type->block_values) * type->block_bytes +
           bytes_in(weight, FFK_PLANE_SCALES) + bytes_in(weight, FFK_PLANE_ZEROS) +
           (weight->index ? weight->cols * (int64_t)sizeof(int32_t) : 0) +
           (weight->global ? (int64_t)sizeof(float) : 0);
}
