// ffk_normalize(), against float64.
#include "tests/support/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <cmath>

namespace ffk_test {
namespace {

struct NormalizeCall : KernelCall {
    NormalizeCall(const Device &device, const Matrix &values, const Matrix &factors,
                  ffk_type y_type, Layout layout = {})
        : KernelCall(device, Matrix(y_type, values.rows, values.cols), layout),
          x(device, values, layout), weight(device, factors, layout.of_companions()),
          norm{FFK_SIZED(ffk_rms_norm), .weight = &weight.view} {}

    ffk_status queue() const override { return ffk_normalize(stream_, &norm, &x.view, &y.view); }

    PlacedMatrix x, weight;
    ffk_rms_norm norm;
};

// One rounding to the type of y, which for f16 may be to a subnormal, after a few in f32.
AssertionResult is_norm(const Matrix &y, const Matrix &x, const Matrix &weight, double epsilon,
                        double offset) {
    const double relative = (y.type == BF16 ? 0x1p-8 : y.type == F16 ? 0x1p-11 : 0) + 0x1p-20;
    const double absolute = y.type == F16 ? 0x1p-25 : 0;
    for (int64_t row = 0; row < x.rows; row++) {
        double squares = 0;
        for (int64_t col = 0; col < x.cols; col++)
            squares += x.at(row, col) * x.at(row, col);
        const double root = std::sqrt(squares / static_cast<double>(x.cols) + epsilon);
        for (int64_t col = 0; col < x.cols; col++) {
            const double want = x.at(row, col) / root * (weight.at(0, col) + offset);
            const bool right =
                std::abs(y.at(row, col) - want) <= relative * std::abs(want) + absolute;
            if (!right)
                return testing::AssertionFailure()
                       << text("y[%ld, %ld] is %.9g, not %.9g", row, col, y.at(row, col), want);
        }
    }
    return testing::AssertionSuccess();
}

FFK_DEVICE_SUITE(Normalize);

TEST_P(Normalize, QuickInEveryTypeAndLayoutWithinAndBeyondWhatABlockHolds) {
    Random random(1);
    for (const int64_t cols : {1, 77, 4096, 16392})
        for (const ffk_type from : float_types)
            for (const ffk_type to : float_types)
                for (const Layout &layout : {Layout{}, awkward}) {
                    const Matrix x = random.gaussian(from, 3, cols);
                    const Matrix weight = random.gaussian(random.pick(float_types), 1, cols);
                    NormalizeCall call(device, x, weight, to, layout);
                    EXPECT_TRUE(is_norm(call.run(), x, weight, 1e-6, 0))
                        << text("; %s to %s, %ld columns at +%ld", name_of(from), name_of(to), cols,
                                layout.offset);
                }
}

TEST_P(Normalize, AppliesEpsilonAndTheOffsetAndKeepsZeros) {
    Random random(2);
    Matrix x = random.gaussian(F32, 4, 256, 1e-3);
    x.fill_row(2, 0);
    const Matrix weight = random.gaussian(F32, 1, 256);
    NormalizeCall call(device, x, weight, F32);
    EXPECT_TRUE(is_norm(call.run(), x, weight, 1e-6, 0));
    call.norm.epsilon = 0.25F;
    call.norm.weight_offset = 1;
    EXPECT_TRUE(is_norm(call.run(), x, weight, 0.25, 1));
}

TEST_P(Normalize, ATokenDependsOnNoOther) {
    Random random(3);
    Matrix x = random.gaussian(F32, 300, 2048), alone(F32, 1, 2048), among(F32, 1, 2048);
    const Matrix weight = random.gaussian(F32, 1, 2048);
    x.set(298, 5, NAN);
    alone.copy_row(0, x, 299);
    const Matrix y = NormalizeCall(device, x, weight, F32).run();
    among.copy_row(0, y, 299);
    EXPECT_TRUE(same_bits(among, NormalizeCall(device, alone, weight, F32).run()));
    EXPECT_TRUE(std::isnan(y.at(298, 2047)));
}

TEST_P(Normalize, NoTokensIsASuccessThatWritesNothing) {
    NormalizeCall call(device, Matrix(F32, 2, 32, 1), Matrix(F32, 1, 32, 1), BF16);
    call.x.view.rows = call.y.view.rows = 0;
    EXPECT_TRUE(call.run().bytes == poisoned(BF16, 2, 32).bytes);
}

TEST_P(Normalize, RefusesABadCallByNameAndWritesNothing) {
    using Call = NormalizeCall;
    const struct {
        const char *words;
        void (*spoil)(Call &);
    } cases[] = {{"x.type", [](Call &c) { c.x.view.type = I8; }},
                 {"y.type", [](Call &c) { c.y.view.type = E4M3; }},
                 {"y", [](Call &c) { c.y.view.rows = 2; }},
                 {"y", [](Call &c) { c.y.view.cols = 16; }},
                 {"norm.weight", [](Call &c) { c.norm.weight = nullptr; }},
                 {"norm.weight", [](Call &c) { c.weight.view.cols = 16; }},
                 {"norm.epsilon", [](Call &c) { c.norm.epsilon = -1; }},
                 {"norm.weight_offset", [](Call &c) { c.norm.weight_offset = NAN; }},
                 {"struct_size", [](Call &c) { c.norm.struct_size = 0; }},
                 {"y x overlap", [](Call &c) { c.x.view.data = c.y.view.data; }},
                 {"y norm.weight overlap", [](Call &c) { c.weight.view.data = c.y.view.data; }}};
    for (const auto &[words, spoil] : cases) {
        Call call(device, Matrix(F32, 1, 32, 1), Matrix(F32, 1, 32, 1), F32);
        const ffk_view y = call.y.view;
        spoil(call);
        EXPECT_TRUE(refused(call.queue(), FFK_ERROR_INVALID, words));
        call.y.view = y;
        EXPECT_TRUE(call.y.read().bytes == poisoned(F32, 1, 32).bytes) << words;
    }
}

} // namespace
} // namespace ffk_test
