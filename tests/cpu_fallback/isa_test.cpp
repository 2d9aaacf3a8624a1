// Every build of the kernels that this processor can run, and the choice between them.
#include "tests/cpu_fallback/cpu.h"
#include "tests/support/block_format.h"
#include "tests/support/exact_reference.h"
#include "tests/support/random.h"

#include <cmath>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace ffk_test {
namespace {

struct Build {
    ffk_isa isa;
    const char *name, *features;
};

// Each family from its oldest to its newest.
constexpr Build builds[] = {
    {FFK_ISA_PORTABLE, "portable", "portable"},
    {FFK_ISA_AVX2, "avx2", "avx2 fma f16c"},
    {FFK_ISA_AVX512, "avx512", "avx512"},
    {FFK_ISA_AVX512_VNNI, "avx512_vnni", "avx512 vnni"},
    {FFK_ISA_AVX512_BF16, "avx512_bf16", "avx512 vnni bf16"},
    {FFK_ISA_NEON, "neon", "neon"},
    {FFK_ISA_NEON_DOT, "neon_dot", "neon dotprod"},
};

// Asks the compiler's runtime, so that a fault in the library's detection cannot cause a skip.
bool is_supported(ffk_isa isa) {
    switch (isa) {
#if defined(__x86_64__)
    case FFK_ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case FFK_ISA_AVX512:
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    case FFK_ISA_AVX512_VNNI:
        return __builtin_cpu_supports("avx512vnni");
    case FFK_ISA_AVX512_BF16:
        return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
    case FFK_ISA_NEON:
        return true;
    case FFK_ISA_NEON_DOT:
        return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
    default:
        return isa == FFK_ISA_PORTABLE;
    }
}

const char *best_features(ffk_isa oldest, ffk_isa newest) {
    const char *features = "portable";
    for (const Build &build : builds)
        if (build.isa >= oldest && build.isa <= newest && is_supported(build.isa))
            features = build.features;
    return features;
}

TEST(Dispatch, TakesTheBestThatTheProcessorHas) {
    EXPECT_STREQ(info_of(open_cpu()).features, best_features(FFK_ISA_AVX2, FFK_ISA_NEON_DOT));
}

TEST(Dispatch, StaysWithinTheLimitAndItsFamily) {
    for (const Build &limit : builds) {
        const ffk_isa oldest = limit.isa >= FFK_ISA_NEON ? FFK_ISA_NEON : FFK_ISA_AVX2;
        EXPECT_STREQ(info_of(open_cpu({.isa_limit = limit.isa})).features,
                     best_features(oldest, limit.isa));
    }
}

TEST(Dispatch, RefusesAnUnknownLimit) {
    const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU,
                                .isa_limit = ffk_isa(8)};
    ffk_context *context = nullptr;
    EXPECT_TRUE(refused(ffk_context_create(&desc, &context), FFK_ERROR_INVALID, "isa_limit 8"));
}

TEST(Dispatch, QuickUnitFfnUnderEveryLimit) {
    for (const Build &limit : builds) {
        const Device device = open_cpu({.isa_limit = limit.isa});
        for (const ffk_type type : weight_types) {
            const Case c{.intermediate = 128, .type = type, .y_type = F32};
            EXPECT_TRUE(all_near(run(device, make_unit_problem(c)), silu_of_one, 1e-5))
                << limit.name << ", " << name_of(type);
        }
    }
}

class Isa : public testing::TestWithParam<Build> {
  protected:
    void SetUp() override {
        if (!is_supported(GetParam().isa))
            GTEST_SKIP() << "This processor lacks " << GetParam().features;
        device = open_cpu({.threads = 2, .isa_limit = GetParam().isa});
        ASSERT_STREQ(info_of(device).features, GetParam().features);
    }

    // The operand of bf16 weights is bf16 already here. So every product is held to the accuracy of
    // f32, unless it rounds floats to int16.
    void check(Case c) {
        c.y_type = F32;
        c.placement.storage = FFK_STORAGE_BORROW;
        c.make_exact();
        const Problem problem = make_problem(c);
        const bool in_groups =
            c.x_type == I8 &&
            (c.x_blocks.cols == FFK_WHOLE || (c.x_blocks.cols | c.x_blocks.col_offset) % 32 == 0);
        const bool rounds = GetParam().isa != FFK_ISA_PORTABLE && !in_groups &&
                            cpu_may_round(problem.layer.up.matrix);
        const Expected expected = reference(problem, rounds ? Pipeline::cpu : Pipeline::fused);
        const Matrix y = run(device, problem, c);
        EXPECT_TRUE(within_bounds(y, expected)) << describe(c);
        EXPECT_TRUE(rows_within(y, expected, rounds ? 1e-4 : 1e-5)) << describe(c);
    }

    Matrix dequantize(const Matrix &weights, ffk_type type) {
        const PlacedMatrix source(device, weights);
        const PlacedMatrix y(device, poisoned(type, weights.rows, weights.cols));
        const ffk_weights described = source.weights();
        require(ffk_dequantize(device.stream(), &described, &y.view));
        return y.read();
    }

    Device device;
};

INSTANTIATE_TEST_SUITE_P(, Isa, testing::ValuesIn(builds),
                         [](const auto &info) { return info.param.name; });

// One row that holds every code of a type of 8 or 16 bits.
Matrix every_code(ffk_type type) {
    Matrix codes(type, 1, int64_t{1} << (8 * size_of(type)));
    for (int64_t code = 0; code < codes.cols; code++)
        codes.set_bits(0, code, code);
    return codes;
}

Problem some_tokens(Problem problem, int64_t first, int64_t count) {
    problem.x = problem.x.slice(first, count);
    return problem;
}

TEST_P(Isa, QuickEveryTypeAndTileHeight) {
    for (const ffk_type type : weight_types)
        for (const int64_t tokens : {1, 2, 3, 4, 5, 6, 7, 51})
            check({.tokens = tokens, .inputs = 549, .outputs = 19, .type = type});
}

// Transposed panels of every type, whole and cut short in both directions.
TEST_P(Isa, ManyTokensByManyRows) {
    for (const ffk_type type : {F32, F16, BF16, E4M3, I8, Q5_1})
        check({.tokens = 53, .inputs = 1120, .outputs = 150, .type = type});
}

TEST_P(Isa, WidthsAroundAStepAndABlock) {
    for (const ffk_type type : weight_types)
        for (const int64_t inputs :
             {1, 7, 31, 32, 33, 256, 257, 319, 511, 512, 513, 1023, 1025, 1056})
            for (const int64_t tokens : {1, 49})
                check({.tokens = tokens, .inputs = inputs, .gated = false, .type = type});
}

TEST_P(Isa, ScaleBlocksOfAnySize) {
    for (const ffk_type type : byte_types)
        for (const Blocks blocks : {per_row, per_tensor, Blocks{1, 32}, Blocks{3, 96},
                                    Blocks{16, 128, 5, 64}, Blocks{7, 50, 2, 9}})
            for (const int64_t tokens : {1, 7})
                check({.tokens = tokens, .inputs = 1120, .type = type, .blocks = blocks});
}

TEST_P(Isa, QuickInt8TimesInt8) {
    for (const int64_t tokens : {1, 2, 3, 4, 5, 6, 13})
        check({.tokens = tokens,
               .inputs = 201,
               .outputs = 19,
               .type = I8,
               .blocks = per_row,
               .x_type = I8,
               .bias_type = F32,
               .residual_type = BF16});
}

TEST_P(Isa, QuickEveryBlockFormat) {
    for (const ffk_type type : block_types) {
        const int64_t inputs = 512 + block_values(type);
        const Matrix weights = Random(type).bytes(type, 40, inputs);
        EXPECT_TRUE(same_bits(dequantize(weights, F32), dequantized(weights, F32)))
            << name_of(type);
        for (const ffk_type x_type : {BF16, I8})
            for (const int64_t tokens : {1, 9})
                check({.tokens = tokens,
                       .inputs = inputs,
                       .outputs = 19,
                       .type = type,
                       .x_type = x_type,
                       .x_blocks = {1, 32}});
    }
}

TEST_P(Isa, QuickEveryGroupedFormat) {
    for (const ffk_type type : grouped_types) {
        const Blocks blocks{1, type == E2M1 ? 16 : 32};
        const Extras extras{FFK_ZEROS_WORDS, -1};
        Matrix weights = Random(type).scaled(type, 9, 598, 1, blocks, F16, extras);
        weights.bytes = Random(type).bytes(type, 9, 598).bytes;
        EXPECT_TRUE(same_bits(dequantize(weights, F32), dequantized(weights, F32)))
            << name_of(type);
        for (const int64_t tokens : {1, 2, 3, 4, 5, 6, 7, 51})
            check({.tokens = tokens,
                   .inputs = tokens % 3 == 1 ? 544 : 550,
                   .outputs = 11,
                   .type = type,
                   .blocks = blocks,
                   .extras = extras});
    }
}

// The longest rows have more scales than a tile converts at once.
TEST_P(Isa, GroupsOfAnySize) {
    for (const ffk_type type : grouped_types)
        for (const Blocks blocks : {per_row, Blocks{1, 16}, Blocks{1, 32}, Blocks{1, 128},
                                    Blocks{3, 96}, Blocks{16, 128, 5, 48}, Blocks{7, 51, 2, 9}})
            for (const int64_t tokens : {1, 7})
                check({.tokens = tokens,
                       .inputs = tokens == 1 ? 4704 : 1120,
                       .outputs = 19,
                       .gated = false,
                       .type = type,
                       .blocks = blocks,
                       .scale_type = blocks.cols == 32 ? UE8M0 : BF16,
                       .extras = {FFK_ZEROS_GPTQ_V1}});
}

// Scales are transposed where their rows allow it and gathered elsewhere, as zero points always
// are.
TEST_P(Isa, NibblesWithEveryFormOfScalesAndZeroPoints) {
    Random random(1);
    for (const ffk_type type : {U4, E2M1})
        for (const ffk_type scale_type : {F32, F16, BF16, UE8M0, E4M3})
            for (const Blocks blocks : {Blocks{1, 16}, Blocks{1, 32}, Blocks{1, 128},
                                        Blocks{1, 64, 0, 32}, Blocks{2, 1024}})
                for (const int64_t tokens : {1, 2}) {
                    if (type == U4 && scale_type == E4M3)
                        continue;
                    const ffk_zero_form form = random.pick(
                        {FFK_ZEROS_BYTES, FFK_ZEROS_WORDS, FFK_ZEROS_GPTQ_V1, FFK_ZEROS_AWQ});
                    check({.tokens = tokens,
                           .inputs = random.pick({256, 1056, 2208}),
                           .outputs = 43,
                           .gated = false,
                           .type = type,
                           .blocks = blocks,
                           .scale_type = scale_type,
                           .extras = random.one_in(4) ? Extras{} : Extras{form},
                           .x_type = random.pick({F32, I8}),
                           .x_blocks = {1, 32}});
                }
}

TEST_P(Isa, BlockFormatsTimesFloatsAtEveryTileHeight) {
    for (const ffk_type type : {Q4_0, Q4_K, Q6_K, Q2_K})
        for (const int64_t tokens : {2, 3, 4, 5, 6})
            check({.tokens = tokens, .inputs = 768, .outputs = 7, .type = type});
}

// Rows are read 32 bytes at a time, and blocks end anywhere among those.
TEST_P(Isa, BlockFormatsTimesInt8AtEveryEndOfARow) {
    for (const ffk_type type : block_types)
        for (int64_t inputs = block_values(type); inputs <= 768; inputs += block_values(type))
            for (const int64_t tokens : {1, 2})
                check({.tokens = tokens,
                       .inputs = inputs,
                       .outputs = 32,
                       .gated = false,
                       .type = type,
                       .x_type = I8,
                       .x_blocks = {1, 32}});
}

// An operation rounds its input as ffk_quantize() does, wherever the groups end.
TEST_P(Isa, RoundingOnTheWayGivesTheBitsOfRoundingFirst) {
    for (const ffk_type type : {F32, BF16, Q4_0, Q6_K})
        for (const QuantizationCase &rounding : {int8_groups,
                                                 {I8, 0, 96},
                                                 {I8, 0, 800},
                                                 {I8, 0, 50},
                                                 {I8},
                                                 {I8, 0.03F},
                                                 {E4M3, 0, 1}}) {
            const Case c{.inputs = 1280, .type = type, .y_type = F32, .quantize_input = rounding};
            const Problem problem = make_problem(c);
            Problem rounded = problem;
            rounded.x = quantized(problem.x, problem.layer.quantize_input);
            EXPECT_TRUE(same_bits(run(device, problem), run(device, rounded))) << describe(c);
        }
}

TEST_P(Isa, BlockFormatsTimesInt8WithAnyScales) {
    for (const ffk_type type : {Q4_0, Q8_0, Q4_K})
        for (const Blocks blocks :
             {per_row, per_tensor, Blocks{2, 96, 1, 32}, Blocks{1, 64, 0, 16}, Blocks{1, 48}})
            check({.tokens = 34,
                   .inputs = 1280,
                   .outputs = 150,
                   .type = type,
                   .x_type = I8,
                   .x_blocks = blocks});
}

// Multiplies of bytes saturate, and negating -128 overflows.
TEST_P(Isa, BlockSumsAreExactAtTheirExtremes) {
    for (const ffk_type type : block_types)
        for (const uint8_t byte : {0x00, 0x77, 0x7F, 0x80, 0xFF})
            for (const double code : {-128, 127}) {
                Problem problem{.x = Matrix(I8, 2, block_values(type), code), .y_type = F32};
                problem.x.add_scales(F32, per_tensor);
                Matrix &weights = problem.layer.up.matrix = Matrix(type, 1, problem.x.cols);
                weights.bytes.assign(weights.bytes.size(), byte);
                if (type == Q6_K) // Larger scales would take the sum past what f32 holds exactly.
                    std::fill_n(weights.block(0, 0) + 192, 16, 1);
                if (type == IQ4_XS) // The same here: these bytes leave multiples of 1.
                    std::ranges::copy(std::array<uint8_t, 6>{0xAA, 0xAA, 0x11, 0x11, 0x11, 0x11},
                                      weights.block(0, 0) + 2);
                set_block_scale(type, weights.block(0, 0), 1, 0);
                Expected exact = reference(problem, Pipeline::fused);
                exact.bounds.assign(exact.bounds.size(), 0);
                EXPECT_TRUE(within_bounds(run(device, problem), exact))
                    << name_of(type) << ", bytes of " << int{byte} << " times " << code;
            }
}

TEST_P(Isa, Int8SumsAreExactAtTheirExtremes) {
    for (const double value : {-128, 127}) {
        Problem problem{.x = Matrix(I8, 2, FFK_INT8_MAX_COLS, -128), .y_type = F32};
        problem.layer.up.matrix = Matrix(I8, 3, FFK_INT8_MAX_COLS, value);
        problem.x.add_scales(F32, per_tensor);
        problem.layer.up.matrix.add_scales(F32, per_tensor);
        const Matrix sums(F32, 2, 3, -128 * value * FFK_INT8_MAX_COLS);
        EXPECT_TRUE(same_bits(run(device, problem), sums));
    }
}

TEST_P(Isa, ErrorDoesNotGrowWithTheWidth) {
    Problem problem{.x = Matrix(F32, 1, 1 << 20, 1), .y_type = F32};
    problem.layer.up.matrix = Matrix(F32, 1, 1 << 20, 0.1);
    EXPECT_TRUE(all_near(run(device, problem), 0.1 * (1 << 20), 2e-6));
}

// Batches of these sizes stream their weights, decode panels, or transpose them too.
TEST_P(Isa, ATokenHasTheSameBitsInAnyBatch) {
    const auto check_batches = [&](Case c) {
        c.tokens = 60;
        c.inputs = is_block_type(c.type) ? 1280 : 1100;
        c.intermediate = is_block_type(c.type) ? 256 : 70;
        c.y_type = c.norm_type = F32;
        const Problem problem = make_problem(c);
        const Matrix whole = run(device, problem);
        for (const int64_t count : {1, 2, 5, 11, 51})
            EXPECT_TRUE(
                same_bits(run(device, some_tokens(problem, 7, count)), whole.slice(7, count)))
                << describe(c) << ", " << count << " tokens";
    };
    for (const ffk_type type : {F32, F16, BF16, E4M3, I8})
        check_batches({.type = type});
    for (const ffk_type type : block_types) {
        check_batches({.type = type});
        check_batches({.type = type, .quantize_input = int8_groups});
    }
    for (const ffk_type type : grouped_types)
        check_batches(
            {.type = type, .blocks = {1, type == E2M1 ? 16 : 32}, .extras = {FFK_ZEROS_BYTES, 1}});
    check_batches({.type = I8, .blocks = per_row, .quantize_input = {I8}});
}

// ---- Floats that are rounded to int16 ----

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
                same_bits(run(device, some_tokens(problem, token, 1)), whole.slice(token, 1));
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

// ---- Single values ----

// y is the activation of x. The exponential, a sum, a quotient and a product each round once, and
// a subnormal factor is off by up to a step before x multiplies it.
TEST_P(Isa, QuickSiluIsAccurateFromZeroToUnderflow) {
    Problem problem{.x = Matrix(F32, 2401, 1), .y_type = F32};
    problem.layer.up.matrix = Matrix(F32, 1, 1, 1);
    problem.layer.options.activation = FFK_ACTIVATION_SILU;
    Expected expected{.rows = problem.x.rows, .cols = 1};
    for (int64_t row = 0; row < problem.x.rows; row++) {
        problem.x.set(row, 0, static_cast<double>(row - 1200) / 10.01);
        const double x = problem.x.at(row, 0);
        const double y = x / (1 + std::exp(-x));
        expected.values.push_back(y);
        expected.bounds.push_back(4 * unit_roundoff(F32) * std::fabs(y) +
                                  (std::fabs(x) + 1) * smallest_step(F32));
    }
    EXPECT_TRUE(within_bounds(run(device, problem), expected));
}

TEST_P(Isa, OnlyBf16InstructionsOnLongRowsRoundAnInput) {
    for (const int64_t inputs : {255, 256}) {
        const Problem problem = make_problem({.inputs = inputs, .x_type = F32, .y_type = F32});
        Problem rounded = problem;
        rounded.x = dequantized(problem.x, BF16);
        EXPECT_EQ(bool(same_bits(run(device, problem), run(device, rounded))),
                  GetParam().isa == FFK_ISA_AVX512_BF16 && inputs == 256);
    }
}

// The worst case for bf16 instructions, since x, the intermediate and y are all rounded.
TEST_P(Isa, Bf16LayerKeepsItsStatedError) {
    const Problem problem = make_problem(
        {.tokens = 24, .inputs = 768, .intermediate = 768, .outputs = 768, .norm_type = BF16});
    EXPECT_TRUE(rows_within(run(device, problem), reference(problem, Pipeline::fused), 4e-3));
}

TEST_P(Isa, HugeScalesOfSmallCodesStayFinite) {
    for (const int64_t tokens : {1, 7}) {
        Problem problem{.x = Matrix(F32, tokens, 64, 1), .y_type = F32};
        problem.layer.up.matrix = Matrix(E4M3, 4, 64, 0x1p-9);
        problem.layer.up.matrix.add_scales(UE8M0, per_row, 0x1p127);
        EXPECT_TRUE(same_bits(run(device, problem), Matrix(F32, tokens, 4, 0x1p124)));
    }
}

TEST_P(Isa, DecodesAndEncodesEveryCode) {
    for (const ffk_type type : {F16, BF16, E4M3, I8}) {
        for (const double value : {1.0, -0.3, 0x1p-130, 0x1p125}) {
            Matrix codes = every_code(type);
            if (is_byte_type(type))
                codes.add_scales(F32, per_tensor, value);
            else if (value != 1)
                continue;
            for (const ffk_type y_type : float_types)
                EXPECT_TRUE(same_bits(dequantize(codes, y_type), dequantized(codes, y_type)))
                    << name_of(type) << " * " << value << " to " << name_of(y_type);
        }
    }
}

TEST_P(Isa, QuantizesEveryValueOfSixteenBits) {
    for (const ffk_type x_type : {F16, BF16}) {
        const Matrix values = every_code(x_type);
        const PlacedMatrix x(device, values);
        for (const Quantization &q : {Quantization{I8, 1}, Quantization{E4M3, 1},
                                      Quantization{I8, 0, 100}, Quantization{E4M3, 0, 700}}) {
            const Matrix want = quantized(values, q);
            PlacedMatrix y(device, want);
            y.fill_with_poison();
            const ffk_quantization desc{FFK_SIZED(ffk_quantization), .type = q.type,
                                        .static_scale = q.static_scale, .group_size = q.group_size};
            require(ffk_quantize(device.stream(), &desc, &x.view, &y.view));
            EXPECT_TRUE(same_bits(y.read(), want))
                << name_of(x_type) << " to " << name_of(q.type) << ", group " << q.group_size;
        }
    }
}

} // namespace
} // namespace ffk_test
