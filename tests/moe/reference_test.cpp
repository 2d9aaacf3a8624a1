// The reference of a mixture must itself be right, and its bounds tight enough to catch a fault.
#include "tests/moe/fixture.h"

namespace ffk_test {
namespace {

// What a library that computed `problem` without error would write.
Matrix perfect(const MoeProblem &problem) {
    const Expected expected = reference(problem, Pipeline::fused);
    Matrix y(problem.y_type, expected.rows, expected.cols);
    for (size_t i = 0; i < expected.values.size(); i++)
        y.set(int64_t(i) / y.cols, int64_t(i) % y.cols, expected.values[i]);
    return y;
}

TEST(MoeReference, AnUnsummedRowIsThatExpertsLayer) {
    const MoeProblem problem = make_problem(aligned_expert, {.form = Form::unsummed});
    const Expected got = reference(problem, Pipeline::fused);
    for (int64_t row = 0; row < got.rows; row++) {
        const Problem dense{problem.mixture.experts[problem.given.ids.values[row]],
                            problem.x.slice(row / 2, 1)};
        const Expected want = reference(dense, Pipeline::fused);
        for (int64_t col = 0; col < got.cols; col++) {
            EXPECT_EQ(got.values[row * got.cols + col], want.values[col]);
            EXPECT_NEAR(got.bounds[row * got.cols + col] / want.bounds[col], 1, 1e-6);
        }
    }
}

TEST(MoeReference, CatchesTheUsualMistakes) {
    Case recipe = with(aligned_expert, 4);
    recipe.bias_type = recipe.norm_type = BF16;
    const MoeProblem right = make_problem(recipe, {.form = Form::routed,
                                                   .experts = 8,
                                                   .top_k = 4,
                                                   .routing = {FFK_SCORING_SIGMOID, true, 2.5F},
                                                   .routing_bias_type = F32,
                                                   .shared_intermediate = 32,
                                                   .shared_gate_type = BF16});
    const Expected expected = reference(right, Pipeline::cublaslt);
    ASSERT_TRUE(within_bounds(perfect(right), expected));
    void (*const mistakes[])(Mixture &) = {
        [](Mixture &m) { m.routing.renormalize = false; },
        [](Mixture &m) { m.routing.scale = 2.25F; },
        [](Mixture &m) { m.shared_gate = {}; },
        [](Mixture &m) { m.shared->up.bias = {}; },
        [](Mixture &m) { m.first_expert = 1; },
        [](Mixture &m) {
            for (Layer &expert : m.experts)
                expert.down.bias = m.experts[0].down.bias;
        },
    };
    for (const auto &mistake : mistakes) {
        MoeProblem wrong = right;
        mistake(wrong.mixture);
        EXPECT_FALSE(within_bounds(perfect(wrong), expected)) << "mistake " << &mistake - mistakes;
    }
}

} // namespace
} // namespace ffk_test
