#include "tests/support/standalone.h"

#include "tests/support/case.h"
#include "tests/support/exact_reference.h"
#include "tests/support/random.h"
#include "tests/support/text.h"

namespace ffk_test {
namespace {

void add_signed_scales(Matrix &matrix, Random &random, Blocks blocks, ffk_type type) {
    Matrix &grid = matrix.add_scales(type, blocks);
    grid = random.uniform(type, grid.rows, grid.cols, type == UE8M0 ? 0.01 : -0.5, 0.5);
}

// Reuses the weights that are in place already, since they are most of the bytes.
AssertionResult gemv_matches(const Device &device, GemvCall &call, Matrix x, const Matrix &weights,
                             const Matrix &sums) {
    Random random(x.rows);
    for (const Blocks &blocks : {per_row, per_tensor})
        for (const ffk_type type : gemv_output_types) {
            add_signed_scales(x, random, blocks, F32);
            const PlacedMatrix placed(device, x), y(device, poisoned(type, x.rows, weights.rows));
            call.args.x = &placed.view;
            call.args.y = &y.view;
            call.args.constant_weights = type == BF16;
            require(call.queue());
            if (AssertionResult same = same_bits(y.read(), int8_scaled(sums, x, weights, type));
                !same)
                return same << text("; m %ld, n %ld, k %ld, scales %s and %s, y %s", x.rows,
                                    weights.rows, x.cols, describe(blocks).c_str(),
                                    describe(weights.blocks).c_str(), name_of(type));
        }
    return testing::AssertionSuccess();
}

} // namespace

KernelCall::KernelCall(const Device &device, const Matrix &y_shape, Layout layout,
                       Layout scale_layout)
    : y(device, y_shape, layout, scale_layout), stream_(device.stream()) {
    y.fill_with_poison();
}

Matrix KernelCall::run() {
    y.fill_with_poison();
    require(queue());
    return y.read();
}

DequantizeCall::DequantizeCall(const Device &device, const Matrix &matrix, ffk_type y_type,
                               Layout layout, Layout y_layout, Layout scale_layout)
    : KernelCall(device, Matrix(y_type, matrix.rows, matrix.cols), y_layout),
      source(device, matrix, layout, scale_layout), weights(source.weights()) {}

ffk_status DequantizeCall::queue() const {
    return ffk_dequantize(stream_, &weights, &y.view);
}

QuantizeCall::QuantizeCall(const Device &device, const Matrix &values, const Quantization &rounding,
                           Layout layout, Layout scale_layout)
    : KernelCall(device, quantized(values, rounding), layout, scale_layout),
      x(device, values, layout), smoothing(device, rounding.smoothing, layout.of_companions()),
      quantization{FFK_SIZED(ffk_quantization), .type = rounding.type,
                   .static_scale = rounding.static_scale, .group_size = rounding.group_size,
                   .smoothing = rounding.smoothing ? &smoothing.view : nullptr} {}

ffk_status QuantizeCall::queue() const {
    return ffk_quantize(stream_, &quantization, &x.view, &y.view);
}

GemvCall::GemvCall(const Device &device, const Matrix &values, const Matrix &matrix,
                   ffk_type y_type, Layout layout)
    : KernelCall(device, Matrix(y_type, values.rows, matrix.rows), layout),
      x(device, values, layout, layout), source(device, matrix, layout, layout),
      weights(source.weights()),
      args{FFK_SIZED(ffk_int8_gemv_args), .x = &x.view, .weights = &weights, .y = &y.view} {}

ffk_status GemvCall::queue() const {
    return ffk_int8_gemv(stream_, &args);
}

Matrix gemv_operand(uint64_t seed, int64_t rows, int64_t cols, Blocks blocks, ffk_type scale_type) {
    Random random(seed);
    Matrix matrix = random.uniform(I8, rows, cols, -128.5, 127.5);
    add_signed_scales(matrix, random, blocks, scale_type);
    return matrix;
}

AssertionResult gemv_matches_at_model_sizes(const Device &device, const GemvSums &sums_of) {
    Random random(1);
    for (const auto &[n, k] : {std::pair{2048, 2048}, {2048, 4096}, {4096, 2048}, {4096, 4096}}) {
        Matrix weights = gemv_operand(random.next(), n, k, per_row);
        const Matrix x = gemv_operand(random.next(), 4, k, per_row);
        for (const Blocks &blocks : {per_row, per_tensor}) {
            add_signed_scales(weights, random, blocks, F32);
            GemvCall call(device, x, weights, F32);
            for (const int64_t m : {1, 2, 4}) {
                const Matrix tokens = x.slice(0, m), sums = sums_of(tokens, weights);
                if (AssertionResult same = gemv_matches(device, call, tokens, weights, sums); !same)
                    return same;
            }
        }
    }
    return testing::AssertionSuccess();
}

} // namespace ffk_test
