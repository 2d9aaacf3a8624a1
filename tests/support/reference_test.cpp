// The checks themselves: a suite that cannot fail shows nothing.
#include "tests/support/exact_reference.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <bit>
#include <cmath>

namespace ffk_test {
namespace {

Matrix rounded(const Expected &expected, ffk_type type) {
    Matrix y(type, expected.rows, expected.cols);
    for (int64_t i = 0; i < std::ssize(expected.values); i++)
        y.set(i / y.cols, i % y.cols, expected.values[i]);
    return y;
}

const Case small_ffn{.tokens = 4, .inputs = 256, .intermediate = 512, .outputs = 64};

TEST(Numbers, HaveTheirPublishedValues) {
    EXPECT_EQ(decode(E4M3, 0x38), 1);
    EXPECT_EQ(decode(E4M3, 0x7E), 448);
    EXPECT_EQ(decode(E4M3, 0x81), -0x1p-9);
    EXPECT_TRUE(std::isnan(decode(E4M3, 0x7F)));
    EXPECT_EQ(decode(F16, 0x7BFF), 65504);
    EXPECT_EQ(decode(F16, 1), 0x1p-24);
    EXPECT_EQ(decode(F16, 0xFC00), -INFINITY);
    EXPECT_EQ(decode(BF16, 0x4049), 3.140625);
    EXPECT_EQ(decode(UE8M0, 0), 0x1p-127);
    EXPECT_EQ(decode(I8, 0x80), -128);
}

TEST(Numbers, RoundToNearestEven) {
    for (const ffk_type type : {E4M3, F16, BF16})
        for (uint32_t code = 0; std::isfinite(decode(type, code + 1)); code++) {
            const double tie = (decode(type, code) + decode(type, code + 1)) / 2;
            ASSERT_EQ(encode(type, tie), code + code % 2);
            ASSERT_EQ(encode(type, std::nextafter(tie, 0)), code);
            ASSERT_EQ(encode(type, std::nextafter(tie, INFINITY)), code + 1);
        }
    EXPECT_EQ(round_to(F16, 65520), INFINITY);
    EXPECT_EQ(round_to(E4M3, -1000), -448);
}

TEST(Numbers, AgreeWithTheProcessorOnF32) {
    Random random(1);
    for (int i = 0; i < 10000; i++) {
        const double value = random.gaussian() * std::exp2(random.uniform(-160, 125));
        const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(value));
        ASSERT_EQ(encode(F32, value), bits);
        ASSERT_EQ(decode(F32, bits), static_cast<float>(value));
    }
}

TEST(Reference, GivesTheTabulatedActivations) {
    const double at_one[] = {silu_of_one, 1, silu_of_one,      0.8411919906, 0.8413447461,
                             1,           1, 2 * 0.8457957659, silu_of_one};
    for (const ffk_activation activation : activations) {
        const Case recipe{.intermediate = 64, .options = {.activation = activation}};
        const Expected expected = reference(make_unit_problem(recipe), Pipeline::fused);
        EXPECT_NEAR(expected.values.back(), at_one[activation], 1e-9) << describe(recipe);
    }
}

TEST(Checker, RejectsOneWrongElement) {
    for (const ffk_type type : weight_types) {
        Case recipe = small_ffn;
        recipe.type = type;
        const Expected expected = reference(make_problem(recipe), Pipeline::cublaslt);
        const Matrix right = rounded(expected, BF16);
        EXPECT_TRUE(within_bounds(right, expected));
        // Outputs have a deviation of about 0.6.
        for (int64_t col = 0; col < right.cols; col++) {
            Matrix wrong = right;
            wrong.set(3, col, right.at(3, col) + 0.1);
            const AssertionResult verdict = within_bounds(wrong, expected);
            ASSERT_FALSE(verdict) << describe(recipe);
            ASSERT_TRUE(contains(verdict.message(), text("1 of 256 wrong: (3, %ld)", col)));
        }
    }
}

TEST(Checker, RejectsNaNAndInfinity) {
    const Expected expected = reference(make_problem(small_ffn), Pipeline::fused);
    for (const double bad : {NAN, INFINITY, -INFINITY}) {
        Matrix y = rounded(expected, F32), ones(F32, 2, 2, 1);
        y.set(2, 7, bad);
        ones.set(1, 1, bad);
        EXPECT_FALSE(within_bounds(y, expected));
        EXPECT_FALSE(rows_within(y, expected, 1));
        EXPECT_FALSE(same_bits(y, rounded(expected, F32)));
        EXPECT_FALSE(all_near(ones, 1, 0.5));
    }
}

TEST(Checker, RejectsOneLostTermOfALongSum) {
    Problem problem = make_problem({.inputs = 16384, .gated = false, .y_type = F32});
    problem.x.set(0, 16383, 1);
    const Expected expected = reference(problem, Pipeline::fused);
    problem.x.set(0, 16383, 0);
    EXPECT_FALSE(within_bounds(rounded(reference(problem, Pipeline::fused), F32), expected));
}

TEST(Checker, RejectsCoarserArithmeticThanTheWeightsDeserve) {
    for (const auto &[type, coarser] : {std::pair{F32, F16}, std::pair{F16, BF16}}) {
        Problem problem =
            make_problem({.gated = false, .type = type, .x_type = F32, .y_type = F32});
        const Expected expected = reference(problem, Pipeline::fused);
        problem.x = dequantized(problem.x, coarser);
        EXPECT_FALSE(within_bounds(rounded(reference(problem, Pipeline::fused), F32), expected));
    }
}

TEST(Checker, RejectsQuantizationThatWasLeftOut) {
    Problem problem = make_problem({.type = I8, .quantize_input = {E4M3}});
    const Expected expected = reference(problem, Pipeline::fused);
    problem.layer.quantize_input = {};
    EXPECT_FALSE(within_bounds(rounded(reference(problem, Pipeline::fused), BF16), expected));
}

FFK_DEVICE_SUITE(Guards);

TEST_P(Guards, NoticeOneStrayByte) {
    // Before the matrix, between its rows, and after it.
    for (const int64_t byte : {-1, 16, 44}) {
        const PlacedMatrix placed(device, Matrix(F32, 2, 4), {.padding = 3});
        EXPECT_NO_THROW(placed.read());
        const uint8_t stray = 0;
        require(ffk_copy(device.stream(), static_cast<char *>(placed.view.data) + byte, &stray, 1));
        EXPECT_THROW(placed.read(), std::runtime_error) << "byte " << byte;
    }
}

} // namespace
} // namespace ffk_test
