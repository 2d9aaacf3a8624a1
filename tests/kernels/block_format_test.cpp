// Layers whose weights are in ggml's block formats.
#include "tests/support/block_format.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(BlockFormats);

// A whole number of blocks, which for blocks of 32 is odd.
int64_t ragged(ffk_type type, int64_t about) {
    const int64_t block = block_values(type);
    return (about / block | 1) * block;
}

Case with_int8_groups(Case recipe) {
    recipe.quantize_input = int8_groups;
    recipe.quantize_intermediate = recipe.intermediate ? int8_groups : QuantizationCase{};
    return recipe;
}

TEST_P(BlockFormats, QuickEachFormat) {
    plans = Plans::few;
    for (const ffk_type type : block_types) {
        SCOPED_TRACE(name_of(type));
        check({.tokens = 19, .inputs = 256, .intermediate = 256, .outputs = 9, .type = type});
        expect_reached(all_kernels);
        Case borrowed{.inputs = ragged(type, 600),
                      .outputs = 21,
                      .type = type,
                      .placement = {.storage = FFK_STORAGE_BORROW}};
        borrowed.make_exact();
        check(borrowed);
        borrowed.gated = false;
        borrowed.placement.layout.offset = 1;
        check(with_int8_groups(borrowed));
        check(with_int8_groups({.tokens = 9, .inputs = 512, .outputs = 21, .type = type}));
    }
}

// llama.cpp gives down more bits, and falls back to blocks of 32 for other widths.
TEST_P(BlockFormats, TheMixturesOfRealFiles) {
    const ffk_type mixtures[][2] = {{Q4_K, Q6_K}, {Q5_K, Q6_K}, {Q5_0, Q4_K}, {Q5_1, Q8_0},
                                    {Q4_0, Q4_1}, {F16, Q6_K},  {Q2_K, Q3_K}, {IQ4_NL, IQ4_XS}};
    for (const auto &[type, down_type] : mixtures) {
        const Case recipe{.tokens = type == Q4_K ? 18 : 2,
                          .inputs = type == F16 ? 200 : ragged(type, 300),
                          .intermediate = 512,
                          .type = type,
                          .down_type = down_type,
                          .norm_type = F32};
        check(recipe);
        check(with_int8_groups(recipe));
    }
    check({.inputs = 256, .intermediate = 96, .type = Q4_K, .gate_type = Q8_0, .down_type = BF16});
}

TEST_P(BlockFormats, ACopyTypeLeavesThemAsTheyAre) {
    const Case recipe{.intermediate = 64,
                      .type = Q4_0,
                      .down_type = F32,
                      .options = {.copy_type = F16},
                      .placement = {.layout = {.offset = 1, .memory = FFK_MEMORY_HOST}}};
    check(recipe);
    ffk_op_info info{FFK_SIZED(ffk_op_info)};
    require(ffk_op_get_info(Operation(device, make_problem(recipe).layer).get(), &info));
    EXPECT_EQ(info.up_type, Q4_0);
    EXPECT_EQ(info.down_type, F16);
    EXPECT_EQ(info.weight_bytes, 2 * 64 * 4 * 18 + 40 * 64 * 2);
}

TEST_P(BlockFormats, InputsThatWereRoundedBeforehand) {
    for (const ffk_type type : {Q4_0, Q8_0, Q4_K, Q6_K})
        for (const Blocks blocks : {Blocks{1, 32}, per_row, Blocks{1, 48}})
            check({.inputs = 768, .type = type, .x_type = I8, .x_blocks = blocks});
}

// Each row has one kind of scale, so that a large one cannot hide the errors of a small one. The
// last rows take the kinds in turn.
TEST_P(BlockFormats, NegativeZeroSubnormalAndHugeScales) {
    for (const ffk_type type : block_types) {
        const double largest = type == MXFP4 ? 0x1p60 : 65504;
        const double least = type == MXFP4 ? 0x1p-60 : 0x1p-24;
        const double scales[] = {-0.01,   type == MXFP4 ? 1.0 : 0.0, least, -341 * least, 1,
                                 -largest};
        const Case recipe{
            .inputs = 1024, .outputs = 9, .gated = false, .type = type, .y_type = F32};
        for (const Case &variant : {recipe, with_int8_groups(recipe)}) {
            Problem problem = make_problem(variant);
            Matrix &weights = problem.layer.up.matrix;
            for (int64_t row = 0; row < weights.rows; row++)
                for (int64_t col = 0; col < weights.cols; col += block_values(type)) {
                    const double scale = scales[row < 6 ? row : (row + col / 256) % 6];
                    set_block_scale(type, weights.block(row, col), scale,
                                    scale == -largest ? 1.0 / 16 : 1);
                }
            check(variant, problem);
        }
    }
}

TEST_P(BlockFormats, ActivationsBeyondTheRangeOfF16) {
    plans = Plans::few;
    for (const ffk_type type : {Q4_0, Q8_0, Q4_K, MXFP4})
        for (const double deviation : {1e6, 1e-9})
            check({.inputs = 256, .intermediate = 256, .type = type, .x_deviation = deviation});
}

// Small whole numbers leave nothing to round, so one term lost or taken twice changes the bits.
TEST_P(BlockFormats, EveryTermIsSummedOnce) {
    for (const ffk_type type : block_types) {
        if (block_values(type) != 32)
            continue;
        const Case recipe{.tokens = 2,
                          .inputs = 8448,
                          .outputs = 17,
                          .gated = false,
                          .type = type,
                          .y_type = F32};
        Problem problem = make_problem(recipe);
        Random random(type);
        for (int64_t col = 0; col < recipe.inputs; col++) {
            for (int64_t token = 0; token < recipe.tokens; token++)
                problem.x.set(token, col, double(random.between(-2, 2)));
            for (int64_t row = 0; row < recipe.outputs && col % 32 == 0; row++)
                set_block_scale(type, problem.layer.up.matrix.block(row, col), 2);
        }
        Expected exact = reference(problem, Pipeline::fused);
        exact.bounds.assign(exact.bounds.size(), 0);
        walk(recipe, problem,
             [&](const Matrix &y, const ffk_plan_info &) { return within_bounds(y, exact); });
    }
}

} // namespace
} // namespace ffk_test
