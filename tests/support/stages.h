// The stages of the reference, for references that are made of layers.
#pragma once

#include "tests/support/reference.h"

#include <cmath>

namespace ffk_test {

inline constexpr double reach = 4; // How many times the root-sum-square an error may be.
inline constexpr double f32_roundoff = 0x1p-24;

inline double square(double value) {
    return value * value;
}

inline double sigmoid(double value) {
    return 1 / (1 + std::exp(-value));
}

// One token's values, each with the sum of the squares of the roundings that have reached it.
struct Token {
    std::vector<double> values, noise;

    explicit Token(int64_t size) : values(size), noise(size) {}
    int64_t size() const { return std::ssize(values); }
    double radius(int64_t i) const { return reach * std::sqrt(noise[i]); }

    void round(double roundoff) {
        for (int64_t i = 0; i < size(); i++)
            noise[i] += square(roundoff * values[i]);
    }
    void multiply(int64_t i, double factor) {
        values[i] *= factor;
        noise[i] = noise[i] * square(factor) + square(f32_roundoff * values[i]);
    }
};

using Batch = std::vector<Token>;

Batch load_tokens(const Matrix &x);

// From the norm to the last product. Tokens that came as 8-bit codes are not rounded again.
Batch through_layer(Batch batch, bool is_quantized, const Layer &layer, Pipeline pipeline);

// Adds the residual, if there is one, and allows for the rounding to y.
Expected as_output(Batch batch, int64_t cols, const Matrix &residual, ffk_type y_type);

} // namespace ffk_test
