/* Single codes, zero points and scales of weights, for the host and for kernels alike. A weight is
 *
 *     (code - zero point) * ffk_apply_global_scale(scale)
 *
 * in f32, with the zero point and the scale of its row of the grid and of ffk_group_of(col). */
#ifndef FFK_CORE_CODES_H
#define FFK_CORE_CODES_H

#include "core/formats.h"
#include "core/step.h"

#if defined(__CUDACC__)
#define FFK_ANYWHERE __host__ __device__ inline
#else
#define FFK_ANYWHERE inline
#endif

/* Of a grouped format, as a power of two: 8 codes to an int32 word, or 4. */
static FFK_ANYWHERE int ffk_word_shift(ffk_type type) {
    return ffk_code_bits(type) == 4 ? 3 : 2;
}

/* Which field of its word AWQ gives to an output. */
static FFK_ANYWHERE int ffk_awq_field(int64_t row) {
    return (int)((row & 7) >> 1 | (row & 1) << 2);
}

static FFK_ANYWHERE uint32_t ffk_field_of(ffk_type type, uint32_t word, int field) {
    const int bits = 32 >> ffk_word_shift(type);
    return word >> field * bits & ((1U << bits) - 1);
}

/* The code of a grouped format, in any layout but the packed one. */
static FFK_ANYWHERE uint32_t ffk_code_at(const ffk_matrix *matrix, int64_t row, int64_t col) {
    const int shift = ffk_word_shift(matrix->type);
    int64_t start = row * matrix->row_bytes;
    int64_t field = col;
    if (matrix->layout == FFK_LAYOUT_GPTQ) {
        start = (col >> shift) * matrix->row_bytes + 4 * row;
        field = col & ((1 << shift) - 1);
    } else if (matrix->layout == FFK_LAYOUT_AWQ) {
        start = col * matrix->row_bytes + 4 * (row >> 3);
        field = ffk_awq_field(row);
    }
    const int halves = shift - 2; /* 1 if two codes share a byte. */
    const uint8_t byte = ((const uint8_t *)matrix->data)[start + (field >> halves)];
    return ffk_field_of(matrix->type, byte, (int)(field & halves));
}

static FFK_ANYWHERE float ffk_from_e2m1(uint32_t code) {
    const float size = 0.5F * (float)(0xC8643210U >> 4 * (code & 7) & 15);
    return code & 8 ? -size : size;
}

/* The column of the scales that a column of weights has. -1 if its group index is out of range,
 * which makes the weight NaN. */
static FFK_ANYWHERE int64_t ffk_group_of(const ffk_matrix *matrix, int64_t col) {
    if (matrix->extras.groups == 0)
        return (col + matrix->scales.col_offset) / matrix->scales.block_cols;
    const int32_t group = ((const int32_t *)matrix->extras.group_index)[col];
    return group >= 0 && group < matrix->extras.groups ? group : -1;
}

/* Of weights that have no grid of zero points. */
static FFK_ANYWHERE uint32_t ffk_default_zero_point(ffk_type type) {
    return ffk_has_zero_point(type) ? 1U << (ffk_code_bits(type) - 1) : 0;
}

/* The rows of the grid whose zero points share a byte or a word, as a power of two. */
static FFK_ANYWHERE int ffk_zero_shift(const ffk_matrix *matrix) {
    return matrix->extras.zero_form == FFK_ZEROS_BYTES ? 0 : ffk_word_shift(matrix->type);
}

/* At a row and a column of the grid of scales. */
static FFK_ANYWHERE uint32_t ffk_zero_point_at(const ffk_matrix *matrix, int64_t grid_row,
                                               int64_t grid_col) {
    const ffk_extras *extras = &matrix->extras;
    if (!extras->has_zeros)
        return ffk_default_zero_point(matrix->type);
    const int shift = ffk_zero_shift(matrix);
    const int64_t row = grid_row + extras->zero_row_offset;
    const void *at = (const uint8_t *)extras->zeros + (row >> shift) * extras->zero_row_bytes +
                     grid_col * extras->zero_col_bytes;
    if (extras->zero_form == FFK_ZEROS_BYTES)
        return *(const uint8_t *)at;
    const uint32_t ones = shift == 3 ? 0x11111111U : 0x01010101U;
    const uint32_t word =
        *(const uint32_t *)at + (extras->zero_form == FFK_ZEROS_GPTQ_V1 ? ones : 0);
    const int field =
        extras->zero_form == FFK_ZEROS_AWQ ? ffk_awq_field(row) : (int)(row & ((1 << shift) - 1));
    return ffk_field_of(matrix->type, word, field);
}

/* The columns that share a slot once the matrix is packed, or 0 if its scales do not go into the
 * windows. A wider group is repeated. A grouped format cannot be packed without slots. */
static FFK_ANYWHERE int ffk_slot_cols(const ffk_matrix *matrix) {
    const ffk_grid *grid = &matrix->scales;
    const int64_t edges = grid->block_cols | grid->col_offset | FFK_PACKED_COLS;
    const int widest = (int)(edges & -edges);
    if (ffk_has_zero_point(matrix->type))
        return (grid->type == FFK_TYPE_F16 || grid->type == FFK_TYPE_BF16) && widest >= 32 &&
                       matrix->extras.groups == 0
                   ? widest
                   : 0;
    if (matrix->type == FFK_TYPE_E2M1 && grid->type == FFK_TYPE_E4M3)
        return widest >= 16 ? 16 : 0;
    const bool microscaled =
        matrix->type == FFK_TYPE_E2M1 || (matrix->type == FFK_TYPE_E4M3 && grid->block_cols == 32);
    return microscaled && grid->type == FFK_TYPE_UE8M0 && widest >= 32 ? 32 : 0;
}

static FFK_ANYWHERE bool ffk_holds_scales(const ffk_matrix *matrix) {
    return matrix->layout == FFK_LAYOUT_PACKED && ffk_slot_cols(matrix) > 0;
}

/* The slots of one window. */
typedef struct ffk_slots {
    int cols, per_row, scale_bytes;
    int zeros_at, bytes; /* From the end of the codes. */
} ffk_slots;

static FFK_ANYWHERE ffk_slots ffk_slots_of(const ffk_matrix *matrix) {
    const int cols = ffk_slot_cols(matrix), per_row = cols > 0 ? FFK_PACKED_COLS / cols : 0;
    const int count = FFK_PACKED_ROWS * per_row, each = ffk_has_zero_point(matrix->type) ? 2 : 1;
    const ffk_slots slots = {cols, per_row, each, count * each,
                             count * (each + matrix->extras.has_zeros)};
    return slots;
}

/* Of the matrix once it is packed. A header that serves two steps is in the windows of both. */
static FFK_ANYWHERE int ffk_window_bytes(const ffk_matrix *matrix) {
    const ffk_type type = matrix->type;
    const int values = ffk_block_values(type);
    const int header = ffk_block_bytes(type) - values * ffk_code_bits(type) / 8;
    return ffk_packed_code_bytes(type) +
           (ffk_is_block(type) ? FFK_PACKED_ROWS * ffk_packed_unit_cols(type) / values * header
                               : ffk_slots_of(matrix).bytes);
}

/* To a separate scale, or to a value of a block format. */
static FFK_ANYWHERE float ffk_apply_global_scale(const ffk_matrix *matrix, float value) {
    if (matrix->extras.global_power == 0)
        return value;
    const float global = *(const float *)matrix->extras.global_scale;
    return matrix->extras.global_power > 0 ? value * global : value / global;
}

#endif
