// Batches of any length with experts: chunks, invariance, the workspace and the tuner.
#include "tests/moe/fixture.h"

#include <cmath>

namespace ffk_test {
namespace {

constexpr Case small_expert{.inputs = 16, .intermediate = 8, .outputs = 16};

class MoeBatchTest : public MoeTest {
  protected:
    // Every plan of every window of the batch gives the bits that the whole batch gave.
    void check_invariance(Case recipe, const Mix &mix,
                          std::initializer_list<std::pair<int64_t, int64_t>> windows) {
        recipe.options.batch_invariant = true;
        recipe.y_type = F32;
        const MoeProblem problem = make_problem(recipe, mix);
        const MoeOperation op(device, problem.mixture);
        MoeCall call(device, problem);
        const Matrix whole = call.run(op);
        ASSERT_TRUE(within_bounds(whole, reference(problem, pipeline_of(op.explain(call.args)))))
            << describe(recipe, mix);
        const int64_t rows = whole.rows / recipe.tokens;
        for (const auto &[first, count] : windows) {
            const Matrix want = whole.slice(first * rows, count * rows);
            walk(with(recipe, count), mix, tokens_of(problem, first, count),
                 [&](const Matrix &y, const ffk_plan_info &) { return same_bits(y, want); });
        }
    }
};

FFK_DEVICE_SUITE_OF(MoeBatches, MoeBatchTest);

TEST_P(MoeBatches, LongOnesRunInChunks) {
    plans = Plans::few;
    for (const Form form : forms) {
        const Mix mix{.form = form, .id_type = I64, .assignment = {.padding = 1}};
        const int64_t chunk = longest_chunk(small_expert, mix);
        ASSERT_LT(chunk, 1 << 20);
        check(with(small_expert, chunk + chunk / 4 + 3), mix);
    }
}

TEST_P(MoeBatches, ChunksWithEveryInput) {
    plans = Plans::few;
    Case recipe = small_expert;
    recipe.norm_type = recipe.residual_type = BF16;
    recipe.call = {.x = {.padding = 8}, .in_place = InPlace::both};
    for (const Form form : {Form::summed, Form::routed}) {
        const Mix mix{.form = form,
                      .map_type = I32,
                      .all_experts = 6,
                      .shared_intermediate = 24,
                      .shared_gate_type = BF16};
        check(with(recipe, longest_chunk(recipe, mix) + 1), mix);
    }
    Case rounded{.inputs = 32, .outputs = 9, .type = E4M3};
    for (const Form form : {Form::unsummed_per_id, Form::grouped}) {
        rounded.x_type = BF16;
        rounded.tokens = longest_chunk(rounded, {.form = form}) + 37;
        rounded.x_type = I8;
        rounded.x_blocks = {1, 16};
        check(rounded, {.form = form});
    }
}

// One group ends with the first chunk, one spans the second, and the third ends in spare rows.
TEST_P(MoeBatches, GroupsAcrossTheEndsOfChunks) {
    plans = Plans::few;
    const Case recipe{.inputs = 16, .outputs = 8, .bias_type = F32};
    const int64_t chunk = longest_chunk(recipe, {.form = Form::grouped});
    check(with(recipe, 3 * chunk),
          {.form = Form::grouped, .loads = {3, chunk - 3, 0, chunk + 1, 20}});
    check(with(recipe, 2 * chunk), {.form = Form::grouped, .loads = {0, 5}});
}

TEST_P(MoeBatches, InvariantAtAnySizeAndPosition) {
    const auto windows = {std::pair<int64_t, int64_t>{79, 1}, {3, 2}, {1, 9}, {7, 70}};
    const Case expert{.tokens = 80, .inputs = 1104, .intermediate = 32, .outputs = 24};
    for (const ffk_type type : {BF16, F16, F32, E4M3, Q4_0})
        check_invariance(with(expert, 80, type), {.experts = 3, .top_k = 3}, windows);
    check_invariance(with(ragged_expert, 80), {}, windows);
    check_invariance({.tokens = 80, .inputs = 4240, .outputs = 16, .gated = false},
                     {.form = Form::unsummed_per_id, .experts = 3}, windows);
    for (const ffk_type router_type : {BF16, F32}) {
        Case recipe = expert;
        recipe.norm_type = recipe.residual_type = BF16;
        check_invariance(recipe,
                         {.form = Form::routed,
                          .experts = 4,
                          .router_type = router_type,
                          .routing = {.renormalize = true},
                          .shared_intermediate = 48,
                          .shared_gate_type = router_type},
                         windows);
    }
}

TEST_P(MoeBatches, InvariantAcrossChunks) {
    plans = Plans::few;
    const int64_t tokens = longest_chunk(small_expert, {}) + 5;
    check_invariance(with(small_expert, tokens), {}, {{tokens - 1, 1}, {tokens - 70, 70}});
}

TEST_P(MoeBatches, NaNAndInfinityStayInTheirOwnRows) {
    for (const ffk_type type : {BF16, F16, E4M3})
        for (const Form form : {Form::summed, Form::routed})
            for (const int64_t tokens : {8, 70}) {
                Case recipe = with(aligned_expert, tokens, type);
                recipe.quantize_intermediate.type = type == E4M3 ? E4M3 : NONE;
                const Mix mix{.form = form, .shared_intermediate = form == Form::routed ? 32 : 0};
                MoeProblem problem = make_problem(recipe, mix);
                std::vector<Matrix> wanted;
                walk(recipe, mix, problem, [&](const Matrix &y, const ffk_plan_info &) {
                    wanted.push_back(y.slice(0, 5));
                    return all_near(wanted.back(), 1, 1e6); // Any NaN would equal any other.
                });
                for (int64_t token = 5; token < tokens; token++)
                    problem.x.fill_row(token, token % 2 ? NAN : INFINITY);
                size_t plan = 0;
                if (!HasFailure())
                    walk(recipe, mix, problem, [&](const Matrix &y, const ffk_plan_info &) {
                        return same_bits(y.slice(0, 5), wanted.at(plan++));
                    });
            }
}

// The most that any plan asks for. NULL data counts as aligned.
size_t most_needed(const MoeOperation &op, const Case &recipe, Form form, int64_t slots) {
    const int64_t tokens = recipe.tokens, ids_rows = tokens * slots;
    const bool x_per_id = form == Form::summed_per_id || form == Form::unsummed_per_id;
    const bool y_per_id = form == Form::unsummed || form == Form::unsummed_per_id;
    const auto view = [](ffk_type type, int64_t rows, int64_t cols) {
        return ffk_view{FFK_SIZED(ffk_view), .type = type, .rows = rows, .cols = cols};
    };
    const ffk_view x = view(recipe.x_type, x_per_id ? ids_rows : tokens, recipe.inputs),
                   y = view(recipe.y_type, y_per_id ? ids_rows : tokens, recipe.outputs),
                   ids = view(I64, tokens, slots), weights = view(F32, tokens, slots),
                   counts = view(I32, 1, op.placed.moe.experts);
    const bool has_ids = form != Form::routed && form != Form::grouped;
    ffk_args args{FFK_SIZED(ffk_args),
                  .x = &x,
                  .y = &y,
                  .expert_ids = has_ids ? &ids : nullptr,
                  .expert_weights = has_ids && is_summed(form) ? &weights : nullptr,
                  .expert_counts = form == Form::grouped ? &counts : nullptr};
    size_t most = 0;
    for (const int32_t count = op.explain(args).plan_count; args.plan < count; args.plan++)
        most = std::max(most, op.explain(args).workspace_bytes);
    return most;
}

TEST_P(MoeBatches, TheReportedWorkspaceCoversEveryFormOfEverySmallerBatch) {
    const std::pair<Case, Mix> layers[] = {
        {aligned_expert, {.top_k = 4, .router_type = BF16}},
        {{.inputs = 16, .intermediate = 16, .outputs = 16, .type = F16, .norm_type = F32},
         {.experts = 300, .top_k = 8, .router_type = F32}},
        {{.intermediate = 48, .type = I8, .gate_type = F16, .quantize_intermediate = {I8}},
         {.top_k = 3, .router_type = BF16, .shared_intermediate = 400, .shared_gate_type = F32}},
        {{.inputs = 45, .outputs = 99}, {.top_k = 3}},
    };
    for (auto [recipe, mix] : layers) {
        const MoeOperation op(device, make_problem(recipe, mix).mixture);
        size_t needed = 0;
        for (const int64_t tokens : {1, 2, 9, 17, 65, 257, 8192, 8193, 100000}) {
            recipe.tokens = tokens;
            for (const Form form : forms) {
                if ((form == Form::routed && !mix.router_type) ||
                    (form == Form::summed_per_id && mix.shared_intermediate))
                    continue;
                for (const ffk_type type : float_types)
                    for (const int64_t slots : {1, mix.top_k}) {
                        recipe.x_type = recipe.y_type = type;
                        needed = std::max(needed, most_needed(op, recipe, form, slots));
                    }
                ASSERT_LE(needed, op.workspace_bytes(tokens))
                    << describe(recipe, mix) << ", form " << int(form);
            }
        }
        EXPECT_EQ(op.workspace_bytes(INT64_MAX), op.workspace_bytes(1 << 24));
    }
}

// What a call leaves behind is a valid work list, which the next must not mistake for its own.
TEST_P(MoeBatches, TheWorkspaceHoldsNothingBetweenCalls) {
    device = device.with_new_stream();
    const Mix mix{.experts = 9};
    MoeProblem problem = make_problem(with(aligned_expert, 70), mix);
    const MoeOperation op(device, problem.mixture);
    for (const int64_t tokens : {70, 1, 9, 70, 2, 1}) {
        MoeProblem part = tokens_of(problem, 0, tokens);
        Mix skewed = mix;
        skewed.loads = {0, tokens};
        for (const Mix &routing : {mix, skewed}) {
            part.given = make_assignment(with(aligned_expert, tokens), routing, tokens);
            MoeCall call(device, part);
            ASSERT_TRUE(is_right(call.run(op), part, op.explain(call.args))) << tokens;
        }
    }
}

TEST_P(MoeBatches, TunedPlansAreRightForAnyLoads) {
    device = open(); // Results would change the plans of other tests.
    const std::pair<Case, Mix> calls[] = {
        {with(aligned_expert, 1), {}},
        {with(aligned_expert, 80), {.form = Form::routed, .shared_intermediate = 48}},
        {with(aligned_expert, 12, E4M3), {.id_type = I64, .weights = {Spacing::scattered}}},
        {with(aligned_expert, 80, F16), {.form = Form::grouped}},
        {{.tokens = 12, .type = Q4_0}, {.form = Form::unsummed_per_id, .map_type = I32}},
    };
    for (auto [recipe, mix] : calls) {
        recipe.placement.storage = FFK_STORAGE_BORROW;
        SCOPED_TRACE(describe(recipe, mix));
        MoeProblem problem = make_problem(recipe, mix);
        const MoeOperation op(device, problem.mixture, placement_of(recipe, mix));
        MoeCall call(device, problem);
        ffk_tune_result result{FFK_SIZED(ffk_tune_result)};
        require(ffk_op_tune(op.get(), device.stream(), &call.args, &result));
        EXPECT_EQ(result.source, device.is_gpu() ? FFK_TUNE_MEASURED : FFK_TUNE_ONE_PLAN);
        EXPECT_EQ(result.rejected, 0);
        EXPECT_LE(result.best_us, result.untuned_us);
        EXPECT_EQ(op.explain(call.args).tuned, device.is_gpu());
        const Matrix untouched = call.y().read();
        EXPECT_EQ(untouched.bytes, poisoned(BF16, untouched.rows, untouched.cols).bytes);
        EXPECT_TRUE(is_right(call.run_plan(op, 0), problem, op.explain(call.args)));

        mix.loads = {0, 0, recipe.tokens};
        problem.given = make_assignment(recipe, mix, 2);
        call.write(problem.given);
        EXPECT_TRUE(is_right(call.run_plan(op, 0), problem, op.explain(call.args)));
    }
}

TEST_P(MoeBatches, TuningKeepsTheBitsOfAnInvariantOperation) {
    device = open();
    Case recipe = with(aligned_expert, 40);
    recipe.options.batch_invariant = true;
    const MoeProblem problem = make_problem(recipe, {.form = Form::routed});
    const MoeOperation op(device, problem.mixture);
    MoeCall call(device, problem);
    const Matrix before = call.run(op);
    require(ffk_op_tune(op.get(), device.stream(), &call.args, nullptr));
    EXPECT_TRUE(within_bounds(before, reference(problem, Pipeline::fused)));
    EXPECT_TRUE(same_bits(call.run(op), before));
}

} // namespace
} // namespace ffk_test
