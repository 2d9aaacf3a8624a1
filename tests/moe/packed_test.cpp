// Experts on packed weights, and on borrowed ones that are packed into scratch.
#include "tests/moe/fixture.h"
#include "tests/support/packed_weights.h"

namespace ffk_test {
namespace {

class PackedMoeTest : public MoeTest {
  protected:
    void check_stacked_or_apart(size_t quarter);

    void check_packed(Case recipe, const Mix &mix, bool apart) {
        if (has_failed_enough())
            return;
        recipe.placement.storage = apart ? FFK_STORAGE_BORROW : FFK_STORAGE_BORROW_CONSTANT;
        try {
            const MoeProblem problem = make_problem(with_packable_scales(recipe), mix);
            PlacedMixture placed(device, problem.mixture, placement_of(recipe, mix));
            PackedWeights memory(device);
            for (ffk_weights *weights :
                 {&placed.common.gate, &placed.common.up, &placed.common.down})
                memory.pack(*weights, mix.experts, apart);
            ffk_op *made = nullptr;
            require(placed.create(device.stream(), &made));
            const OwnedOp op(device, made);
            MoeCall call(device, problem, recipe.call, mix.assignment);
            const Expected expected = reference(problem, Pipeline::packed);
            walk_plans(op, call, [&](const Matrix &y, const ffk_plan_info &) {
                return within_bounds(y, expected);
            });
        } catch (const std::runtime_error &error) {
            ADD_FAILURE() << describe(recipe, mix) << "\n" << error.what();
        }
    }
};

FFK_SUITE_ON(PackedMoe, PackedMoeTest, FFK_DEVICE_CUDA);

constexpr Case expert{.inputs = 288, .intermediate = 160, .outputs = 48};

void PackedMoeTest::check_stacked_or_apart(size_t quarter) {
    plans = Plans::few;
    bool apart = quarter % 2 == 1;
    for (const ffk_type type : quarter_of_quantised_types(quarter)) {
        for (const int64_t tokens : {1, 9, 70})
            check_packed(with(expert, tokens, type),
                         {.scales = {apart ? Spacing::scattered : Spacing::stacked}}, apart);
        apart = !apart;
        expect_reached(streaming | tiled | pipelined);
    }
}

TEST_P(PackedMoe, QuickEachFormatStackedOrApart0) {
    check_stacked_or_apart(0);
}
TEST_P(PackedMoe, QuickEachFormatStackedOrApart1) {
    check_stacked_or_apart(1);
}
TEST_P(PackedMoe, QuickEachFormatStackedOrApart2) {
    check_stacked_or_apart(2);
}
TEST_P(PackedMoe, QuickEachFormatStackedOrApart3) {
    check_stacked_or_apart(3);
}

// One expert has no token, one a single one, and others just under and over whole tiles.
TEST_P(PackedMoe, QuickEveryTokenTileWithUnevenLoads) {
    for (const int64_t mean : {10, 25, 45, 70, 130}) {
        const std::vector<int64_t> loads = {0, 1, mean - 1, 2 * mean + 1, 2 * mean - 3};
        check_packed(with(expert, 5 * mean / 2 + 2, Q4_0), {.loads = loads}, false);
    }
    for (const int tile : {16, 32, 48, 64, 96, 128, 144, 192, 256})
        if (has_feature("wgmma"))
            expect_seen("packed tiled", text("(tokens %d,", tile));
    if (has_feature("wgmma")) // These warpgroups claim every register that the feeders give up.
        expect_seen("packed tiled", "(tokens 144, rows 192,");
}

TEST_P(PackedMoe, EveryFormOfCall) {
    for (const Form form : forms)
        for (const int64_t tokens : {2, 40})
            for (const int64_t intermediate : {0, 160}) {
                if (intermediate == 0 && form == Form::routed)
                    continue;
                Case recipe = with(expert, tokens, tokens == 2 ? Q5_0 : E4M3);
                recipe.intermediate = intermediate;
                recipe.bias_type = F32;
                recipe.x_type = recipe.y_type = intermediate ? F32 : BF16;
                recipe.norm_type = intermediate ? BF16 : NONE;
                recipe.options.activation = FFK_ACTIVATION_SWIGLU_CLAMPED;
                check_packed(recipe, {.form = form, .all_experts = 7}, false);
            }
    expect_reached(streaming | tiled);
}

TEST_P(PackedMoe, CopiesOfManyExpertsKeepBlocksBusy) {
    for (const ffk_type type : {Q4_K, MXFP4, E4M3}) {
        plans_run.clear();
        check({.tokens = 600, .inputs = 512, .intermediate = 256, .outputs = 512, .type = type},
              {.experts = 96, .top_k = 4});
        expect_seen(has_feature("wgmma") ? "packed tiled" : "packed streaming");
    }
}

TEST_P(PackedMoe, QuickEachExpertHasItsOwnOrderOfInputs) {
    plans = Plans::few;
    for (const Form form : forms)
        for (const int64_t tokens : {2, 40}) {
            plans_run.clear();
            check({.tokens = tokens,
                   .inputs = 256,
                   .intermediate = 128,
                   .outputs = 64,
                   .type = U4,
                   .blocks = {1, 32},
                   .scale_type = F16,
                   .extras = {FFK_ZEROS_WORDS, 0, true, tokens == 2 ? 7 : Extras::own_shuffle}},
                  {.form = form, .all_experts = 7});
            expect_seen("permute + packed");
        }
}

TEST_P(PackedMoe, QuickBorrowedRowsArePackedIntoScratch) {
    plans = Plans::few;
    for (const ffk_type type : {Q4_K, E4M3, U4})
        for (const Spacing spacing : {Spacing::stacked, Spacing::scattered}) {
            Case recipe = with_packable_scales(with(expert, 150, type));
            recipe.placement.storage = FFK_STORAGE_BORROW;
            plans_run.clear();
            check(recipe, {.form = Form::unsummed,
                           .all_experts = 6,
                           .weights = {spacing, 3},
                           .scales = {spacing, 1}});
            expect_seen("staged");
        }
}

TEST_P(PackedMoe, LargeBorrowedExpertsTakeSeveralChunks) {
    plans = Plans::few;
    check({.tokens = 200,
           .inputs = 2048,
           .outputs = 4096,
           .type = E4M3,
           .bias_type = F32,
           .placement = {.storage = FFK_STORAGE_BORROW}},
          {.form = Form::unsummed, .experts = 9, .top_k = 1, .all_experts = 10});
    expect_seen("staged");
}

} // namespace
} // namespace ffk_test
