// The recipe for a seeded problem and its place in memory.
#pragma once

#include "tests/support/call.h"
#include "tests/support/random.h"

#include <string>

namespace ffk_test {

struct QuantizationCase {
    ffk_type type = NONE;
    float static_scale = 0;
    int64_t group_size = 0;
    ffk_type smoothing_type = NONE;
};

inline constexpr QuantizationCase int8_groups{.type = I8, .group_size = 32};

// A part whose type is NONE is left out, unless a comment says otherwise.
struct Case {
    uint64_t seed = 1;
    int64_t tokens = 3, inputs = 128;
    int64_t intermediate = 0; // 0 makes a linear.
    int64_t outputs = 40;
    bool gated = true;

    ffk_type type = BF16;
    ffk_type gate_type = NONE, down_type = NONE; // NONE: as `type`.
    Blocks blocks;
    ffk_type scale_type = F32;
    Extras extras;

    ffk_type x_type = BF16, y_type = BF16;
    Blocks x_blocks = per_row; // Of an 8-bit x.
    double x_deviation = 1;

    ffk_type bias_type = NONE, norm_type = NONE, residual_type = NONE;
    QuantizationCase quantize_input, quantize_intermediate;
    Options options;

    Placement placement;
    CallLayout call;

    // Gives every buffer exactly its stated size.
    void make_exact();
};

// Gaussian data, scaled so that each product has about the size of its input.
Problem make_problem(const Case &recipe);
Quantization make_quantization(const QuantizationCase &recipe, int64_t cols, uint64_t seed);

// x is all 1, and every product is the mean of its inputs, so a gated layer gives silu(1).
Problem make_unit_problem(const Case &recipe);
inline constexpr double silu_of_one = 0.7310585786300049;

// One line with all that differs from the plainest case.
std::string describe(const Case &recipe);
std::string describe(Blocks blocks);
std::string describe(const Extras &extras);
std::string describe(const char *name, const Layout &layout); // Empty for the plainest.

} // namespace ffk_test
