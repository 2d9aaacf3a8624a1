// Recording calls and replaying them.
#include "tests/host/streams/recording.h"
#include "tests/support/exact_reference.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

namespace ffk_test {
namespace {

constexpr Case small_ffn{.tokens = 3, .inputs = 128, .intermediate = 96, .outputs = 128};

void count(void *calls) {
    ++*static_cast<int *>(calls);
}

FFK_DEVICE_SUITE(Graphs);

TEST_P(Graphs, QuickStackReplaysOnNewInputs) {
    device = device.with_new_stream();
    const Problem problem = make_problem(small_ffn);
    const Operation op(device, problem.layer);
    Call first(device, problem), second(device, problem);
    require(ffk_op_prepare(op.get(), device.stream(), small_ffn.tokens));
    const auto stack = [&] {
        require(ffk_run(op.get(), device.stream(), &first.args));
        require(ffk_copy(device.stream(), second.x().view.data, first.y().view.data,
                         problem.x.bytes.size()));
        require(ffk_run(op.get(), device.stream(), &second.args));
    };
    const Matrix poison = second.y().read();
    const OwnedGraph graph = record(device, stack);
    EXPECT_EQ(second.y().read().bytes, poison.bytes) << "recording ran the calls";

    for (int seed = 0; seed < 3; seed++) {
        first.x().write(Random(seed).gaussian(BF16, small_ffn.tokens, small_ffn.inputs));
        require(ffk_graph_launch(graph.get(), device.stream()));
        const Matrix replayed = second.y().read();
        second.reset();
        stack();
        EXPECT_TRUE(same_bits(replayed, second.y().read()));
    }
}

TEST_P(Graphs, KeepsEveryChunkOfALongBatch) {
    device = device.with_new_stream();
    const Problem problem = make_problem({.tokens = 8300, .inputs = 16, .outputs = 8});
    const Operation op(device, problem.layer);
    Call call(device, problem);
    ASSERT_LT(op.explain(call.args).chunk_tokens, problem.x.rows);
    require(ffk_op_prepare(op.get(), device.stream(), problem.x.rows));
    const OwnedGraph graph =
        record(device, [&] { require(ffk_run(op.get(), device.stream(), &call.args)); });
    require(ffk_graph_launch(graph.get(), device.stream()));
    const Matrix replayed = call.y().read();
    EXPECT_TRUE(same_bits(replayed, call.run(op)));
}

TEST_P(Graphs, HostFunctionsRunInOrderOnAnyStream) {
    const Buffer cells(device, 2 * sizeof(int), FFK_MEMORY_PINNED), relay(device, sizeof(int));
    device.synchronize();
    int *values = reinterpret_cast<int *>(cells.data());
    values[0] = values[1] = 0;
    const auto calls = [&] {
        require(ffk_stream_call(device.stream(), count, &values[0]));
        require(ffk_copy(device.stream(), relay.data(), &values[0], sizeof(int)));
        require(ffk_copy(device.stream(), &values[1], relay.data(), sizeof(int)));
        require(ffk_stream_call(device.stream(), count, &values[1]));
    };
    calls();
    device.synchronize();
    const OwnedGraph graph = record(device, calls);
    EXPECT_EQ(values[1], 2);
    const Device other = device.with_new_stream();
    require(ffk_graph_launch(graph.get(), other.stream()));
    require(ffk_graph_launch(graph.get(), other.stream()));
    other.synchronize();
    EXPECT_EQ(values[0], 3);
    EXPECT_EQ(values[1], 4);
}

TEST_P(Graphs, StandAloneKernelsAndAnEmptyGraph) {
    const Matrix x = gemv_operand(1, 3, 64, per_row), weights = gemv_operand(2, 20, 64, per_row);
    GemvCall gemv(device, x, weights, F32);
    const OwnedGraph graph = record(device, [&] { require(gemv.queue()); });
    require(ffk_graph_launch(record(device, [] {}).get(), device.stream()));
    require(ffk_graph_launch(graph.get(), device.stream()));
    EXPECT_TRUE(same_bits(gemv.y.read(), int8_scaled(int8_sums(x, weights), x, weights, F32)));
}

TEST_P(Graphs, RefusedCallsLeaveTheRecordingIntact) {
    device = device.with_new_stream();
    const Problem problem = make_problem(small_ffn);
    const Operation op(device, problem.layer);
    Call call(device, problem);
    const Event event = device.new_event();
    const OwnedGraph empty = record(device, [] {});
    ffk_stream *stream = device.stream();
    int calls = 0;
    const OwnedGraph graph = record(device, [&] {
        const auto invalid = [](ffk_status status, const char *words) {
            EXPECT_TRUE(refused(status, FFK_ERROR_INVALID, words));
        };
        ffk_op *made = nullptr;
        require(ffk_stream_call(stream, count, &calls));
        invalid(ffk_graph_begin(stream), "capture");
        invalid(ffk_graph_launch(empty.get(), stream), "capture");
        invalid(ffk_run(op.get(), stream, &call.args), "ffk_op_prepare");
        invalid(ffk_op_tune(op.get(), stream, &call.args, nullptr), "capture");
        invalid(op.placed.create(stream, &made), "capture");
        invalid(ffk_stream_synchronize(stream), "ffk_graph_end");
        invalid(ffk_event_record(event.get(), stream), "ffk_graph_end");
        invalid(ffk_stream_wait_event(stream, event.get()), "ffk_graph_end");
        invalid(ffk_stream_call(stream, nullptr, nullptr), "function");
        require(ffk_stream_call(stream, count, &calls));
    });
    require(ffk_graph_launch(graph.get(), stream));
    device.synchronize();
    EXPECT_EQ(calls, 2);
}

TEST_P(Graphs, AnAbandonedRecordingLeavesTheStreamUsable) {
    int calls = 0;
    ffk_stream *doomed = nullptr;
    require(ffk_stream_create(device.context(), &doomed));
    for (ffk_stream *stream : {device.stream(), doomed}) {
        require(ffk_graph_begin(stream));
        require(ffk_stream_call(stream, count, &calls));
    }
    ffk_stream_destroy(doomed);
    require(ffk_graph_end(device.stream(), nullptr));
    check(small_ffn);
    EXPECT_EQ(calls, 0);
}

TEST_P(Graphs, BadArguments) {
    ffk_graph *none = nullptr;
    const OwnedGraph graph = record(device, [] {});
    EXPECT_TRUE(refused(ffk_graph_begin(nullptr), FFK_ERROR_INVALID, "stream"));
    EXPECT_TRUE(refused(ffk_graph_end(device.stream(), &none), FFK_ERROR_INVALID, "recording"));
    EXPECT_TRUE(refused(ffk_graph_launch(nullptr, device.stream()), FFK_ERROR_INVALID, "graph"));
    EXPECT_TRUE(
        refused(ffk_graph_launch(graph.get(), open().stream()), FFK_ERROR_INVALID, "contexts"));
    ffk_graph_destroy(nullptr);
}

TEST(CpuGraph, ACallThatCouldNotBeRecordedFailsTheGraph) {
    bool exhausted = false;
    const ffk_allocator hooks{
        FFK_SIZED(ffk_allocator), .user = &exhausted,
        .allocate =
            [](void *user, ffk_memory, size_t bytes, size_t alignment, void *) {
                const size_t whole = (bytes + alignment - 1) / alignment * alignment;
                return *static_cast<bool *>(user) ? nullptr : std::aligned_alloc(alignment, whole);
            },
        .release = [](void *, ffk_memory, void *pointer, size_t) { std::free(pointer); }};
    const Device device({.device = FFK_DEVICE_CPU, .allocator = &hooks});
    ffk_graph *graph = nullptr;
    int calls = 0;
    require(ffk_graph_begin(device.stream()));
    require(ffk_stream_call(device.stream(), count, &calls));
    exhausted = true;
    EXPECT_EQ(ffk_stream_call(device.stream(), count, &calls), FFK_ERROR_OUT_OF_MEMORY);
    EXPECT_TRUE(
        refused(ffk_graph_end(device.stream(), &graph), FFK_ERROR_OUT_OF_MEMORY, "incomplete"));
    EXPECT_EQ(graph, nullptr);
    require(ffk_stream_call(device.stream(), count, &calls));
    EXPECT_EQ(calls, 1);
}

} // namespace
} // namespace ffk_test
