// The stand-alone kernels, whose every bit the header defines.
#pragma once

#include "tests/support/layer.h"

namespace ffk_test {

Matrix dequantized(const Matrix &weights, ffk_type type);

// The codes, with their f32 scales.
Matrix quantized(const Matrix &x, const Quantization &quantization);

// The int32 sums of ffk_int8_gemv(), and its result for such sums.
Matrix int8_sums(const Matrix &x, const Matrix &weights);
Matrix int8_scaled(const Matrix &sums, const Matrix &x, const Matrix &weights, ffk_type type);

} // namespace ffk_test
