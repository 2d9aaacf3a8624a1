// Quantised weights times floats that are rounded to int16, in every build of the kernels.
#include "tests/cpu_fallback/isa.h"
#include "tests/support/random.h"

#include <cmath>

namespace ffk_test {
namespace {

std::vector<Case> int16_cases(Case c) {
    c.x_type = c.y_type = F32;
    std::vector<Case> cases;
    for (const ffk_type type : block_types)
        cases.emplace_back(c).type = type;
    c.extras = {FFK_ZEROS_WORDS};
    for (const ffk_type type : {U4, E2M1}) {
        c.type = type;
        c.blocks = {1, type == U4 ? 128 : 16};
        cases.push_back(c);
    }
    return cases;
}

AssertionResult same_bits_alone(const Device &device, const Problem &problem, const Matrix &whole) {
    for (int64_t token = 0; token < whole.rows; token++)
        if (AssertionResult same =
                same_bits(run(device, tokens_of(problem, token, 1)), whole.slice(token, 1));
            !same)
            return same << ", token " << token;
    return testing::AssertionSuccess();
}

TEST_P(Isa, QuantisedLayersKeepTheirStatedError) {
    for (const Case &c : int16_cases({.inputs = 768, .intermediate = 768, .outputs = 768})) {
        const Problem problem = make_problem(c);
        EXPECT_TRUE(rows_within(run(device, problem), reference(problem, Pipeline::cpu), 1e-4))
            << describe(c);
    }
}

// Each token has more outliers than the last, at any place in their groups.
TEST_P(Isa, QuickOutliersCountAndKeepTheirBitsInAnyBatch) {
    for (const Case &c : int16_cases({.tokens = 7, .inputs = 768, .outputs = 21, .gated = false})) {
        Problem problem = make_problem(c);
        Random random(c.type);
        for (int64_t token = 0; token < c.tokens; token++)
            for (int64_t i = 0; i < token * token * 2; i++)
                problem.x.set(token, random.between(0, c.inputs - 1), 300 * random.gaussian());
        const Matrix y = run(device, problem);
        EXPECT_TRUE(rows_within(y, reference(problem, Pipeline::cpu), 1e-4)) << describe(c);
        EXPECT_TRUE(same_bits_alone(device, problem, y)) << describe(c);
    }
}

// The worst case for a shared scale: the inputs that would set it meet weights of zero.
TEST_P(Isa, OutliersOnZeroWeightsCostTheOthersNothing) {
    for (const ffk_type type : {Q8_0, U4})
        for (const int64_t spacing : {2, 3, 8, 15, 16, 33, 500}) {
            const std::vector<double> sizes = {3, 4.5, 6, 12, 100, 1e4, 1e9, 3e38};
            Problem problem = make_problem({.tokens = std::ssize(sizes),
                                            .inputs = 1280,
                                            .outputs = 256,
                                            .gated = false,
                                            .type = type,
                                            .blocks = {1, 128},
                                            .x_type = F32,
                                            .y_type = F32});
            Matrix &weights = problem.layer.up.matrix;
            for (int64_t col = 5; col < weights.cols; col += spacing) {
                for (int64_t row = 0; row < weights.rows; row++)
                    if (type == U4)
                        weights.set_bits(row, col, 8);
                    else
                        weights.block(row, col - col % 32)[2 + col % 32] = 0;
                for (int64_t token = 0; token < problem.x.rows; token++)
                    problem.x.set(token, col, col % 3 ? sizes[token] : -sizes[token]);
            }
            EXPECT_TRUE(rows_within(run(device, problem), reference(problem, Pipeline::cpu), 1e-4))
                << name_of(type) << ", every " << spacing;
        }
}

// Those that are just too small to be left out cost the most, and an activation magnifies that.
TEST_P(Isa, MildOutliersOnZeroWeightsKeepALayerWithinItsError) {
    for (const ffk_activation activation : {FFK_ACTIVATION_SILU, FFK_ACTIVATION_RELU_SQUARED}) {
        Case c{.tokens = 256, .inputs = 256, .intermediate = 256, .outputs = 256, .type = Q8_0};
        c.x_type = c.y_type = F32;
        c.options.activation = activation;
        Problem problem = make_problem(c);
        for (int64_t col = 0; col < c.inputs; col += 32) {
            for (Matrix *weights : {&problem.layer.up.matrix, &problem.layer.gate.matrix})
                for (int64_t row = 0; row < weights->rows; row++)
                    weights->block(row, col)[2] = 0;
            for (int64_t token = 0; token < c.tokens; token++)
                problem.x.set(token, col, 3 + static_cast<double>(token) / 100);
        }
        EXPECT_TRUE(rows_within(run(device, problem), reference(problem, Pipeline::cpu), 1e-4))
            << describe(c);
    }
}

TEST_P(Isa, InfinityAndNanReachTheirOwnTokenAsInFloats) {
    for (const Case &c : int16_cases({.tokens = 6, .inputs = 768, .outputs = 21, .gated = false})) {
        Problem problem = make_problem(c);
        Matrix want = run(device, problem);
        problem.x.set(1, 77, INFINITY);
        problem.x.set(2, 700, -INFINITY);
        problem.x.set(3, 300, NAN);
        problem.x.fill_row(4, NAN);
        for (int64_t row = 0; row < c.outputs; row++) {
            const std::vector<double> weights = problem.layer.up.matrix.scaled_row(row);
            want.set(1, row, weights[77] * INFINITY);
            want.set(2, row, weights[700] * -INFINITY);
        }
        want.fill_row(3, NAN);
        want.fill_row(4, NAN);
        EXPECT_TRUE(same_bits(run(device, problem), want)) << describe(c);
        EXPECT_TRUE(same_bits_alone(device, problem, want)) << describe(c);
    }
}

// Odd tokens have too many outliers to leave out, in one block or in both.
TEST_P(Isa, QuickCrowdsOfOutliersCountAndKeepTheirBitsInAnyBatch) {
    for (const Case &c : int16_cases({.tokens = 6, .inputs = 768, .outputs = 21, .gated = false})) {
        Problem problem = make_problem(c);
        Random random(c.type);
        for (int64_t token = 1; token < c.tokens; token += 2)
            for (int64_t col = token == 1 ? 512 : 0; col < (token == 3 ? 512 : 768); col += 5)
                problem.x.set(token, col, 3000 * random.gaussian());
        const Matrix y = run(device, problem);
        EXPECT_TRUE(rows_within(y, reference(problem, Pipeline::cpu), 1e-4)) << describe(c);
        EXPECT_TRUE(same_bits_alone(device, problem, y)) << describe(c);
    }
}

// The last band and the last block are cut short, and the last token has a block that is multiplied
// in f32.
TEST_P(Isa, QuickPackedCopiesGiveTheBitsOfBorrowedWeights) {
    const Case shape{.tokens = 3, .inputs = 768, .outputs = 94};
    std::vector<Case> cases = int16_cases(shape);
    for (Case &c : cases)
        c.scale_type = c.type == E2M1 ? E4M3 : BF16;
    for (const Blocks blocks : {per_row, Blocks{1, 32}, Blocks{3, 96}, Blocks{2, 128, 1, 64}}) {
        Case c = int16_cases(shape).front();
        c.inputs = 1120;
        c.blocks = blocks;
        cases.push_back(c);
        c.type = U4;
        c.scale_type = F16;
        for (const Extras &extras : {Extras{}, Extras{FFK_ZEROS_GPTQ_V1}, Extras{FFK_ZEROS_AWQ, 1}})
            cases.emplace_back(c).extras = extras;
        c.type = E2M1;
        c.scale_type = UE8M0;
        cases.push_back(c);
    }
    for (Case c : cases)
        for (const bool rounds : {false, true}) {
            if (rounds)
                c.quantize_input = int8_groups;
            Problem problem = make_problem(c);
            problem.x.set(0, 77, 1000);
            for (int64_t col = 512; col < c.inputs; col += 5)
                problem.x.set(2, col, 3000);
            ffk_op_info info{FFK_SIZED(ffk_op_info)};
            require(ffk_op_get_info(Operation(device, problem.layer).get(), &info));
            EXPECT_LE(double(info.owned_bytes), 1.05 * double(info.weight_bytes)) << describe(c);
            c.placement.storage = FFK_STORAGE_BORROW;
            const Matrix borrowed = run(device, problem, c);
            EXPECT_TRUE(same_bits(run(device, problem), borrowed)) << describe(c);
            EXPECT_TRUE(same_bits_alone(device, problem, borrowed)) << describe(c);
        }
}

TEST_P(Isa, ManyInfinitiesOfOneSignGiveInfinity) {
    Problem problem = make_problem({.tokens = 2,
                                    .inputs = 512,
                                    .outputs = 21,
                                    .gated = false,
                                    .type = Q8_0,
                                    .x_type = F32,
                                    .y_type = F32});
    Matrix &weights = problem.layer.up.matrix;
    for (int64_t col = 0; col < weights.cols; col += 4)
        for (int64_t row = 0; row < weights.rows; row++) {
            const auto block = weights.block(row, col - col % 32);
            block[1] &= 0x7F; // The sign of the scale.
            block[2 + col % 32] = 1;
        }
    Matrix want = run(device, problem);
    for (int64_t col = 0; col < weights.cols; col += 4)
        problem.x.set(1, col, INFINITY);
    want.fill_row(1, INFINITY);
    EXPECT_TRUE(same_bits(run(device, problem), want));
}

TEST_P(Isa, InputsAndScalesMayTakeTheWholeRangeOfF32) {
    for (const ffk_type type : {U4, E2M1})
        for (const int exponent : {-124, -100, 100, 124}) {
            Problem problem{.x = Random(1).gaussian(F32, 2, 512, std::ldexp(1, exponent)),
                            .y_type = F32};
            problem.layer.up.matrix = Random(2).bytes(type, 40, 512);
            problem.layer.up.matrix.add_scales(UE8M0, {1, 32}, std::ldexp(1, -exponent));
            EXPECT_TRUE(rows_within(run(device, problem), reference(problem, Pipeline::cpu), 1e-4))
                << name_of(type) << ", inputs near 2^" << exponent;
        }
}

} // namespace
} // namespace ffk_test
