// Layers whose weights have small groups of separate scales, zero points, a global scale or a group
// index, as the 4-bit formats of safetensors do.
#include "tests/support/fixture.h"
#include "tests/support/packed_weights.h"
#include "tests/support/stored.h"

#include <cmath>

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(GroupedFormats);

Case in_groups(ffk_type type, int64_t group, ffk_type scale_type, Extras extras = {}) {
    return {.inputs = 384,
            .intermediate = 160,
            .outputs = 40,
            .type = type,
            .blocks = {1, group},
            .scale_type = scale_type,
            .extras = extras};
}

// Both keep scales and zero points with a group's outputs side by side.
Case in_words(ffk_layout order, Case recipe) {
    recipe.placement.layout.order = order;
    recipe.placement.scale_layout.transposed = true;
    return recipe;
}

std::vector<Case> formats_of_files() {
    return {in_words(FFK_LAYOUT_AWQ, in_groups(U4, 128, F16, {FFK_ZEROS_AWQ})),
            in_words(FFK_LAYOUT_GPTQ, in_groups(U4, 64, F16, {FFK_ZEROS_GPTQ_V1})),
            in_words(FFK_LAYOUT_GPTQ, in_groups(U4, 32, F16, {FFK_ZEROS_GPTQ_V1, 0, true})),
            in_words(FFK_LAYOUT_GPTQ, in_groups(U4, 32, F16, {FFK_ZEROS_GPTQ_V1, 0, true, 7})),
            in_words(FFK_LAYOUT_GPTQ, in_groups(U8, FFK_WHOLE, F16, {FFK_ZEROS_WORDS})),
            in_groups(U4, 128, BF16),
            in_groups(U4, 32, BF16, {FFK_ZEROS_WORDS}),
            in_groups(U8, 128, F32),
            in_groups(E2M1, 16, E4M3, {.global_power = 1}),
            in_groups(E2M1, 16, E4M3, {.global_power = -1}),
            in_groups(E2M1, 32, UE8M0),
            in_groups(E4M3, 32, UE8M0)};
}

std::string best_plan(const Device &device, const Case &recipe) {
    const Problem problem = make_problem(recipe);
    return Operation(device, problem.layer, recipe.placement)
        .explain(Call(device, problem).args)
        .kernels;
}

TEST_P(GroupedFormats, QuickEachFormatOfAFile) {
    plans = Plans::few;
    for (Case recipe : formats_of_files()) {
        recipe.make_exact();
        check(recipe);
    }
}

TEST_P(GroupedFormats, AtEverySizeOfBatchAndFromAnyMemory) {
    plans = Plans::few;
    for (Case recipe : formats_of_files())
        for (const int64_t tokens : {1, 19, 70}) {
            recipe.tokens = tokens;
            recipe.bias_type = recipe.norm_type = tokens == 19 ? F32 : NONE;
            recipe.placement.layout.memory = tokens == 1 ? FFK_MEMORY_HOST : FFK_MEMORY_DEVICE;
            recipe.placement.layout.padding = recipe.placement.scale_layout.padding =
                tokens < 70 ? 4 : 0;
            check(recipe);
        }
}

TEST_P(GroupedFormats, QuickEachFormatOfAFileInWholeTilesIsPacked) {
    plans = Plans::few;
    for (Case recipe : formats_of_files()) {
        const bool uneven = recipe.extras.group_index && recipe.extras.shuffle == 0;
        if (uneven || recipe.scale_type == F32)
            continue;
        recipe.intermediate = 256;
        recipe.outputs = 64;
        for (const int64_t tokens : {2, 21}) {
            recipe.tokens = tokens;
            recipe.placement.layout.memory = tokens == 2 ? FFK_MEMORY_HOST : FFK_MEMORY_DEVICE;
            check(recipe);
            EXPECT_FALSE(contains(best_plan(device, recipe), "generic")) << describe(recipe);
            EXPECT_FALSE(contains(best_plan(device, recipe), "staged")) << describe(recipe);
        }
    }
}

TEST_P(GroupedFormats, ShuffledGroupsPermuteTheInput) {
    plans = Plans::few;
    for (const uint64_t shuffle : {Extras::no_shuffle, Extras::own_shuffle, uint64_t{7}})
        for (const ffk_type x_type : {BF16, F32, I8})
            for (const int64_t tokens : {1, 37}) {
                Case recipe = in_groups(tokens == 1 ? U4 : U8, 64, BF16, {{}, 0, true, shuffle});
                recipe.tokens = tokens;
                recipe.intermediate = 256;
                recipe.outputs = 64;
                recipe.x_type = x_type;
                recipe.x_blocks = {1, 32};
                recipe.norm_type = x_type == F32 ? F32 : NONE;
                check(recipe);
                if (!device.is_gpu())
                    continue;
                const std::string plan = best_plan(device, recipe);
                EXPECT_FALSE(contains(plan, "generic")) << plan;
                EXPECT_EQ(contains(plan, "permute"), shuffle != Extras::no_shuffle) << plan;
                EXPECT_EQ(contains(plan, "gated"), shuffle != Extras::own_shuffle) << plan;
            }
    // A row of x that shared memory cannot hold.
    Case wide = in_groups(U4, 128, F16, {{}, 0, true, 7});
    wide.inputs = 24704;
    wide.intermediate = 0;
    wide.outputs = 32;
    check(wide);
}

TEST_P(GroupedFormats, BorrowedInRaggedShapesWithGateAndUpInterleaved) {
    for (const ffk_type type : grouped_types)
        for (const bool indexed : {false, true}) {
            Case recipe = in_groups(type, 32, F16, {FFK_ZEROS_WORDS, 1, indexed});
            recipe.inputs = 78;
            recipe.intermediate = 46;
            recipe.outputs = 29;
            recipe.placement = {FFK_STORAGE_BORROW, Pairing::interleaved, awkward, awkward};
            check(recipe);
        }
}

TEST_P(GroupedFormats, WithRoundedActivationsAndBesideOtherTypes) {
    plans = Plans::few;
    for (const ffk_type type : grouped_types) {
        Case recipe = in_groups(type, 32, BF16, {FFK_ZEROS_BYTES, -1});
        recipe.quantize_input = recipe.quantize_intermediate = int8_groups;
        check(recipe);
        recipe.quantize_input = recipe.quantize_intermediate = {};
        recipe.gate_type = Q8_0;
        recipe.down_type = BF16;
        check(recipe);
    }
}

// Gate, up and down each draw their own.
TEST_P(GroupedFormats, AGlobalScaleOnEveryQuantisedType) {
    plans = Plans::few;
    for (const ffk_type type : quantised_types())
        for (const int power : {1, -1}) {
            Case recipe{.inputs = 256,
                        .intermediate = 256,
                        .outputs = 9,
                        .type = type,
                        .blocks = per_row,
                        .extras = {.global_power = power}};
            if (power < 0)
                recipe.quantize_input = {I8, 0, type == I8 ? 0 : 32};
            check(recipe);
        }
}

TEST_P(GroupedFormats, OnlyOneOfGateAndUpHasExtras) {
    const Case plain = in_groups(U4, 128, BF16);
    const Problem with_extras = make_problem(in_groups(U4, 128, BF16, {FFK_ZEROS_WORDS, 1}));
    for (Weights Layer::*part : {&Layer::gate, &Layer::up}) {
        Problem problem = make_problem(plain);
        problem.layer.*part = with_extras.layer.*part;
        check(plain, problem);
    }
}

TEST_P(GroupedFormats, CopiesTakeAboutTheSizeOfTheFile) {
    std::vector<Case> recipes = formats_of_files();
    for (const ffk_type type : {Q2_K, Q3_K, IQ4_NL, IQ4_XS, NVFP4})
        recipes.push_back({.inputs = 256, .intermediate = 256, .outputs = 64, .type = type});
    for (const Case &recipe : recipes) {
        const Layer layer = make_problem(recipe).layer;
        size_t bytes = 0;
        for (const Matrix *matrix : {&layer.gate.matrix, &layer.up.matrix, &layer.down.matrix}) {
            for (const Matrix *part : std::array<const Matrix *, 4>{matrix, matrix->scales.get(),
                                                                    matrix->global_scale.get(),
                                                                    matrix->group_index.get()})
                bytes += part ? part->bytes.size() : 0;
            bytes += matrix->zeros ? stored_zeros(*matrix).bytes.size() : 0;
        }
        ffk_op_info info{FFK_SIZED(ffk_op_info)};
        require(ffk_op_get_info(Operation(device, layer, recipe.placement).get(), &info));
        EXPECT_EQ(info.weight_bytes, int64_t(bytes)) << describe(recipe);
        EXPECT_LE(double(info.owned_bytes), 1.05 * double(bytes)) << describe(recipe);
    }
}

// Only the first of these shapes is packed when it is copied.
TEST_P(GroupedFormats, QuickAHugeScaleGivesTheRightAnswerOrIsRefused) {
    for (const int64_t outputs : {64, 40}) {
        for (const ffk_type type : {U4, U8}) {
            Case recipe = in_groups(type, 64, BF16, {FFK_ZEROS_WORDS});
            recipe.intermediate = 256;
            recipe.outputs = outputs;
            Problem problem = make_problem(recipe);
            Matrix &scales = *problem.layer.down.matrix.scales;
            scales.set(scales.rows - 1, scales.cols - 1, -0x1.fep23);
            check(recipe, problem);
            scales.set(scales.rows - 1, scales.cols - 1, -0x1p24);
            ffk_op *op = nullptr;
            if (device.is_gpu())
                EXPECT_TRUE(refused(PlacedLayer(device, problem.layer).create(device.stream(), &op),
                                    FFK_ERROR_UNSUPPORTED, "down.scales 2^24"));
            else
                check(recipe, problem);
        }
    }
}

// Nothing can refuse an index that is written after the operation was made.
TEST_P(GroupedFormats, QuickAGroupIndexThatGoesOutOfRangeGivesNaN) {
    Case recipe = in_groups(U4, 32, F16, {FFK_ZEROS_WORDS, 0, true});
    recipe.intermediate = 0;
    recipe.placement.storage = FFK_STORAGE_BORROW;
    recipe.make_exact();
    const Problem problem = make_problem(recipe);
    const Operation op(device, problem.layer, recipe.placement);
    Call call(device, problem);
    for (const int32_t group : {-1, 12, INT32_MAX, INT32_MIN}) {
        auto *index = static_cast<int32_t *>(op.placed.up.group_index->data);
        require(ffk_copy(device.stream(), index + 77, &group, sizeof group));
        device.synchronize();
        walk_plans(op, call, [&](const Matrix &y, const ffk_plan_info &) {
            for (int64_t i = 0; i < y.rows * y.cols; i++)
                if (!std::isnan(y.at(i / y.cols, i % y.cols)))
                    return testing::AssertionFailure() << "a number came out under " << group;
            return testing::AssertionSuccess();
        });
    }
}

} // namespace
} // namespace ffk_test
