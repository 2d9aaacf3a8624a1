// Matrices as files store them.
#pragma once

#include "tests/support/placed_matrix.h"

namespace ffk_test {

// The layout that weights of this type get. Only U4 and U8 have those of GPTQ and AWQ.
ffk_layout order_of(ffk_type type, const Layout &layout);

// The values in the order of memory, without scales: a row for each line that a stride leads to.
Matrix as_stored(const Matrix &matrix, const Layout &layout);

// The zero points of a matrix in its zero_form: a grid of U8, or one of I32.
Matrix stored_zeros(const Matrix &matrix);

// From the description of that grid as if it held scales.
ffk_zero_points describe_zeros(const ffk_scales &grid, ffk_zero_form form);

} // namespace ffk_test
