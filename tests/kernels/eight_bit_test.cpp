// e4m3 and int8 times their like, on the tiled kernel.
#include "tests/moe/fixture.h"

#include <cmath>

namespace ffk_test {
namespace {

class EightBitTest : public MoeTest {
  protected:
    using DeviceTest::check;
    using DeviceTest::walk;
    using MoeTest::check;

    void SetUp() override {
        skip_without_device();
        if (IsSkipped() || HasFatalFailure())
            return;
        device = open({.no_cublaslt = true});
        if (!has_feature("wgmma"))
            GTEST_SKIP() << "The code for this card has no tiled kernel.";
    }

    void expect_tiled(const Case &recipe, const std::string &more = "") const {
        expect_seen(text("prepare + tiled %s", name_of(recipe.type)), more);
    }
};

FFK_SUITE_ON(EightBit, EightBitTest, FFK_DEVICE_CUDA);

Case rounded(ffk_type type, Blocks blocks, QuantizationCase rounding, ffk_type scale_type = F32) {
    rounding.type = type;
    return {.type = type, .blocks = blocks, .scale_type = scale_type, .quantize_input = rounding};
}

// The static scales are small enough that some values are clamped.
std::vector<Case> kinds_of_scales() {
    return {rounded(E4M3, {}, {.group_size = 128}),
            rounded(I8, per_row, {}),
            rounded(E4M3, per_row, {}, BF16),
            rounded(E4M3, per_tensor, {.static_scale = 0.004F}),
            rounded(I8, {4, FFK_WHOLE, 3}, {.static_scale = 0.02F}, F16),
            rounded(E4M3, {256, 128, 128}, {}, UE8M0),
            rounded(E4M3, per_row, {.group_size = 128})};
}

Case shaped(Case recipe, int64_t tokens, int64_t inputs, int64_t intermediate, int64_t outputs) {
    recipe.tokens = tokens;
    recipe.inputs = inputs;
    recipe.intermediate = intermediate;
    recipe.outputs = outputs;
    if (intermediate > 0)
        recipe.quantize_intermediate = recipe.quantize_input;
    return recipe;
}

TEST_P(EightBit, QuickEachKindOfScales) {
    plans = Plans::few;
    for (const Case &kind : kinds_of_scales())
        for (const int64_t tokens : {37, 150}) {
            Case recipe = shaped(kind, tokens, 400, 272, 72);
            recipe.make_exact();
            plans_run.clear();
            check(recipe);
            expect_tiled(recipe);
        }
}

// The largest shapes give each block several tiles, and take the ring round many times.
TEST_P(EightBit, EachTileAndSplit) {
    constexpr int64_t shapes[][3] = {
        {33, 5104, 136}, {131, 2064, 264}, {100, 144, 6200}, {600, 272, 2216}};
    const std::vector<Case> kinds = kinds_of_scales();
    for (const Case &kind : {kinds[0], kinds[1], kinds[2]}) {
        plans_run.clear();
        for (const auto &[tokens, inputs, outputs] : shapes) {
            Case recipe = shaped(kind, tokens, inputs, 0, outputs);
            check(recipe);
            recipe.gated = false;
            recipe.residual_type = BF16;
            recipe.call.in_place = InPlace::residual;
            check(recipe);
            recipe.call = {};
            recipe.y_type = F32;
            recipe.bias_type = tokens == 131 ? F32 : NONE;
            recipe.residual_type = NONE;
            check(recipe);
        }
        for (const int token_tile : {64, 128})
            for (const int row_tile : {32, 64, 128, 256})
                expect_tiled(kind, text("(tokens %d, rows %d,", token_tile, row_tile));
        for (const int split : {1, 2, 4, 6, 8})
            expect_tiled(kind, text("split %d,", split));
        expect_tiled(kind, "multicast");
    }
}

TEST_P(EightBit, QuickTheIntermediateIsWrittenAsCodes) {
    const std::vector<Case> kinds = kinds_of_scales();
    for (const Case &kind : {kinds[0], kinds[3], kinds[4]})
        for (const bool gated : {true, false}) {
            Case recipe = shaped(kind, gated ? 131 : 40, 512, 272, 48);
            recipe.gated = gated;
            recipe.options.activation = gated ? FFK_ACTIVATION_SILU : FFK_ACTIVATION_GELU_TANH;
            plans_run.clear();
            check(recipe);
            recipe.options.batch_invariant = true; // Without split-K, the wide tiles come up.
            check(recipe);
            expect_tiled(recipe, ") + tiled");
        }
}

// Some of these plans round the intermediate in the kernel, and others in a step of its own.
TEST_P(EightBit, WhoRoundsTheIntermediateChangesNoBits) {
    const std::vector<Case> kinds = kinds_of_scales();
    for (const Case &kind : {kinds[0], kinds[4]}) {
        Case recipe = shaped(kind, 200, 256, 400, 64);
        recipe.options.batch_invariant = true;
        Problem problem = make_problem(recipe);
        problem.x.set(5, 9, NAN);
        problem.x.fill_row(6, 0);
        Matrix first;
        plans_run.clear();
        walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            first = first ? first : y;
            return same_bits(y, first);
        });
        expect_tiled(recipe, ") + tiled");
        expect_tiled(recipe, ") + prepare + tiled");
    }
}

TEST_P(EightBit, XThatTheCallerRounded) {
    plans = Plans::few;
    for (const Blocks x_blocks : {per_row, per_tensor, Blocks{1, 128}}) {
        plans_run.clear();
        check({.tokens = 70,
               .inputs = 400,
               .outputs = 136,
               .type = E4M3,
               .x_type = E4M3,
               .x_blocks = x_blocks,
               .placement = {.storage = FFK_STORAGE_BORROW, .scale_layout = {.transposed = true}}});
        expect_seen("tiled e4m3");
        EXPECT_FALSE(contains(*plans_run.rbegin(), "prepare"));
    }
}

// wgmma truncates its e4m3 sums, and with one sign those errors all add up.
TEST_P(EightBit, LongSumsOfOneSignStayAccurate) {
    for (const auto &[blocks, invariant] :
         {std::pair{Blocks{}, false}, {Blocks{}, true}, {per_row, true}}) {
        const Case recipe{.tokens = 40,
                          .inputs = 18432,
                          .outputs = 64,
                          .gated = false,
                          .type = E4M3,
                          .blocks = blocks,
                          .x_type = E4M3,
                          .y_type = F32,
                          .x_blocks = {1, blocks.cols},
                          .options = {.batch_invariant = invariant},
                          .placement = {.storage = FFK_STORAGE_BORROW}};
        Problem problem = make_problem(recipe);
        for (Matrix *codes : {&problem.x, &problem.layer.up.matrix})
            for (uint8_t &code : codes->bytes)
                code &= 0x7f;
        const Expected exact = reference(problem, Pipeline::fused);
        plans_run.clear();
        walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            for (int64_t i = 0; i < y.rows * y.cols; i++) {
                const double error = y.at(i / y.cols, i % y.cols) / exact.values[i] - 1;
                if (!(std::fabs(error) <= 2e-3))
                    return testing::AssertionFailure() << "a relative error of " << error;
            }
            return testing::AssertionSuccess();
        });
        expect_seen("tiled e4m3", invariant ? "split 1," : "split 4,");
    }
}

TEST_P(EightBit, QuickExperts) {
    plans = Plans::few;
    for (const Case &kind : kinds_of_scales()) {
        plans_run.clear();
        check(shaped(kind, 90, 272, 144, 72), {.all_experts = 7});
        expect_tiled(kind);
    }
}

// One expert has no token, one a single one, and others just under and over whole tiles.
TEST_P(EightBit, ExpertsInEachTileAndFormOfCall) {
    const std::vector<Case> kinds = kinds_of_scales();
    for (const Case &kind : {kinds[0], kinds[1], kinds[4]}) {
        plans_run.clear();
        check(shaped(kind, 327, 400, 272, 136), {.loads = {0, 1, 129, 261, 257}});
        check(shaped(kind, 1800, 144, 256, 520), {.experts = 40});
        for (const int token_tile : {64, 128})
            expect_tiled(kind, text("(tokens %d, rows 256,", token_tile));
        for (const Form form : forms) {
            Case recipe = shaped(kind, 40, 272, 144, 48);
            recipe.bias_type = F32;
            check(recipe, {.form = form, .all_experts = 7});
        }
    }
}

} // namespace
} // namespace ffk_test
