// The fixture of tests that run on every back end.
//
//     FFK_DEVICE_SUITE(Linear);
//     TEST_P(Linear, OneToken) { check({.tokens = 1}); }
//
// makes Linear.OneToken/cpu and Linear.OneToken/gpu. Without a GPU the second reports a skip, or a
// failure if FFK_REQUIRE_GPU is 1.
#pragma once

#include "tests/support/case.h"
#include "tests/support/compare.h"
#include "tests/support/text.h"

#include <bit>
#include <functional>
#include <set>

namespace ffk_test {

// The GPU's matmul kernels, as a set.
enum Kernels : unsigned {
    streaming = 1,
    generic = 2,
    cublaslt = 4,
    all_kernels = 7, // That every card has.
    tiled = 8,       // With wgmma.
    pipelined = 16   // Without.
};

unsigned kernels_of(const ffk_plan_info &plan);
Pipeline pipeline_of(const ffk_plan_info &plan);

// A value that the enumeration does not have, as a C caller could pass it.
template <typename Enum> Enum out_of_range(int value) {
    return std::bit_cast<Enum>(value);
}

enum class Plans {
    all,
    few // The first and the last that use each set of kernels.
};

class DeviceTest : public testing::TestWithParam<ffk_device> {
  public:
    using Judge = std::function<AssertionResult(const Matrix &y, const ffk_plan_info &plan)>;

    static std::string name(const testing::TestParamInfo<ffk_device> &info);

  protected:
    DeviceTest();
    ~DeviceTest() override;
    void SetUp() override;
    void skip_without_device(); // Or fails, if FFK_REQUIRE_GPU is 1.

    // A context of the test's own, of the kind under test.
    Device open(ffk_context_desc desc = {}) const;

    // Runs the plans of a call and asks `judge` about each result, until one fails. Guards, gaps
    // and inputs are checked too. The recipe gives the layouts and the text of a failure.
    void walk(const Case &recipe, const Problem &problem, const Judge &judge);

    // Calls `run`. If that walked copies which ffk had packed, calls it again with the weights
    // borrowed, because other kernels take them in the file's layout.
    void in_each_layout(Case recipe, const std::function<void(const Case &)> &run);

    // As walk() for any operation, except that it throws at the first fault.
    void walk_plans(const OwnedOp &op, Call &call, const Judge &judge);

    // Walks with the float64 reference as the judge.
    void check(const Case &recipe, const Problem &problem);
    void check(const Case &recipe);

    // Checks the recipe as an ffn and, if it can be one, as a linear, at three small shapes that
    // between them reach every kernel.
    void check_shapes(Case recipe);

    // On a GPU, fails unless the walks since the last such call have run all of these kernels that
    // the card has.
    void expect_reached(unsigned kernels);

    // Fails unless one of `plans_run` has both pieces of text.
    void expect_seen(const std::string &first, const std::string &second = "") const;

    bool has_feature(const char *feature) const;

    // Whether the test has failed often enough that more messages would only hide the first.
    static bool has_failed_enough();

    Device device; // Shared between tests, unless one replaces it.
    Plans plans = Plans::all;
    std::set<std::string> plans_run; // The text of every plan that a walk has run.

  private:
    void walk_plans(const OwnedOp &op, Call &call, const Judge &judge, Scratch scratch);

    unsigned reached_ = 0;
    bool ran_packed_ = false;
};

} // namespace ffk_test

#define FFK_SUITE_ON(Suite, Base, ...)                                                             \
    class Suite : public Base {};                                                                  \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), ffk_test::DeviceTest::name)

#define FFK_DEVICE_SUITE_OF(Suite, Base) FFK_SUITE_ON(Suite, Base, FFK_DEVICE_CPU, FFK_DEVICE_CUDA)
#define FFK_DEVICE_SUITE(Suite) FFK_DEVICE_SUITE_OF(Suite, ffk_test::DeviceTest)
#define FFK_GPU_SUITE(Suite) FFK_SUITE_ON(Suite, ffk_test::DeviceTest, FFK_DEVICE_CUDA)
