// Dense layers on packed weights: every variant of both kernels, in every format and ragged.
#include "tests/support/block_format.h"
#include "tests/support/fixture.h"
#include "tests/support/packed_weights.h"

#include <cmath>
#include <optional>

namespace ffk_test {
namespace {

class PackedTest : public DeviceTest {
  protected:
    // The test packs the weights, so that any shape is packed.
    void walk_packed(const Case &recipe, const Problem &problem, const Judge &judge) {
        if (has_failed_enough())
            return;
        try {
            PlacedLayer placed(device, problem.layer, recipe.placement);
            PackedWeights memory(device);
            for (ffk_weights *weights : {&placed.gate, &placed.up, &placed.down})
                memory.pack(*weights);
            ffk_op *made = nullptr;
            require(placed.create(device.stream(), &made));
            const OwnedOp op(device, made);
            Call call(device, problem, recipe.call);
            walk_plans(op, call, judge);
        } catch (const std::runtime_error &error) {
            ADD_FAILURE() << describe(recipe) << "\n" << error.what();
        }
    }

    void check_packed(const Case &recipe, const Problem &problem) {
        std::optional<Expected> by_pipeline[5];
        walk_packed(recipe, problem, [&](const Matrix &y, const ffk_plan_info &plan) {
            std::optional<Expected> &expected = by_pipeline[int(pipeline_of(plan))];
            if (!expected)
                expected = reference(problem, pipeline_of(plan));
            return within_bounds(y, *expected);
        });
    }
    void check_packed(const Case &recipe) {
        check_packed(recipe, make_problem(with_packable_scales(recipe)));
    }

    void check_each_token_tile(size_t quarter);

    void expect_tiled(const std::string &first, const std::string &second = "") const {
        if (has_feature("wgmma"))
            expect_seen(first, second);
    }
};

FFK_SUITE_ON(Packed, PackedTest, FFK_DEVICE_CUDA);

constexpr Placement constant{.storage = FFK_STORAGE_BORROW_CONSTANT},
    borrowed{.storage = FFK_STORAGE_BORROW};
constexpr int token_tiles[] = {16, 32, 48, 64, 96, 128, 144, 192, 256};

// A width that the type allows and that, where it can, ends inside a step.
int64_t ragged(ffk_type type, int64_t about) {
    const int64_t unit = std::max<int64_t>(block_values(type), 8);
    return (about / unit | 1) * unit;
}

void PackedTest::check_each_token_tile(size_t quarter) {
    plans = Plans::few;
    for (const ffk_type type : quarter_of_quantised_types(quarter)) {
        plans_run.clear();
        for (const int64_t tokens : {3, 13, 30, 47, 61, 90, 127, 140, 190, 250}) {
            Case recipe{.tokens = tokens,
                        .inputs = ragged(type, 700),
                        .outputs = tokens % 2 ? 48 : 75,
                        .gated = tokens % 3 != 0,
                        .type = type,
                        .placement = borrowed};
            recipe.make_exact();
            check_packed(recipe);
        }
        expect_seen(text("packed streaming %s", name_of(type)));
        expect_seen(text(has_feature("wgmma") ? "packed tiled %s" : "pipelined %s", name_of(type)));
    }
}

TEST_P(Packed, QuickEachFormatAndTokenTile0) {
    check_each_token_tile(0);
}
TEST_P(Packed, QuickEachFormatAndTokenTile1) {
    check_each_token_tile(1);
}
TEST_P(Packed, QuickEachFormatAndTokenTile2) {
    check_each_token_tile(2);
}
TEST_P(Packed, QuickEachFormatAndTokenTile3) {
    check_each_token_tile(3);
}

TEST_P(Packed, EveryStreamingVariantInEachFormat) {
    for (const ffk_type type : quantised_types()) {
        plans_run.clear();
        for (const int64_t tokens : {7, 29})
            for (const bool gated : {false, true})
                check_packed({.tokens = tokens,
                              .inputs = ragged(type, 4400),
                              .outputs = 45,
                              .gated = gated,
                              .type = type,
                              .placement = constant});
        for (const int token_tile : {8, 16})
            for (const int rows : {16, 32})
                expect_seen("packed streaming", text("(tokens %d, rows %d,", token_tile, rows));
        expect_seen("ahead 2");
    }
}

TEST_P(Packed, EveryTiledVariantInEachFormat) {
    for (const ffk_type type : quantised_types()) {
        plans_run.clear();
        for (const int tile : token_tiles) {
            Case recipe{.tokens = tile - 3,
                        .inputs = ragged(type, 1100),
                        .outputs = tile % 32 ? 144 : 139,
                        .gated = tile % 3 != 0,
                        .type = type,
                        .placement = constant};
            check_packed(recipe);
            // Split-K's plans crowd the widest tiles out of the list, and invariance has none.
            recipe.options.batch_invariant = true;
            if (tile > 144)
                check_packed(recipe);
        }
        for (const int tile : token_tiles)
            expect_tiled("packed tiled", text("(tokens %d,", tile));
    }
}

TEST_P(Packed, QuickMxfp8AtEachTokenTile) {
    plans = Plans::few;
    for (const int64_t tokens : {3, 13, 30, 47, 61, 90, 127, 140, 190, 250})
        check_packed({.tokens = tokens,
                      .inputs = 672,
                      .outputs = 75,
                      .gated = tokens % 3 != 0,
                      .type = E4M3,
                      .blocks = {1, 32},
                      .scale_type = UE8M0,
                      .placement = borrowed});
    expect_seen("packed streaming e4m3");
    expect_tiled("packed tiled e4m3");
}

TEST_P(Packed, QuickEverySplitAndRowTile) {
    for (const int64_t inputs : {768, 1280, 2304})
        check_packed(
            {.tokens = 20, .inputs = inputs, .outputs = 96, .type = Q4_K, .placement = constant});
    check_packed({.tokens = 20,
                  .inputs = 256,
                  .outputs = 300,
                  .gated = false,
                  .type = Q8_0,
                  .placement = constant});
    for (const int split : {1, 2, 3, 4, 5, 6, 7, 8})
        expect_tiled("packed tiled", text("split %d,", split));
    for (const int rows : {64, 128, 192, 256})
        expect_tiled("packed tiled", text("rows %d,", rows));
}

// Each block has several tiles, and the rings go round many times between them.
TEST_P(Packed, PersistentBlocks) {
    for (const ffk_type type : {Q4_0, Q6_K, E4M3}) {
        check_packed(
            {.tokens = 1100, .inputs = 768, .outputs = 2224, .type = type, .placement = constant});
        check_packed({.tokens = 21,
                      .inputs = 256,
                      .outputs = 70000,
                      .gated = false,
                      .type = type,
                      .y_type = F32,
                      .residual_type = BF16,
                      .placement = borrowed});
    }
}

TEST_P(Packed, EveryEpilogue) {
    uint64_t seed = 0;
    for (int activation = FFK_ACTIVATION_IDENTITY; ffk_activation_name(ffk_activation(activation));
         activation++)
        for (const int64_t tokens : {5, 16, 70, 200})
            for (const bool gated : {false, true}) {
                if (is_clamped(ffk_activation(activation)) && !gated)
                    continue;
                seed++;
                const ffk_type y_type = float_types[seed % 3];
                check_packed(
                    {.seed = seed,
                     .tokens = tokens,
                     .inputs = 544,
                     .outputs = 43,
                     .gated = gated,
                     .type = seed % 5 < 2 ? I8 : Q5_1,
                     .blocks = per_row,
                     .y_type = y_type,
                     .bias_type = seed % 7 ? float_types[seed / 3 % 3] : NONE,
                     .residual_type = seed % 5 ? y_type : float_types[seed / 5 % 3],
                     .options = {.activation = ffk_activation(activation), .limit = 1.5},
                     .placement = constant,
                     .call = {.y = seed % 4 == 1 ? awkward : Layout{},
                              .in_place = seed % 5 == 1 ? InPlace::residual : InPlace::no}});
            }
}

TEST_P(Packed, QuickAnyFloatInputAndNormInTwoLaunches) {
    plans = Plans::few;
    for (const ffk_type x_type : float_types)
        for (const ffk_type norm_type : {NONE, F32, F16, BF16})
            for (const int64_t tokens : {1, 2}) {
                Case recipe{.tokens = tokens,
                            .inputs = 800,
                            .intermediate = 96,
                            .outputs = 33,
                            .type = Q4_0,
                            .x_type = x_type,
                            .y_type = x_type,
                            .norm_type = norm_type,
                            .residual_type = x_type,
                            .options = {.norm_offset = float(tokens - 1)},
                            .placement = constant};
                recipe.make_exact();
                const Problem problem = make_problem(recipe);
                const Expected expected = reference(problem, Pipeline::packed);
                int plan_index = 0;
                walk_packed(recipe, problem, [&](const Matrix &y, const ffk_plan_info &plan) {
                    if (plan_index++ == 0 && plan.steps != 2)
                        return testing::AssertionFailure()
                               << "the first plan has " << plan.steps << " steps";
                    return within_bounds(y, expected);
                });
            }
}

TEST_P(Packed, TheConvertingLoaderAtEverySize) {
    for (const int64_t tokens : {3, 5, 8}) {
        plans_run.clear();
        check_packed({.tokens = tokens,
                      .inputs = 2080,
                      .outputs = 40,
                      .type = E4M3,
                      .x_type = F32,
                      .norm_type = F32,
                      .placement = constant});
        expect_seen("converting");
        plans_run.clear();
        check_packed({.tokens = tokens,
                      .inputs = 544,
                      .intermediate = 96,
                      .outputs = 40,
                      .type = Q5_0,
                      .quantize_input = int8_groups,
                      .quantize_intermediate = int8_groups,
                      .placement = constant});
        expect_seen("converting");
    }
    check_packed(
        {.inputs = 512, .type = Q4_K, .x_type = F32, .norm_type = BF16, .call = {.x = awkward}});
    check_packed({.inputs = 512, .type = Q4_K, .x_type = I8});
    check_packed({.inputs = 512,
                  .intermediate = 256,
                  .type = I8,
                  .blocks = per_row,
                  .quantize_input = {.type = I8},
                  .quantize_intermediate = int8_groups});
}

TEST_P(Packed, PlanesOfScales) {
    plans = Plans::few;
    for (const Blocks blocks :
         {Blocks{}, per_row, per_tensor, Blocks{1, 128}, Blocks{64, 256, 40, 128},
          Blocks{FFK_WHOLE, 128}, Blocks{3, 128}, Blocks{128, 32}})
        for (const ffk_type scale_type : scale_types)
            for (const int64_t tokens : {4, 40})
                check_packed({.tokens = tokens,
                              .inputs = 904,
                              .outputs = 150,
                              .gated = scale_type != F16,
                              .type = scale_type == BF16 ? I8 : E4M3,
                              .blocks = blocks,
                              .scale_type = scale_type,
                              .placement = {.storage = FFK_STORAGE_BORROW,
                                            .scale_layout = {.transposed = tokens == 4}}});
    expect_reached(streaming | tiled | generic);
}

TEST_P(Packed, GateAndUpInDifferentLayoutsAndColumnsThatNoFastKernelTakes) {
    check_packed(
        {.tokens = 20, .inputs = 131, .intermediate = 45, .type = E4M3, .placement = borrowed});
    const Case recipe{.tokens = 20, .inputs = 256, .type = Q4_0, .placement = borrowed};
    const Problem problem = make_problem(recipe);
    PlacedLayer placed(device, problem.layer, recipe.placement);
    PackedWeights memory(device);
    memory.pack(placed.gate);
    ffk_op *made = nullptr;
    require(placed.create(device.stream(), &made));
    const OwnedOp op(device, made);
    EXPECT_TRUE(within_bounds(Call(device, problem).run(op), reference(problem, Pipeline::packed)));
}

// Each row has one kind of scale, so that a large one cannot hide the errors of a small one.
TEST_P(Packed, ScalesAtTheEndsOfTheirRange) {
    for (const ffk_type type : quantised_types())
        for (const int64_t tokens : {2, 20}) {
            const Case recipe{.tokens = tokens,
                              .inputs = 1024,
                              .outputs = 6,
                              .gated = false,
                              .type = type,
                              .blocks = {1, 128},
                              .scale_type = type == E2M1            ? E4M3
                                            : is_grouped_type(type) ? F16
                                                                    : F32,
                              .y_type = F32};
            const bool is_f16 = (is_block_type(type) && type != MXFP4) || recipe.scale_type == F16;
            const double largest = type == E2M1 ? 448 : is_f16 ? 65504 : 0x1p100;
            const double least = type == E2M1 ? 0x1p-9 : is_f16 ? 0x1p-24 : 0x1p-100;
            const double scales[] = {-0.01,   type == MXFP4 ? 1.0 : 0.0, least, -341 * least, 1,
                                     -largest};
            Problem problem = make_problem(recipe);
            Matrix &weights = problem.layer.up.matrix;
            for (int64_t row = 0; row < weights.rows; row++) {
                if (weights.scales)
                    weights.scales->fill_row(row, scales[row]);
                for (int64_t col = 0; col < weights.cols && !weights.scales;
                     col += block_values(type))
                    set_block_scale(type, weights.block(row, col), scales[row],
                                    row == 5 ? 1.0 / 16 : 1);
            }
            check_packed(recipe, problem);
        }
}

// Small whole numbers leave nothing to round, so one term lost or taken twice changes the bits.
TEST_P(Packed, EveryTermIsSummedOnce) {
    for (const ffk_type type : {Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, MXFP4}) {
        const Case recipe{.tokens = 19,
                          .inputs = 8480,
                          .outputs = 17,
                          .gated = false,
                          .type = type,
                          .y_type = F32};
        Problem problem = make_problem(recipe);
        for (int64_t col = 0; col < recipe.inputs; col++) {
            for (int64_t token = 0; token < recipe.tokens; token++)
                problem.x.set(token, col, double((col * (token + 2) + col / 7) % 5 - 2));
            for (int64_t row = 0; row < recipe.outputs && col % 32 == 0; row++)
                set_block_scale(type, problem.layer.up.matrix.block(row, col), 2);
        }
        Expected exact = reference(problem, Pipeline::fused);
        exact.bounds.assign(exact.bounds.size(), 0);
        walk_packed(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            return within_bounds(y, exact);
        });
    }
}

TEST_P(Packed, ANaNWeightReachesItsOutputAlone) {
    for (const int64_t tokens : {2, 20}) {
        const Case recipe{
            .tokens = tokens, .inputs = 256, .outputs = 32, .gated = false, .type = E4M3};
        Problem problem = make_problem(recipe);
        problem.layer.up.matrix.set_bits(5, 77, 0x7f);
        walk_packed(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            for (int64_t i = 0; i < y.rows * y.cols; i++)
                if (std::isnan(y.at(i / y.cols, i % y.cols)) != (i % y.cols == 5))
                    return testing::AssertionFailure() << "at " << i / y.cols << ", " << i % y.cols;
            return testing::AssertionSuccess();
        });
    }
}

TEST_P(Packed, BatchInvarianceAcrossEveryTile) {
    for (const ffk_type type : {Q4_K, E4M3})
        for (const int64_t inputs : {768, 4352}) { // Without and with split-K.
            Case recipe{.tokens = 300,
                        .inputs = inputs,
                        .intermediate = 256,
                        .outputs = 48,
                        .type = type,
                        .norm_type = F32,
                        .options = {.batch_invariant = true}};
            const Problem problem = make_problem(recipe);
            Matrix whole;
            walk_packed(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
                whole = whole ? whole : y;
                return same_bits(y, whole);
            });
            ASSERT_TRUE(within_bounds(whole, reference(problem, Pipeline::packed)));
            for (const int64_t count : {1, 9, 40, 100, 150}) {
                const Matrix want = whole.slice(7, count);
                recipe.tokens = count;
                walk_packed(
                    recipe, tokens_of(problem, 7, count),
                    [&](const Matrix &y, const ffk_plan_info &) { return same_bits(y, want); });
            }
        }
}

TEST_P(Packed, TheStatedBoundOnRowsHolds) {
    plans = Plans::few;
    for (const ffk_type type : quantised_types()) {
        const Case recipe = with_packable_scales(
            {.tokens = 26, .inputs = 768, .intermediate = 768, .outputs = 768, .type = type});
        const Problem problem = make_problem(recipe);
        const Expected expected = reference(problem, Pipeline::fused);
        walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            return rows_within(y, expected, 1e-2);
        });
    }
}

TEST_P(Packed, QuickBorrowedRowsArePackedIntoScratch) {
    plans = Plans::few;
    for (const ffk_type type : {Q4_0, Q6_K, E4M3}) {
        plans_run.clear();
        Case recipe{.tokens = 70,
                    .inputs = ragged(type, 600),
                    .intermediate = 256,
                    .outputs = 43,
                    .type = type,
                    .bias_type = F32,
                    .residual_type = BF16,
                    .placement = {.storage = FFK_STORAGE_BORROW,
                                  .pairing = Pairing::interleaved,
                                  .layout = awkward}};
        recipe.make_exact();
        check(recipe);
        expect_tiled("staged");
    }
}

TEST_P(Packed, LargeBorrowedRowsTakeSeveralChunks) {
    plans = Plans::few;
    check({.tokens = 17,
           .inputs = 1024,
           .outputs = 70001,
           .type = I8,
           .blocks = per_row,
           .bias_type = F32,
           .residual_type = BF16,
           .placement = borrowed});
    expect_tiled("staged");
}

TEST_P(Packed, OnACardWithLessSharedMemory) {
    for (const int32_t limit : {24 << 10, 48 << 10, 101376}) {
        device = open({.shared_memory_limit = limit});
        plans = Plans::few;
        for (const int64_t tokens : {13, 300})
            check({.tokens = tokens, .inputs = 2304, .outputs = 64, .type = Q8_0});
    }
}

} // namespace
} // namespace ffk_test
