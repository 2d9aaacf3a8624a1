// Products of every type and shape, in every build of the kernels.
#include "tests/cpu_fallback/isa.h"
#include "tests/support/block_format.h"
#include "tests/support/exact_reference.h"
#include "tests/support/random.h"

namespace ffk_test {
namespace {

INSTANTIATE_TEST_SUITE_P(, Isa, testing::ValuesIn(builds),
                         [](const auto &info) { return info.param.name; });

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
            EXPECT_TRUE(same_bits(run(device, tokens_of(problem, 7, count)), whole.slice(7, count)))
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

} // namespace
} // namespace ffk_test
