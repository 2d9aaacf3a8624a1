// Each allocation of each call fails in turn. The call must say so, leak nothing, and work when it
// is repeated.
#include "tests/hardening/hooks.h"
#include "tests/host/streams/recording.h"
#include "tests/moe/fixture.h"

namespace ffk_test {
namespace {

class OutOfMemoryTest : public HookedTest {
  protected:
    // Creates a layer, prepares it for one token and runs it on more, so that the workspace grows.
    template <typename Placed>
    void create_and_run(const Placed &placed, Call &call, const Judge &judge) {
        const int allocations = fail_each_hook([&](Faults &faults, const Device &hooked) {
            const OwnedOp op = attempt_op(faults, hooked, [&](ffk_op **made) {
                return placed.create(hooked.stream(), made);
            });
            call.reset();
            device.synchronize();
            faults.attempt([&] { return ffk_op_prepare(op.get(), hooked.stream(), 1); });
            faults.attempt([&] { return ffk_run(op.get(), hooked.stream(), &call.args); });
            hooked.synchronize();
            EXPECT_TRUE(judge(call.y().read(), op.explain(call.args)));
        });
        EXPECT_GE(allocations, 2);
    }

    void check_layer(const Case &recipe) {
        SCOPED_TRACE(describe(recipe));
        const Problem problem = make_problem(recipe);
        const Expected expected = reference(problem, Pipeline::cublaslt);
        Call call(device, problem, recipe.call);
        create_and_run(PlacedLayer(device, problem.layer, recipe.placement), call,
                       [&](const Matrix &y, const auto &) { return within_bounds(y, expected); });
    }

    void check_mixture(const Case &recipe, const Mix &mix) {
        SCOPED_TRACE(describe(recipe, mix));
        const MoeProblem problem = make_problem(recipe, mix);
        MoeCall call(device, problem, recipe.call, mix.assignment);
        create_and_run(
            PlacedMixture(device, problem.mixture, placement_of(recipe, mix)), call,
            [&](const Matrix &y, const ffk_plan_info &plan) { return is_right(y, problem, plan); });
    }
};

FFK_DEVICE_SUITE_OF(OutOfMemory, OutOfMemoryTest);

constexpr Case ffn{.tokens = 20, .intermediate = 64};
constexpr Layout pageable{.memory = FFK_MEMORY_HOST}, pinned{.memory = FFK_MEMORY_PINNED};

TEST_P(OutOfMemory, QuickContextsStreamsEventsAndBuffers) {
    const int allocations = fail_each_allocation([&](Faults &faults) {
        Hooks hooks(device, &faults);
        const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = GetParam(),
                                    .allocator = &hooks.table, .threads = 3};
        ffk_context *context = nullptr;
        ffk_stream *stream = nullptr;
        ffk_event *event = nullptr;
        faults.attempt([&] { return ffk_context_create(&desc, &context); });
        faults.attempt([&] { return ffk_stream_create(context, &stream); });
        faults.attempt([&] { return ffk_event_create(context, &event); });
        for (const ffk_memory memory : {FFK_MEMORY_DEVICE, FFK_MEMORY_HOST, FFK_MEMORY_PINNED}) {
            ffk_buffer *buffer = nullptr;
            faults.attempt([&] { return ffk_buffer_create(context, memory, 1000, &buffer); });
            ffk_buffer_destroy(buffer);
        }
        faults.attempt([&] { return ffk_event_record(event, stream); });
        faults.attempt([&] { return ffk_event_synchronize(event); });
        ffk_event_destroy(event);
        ffk_stream_destroy(stream);
        ffk_context_destroy(context);
    });
    EXPECT_GE(allocations, 9);
}

TEST_P(OutOfMemory, LinearsAndFfns) {
    check_layer({.tokens = 20, .type = Q4_0});
    check_layer({.tokens = 20,
                 .intermediate = 64,
                 .type = F32,
                 .options = {.copy_type = BF16},
                 .placement = {.layout = {.transposed = true, .memory = FFK_MEMORY_HOST}}});
    check_layer(
        {.tokens = 20, .intermediate = 64, .type = E4M3, .bias_type = F32, .norm_type = F32});
    check_layer({.tokens = 20, .intermediate = 64, .placement = {.storage = FFK_STORAGE_BORROW}});
}

TEST_P(OutOfMemory, Experts) {
    const Mix routed{.form = Form::routed,
                     .routing = {.scoring = FFK_SCORING_SIGMOID},
                     .routing_bias_type = F32,
                     .shared_intermediate = 48,
                     .shared_gate_type = BF16};
    const Stacking scattered{Spacing::scattered, 16};
    Case converted = ffn, borrowed = ffn;
    converted.type = F32;
    converted.options.copy_type = BF16;
    converted.placement.layout = pageable;
    borrowed.type = E4M3;
    borrowed.placement.storage = FFK_STORAGE_BORROW;
    check_mixture(ffn, routed);
    check_mixture(converted, {.weights = {Spacing::apart}});
    check_mixture(borrowed, {.weights = scattered, .scales = scattered});
    borrowed.intermediate = 0;
    check_mixture(borrowed, {.form = Form::unsummed, .weights = scattered});
}

TEST_P(OutOfMemory, RunsFromHostMemory) {
    for (const Layout &host : {pageable, pinned}) {
        Case recipe = ffn;
        recipe.residual_type = BF16;
        recipe.call = {host, host, host};
        check_layer(recipe);
        check_mixture(recipe, {.assignment = host});
    }
}

// A recording that lacks a call must not give a graph, so all of it is repeated.
TEST_P(OutOfMemory, Graphs) {
    const Problem problem = make_problem(ffn);
    const int allocations = fail_each_hook([&](Faults &faults, const Device &hooked) {
        const Operation op(hooked, problem.layer);
        Call call(hooked, problem);
        ffk_stream *stream = hooked.stream();
        require(ffk_op_prepare(op.get(), stream, ffn.tokens));
        ffk_graph *graph = nullptr;
        int calls = 0;
        faults.attempt([&] {
            if (const ffk_status begun = ffk_graph_begin(stream); begun != FFK_OK)
                return begun;
            ffk_run(op.get(), stream, &call.args);
            ffk_stream_call(stream, [](void *count) { ++*static_cast<int *>(count); }, &calls);
            return ffk_graph_end(stream, &graph);
        });
        const OwnedGraph owner(graph, ffk_graph_destroy);
        faults.attempt([&] { return ffk_graph_launch(graph, stream); });
        hooked.synchronize();
        EXPECT_EQ(calls, 1);
        EXPECT_TRUE(within_bounds(call.y().read(), reference(problem, Pipeline::cublaslt)));
    });
    EXPECT_GE(allocations, 1);
}

} // namespace
} // namespace ffk_test
