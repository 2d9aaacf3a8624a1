#include "tests/support/exact_reference.h"

#include "tests/support/parallel.h"

#include <algorithm>
#include <cmath>

namespace ffk_test {
namespace {

// One operation in float64 on f32 values, rounded to f32, gives what f32 hardware must.
double f32(double value) {
    return round_to(F32, value);
}

double dynamic_scale(const std::vector<double> &group, ffk_type type) {
    double largest = 0;
    for (const double value : group) {
        if (!std::isfinite(value))
            return NAN;
        largest = std::max(largest, std::fabs(value));
    }
    return std::max(f32(largest / top_code(type)), 0x1p-126);
}

void quantize_group(const Matrix &x, const Quantization &quantization, int64_t row, int64_t begin,
                    int64_t end, Matrix &y) {
    std::vector<double> group;
    for (int64_t col = begin; col < end; col++) {
        const double factor = quantization.smoothing ? quantization.smoothing.at(0, col) : 1;
        group.push_back(f32(x.at(row, col) / factor));
    }
    const float fixed = quantization.static_scale;
    const double scale = fixed > 0 ? fixed : dynamic_scale(group, y.type);
    y.scales->set(y.blocks.grid_row(row), y.blocks.grid_col(begin), scale);
    for (int64_t col = begin; col < end; col++)
        y.set(row, col, std::isnan(scale) ? 0 : f32(group[col - begin] * f32(1 / scale)));
}

} // namespace

Matrix dequantized(const Matrix &weights, ffk_type type) {
    Matrix y(type, weights.rows, weights.cols);
    parallel_for(y.rows, y.cols, [&](int64_t row) {
        for (int64_t col = 0; col < y.cols; col++) {
            const double code = weights.code_at(row, col);
            y.set(row, col,
                  f32(weights.scales
                          ? code * f32(weights.with_global_scale(weights.scale_at(row, col)))
                          : weights.with_global_scale(f32(code))));
        }
    });
    return y;
}

Matrix quantized(const Matrix &x, const Quantization &quantization) {
    const bool grouped = quantization.group_size > 0;
    const int64_t group = grouped ? quantization.group_size : x.cols;
    const Blocks dynamic = grouped ? Blocks{1, group} : per_row;
    Matrix y(quantization.type, x.rows, x.cols);
    y.add_scales(F32, quantization.static_scale > 0 ? per_tensor : dynamic);
    for (int64_t row = 0; row < x.rows; row++)
        for (int64_t begin = 0; begin < x.cols; begin += group)
            quantize_group(x, quantization, row, begin, std::min(begin + group, x.cols), y);
    return y;
}

Matrix int8_sums(const Matrix &x, const Matrix &weights) {
    Matrix sums(I32, x.rows, weights.rows);
    const int64_t count = x.cols;
    parallel_for(weights.rows, x.rows * count / 8, [&](int64_t channel) {
        for (int64_t token = 0; token < x.rows; token++) {
            const uint8_t *a = &x.bytes[token * count], *b = &weights.bytes[channel * count];
            int64_t sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int64_t i = 0; i < count; i++)
                sum += static_cast<int8_t>(a[i]) * static_cast<int8_t>(b[i]);
            sums.set(token, channel, static_cast<double>(sum));
        }
    });
    return sums;
}

Matrix int8_scaled(const Matrix &sums, const Matrix &x, const Matrix &weights, ffk_type type) {
    Matrix y(type, sums.rows, sums.cols);
    for (int64_t token = 0; token < y.rows; token++)
        for (int64_t channel = 0; channel < y.cols; channel++) {
            const double partly = f32(f32(sums.at(token, channel)) * weights.scale_at(channel, 0));
            y.set(token, channel, f32(partly * x.scale_at(token, 0)));
        }
    return y;
}

} // namespace ffk_test
