#include "tests/support/reference.h"

#include "tests/support/block_format.h"
#include "tests/support/exact_reference.h"
#include "tests/support/parallel.h"
#include "tests/support/stages.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ffk_test {
namespace {

void for_each_token(Batch &batch, const std::function<void(Token &, int64_t)> &body) {
    parallel_for(std::ssize(batch), batch.empty() ? 0 : 8 * batch[0].size(),
                 [&](int64_t row) { body(batch[row], row); });
}

void normalize(Token &token, const Layer &layer) {
    const Options &options = layer.options;
    const double count = static_cast<double>(token.size());
    double mean_square = 0;
    for (const double value : token.values)
        mean_square += square(value) / count;
    const double root =
        std::sqrt(mean_square + (options.norm_epsilon ? options.norm_epsilon : 1e-6));
    for (int64_t i = 0; i < token.size(); i++)
        token.multiply(i, (layer.norm.at(0, i) + options.norm_offset) / root);
    // The sum of squares rounds once for each term, and the root and the factors a few times more.
    token.round(f32_roundoff * std::sqrt(count + 16));
}

// A code is certain unless the noise of its value, or of the scale, could carry it over a tie.
void quantize_group(Token &token, int64_t begin, int64_t end, const Quantization &quantization) {
    const ffk_type type = quantization.type;
    double largest = 0, largest_possible = 0;
    for (int64_t i = begin; i < end; i++) {
        largest = std::max(largest, std::fabs(token.values[i]));
        largest_possible = std::max(largest_possible, std::fabs(token.values[i]) + token.radius(i));
    }
    const auto scale_for = [&](double magnitude) -> double {
        const float fixed = quantization.static_scale;
        return fixed > 0 ? fixed : std::max(magnitude / top_code(type), 0x1p-126);
    };
    const double scale = scale_for(largest);
    const double scale_doubt = scale_for(largest_possible) - scale;
    for (int64_t i = begin; i < end; i++) {
        const double steps = token.values[i] / scale;
        const double doubt = (token.radius(i) + std::fabs(steps) * scale_doubt) / scale;
        const double code = round_to(type, steps);
        const double flip =
            std::max(round_to(type, steps + doubt) - code, code - round_to(type, steps - doubt));
        token.values[i] = code * scale;
        token.noise[i] = square(flip * scale) + square(code * scale_doubt);
    }
}

void quantize(Token &token, const Quantization &quantization) {
    for (int64_t i = 0; i < token.size() && quantization.smoothing; i++)
        token.multiply(i, 1 / quantization.smoothing.at(0, i));
    token.round(2 * f32_roundoff); // The scale, its reciprocal and the product.
    const int64_t group = quantization.group_size > 0 ? quantization.group_size : token.size();
    for (int64_t begin = 0; begin < token.size(); begin += group)
        quantize_group(token, begin, std::min(begin + group, token.size()), quantization);
    token.round(f32_roundoff);
}

ffk_type operand_type(const Matrix &weights) {
    return is_float_type(weights.type) ? weights.type : BF16;
}

// A value that nothing has touched, and that the type holds exactly, stays exact.
void round_operand(Token &token, ffk_type type) {
    double largest = 0;
    for (const double value : token.values)
        largest = std::max(largest, std::fabs(value));
    // Under a shared power-of-two scale, values far below the largest become subnormal in f16.
    const double underflow = type == F16 ? smallest_step(F16) * largest : 0;
    for (int64_t i = 0; i < token.size(); i++) {
        const double value = token.values[i];
        if (token.noise[i] > 0 || round_to(type, value) != value)
            token.noise[i] += square(unit_roundoff(type) * value);
        token.noise[i] += square(underflow);
    }
}

// Half a step of each group's int16.
void round_to_groups(Token &token) {
    for (int64_t begin = 0; begin < token.size(); begin += 32) {
        const int64_t end = std::min(begin + 32, token.size());
        double largest = 0;
        for (int64_t i = begin; i < end; i++)
            largest = std::max(largest, std::fabs(token.values[i]));
        for (int64_t i = begin; i < end; i++)
            token.noise[i] += square(largest / 65534);
    }
}

struct Dot {
    double sum, sum_of_squares, noise;
};

Dot dot(const Token &token, const std::vector<double> &weights) {
    const double *x = token.values.data(), *x_noise = token.noise.data(), *w = weights.data();
    const int64_t count = token.size();
    double sum = 0, sum_of_squares = 0, noise = 0;
#pragma omp simd reduction(+ : sum, sum_of_squares, noise)
    for (int64_t i = 0; i < count; i++) {
        sum += x[i] * w[i];
        sum_of_squares += square(x[i] * w[i]);
        noise += x_noise[i] * square(w[i]);
    }
    return {sum, sum_of_squares, noise};
}

// The relative error of a sum in f32: a rounding for each term, and a few for scales and the bias.
// Tensor cores also truncate after every 16 terms. Those errors share a sign, so they count as one.
double summation_roundoff(const Matrix &weights) {
    const double terms = static_cast<double>(weights.cols);
    const double truncations = weights.type == F32 ? 0 : terms / 16;
    return f32_roundoff * std::sqrt(terms + 8 + square(truncations));
}

// For each weight, the root-sum-square of what its scale and its offset contribute to it.
std::vector<double> scale_and_offset_parts(const Matrix &matrix, int64_t row,
                                           std::vector<double> parts) {
    const int64_t block = block_values(matrix.type);
    for (int64_t col = 0; col < matrix.cols && is_block_type(matrix.type); col++) {
        const uint8_t *bytes = &matrix.bytes[bytes_of(matrix.type, row * matrix.cols + col)];
        const double offset =
            matrix.with_global_scale(offset_in_block(matrix.type, bytes, int(col % block)));
        parts[col] = std::hypot(parts[col] - offset, offset);
    }
    // A zero point times the rounded scale is an offset too. The middle code's needs no rounding.
    for (int64_t col = 0; col < matrix.cols && matrix.zeros; col++) {
        const double zero = double(matrix.bits(row, col)) - matrix.code_at(row, col);
        parts[col] =
            std::hypot(parts[col], matrix.with_global_scale(zero * matrix.scale_at(row, col)));
    }
    return parts;
}

Batch project(Batch input, const Weights &weights, Pipeline pipeline, bool rounds_sums) {
    const Matrix &matrix = weights.matrix;
    const ffk_type operand = operand_type(matrix);
    const bool packed = includes(pipeline, Pipeline::packed) && !is_float_type(matrix.type);
    const bool rounded =
        is_block_type(matrix.type) || (pipeline != Pipeline::fused && matrix.scales);
    const double weight_roundoff = rounded ? unit_roundoff(operand) : 0;
    const double store_roundoff = rounds_sums ? unit_roundoff(operand) : 0;
    const double sum_roundoff = summation_roundoff(matrix);
    for_each_token(input, [&](Token &token, int64_t) { round_operand(token, operand); });
    if (includes(pipeline, Pipeline::cpu) && cpu_may_round(matrix))
        for_each_token(input, [](Token &token, int64_t) { round_to_groups(token); });

    Batch output(input.size(), Token(matrix.rows));
    parallel_for(matrix.rows, matrix.cols * (1 + std::ssize(input) / 8), [&](int64_t row) {
        const std::vector<double> decoded = matrix.scaled_row(row);
        const std::vector<double> parts =
            packed ? scale_and_offset_parts(matrix, row, decoded) : std::vector<double>();
        const double bias = weights.bias ? weights.bias.at(0, row) : 0;
        for (size_t t = 0; t < input.size(); t++) {
            const auto [sum, sum_of_squares, noise] = dot(input[t], decoded);
            const double partial_square = sum_of_squares + square(sum) + square(bias);
            output[t].values[row] = sum + bias;
            const double rounded_squares =
                sum_of_squares + (packed ? dot(input[t], parts).sum_of_squares : 0);
            output[t].noise[row] = noise + square(weight_roundoff) * rounded_squares +
                                   square(sum_roundoff) * partial_square +
                                   square(store_roundoff * sum);
        }
    });
    return output;
}

double swiglu_limit(const Options &options) {
    return options.limit ? options.limit : 7;
}

double activation_of(double v, const Options &options) {
    using namespace std::numbers;
    switch (options.activation) {
    case FFK_ACTIVATION_IDENTITY:
        return v;
    case FFK_ACTIVATION_GELU_TANH:
        return v / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (v + 0.044715 * v * v * v)));
    case FFK_ACTIVATION_GELU_ERF:
        return v / 2 * std::erfc(-v / sqrt2);
    case FFK_ACTIVATION_RELU:
        return std::max(v, 0.0);
    case FFK_ACTIVATION_RELU_SQUARED:
        return square(std::max(v, 0.0));
    case FFK_ACTIVATION_SWIGLU_CLAMPED:
        v = std::min(v, swiglu_limit(options));
        return v * sigmoid((options.alpha ? options.alpha : 1.702) * v);
    case FFK_ACTIVATION_SILU_CLAMPED:
        v = std::min(v, swiglu_limit(options));
        [[fallthrough]];
    default:
        return v * sigmoid(v);
    }
}

double multiplier_of(double up, const Options &options) {
    if (!is_clamped(options.activation))
        return up;
    const double clamped = std::clamp(up, -swiglu_limit(options), swiglu_limit(options));
    return options.activation == FFK_ACTIVATION_SWIGLU_CLAMPED ? clamped + 1 : clamped;
}

// Noise is carried by trying the ends of each value's range, since a slope would miss the kinks.
// Gate and up saw the same rounded input, so their errors may well point the same way.
void activate(Token &token, const Token *up, const Options &options) {
    for (int64_t i = 0; i < token.size(); i++) {
        const auto multiplier = [&](double side) {
            return up ? multiplier_of(up->values[i] + side * up->radius(i), options) : 1;
        };
        const double argument = token.values[i];
        const double value = activation_of(argument, options) * multiplier(0);
        double change = 0;
        for (const double side : {-1.0, 1.0}) {
            const double moved = activation_of(argument + side * token.radius(i), options);
            change = std::max({change, std::fabs(moved * multiplier(-1) - value),
                               std::fabs(moved * multiplier(1) - value)});
        }
        // Each activation is its argument times a factor that f32 gives to a few steps of 1.
        const double size = std::fabs(value) + std::fabs(argument * multiplier(0));
        token.values[i] = value;
        token.noise[i] = square(change / reach) + square(2 * f32_roundoff * size);
    }
}

Batch gate_and_up(const Batch &input, const Layer &layer, Pipeline pipeline) {
    const bool cublaslt = includes(pipeline, Pipeline::cublaslt);
    Batch up = project(input, layer.up, pipeline, cublaslt);
    if (layer.gate.matrix) {
        Batch gate = project(input, layer.gate, pipeline, cublaslt);
        for_each_token(gate, [&](Token &g, int64_t row) { activate(g, &up[row], layer.options); });
        return gate;
    }
    if (layer.down.matrix || layer.options.activation != FFK_ACTIVATION_DEFAULT)
        for_each_token(up, [&](Token &token, int64_t) { activate(token, nullptr, layer.options); });
    return up;
}

Batch down(Batch intermediate, const Layer &layer, Pipeline pipeline) {
    if (layer.quantize_intermediate.type != NONE)
        for_each_token(intermediate, [&](Token &token, int64_t) {
            round_operand(token, operand_type(layer.down.matrix));
            quantize(token, layer.quantize_intermediate);
        });
    return project(std::move(intermediate), layer.down, pipeline, false);
}

Layer as_stored(Layer layer) {
    for (Matrix *matrix : {&layer.gate.matrix, &layer.up.matrix, &layer.down.matrix})
        if (layer.options.copy_type != NONE && is_float_type(matrix->type))
            *matrix = dequantized(*matrix, layer.options.copy_type);
    return layer;
}

} // namespace

bool cpu_may_round(const Matrix &weights) {
    return weights.cols >= 256 &&
           (is_block_type(weights.type) || weights.type == U4 || weights.type == E2M1);
}

Batch load_tokens(const Matrix &x) {
    Batch batch(x.rows, Token(x.cols));
    for_each_token(batch, [&](Token &token, int64_t row) {
        token.values = x.scaled_row(row);
        if (x.scales)
            token.round(f32_roundoff);
    });
    return batch;
}

Batch through_layer(Batch batch, bool is_quantized, const Layer &layer, Pipeline pipeline) {
    for_each_token(batch, [&](Token &token, int64_t) {
        if (layer.norm)
            normalize(token, layer);
        if (layer.quantize_input.type != NONE && !is_quantized)
            quantize(token, layer.quantize_input);
    });
    const Layer stored = as_stored(layer);
    batch = gate_and_up(batch, stored, pipeline);
    return stored.down.matrix ? down(std::move(batch), stored, pipeline) : batch;
}

Expected as_output(Batch batch, int64_t cols, const Matrix &residual, ffk_type y_type) {
    const int64_t rows = std::ssize(batch);
    Expected expected{rows, cols, std::vector<double>(rows * cols),
                      std::vector<double>(rows * cols)};
    for_each_token(batch, [&](Token &token, int64_t row) {
        for (int64_t col = 0; col < cols && residual; col++)
            token.values[col] += residual.at(row, col);
        token.round(unit_roundoff(y_type));
        for (int64_t col = 0; col < cols; col++) {
            expected.values[row * cols + col] = token.values[col];
            expected.bounds[row * cols + col] = token.radius(col) + smallest_step(y_type);
        }
    });
    return expected;
}

Expected reference(const Problem &problem, Pipeline pipeline) {
    const Layer &layer = problem.layer;
    Batch batch = through_layer(load_tokens(problem.x), bool(problem.x.scales), layer, pipeline);
    return as_output(std::move(batch), layer.outputs(), problem.residual, problem.y_type);
}

} // namespace ffk_test
