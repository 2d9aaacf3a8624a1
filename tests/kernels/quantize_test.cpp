// ffk_quantize(), bit for bit.
#include "tests/support/exact_reference.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <cmath>

namespace ffk_test {
namespace {

class QuantizeTest : public DeviceTest {
  protected:
    void check_bits(const Matrix &x, const QuantizationCase &recipe, Layout layout = {},
                    Layout scale_layout = {}) {
        if (has_failed_enough())
            return;
        const Quantization rounding = make_quantization(recipe, x.cols, 1);
        QuantizeCall call(device, x, rounding, layout, scale_layout);
        EXPECT_TRUE(same_bits(call.run(), quantized(x, rounding))) << text(
            "%s [%ld, %ld] at +%ld pad %ld, to %s, static %g, group %ld, smoothing %s",
            name_of(x.type), x.rows, x.cols, layout.offset, layout.padding, name_of(recipe.type),
            recipe.static_scale, recipe.group_size, name_of(recipe.smoothing_type));
    }

    void check_each_mode(const Matrix &x, Layout layout = {}) {
        for (const ffk_type type : byte_types) {
            check_bits(x, {type}, layout);
            check_bits(x, {type, 0, 32, BF16}, layout);
            check_bits(x, {type, 0.01F}, layout);
        }
    }
};

FFK_DEVICE_SUITE_OF(Quantize, QuantizeTest);

TEST_P(Quantize, QuickInBuffersOfExactlyTheirSize) {
    for (const int64_t cols : {77, 320, 5008}) // Two blocks of a GPU share the last in groups.
        check_each_mode(Random(1).gaussian(BF16, 9, cols), {.exact = true});
}

TEST_P(Quantize, RandomShapesModesAndLayouts) {
    Random random(2);
    for (int i = 0; i < 200; i++) {
        const int64_t unit = i % 2 == 0 ? 16 : 1;
        const int64_t rows = random.between(1, 20), cols = unit * random.between(1, 3000 / unit);
        const Matrix x = random.gaussian(random.pick(float_types), rows, cols);
        const bool is_static = random.one_in(4);
        const QuantizationCase recipe{
            random.pick(byte_types), is_static ? float(random.uniform(0.002, 0.05)) : 0,
            is_static ? 0 : random.pick({0, 0, 0, 1, 7, 32, 128, 128, 1000, 5000}),
            random.pick({NONE, NONE, F32, F16, BF16})};
        const Layout layout{unit * random.between(0, 2), unit * random.between(0, 2)};
        check_bits(x, recipe, layout, {i % 3, i % 5, random.one_in(3)});
    }
}

TEST_P(Quantize, VeryTallAndVeryWide) {
    check_bits(Random(3).gaussian(F16, 70001, 8), {I8});
    check_each_mode(Random(4).gaussian(F32, 2, 70001));
}

// Under a scale of 1 this is every code, every tie, and values on both sides of each.
TEST_P(Quantize, EveryF16Value) {
    Matrix x(F16, 256, 256);
    for (uint32_t bits = 0; bits < 1 << 16; bits++)
        x.set_bits(bits / 256, bits % 256, bits);
    for (const ffk_type type : byte_types)
        check_bits(x, {type, 1});
    check_each_mode(x);
}

Matrix with_extreme_rows(ffk_type type, int64_t rows, int64_t cols) {
    Random random(5);
    Matrix x = random.gaussian(type, rows, cols);
    x.fill_row(0, 0);
    x.set(1, 40, NAN);
    x.set(2, cols - 1, INFINITY);
    x.set(3, 0, -INFINITY);
    int64_t row = 4;
    for (const double deviation : {0x1p-123, 0x1p-130, 0x1p-140, 0x1p123})
        x.copy_row(row++, random.gaussian(type, 1, cols, deviation), 0);
    return x;
}

TEST_P(Quantize, ZerosNaNInfinityAndExtremeMagnitudes) {
    check_each_mode(with_extreme_rows(F32, 9, 96));
}

// On a GPU these have a kernel of their own, with another form for millions of values.
TEST_P(Quantize, QuickWholeGroupsOfFp8) {
    for (const int64_t rows : {11, 1003}) {
        const Matrix x = with_extreme_rows(BF16, rows, 4736);
        check_bits(x, {E4M3, 0, 128}, {.exact = true});
        check_bits(x, {E4M3, 0, 128}, {16, 32}, {1, 3, true});
    }
    check_bits(Random(6).gaussian(BF16, 1, 128), {E4M3, 0, 128}, {.exact = true});
}

TEST_P(Quantize, AKnownRow) {
    const double values[] = {254, -254, 1, 3, -5, 100.9};
    Matrix x(F32, 1, 6);
    for (int col = 0; col < 6; col++)
        x.set(0, col, values[col]);
    const Matrix y = QuantizeCall(device, x, {I8}).run();
    EXPECT_EQ(y.scales->at(0, 0), 2);
    EXPECT_EQ(y.bytes, (std::vector<uint8_t>{127, 256 - 127, 0, 2, 256 - 2, 50}));
}

TEST_P(Quantize, NoTokensIsASuccessThatWritesNothing) {
    QuantizeCall call(device, Matrix(BF16, 2, 32, 1), {I8});
    call.x.view.rows = call.y.view.rows = call.y.scales.rows = 0;
    const Matrix y = call.run();
    EXPECT_TRUE(y.bytes == poisoned(I8, 2, 32).bytes);
    EXPECT_TRUE(y.scales->bytes == poisoned(F32, 2, 1).bytes);
}

TEST_P(Quantize, FeedsALayerDirectly) {
    for (const QuantizationCase &recipe : {QuantizationCase{I8}, {E4M3, 0, 128}, {I8, 0.03F}}) {
        Problem problem = make_problem({.inputs = 320, .intermediate = 64, .type = recipe.type});
        const Quantization rounding = make_quantization(recipe, 320, 1);
        const Operation op(device, problem.layer);
        const QuantizeCall quantize(device, problem.x, rounding);
        Call call(device, problem);
        call.args.x = &quantize.y.view;
        require(quantize.queue());
        require(ffk_run(op.get(), device.stream(), &call.args));
        problem.x = quantized(problem.x, rounding);
        EXPECT_TRUE(within_bounds(call.y().read(), reference(problem, Pipeline::fused)));
    }
}

} // namespace
} // namespace ffk_test
