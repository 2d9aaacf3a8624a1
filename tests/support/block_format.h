// ggml's block formats, one value at a time in float64. None of this calls the library.
#pragma once

#include "tests/support/number.h"

namespace ffk_test {

// Exact, so rounding it to f32 gives what the library must.
double decode_in_block(ffk_type type, const uint8_t *block, int index);

// What is added to the scaled code at that index; 0 in a format without offsets.
double offset_in_block(ffk_type type, const uint8_t *block, int index);

// Gives a block about this scale. If the format has an offset, `centring` says how much of the mean
// of random codes it takes away. MXFP4's scale has no sign, and is never zero. NVFP4's have no
// sign either, and the range of e4m3.
void set_block_scale(ffk_type type, uint8_t *block, double scale, double centring = 1);

// Of a block of random bytes, once it is centred and has a scale of 1.
double block_deviation(ffk_type type);

} // namespace ffk_test
