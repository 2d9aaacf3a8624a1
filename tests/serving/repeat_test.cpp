// Calls from host memory that keep coming, which a GPU's stream starts to submit as one graph.
#include "tests/serving/host_views.h"
#include "tests/support/compare.h"
#include "tests/support/fixture.h"

namespace ffk_test {
namespace {

constexpr int kRounds = 12; // Past the eight calls after which the graph is built.

// An operation and a call, whose first answer is checked and must then come again.
struct Repeated {
    Repeated(const Device &device, const Case &recipe)
        : problem(make_problem(recipe)), op(device, problem.layer),
          call(device, problem, recipe.call), want(call.run(op)) {
        EXPECT_TRUE(within_bounds(want, reference(problem, pipeline_of(op.explain(call.args)))))
            << describe(recipe);
    }

    AssertionResult again() { return same_bits(call.run(op), want); }

    Problem problem;
    Operation op;
    Call call;
    Matrix want;
};

Case from(const Layout &memory, Case recipe, uint64_t seed, int64_t tokens) {
    recipe.call.x = recipe.call.y = memory;
    recipe.seed = seed;
    recipe.tokens = tokens;
    return recipe;
}

constexpr Case small{.inputs = 144, .intermediate = 48, .outputs = 40};

FFK_DEVICE_SUITE(RepeatedCalls);

TEST_P(RepeatedCalls, QuickWithOtherWeightsViewsAndTokens) {
    Repeated calls[] = {{device, from(pageable, small, 1, 1)},
                        {device, from(pinned, small, 2, 1)},
                        {device, from(pageable, small, 3, 7)}};
    for (int round = 0; round < kRounds; round++)
        for (Repeated &call : calls)
            ASSERT_TRUE(call.again()) << "round " << round;
}

// Clusters, the tiled kernel, a y that a kernel brings back, and then the first kernels again.
TEST_P(RepeatedCalls, OneKindAfterAnother) {
    const Case deep{.inputs = 4096, .intermediate = 64, .outputs = 264};
    for (const int64_t tokens : {1, 12, 70, 1}) {
        Repeated calls[] = {{device, from(pageable, deep, 1, tokens)},
                            {device, from(pageable, deep, 2, tokens + 2)}};
        for (int round = 0; round < kRounds; round++)
            for (Repeated &call : calls)
                ASSERT_TRUE(call.again()) << tokens << " tokens, round " << round;
    }
}

// None may change the arguments of one that is still queued.
TEST_P(RepeatedCalls, QueuedTogetherAfterTheGraphWasBuilt) {
    Repeated calls[] = {{device, from(pinned, small, 1, 2)}, {device, from(pinned, small, 2, 2)}};
    for (int round = 0; round < kRounds; round++)
        ASSERT_TRUE(calls[0].again());
    for (Repeated &call : calls)
        call.call.reset();
    device.synchronize();
    require(ffk_stream_call(
        device.stream(), [](void *) { std::this_thread::sleep_for(std::chrono::milliseconds(3)); },
        nullptr));
    for (Repeated &call : calls)
        require(ffk_run(call.op.get(), device.stream(), &call.call.args));
    poll_until_idle(device);
    for (Repeated &call : calls)
        EXPECT_TRUE(same_bits(read_directly(*call.call.args.y), call.want));
}

} // namespace
} // namespace ffk_test
