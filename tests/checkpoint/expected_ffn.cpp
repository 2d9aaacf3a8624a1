#include "tests/checkpoint/expected_ffn.h"

#include "tests/support/reference.h"

#include <cmath>
#include <cstring>

namespace ffk_test::checkpoint {
namespace {

double load(const void *data, ffk_type type, int64_t index) {
    if (reinterpret_cast<uintptr_t>(data) % size_of(type) != 0)
        throw std::runtime_error("a descriptor has a misaligned pointer");
    uint32_t bits = 0;
    std::memcpy(&bits, static_cast<const char *>(data) + index * size_of(type), size_of(type));
    return decode(type, bits);
}

double scale_at(const ffk_scales *scales, int64_t row, int64_t col) {
    if (!scales)
        return 1;
    row = scales->block_rows == FFK_WHOLE ? 0 : (row + scales->row_offset) / scales->block_rows;
    col = scales->block_cols == FFK_WHOLE ? 0 : (col + scales->col_offset) / scales->block_cols;
    return load(scales->data, scales->type, row * scales->row_stride + col * scales->col_stride);
}

// Reads weights as ffk.h defines them.
void expect_same(const ffk_weights *weights, const Linear &expected, const char *which) {
    SCOPED_TRACE(which);
    ASSERT_EQ(weights ? weights->rows : 0, expected.rows);
    ASSERT_EQ(weights ? weights->cols : 0, expected.cols);
    Vector values, bias;
    for (int64_t r = 0; r < expected.rows; r++) {
        const int64_t stride = weights->row_stride;
        for (int64_t c = 0; c < expected.cols; c++)
            values.push_back(load(weights->data, weights->type,
                                  weights->transposed ? c * stride + r : r * stride + c) *
                             scale_at(weights->scales, r, c));
        if (weights->bias)
            bias.push_back(load(weights->bias->data, weights->bias->type, r));
    }
    EXPECT_EQ(values, expected.values);
    EXPECT_EQ(bias, expected.bias);
}

Matrix f32_matrix(int64_t rows, int64_t cols, const Vector &values) {
    if (values.empty())
        return {};
    Matrix matrix(F32, rows, cols);
    for (int64_t i = 0; i < rows * cols; i++)
        matrix.set(i / cols, i % cols, values[i]);
    return matrix;
}

void expect_run(const ffk_checkpoint *from, const ExpectedFfn &expected, int64_t layer,
                const ffk_load_options &options) {
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    Tensor input = tensor("x", F32, {expected.up.cols});
    std::vector<float> output(expected.down.rows, NAN);
    const ffk_view x{FFK_SIZED(ffk_view), .data = input.bytes.data(), .type = F32, .rows = 1,
                     .cols = expected.up.cols};
    const ffk_view y{FFK_SIZED(ffk_view), .data = output.data(), .type = F32, .rows = 1,
                     .cols = expected.down.rows};
    const ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y};
    ffk_op *op = nullptr;
    require(ffk_checkpoint_load_layer(from, cpu.stream(), layer, &options, &op));
    const ffk_status status = ffk_run(op, cpu.stream(), &args);
    ffk_op_destroy(op);
    require(status);

    const Vector answer = evaluate(expected, input.values);
    double error = 0, size = 0;
    for (size_t i = 0; i < answer.size(); i++) {
        error = std::hypot(error, output[i] - answer[i]);
        size = std::hypot(size, answer[i]);
    }
    // The library's bound for 16-bit operands; e4m3 operands are each off by up to 1/16.
    EXPECT_LE(error, size * (options.quantize_activations ? 0.125 : 0.01));
}

} // namespace

Weights as_weights(const Linear &linear) {
    return {f32_matrix(linear.rows, linear.cols, linear.values),
            f32_matrix(1, linear.rows, linear.bias)};
}

Layer as_layer(const ExpectedFfn &ffn) {
    return {.gate = as_weights(ffn.gate),
            .up = as_weights(ffn.up),
            .down = as_weights(ffn.down),
            .options = {ffn.activation}};
}

Matrix as_tokens(const Vector &values, int64_t width) {
    return f32_matrix(std::ssize(values) / width, width, values);
}

Vector evaluate(const ExpectedFfn &ffn, const Vector &x) {
    return reference({as_layer(ffn), as_tokens(x, ffn.up.cols)}, Pipeline::fused).values;
}

Linear linear(const Tensor &weight, int64_t expert) {
    Linear result{weight.shape.end()[-2], weight.shape.back()};
    const auto first = weight.values.begin() + expert * result.rows * result.cols;
    result.values.assign(first, first + result.rows * result.cols);
    return result;
}

Linear Linear::take_rows(int64_t first, int64_t count, int64_t step) const {
    Linear result{count, cols};
    for (int64_t r = first; r < first + count * step; r += step) {
        result.values.insert(result.values.end(), &values[r * cols], &values[r * cols] + cols);
        if (!bias.empty())
            result.bias.push_back(bias[r]);
    }
    return result;
}

Linear Linear::transposed() const {
    Linear result{cols, rows};
    for (int64_t i = 0; i < rows * cols; i++)
        result.values.push_back(values[i % rows * cols + i / rows]);
    return result;
}

Linear Linear::with_bias(const Tensor &from, int64_t expert) const {
    const double *first = &from.values[expert * rows];
    return {rows, cols, values, Vector(first, first + rows)};
}

Linear Linear::scaled(const Tensor &grid, int64_t block_rows, int64_t block_cols,
                      int64_t expert) const {
    const int64_t down = (rows - 1) / block_rows + 1, across = (cols - 1) / block_cols + 1;
    Linear result = *this;
    for (int64_t i = 0; i < rows * cols; i++)
        result.values[i] *= grid.values.at((expert * down + i / cols / block_rows) * across +
                                           i % cols / block_cols);
    return result;
}

ExpectedFfn add_ffn(Model &model, const Names &names, ffk_type type, int64_t hidden,
                    int64_t intermediate) {
    const auto add = [&](const std::string &module, const Shape &shape) {
        if (module.empty())
            return Linear{};
        const Tensor weight = tensor(names.prefix + module + ".weight", type, shape);
        model.set(weight);
        return linear(weight);
    };
    return {add(names.gate, {intermediate, hidden}), add(names.up, {intermediate, hidden}),
            add(names.down, {hidden, intermediate})};
}

LayerDescriptor layer_descriptor(const ffk_checkpoint *from, int64_t layer,
                                 ffk_load_options options) {
    options.struct_size = sizeof options;
    const ffk_layer_desc *desc = nullptr;
    require(ffk_checkpoint_get_layer_desc(from, layer, &options, &desc));
    return {desc, ffk_checkpoint_release_layer_desc};
}

Descriptor descriptor(const ffk_checkpoint *from, int64_t layer, ffk_load_options options) {
    const LayerDescriptor desc = layer_descriptor(from, layer, options);
    if (!desc->ffn)
        throw std::runtime_error("the layer is no ffn");
    return {desc, desc->ffn};
}

ffk_status try_layer(const ffk_checkpoint *from, int64_t layer, ffk_load_options options) {
    options.struct_size = sizeof options;
    const ffk_layer_desc *desc = nullptr;
    const ffk_status status = ffk_checkpoint_get_layer_desc(from, layer, &options, &desc);
    EXPECT_EQ(desc != nullptr, status == FFK_OK);
    ffk_checkpoint_release_layer_desc(desc);
    return status;
}

void expect_ffn(const ffk_checkpoint *from, const ExpectedFfn &expected, int64_t layer,
                ffk_load_options options) {
    options.struct_size = sizeof options;
    const Descriptor desc = descriptor(from, layer, options);
    EXPECT_EQ(desc->options->activation, expected.activation);
    expect_same(desc->gate, expected.gate, "gate");
    expect_same(desc->up, expected.up, "up");
    expect_same(desc->down, expected.down, "down");
    expect_run(from, expected, layer, options);
}

} // namespace ffk_test::checkpoint
