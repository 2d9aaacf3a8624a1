// Calls of the stand-alone kernels: valid as they stand, and tests may change them.
#pragma once

#include "tests/support/compare.h"
#include "tests/support/placed_matrix.h"

#include <functional>

namespace ffk_test {

class KernelCall {
  public:
    virtual ~KernelCall() = default;

    virtual ffk_status queue() const = 0;

    // Poisons y, runs and returns y.
    Matrix run();

    PlacedMatrix y;

  protected:
    KernelCall(const Device &device, const Matrix &y_shape, Layout layout,
               Layout scale_layout = {});

    ffk_stream *const stream_;
};

struct DequantizeCall : KernelCall {
    DequantizeCall(const Device &device, const Matrix &matrix, ffk_type y_type, Layout layout = {},
                   Layout y_layout = {}, Layout scale_layout = {});
    ffk_status queue() const override;

    PlacedMatrix source;
    ffk_weights weights;
};

struct QuantizeCall : KernelCall {
    QuantizeCall(const Device &device, const Matrix &values, const Quantization &rounding,
                 Layout layout = {}, Layout scale_layout = {});
    ffk_status queue() const override;

    PlacedMatrix x, smoothing;
    ffk_quantization quantization;
};

struct GemvCall : KernelCall {
    GemvCall(const Device &device, const Matrix &values, const Matrix &matrix, ffk_type y_type,
             Layout layout = {});
    ffk_status queue() const override;

    PlacedMatrix x, source;
    ffk_weights weights;
    ffk_int8_gemv_args args;
};

inline constexpr std::array gemv_output_types{F32, F16, BF16, I32};

// Codes over the whole range of int8, and scales of either sign.
Matrix gemv_operand(uint64_t seed, int64_t rows, int64_t cols, Blocks blocks,
                    ffk_type scale_type = F32);

// Compares m in {1, 2, 4} and n and k in {2048, 4096}, in each scale mode and output type, with the
// scaled results of `sums_of`.
using GemvSums = std::function<Matrix(const Matrix &x, const Matrix &weights)>;
AssertionResult gemv_matches_at_model_sizes(const Device &device, const GemvSums &sums_of);

} // namespace ffk_test
