/* The sizes of the packed layout, which follow from a format's row. cuda/formats/packed.cuh says
 * where each bit goes.
 *
 * A matrix is cut into bands of 32 rows, and a band into steps of 128 columns; both are padded with
 * zeros. A step has a plane of codes, in the order of the tensor cores' registers. All else that a
 * block holds, its header, moves unchanged to a plane of its own:
 *
 *     blocks of up to 128 values    codes, headers | codes, headers | ...
 *     blocks of 256 values          codes, headers, codes | codes, headers, codes | ...
 *
 * Either way a step's codes and headers are one run of bytes, its window, and nothing is added. */
#ifndef FFK_CORE_PACKED_H
#define FFK_CORE_PACKED_H

#include "core/formats.h"

enum {
    FFK_PACKED_ROWS = 32,
    FFK_PACKED_COLS = 128,
    FFK_PACKED_ALIGNMENT = 16
};

/* The columns after which the layout repeats. */
static FFK_CONSTEXPR int ffk_packed_unit_cols(ffk_type type) {
    return ffk_block_values(type) > FFK_PACKED_COLS ? ffk_block_values(type) : FFK_PACKED_COLS;
}

static FFK_CONSTEXPR int ffk_packed_unit_bytes(ffk_type type) {
    return FFK_PACKED_ROWS * ffk_packed_unit_cols(type) / ffk_block_values(type) *
           ffk_block_bytes(type);
}

static FFK_CONSTEXPR int ffk_packed_code_bytes(ffk_type type) {
    return FFK_PACKED_ROWS * FFK_PACKED_COLS / 8 * ffk_code_bits(type);
}

static FFK_CONSTEXPR int ffk_packed_window_bytes(ffk_type type) {
    const int other_steps = ffk_packed_unit_cols(type) / FFK_PACKED_COLS - 1;
    return ffk_packed_unit_bytes(type) - other_steps * ffk_packed_code_bytes(type);
}

#endif
