// Inputs that have broken other libraries' experts. Most have answers that are known on paper.
#include "tests/moe/fixture.h"

namespace ffk_test {
namespace {

constexpr Case unit_expert{.inputs = 128, .intermediate = 128, .outputs = 128};

class MoeEdgeCaseTest : public MoeTest {
  protected:
    void check_all_are(const Case &recipe, const Mix &mix, const MoeProblem &problem,
                       double value) {
        walk(recipe, mix, problem, [&](const Matrix &y, const ffk_plan_info &) {
            return all_near(y, value, 2 * unit_roundoff(BF16));
        });
    }
};

FFK_DEVICE_SUITE_OF(MoeEdgeCases, MoeEdgeCaseTest);

TEST_P(MoeEdgeCases, AnIdOfMinusOne) {
    const Case recipe = with(unit_expert, 2);
    MoeProblem problem = make_unit_problem(recipe, {});
    problem.given.ids.values = {0, -1, -1, -1};
    walk(recipe, {}, problem, [](const Matrix &y, const ffk_plan_info &) {
        const AssertionResult half =
            all_near(y.slice(0, 1), silu_of_one / 2, 2 * unit_roundoff(BF16));
        return half ? all_near(y.slice(1, 1), 0, 0) : half;
    });
}

TEST_P(MoeEdgeCases, ARepeatedExpert) {
    for (const int64_t tokens : {1, 16, 256}) {
        const Mix mix{.loads = {0, 0, 0, 2 * tokens}};
        MoeProblem problem = make_unit_problem(with(unit_expert, tokens), mix);
        for (int64_t token = 0; token < tokens; token++) {
            problem.given.weights.set(token, 0, 0.25);
            problem.given.weights.set(token, 1, 0.75);
        }
        check_all_are(with(unit_expert, tokens), mix, problem, silu_of_one);
    }
}

TEST_P(MoeEdgeCases, NoTokensIsASuccessThatWritesNothing) {
    for (const Form form : forms) {
        const MoeProblem problem = make_problem(aligned_expert, {.form = form});
        const MoeOperation op(device, problem.mixture);
        MoeCall call(device, problem);
        ffk_args &args = call.args;
        for (const bool has_data : {true, false}) {
            for (const ffk_view *given : {args.x, args.y, args.expert_ids, args.expert_weights})
                if (auto *view = const_cast<ffk_view *>(given)) {
                    view->rows = 0;
                    view->data = has_data ? view->data : nullptr;
                }
            EXPECT_EQ(ffk_run(op.get(), device.stream(), &args), FFK_OK) << ffk_last_error();
        }
        EXPECT_EQ(call.y().read().bytes, poisoned(BF16, problem.y_rows(), 40).bytes);
    }
}

TEST_P(MoeEdgeCases, BuffersOfExactlyTheirSize) {
    for (const int64_t tokens : {1, 9, 127, 129})
        for (Case recipe : {with(aligned_expert, tokens), with(ragged_expert, tokens, E4M3)})
            for (const Form form : {Form::summed, Form::grouped}) {
                recipe.placement.storage = FFK_STORAGE_BORROW;
                recipe.make_exact();
                // The last expert takes the last row.
                check(recipe, {.form = form,
                               .experts = 2,
                               .loads = {tokens / 2, tokens - tokens / 2},
                               .assignment = {.exact = true}});
            }
}

// Both projections are 300, so the intermediate is 90000, past the largest f16.
TEST_P(MoeEdgeCases, AnIntermediateBeyondF16) {
    for (const int64_t tokens : {1, 63, 64, 512}) {
        const Case recipe{
            .tokens = tokens, .intermediate = 32, .type = F16, .x_type = F16, .y_type = F16};
        MoeProblem problem = make_unit_problem(recipe, {});
        for (Layer &expert : problem.mixture.experts) {
            expert.gate.matrix = expert.up.matrix = Matrix(F16, 32, 128, 300.0 / 128);
            expert.down.matrix = Matrix(F16, recipe.outputs, 32, 0x1p-10);
        }
        check_all_are(recipe, {}, problem, 2812.5);
    }
}

TEST_P(MoeEdgeCases, AZeroRowStaysZeroWhenItIsRounded) {
    for (const ffk_type type : {I8, E4M3, Q8_0}) {
        Case recipe = with(aligned_expert, 9, type);
        recipe.quantize_input.type = recipe.quantize_intermediate.type = type == E4M3 ? E4M3 : I8;
        MoeProblem problem = make_problem(recipe, {});
        problem.x.fill_row(0, 0);
        walk(recipe, {}, problem,
             [](const Matrix &y, const ffk_plan_info &) { return all_near(y.slice(0, 1), 0, 0); });
    }
}

// The experts give 2^24, 1 and -2^24. In f32 the 1 survives only if it comes last, and even tokens
// name it there, so the order must be that of the slots, not of the experts.
TEST_P(MoeEdgeCases, SumsRunInTheOrderOfTheSlots) {
    for (const int64_t tokens : {1, 2, 40}) {
        const Case recipe{.tokens = tokens,
                          .intermediate = 128,
                          .gated = false,
                          .type = F32,
                          .x_type = F32,
                          .y_type = F32,
                          .options = {.activation = FFK_ACTIVATION_IDENTITY}};
        const Mix mix{.experts = 3, .top_k = 3};
        MoeProblem problem = make_unit_problem(recipe, mix);
        const double results[] = {0x1p24, 1, -0x1p24};
        for (int expert = 0; expert < 3; expert++)
            problem.mixture.experts[expert].down.matrix =
                Matrix(F32, recipe.outputs, 128, results[expert] / 128);
        problem.given.weights = Matrix(F32, tokens, 3, 1);
        Matrix want(F32, tokens, recipe.outputs);
        for (int64_t token = 0; token < tokens; token++) {
            const bool one_is_last = token % 2 == 0;
            problem.given.ids.at(token, 0) = 0;
            problem.given.ids.at(token, 1) = one_is_last ? 2 : 1;
            problem.given.ids.at(token, 2) = one_is_last ? 1 : 2;
            want.fill_row(token, one_is_last ? 1 : 0);
        }
        walk(recipe, mix, problem,
             [&](const Matrix &y, const ffk_plan_info &) { return same_bits(y, want); });

        const MoeOperation op(device, problem.mixture);
        MoeCall call(device, problem);
        for (int run = 0; run < (tokens == 40 ? 1000 : 0); run++)
            ASSERT_TRUE(same_bits(call.run(op), want)) << "run " << run;
    }
}

TEST_P(MoeEdgeCases, ASmallRowBesideHugeOnes) {
    for (const ffk_type type : {BF16, F16}) {
        Case recipe = with(aligned_expert, 64, type);
        recipe.x_deviation = 1000;
        MoeProblem problem = make_problem(recipe, {});
        problem.x.copy_row(20, make_problem({.inputs = recipe.inputs, .x_deviation = 0.01}).x, 0);
        check(recipe, {}, problem);
    }
}

TEST_P(MoeEdgeCases, ACardWithLessSharedMemory) {
    device = open({.shared_memory_limit = 101376});
    check(with(aligned_expert, 200), {});
    check({.tokens = 40, .inputs = 16, .outputs = 8}, {.experts = FFK_MAX_EXPERTS, .top_k = 8});
}

TEST_P(MoeEdgeCases, LargeBatchPastTheGridLimit) {
    plans = Plans::few;
    const Mix mix{.experts = 16, .top_k = 8};
    for (const ffk_type type : {BF16, F32}) {
        const Case recipe = with(unit_expert, 8192, type);
        check_all_are(recipe, mix, make_unit_problem(recipe, mix), silu_of_one);
    }
    // At this many tokens the generic kernel runs only what no other takes.
    Case narrow = with(unit_expert, 8192, BF16);
    narrow.inputs = narrow.intermediate = 4;
    check_all_are(narrow, mix, make_unit_problem(narrow, mix), silu_of_one);
    expect_reached(streaming | generic | tiled);
}

// The results of all slots are more than 2^31 values.
TEST_P(MoeEdgeCases, LargeOffsetsInTheResultsOfSlots) {
    if (!device.is_gpu())
        GTEST_SKIP() << "A CPU's chunks are too short for such offsets.";
    constexpr int64_t tokens = 32769, distinct = 7;
    const Case recipe{.tokens = distinct, .inputs = 8192, .intermediate = 16, .outputs = 8192};
    const Mix mix{.experts = 8, .top_k = 8};
    MoeProblem problem = make_problem(recipe, mix);
    const Matrix rows = problem.x;
    problem.x = Matrix(BF16, tokens, recipe.inputs);
    for (int64_t token = 0; token < tokens; token++)
        problem.x.copy_row(token, rows, token % distinct);
    problem.given = make_assignment(with(recipe, tokens), mix, 1);
    const Matrix y = MoeCall(device, problem).run(MoeOperation(device, problem.mixture));
    for (const int64_t first : {int64_t{0}, int64_t{8191}, tokens - 2})
        EXPECT_TRUE(within_bounds(y.slice(first, 2),
                                  reference(tokens_of(problem, first, 2), Pipeline::fused)))
            << "token " << first;
}

// Nothing touches the memory between the experts, so a CPU needs addresses for it and no more.
TEST_P(MoeEdgeCases, LargeOffsetsInStackedExperts) {
    constexpr int64_t stride = (int64_t{1} << 30) + 64, experts = 3;
    for (const int64_t tokens : {1, 70}) {
        const Case recipe = with(aligned_expert, tokens);
        const Mix mix{.experts = experts, .loads = {0, tokens, tokens}};
        const MoeProblem problem = make_problem(recipe, mix);
        PlacedMixture placed(device, problem.mixture);
        ffk_buffer *buffer = nullptr;
        require(ffk_buffer_create(device.context(), FFK_MEMORY_DEVICE,
                                  2 * (experts - 1) * stride + (1 << 20), &buffer));
        const std::shared_ptr<ffk_buffer> owner(buffer, ffk_buffer_destroy);
        auto *start = static_cast<uint8_t *>(ffk_buffer_data(buffer));
        for (ffk_weights *weights : {&placed.common.gate, &placed.common.up, &placed.common.down}) {
            const int64_t bytes = 2 * weights->rows * weights->cols;
            for (int64_t e = 0; e < experts; e++)
                require(ffk_copy(device.stream(), start + 2 * e * stride,
                                 static_cast<const uint8_t *>(weights->data) + e * bytes, bytes));
            weights->data = start;
            weights->expert_stride = stride;
            start += bytes;
        }
        for (const ffk_storage storage : {FFK_STORAGE_BORROW, FFK_STORAGE_COPY}) {
            placed.common.options.storage = storage;
            ffk_op *op = nullptr;
            require(placed.create(device.stream(), &op));
            MoeCall call(device, problem);
            walk_plans(OwnedOp(device, op), call, [&](const Matrix &y, const ffk_plan_info &plan) {
                return is_right(y, problem, plan);
            });
        }
    }
    expect_reached(streaming | generic | tiled);
}

} // namespace
} // namespace ffk_test
