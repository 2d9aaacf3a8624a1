// A layer in float64, and how far from it a right answer may lie.
#pragma once

#include "tests/support/layer.h"

namespace ffk_test {

// Every plan may round the input of a product to the operand type of its weights: f32 for f32, 11
// bits for f16, and bf16 for the rest. Plans that use cuBLASLt may also round decoded 8-bit weights
// and the sums of gate and up to that type. Any plan may round a decoded block format to it.
// The kernels on packed weights round a scale, an offset and the decoded weight to bf16.
// A CPU may round the input of 4-bit and block formats to int16, in groups of 32.
enum class Pipeline {
    fused = 0,
    cublaslt = 1,
    packed = 2,
    cublaslt_and_packed = 3,
    cpu = 4
};

constexpr bool includes(Pipeline pipeline, Pipeline part) {
    return (int(pipeline) & int(part)) != 0;
}

struct Expected {
    int64_t rows = 0, cols = 0;
    std::vector<double> values;
    // Four times the root-sum-square of the roundings that reach each value, plus the smallest step
    // of the output type. A rounding counts at its worst, so this is about seven deviations. It
    // takes roundings to be independent, which holds for random data and not for constant data.
    std::vector<double> bounds;
};

// Whether a CPU may multiply these weights by int16.
bool cpu_may_round(const Matrix &weights);

Expected reference(const Problem &problem, Pipeline pipeline);

} // namespace ffk_test
