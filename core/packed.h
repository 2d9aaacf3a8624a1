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
 * Either way a step's codes and headers are one run of bytes, its window, and nothing is added.
 *
 * Small groups of separate scales move into the window too, since a kernel that read them from a
 * plane would wait for memory in every step. Each row has a slot for every group of the step:
 *
 *     codes, the scales of all slots row by row, a byte for the zero point of each if there are any
 */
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

static FFK_CONSTEXPR int ffk_packed_code_bytes(ffk_type type) {
    return FFK_PACKED_ROWS * FFK_PACKED_COLS / 8 * ffk_code_bits(type);
}

#endif
