// What one token may and may not do to another, and batches that run in chunks.
#include "tests/support/fixture.h"

#include <cmath>

namespace ffk_test {
namespace {

class BatchTest : public DeviceTest {
  protected:
    int64_t longest_chunk(const Problem &problem) {
        const Operation op(device, problem.layer);
        ffk_view x{FFK_SIZED(ffk_view), .type = BF16, .rows = 1 << 24, .cols = problem.x.cols};
        ffk_view y = x;
        y.cols = problem.layer.outputs();
        return op.explain({FFK_SIZED(ffk_args), .x = &x, .y = &y}).chunk_tokens;
    }

    // Every plan of every window of the batch gives the bits that the whole batch gave.
    void check_invariance(Case recipe, std::initializer_list<std::pair<int64_t, int64_t>> windows) {
        recipe.options.batch_invariant = true;
        const Problem problem = make_problem(recipe);
        const Operation op(device, problem.layer);
        Call call(device, problem);
        const Matrix whole = call.run(op);
        ASSERT_TRUE(within_bounds(whole, reference(problem, pipeline_of(op.explain(call.args)))))
            << describe(recipe);
        for (const auto &[first, count] : windows) {
            const Matrix want = whole.slice(first, count);
            recipe.tokens = count;
            walk(recipe, tokens_of(problem, first, count),
                 [&](const Matrix &y, const ffk_plan_info &) { return same_bits(y, want); });
        }
    }

    // Every plan gives the same bits in the first five rows whatever the later ones hold.
    void check_isolation(const Case &recipe, double intruder) {
        const Problem clean = make_problem(recipe);
        Problem dirty = clean;
        for (int64_t token = 5; token < recipe.tokens; token++)
            dirty.x.fill_row(token, intruder);
        std::vector<Matrix> wanted;
        walk(recipe, clean, [&](const Matrix &y, const ffk_plan_info &) {
            wanted.push_back(y.slice(0, 5));
            return all_near(wanted.back(), 1, 1e6); // Finite, since any NaN would equal any other.
        });
        size_t plan = 0;
        if (!HasFailure())
            walk(recipe, dirty, [&](const Matrix &y, const ffk_plan_info &) {
                return same_bits(y.slice(0, 5), wanted.at(plan++));
            });
    }
};

FFK_DEVICE_SUITE_OF(Batches, BatchTest);

TEST_P(Batches, NoTokensIsASuccessThatWritesNothing) {
    const Problem problem = make_problem({.intermediate = 64, .residual_type = BF16});
    const Operation op(device, problem.layer);
    Call call(device, problem);
    ffk_view x = call.x().view, y = call.y().view;
    x.rows = y.rows = 0;
    const ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y, .residual = &y};
    EXPECT_EQ(ffk_run(op.get(), device.stream(), &args), FFK_OK) << ffk_last_error();
    x.data = y.data = nullptr;
    EXPECT_EQ(ffk_run(op.get(), device.stream(), &args), FFK_OK) << ffk_last_error();
    EXPECT_TRUE(call.y().read().bytes == poisoned(BF16, 3, 40).bytes);
}

TEST_P(Batches, LongOnesRunInChunks) {
    plans = Plans::few;
    const Case small{.inputs = 64, .intermediate = 64, .outputs = 64};
    const int64_t chunk = longest_chunk(make_problem(small));
    ASSERT_LT(chunk, 1 << 20);

    Case in_place = small;
    in_place.tokens = chunk + 1;
    in_place.norm_type = in_place.residual_type = BF16;
    in_place.call = {.x = {.padding = 8}, .in_place = InPlace::both};
    check(in_place);
    check({.tokens = 2 * chunk + 37,
           .inputs = 64,
           .outputs = 9,
           .type = E4M3,
           .x_type = I8,
           .x_blocks = {1, 32},
           .residual_type = F32,
           .call = {awkward, awkward, awkward}});
    check({.tokens = chunk + 3, .inputs = 17, .intermediate = 9, .outputs = 5, .type = F16});
    check({.tokens = chunk + 3, .inputs = 64, .outputs = 16, .type = F32});
    expect_reached(all_kernels);
}

TEST_P(Batches, NaNAndInfinityStayInTheirOwnRows) {
    for (const ffk_type type : weight_types)
        for (const int64_t tokens : {8, 19}) {
            Case recipe{.tokens = tokens, .inputs = 576, .intermediate = 64, .type = type};
            check_isolation(recipe, NAN);
            recipe.norm_type = tokens == 8 ? BF16 : NONE;
            recipe.quantize_input.type = is_byte_type(type) ? type : NONE;
            recipe.quantize_intermediate = recipe.quantize_input;
            check_isolation(recipe, INFINITY);
        }
    for (const ffk_type type : {Q4_0, Q8_0, Q4_K}) {
        Case recipe{.tokens = 8, .inputs = 256, .intermediate = 256, .type = type};
        check_isolation(recipe, NAN);
        recipe.quantize_input = recipe.quantize_intermediate = int8_groups;
        check_isolation(recipe, INFINITY);
    }
    check_isolation({.tokens = 8, .inputs = 77, .intermediate = 45}, NAN);
    expect_reached(all_kernels);
}

TEST_P(Batches, ASmallRowBesideHugeOnes) {
    for (const ffk_type type : {BF16, F16, E4M3, Q4_0}) {
        Case recipe{.tokens = 64, .intermediate = 128, .type = type, .x_deviation = 1000};
        Problem problem = make_problem(recipe);
        problem.x.copy_row(20, make_problem({.x_deviation = 0.01}).x, 0);
        check(recipe, problem);

        recipe.options.batch_invariant = problem.layer.options.batch_invariant = true;
        const Matrix alone =
            Call(device, tokens_of(problem, 20, 1)).run(Operation(device, problem.layer));
        ASSERT_TRUE(within_bounds(alone, reference(tokens_of(problem, 20, 1), Pipeline::fused)));
        walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            return same_bits(y.slice(20, 1), alone);
        });
    }
}

// Shapes at which the fastest plans share k over a cluster for a few tokens, and not for more.
TEST_P(Batches, InvariantWhereClustersWouldPay) {
    for (const ffk_type type : {F32, I8, Q4_K})
        check_invariance({.tokens = 70,
                          .inputs = 8192,
                          .outputs = 520,
                          .gated = false,
                          .type = type,
                          .y_type = F32},
                         {{0, 1}, {11, 16}, {7, 33}});
}

TEST_P(Batches, InvariantAtAnySizeAndPosition) {
    const auto windows = {
        std::pair<int64_t, int64_t>{0, 1}, {69, 1}, {3, 4}, {5, 8}, {1, 9}, {11, 16}, {7, 33}};
    for (const ffk_type type : weight_types) {
        Case recipe{.tokens = 70, .inputs = 1600, .outputs = 37, .type = type, .y_type = F32};
        check_invariance(recipe, windows);
        recipe.inputs = 256;
        recipe.intermediate = 576;
        recipe.x_type = F32;
        recipe.norm_type = BF16;
        recipe.quantize_input.type = is_byte_type(type) ? type : NONE;
        check_invariance(recipe, windows);
    }
    expect_reached(streaming);
    for (const ffk_type type : {BF16, F32})
        check_invariance(
            {.tokens = 70, .inputs = 333, .intermediate = 45, .type = type, .y_type = F32},
            windows);
    expect_reached(generic);
}

TEST_P(Batches, InvariantInBlockFormats) {
    const auto windows = {std::pair<int64_t, int64_t>{39, 1}, {5, 8}, {1, 9}, {7, 33}};
    for (const ffk_type type : block_types) {
        Case recipe{.tokens = 40, .inputs = 2560, .outputs = 19, .type = type, .y_type = F32};
        check_invariance(recipe, windows);
        recipe.inputs = 768;
        recipe.intermediate = 256;
        recipe.quantize_input = recipe.quantize_intermediate = int8_groups;
        check_invariance(recipe, windows);
    }
    expect_reached(streaming);
}

TEST_P(Batches, InvariantWithLongRowsAndWithManyRows) {
    for (const auto &[inputs, outputs] : {std::pair{16384, 17}, {320, 4500}})
        check_invariance({.tokens = 20,
                          .inputs = inputs,
                          .outputs = outputs,
                          .gated = false,
                          .y_type = F32,
                          .norm_type = BF16},
                         {{19, 1}, {2, 9}});
}

TEST_P(Batches, InvariantAcrossChunks) {
    Case recipe{.inputs = 64, .intermediate = 64, .outputs = 9, .y_type = F32};
    recipe.tokens = longest_chunk(make_problem(recipe)) + 5;
    check_invariance(recipe, {{recipe.tokens - 1, 1}, {recipe.tokens / 2, 70}});
}

// In f32 the sum of 2^24, 1 and -2^24 depends on their order, and each lies in another part of k.
TEST_P(Batches, TheSameCallGivesTheSameBits) {
    const Case recipe{.inputs = 4096, .gated = false, .type = F32, .x_type = F32, .y_type = F32};
    Problem problem = make_problem(recipe);
    for (int64_t row = 0; row < recipe.outputs; row++) {
        Matrix &weights = problem.layer.up.matrix;
        weights.set(row, row, 0x1p24);
        weights.set(row, 2048 + row, 1);
        weights.set(row, 4095 - row, -0x1p24);
    }
    problem.x.fill_row(0, 1);
    const Operation op(device, problem.layer);
    Call call(device, problem);
    const int32_t count = op.explain(call.args).plan_count;
    for (call.args.plan = 0; call.args.plan < count; call.args.plan++) {
        const Matrix first = call.run(op);
        ASSERT_TRUE(within_bounds(first, reference(problem, Pipeline::fused)));
        for (int run = 0; run < 1000 / count; run++)
            ASSERT_TRUE(same_bits(call.run(op), first)) << op.explain(call.args).kernels;
    }
}

} // namespace
} // namespace ffk_test
