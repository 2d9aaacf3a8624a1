// The fixture of tests with experts, which run on every back end as DeviceTest's do.
#pragma once

#include "tests/moe/recipe.h"
#include "tests/support/fixture.h"
#include "tests/support/routed_reference.h"

namespace ffk_test {

// One expert whose rows suit the fast kernels, though they fill no whole tile, and one whose do
// not.
inline constexpr Case aligned_expert{.inputs = 144, .intermediate = 80, .outputs = 40};
inline constexpr Case ragged_expert{.inputs = 45, .intermediate = 19, .outputs = 13};

// The recipe with that many tokens, and weights of that type in a shape that the type allows.
Case with(Case recipe, int64_t tokens, ffk_type type = NONE);

class MoeTest : public DeviceTest {
  protected:
    // As in DeviceTest.
    void walk(const Case &recipe, const Mix &mix, const MoeProblem &problem, const Judge &judge);
    void check(const Case &recipe, const Mix &mix, const MoeProblem &problem);
    void check(const Case &recipe, const Mix &mix);

    // Checks the recipe at one token, at a few, at enough for the tiled kernel, and ragged.
    void check_sizes(Case recipe, const Mix &mix);

    // The most tokens that run at once.
    int64_t longest_chunk(Case recipe, const Mix &mix);
};

// Compares a result with the reference for the plan that gave it.
AssertionResult is_right(const Matrix &y, const MoeProblem &problem, const ffk_plan_info &plan);

} // namespace ffk_test

#define FFK_MOE_SUITE(Suite) FFK_DEVICE_SUITE_OF(Suite, ffk_test::MoeTest)
