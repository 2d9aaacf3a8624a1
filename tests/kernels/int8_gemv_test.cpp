// ffk_int8_gemv(), bit for bit.
#include "tests/support/exact_reference.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <cmath>

namespace ffk_test {
namespace {

Matrix constant(int64_t rows, int64_t cols, double code, double factor = 1) {
    Matrix matrix(I8, rows, cols, code);
    matrix.add_scales(F32, per_tensor, factor);
    return matrix;
}

class GemvTest : public DeviceTest {
  protected:
    void check_bits(const Matrix &x, const Matrix &weights, ffk_type y_type, Layout layout = {}) {
        if (has_failed_enough())
            return;
        GemvCall call(device, x, weights, y_type, layout);
        call.args.constant_weights = weights.rows % 2 == 1;
        EXPECT_TRUE(same_bits(call.run(), int8_scaled(int8_sums(x, weights), x, weights, y_type)))
            << text("m %ld, n %ld, k %ld at +%ld pad %ld, scales %s %s and %s %s, y %s", x.rows,
                    weights.rows, x.cols, layout.offset, layout.padding, name_of(x.scales->type),
                    describe(x.blocks).c_str(), name_of(weights.scales->type),
                    describe(weights.blocks).c_str(), name_of(y_type));
    }

    AssertionResult gives(const Matrix &x, const Matrix &weights, double value) {
        return all_near(GemvCall(device, x, weights, I32).run(), value, 0);
    }
};

FFK_DEVICE_SUITE_OF(Int8Gemv, GemvTest);

TEST_P(Int8Gemv, QuickInBuffersOfExactlyTheirSize) {
    for (const int64_t m : {1, 2, 3, 4, 9})
        for (const int64_t k : {45, 528})
            check_bits(gemv_operand(1, m, k, per_row), gemv_operand(2, 21, k, per_row),
                       gemv_output_types[m % 4], {.exact = true});
}

TEST_P(Int8Gemv, ModelSizesInEachScaleModeAndOutputType) {
    EXPECT_TRUE(gemv_matches_at_model_sizes(device, int8_sums));
}

TEST_P(Int8Gemv, RandomShapesScalesAndLayouts) {
    Random random(3);
    for (int i = 0; i < 150; i++) {
        const int64_t unit = random.pick({1, 4, 16, 16});
        const int64_t m = random.between(1, random.pick({4, 4, 20}));
        const int64_t n = random.between(1, 70), k = unit * random.between(1, 9000 / unit);
        const auto operand = [&](int64_t rows) {
            const uint64_t seed = random.next();
            const Blocks blocks = random.pick({per_row, per_tensor});
            return gemv_operand(seed, rows, k, blocks, random.pick(scale_types));
        };
        const Matrix x = operand(m), weights = operand(n);
        const Layout layout{unit * random.between(0, 2), unit * random.between(0, 2)};
        check_bits(x, weights, random.pick(gemv_output_types), layout);
    }
}

TEST_P(Int8Gemv, VeryManyTokensAndVeryManyChannels) {
    check_bits(gemv_operand(4, 270001, 16, per_row), gemv_operand(5, 2, 16, per_row), F32);
    check_bits(gemv_operand(6, 2, 16, per_row), gemv_operand(7, 270001, 16, per_row), BF16);
}

TEST_P(Int8Gemv, ExtremeCodes) {
    EXPECT_TRUE(gives(constant(1, 32, -128), constant(2, 32, -1), 4096));
    EXPECT_TRUE(gives(constant(1, 32, -128), constant(2, 32, -128), 524288));
    EXPECT_TRUE(gives(constant(1, 32, 127), constant(2, 32, 127), 516128));
}

TEST_P(Int8Gemv, OddSizes) {
    EXPECT_TRUE(gives(constant(5, 17, 1), constant(3, 17, 1), 17));
}

TEST_P(Int8Gemv, TheLongestRowsDoNotOverflow) {
    for (const int64_t k : {FFK_INT8_MAX_COLS, FFK_INT8_MAX_COLS - 15})
        EXPECT_TRUE(gives(constant(4, k, -128), constant(3, k, -128), 16384.0 * double(k)));
}

TEST_P(Int8Gemv, Int32TruncatesAndSaturates) {
    const Matrix ones = constant(2, 16, 1);
    EXPECT_TRUE(gives(ones, constant(3, 16, 1, 0.18), 2));
    EXPECT_TRUE(gives(ones, constant(3, 16, 1, -0.18), -2));
    EXPECT_TRUE(gives(ones, constant(3, 16, 1, 0x1p27), INT32_MAX));
    EXPECT_TRUE(gives(ones, constant(3, 16, 1, -INFINITY), INT32_MIN));
    EXPECT_TRUE(gives(ones, constant(3, 16, 1, NAN), 0));
}

// In any other order the first would be infinite, and the second finite.
TEST_P(Int8Gemv, TheChannelScaleComesFirst) {
    EXPECT_TRUE(gives(constant(1, 16, 1, 0x1p126), constant(1, 16, 1, 0x1p-126), 16));
    EXPECT_TRUE(gives(constant(1, 16, 1, 0x1p-126), constant(1, 16, 1, 0x1p126), INT32_MAX));
}

TEST_P(Int8Gemv, ARowOfZerosGivesZeros) {
    EXPECT_TRUE(all_near(
        GemvCall(device, constant(1, 64, 0), gemv_operand(8, 9, 64, per_row), F16).run(), 0, 0));
}

TEST_P(Int8Gemv, NoTokensIsASuccessThatWritesNothing) {
    GemvCall call(device, constant(2, 16, 1), constant(3, 16, 1), F32);
    call.x.view.rows = call.y.view.rows = 0;
    EXPECT_TRUE(call.run().bytes == poisoned(F32, 2, 3).bytes);
}

} // namespace
} // namespace ffk_test
