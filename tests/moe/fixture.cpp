#include "tests/moe/fixture.h"

namespace ffk_test {

Case with(Case recipe, int64_t tokens, ffk_type type) {
    recipe.tokens = tokens;
    recipe.type = type == NONE ? recipe.type : type;
    const int64_t block = block_values(recipe.type);
    for (int64_t *width : {&recipe.inputs, &recipe.intermediate})
        *width = (*width + block - 1) / block * block;
    return recipe;
}

AssertionResult is_right(const Matrix &y, const MoeProblem &problem, const ffk_plan_info &plan) {
    return within_bounds(y, reference(problem, pipeline_of(plan)));
}

void MoeTest::walk(const Case &recipe, const Mix &mix, const MoeProblem &problem,
                   const Judge &judge) {
    in_each_layout(recipe, [&](const Case &placed) {
        try {
            const MoeOperation op(device, problem.mixture, placement_of(placed, mix));
            MoeCall call(device, problem, placed.call, mix.assignment);
            walk_plans(op, call, judge);
        } catch (const std::runtime_error &error) {
            ADD_FAILURE() << describe(placed, mix) << "\n" << error.what();
        }
    });
}

void MoeTest::check(const Case &recipe, const Mix &mix, const MoeProblem &problem) {
    std::optional<Expected> by_pipeline[5];
    walk(recipe, mix, problem, [&](const Matrix &y, const ffk_plan_info &plan) {
        std::optional<Expected> &expected = by_pipeline[int(pipeline_of(plan))];
        if (!expected)
            expected = reference(problem, pipeline_of(plan));
        return within_bounds(y, *expected);
    });
}

void MoeTest::check(const Case &recipe, const Mix &mix) {
    if (!has_failed_enough())
        check(recipe, mix, make_problem(recipe, mix));
}

void MoeTest::check_sizes(Case recipe, const Mix &mix) {
    const bool is_linear = recipe.intermediate == 0;
    const bool y_is_x = recipe.call.in_place == InPlace::x || recipe.call.in_place == InPlace::both;
    for (const Case &shape : {with(aligned_expert, 1), with(aligned_expert, 9),
                              with(aligned_expert, 70), with(ragged_expert, 6)}) {
        recipe.seed++;
        recipe.inputs = shape.inputs;
        recipe.intermediate = is_linear ? 0 : shape.intermediate;
        recipe = with(recipe, shape.tokens);
        recipe.outputs = y_is_x ? recipe.inputs : shape.outputs;
        check(recipe, mix);
    }
}

int64_t MoeTest::longest_chunk(Case recipe, const Mix &mix) {
    recipe.tokens = 1;
    const MoeProblem problem = make_problem(recipe, mix);
    const MoeOperation op(device, problem.mixture);
    const MoeCall call(device, problem);
    ffk_args args = call.args;
    std::deque<ffk_view> views;
    for (const ffk_view **view :
         {&args.x, &args.y, &args.residual, &args.expert_ids, &args.expert_weights})
        if (*view) {
            ffk_view &longer = views.emplace_back(**view);
            longer.data = nullptr;
            longer.rows <<= 20;
            *view = &longer;
        }
    return op.explain(args).chunk_tokens;
}

} // namespace ffk_test
