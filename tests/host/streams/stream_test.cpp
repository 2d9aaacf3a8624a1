// Buffers, events, and threads that share a context and an operation.
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <future>
#include <thread>

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(Streams);

TEST_P(Streams, CopyBetweenEveryTwoKindsOfMemory) {
    const std::vector<uint8_t> bytes = Random(1).gaussian(F32, 1, 1001).bytes;
    for (const ffk_memory from : {FFK_MEMORY_DEVICE, FFK_MEMORY_HOST, FFK_MEMORY_PINNED})
        for (const ffk_memory to : {FFK_MEMORY_DEVICE, FFK_MEMORY_HOST, FFK_MEMORY_PINNED}) {
            Buffer source(device, bytes.size() + 1, from), destination(device, bytes.size(), to);
            EXPECT_EQ(reinterpret_cast<uintptr_t>(source.data()) % 256, 0U);
            source.write(bytes, 1);
            require(ffk_copy(device.stream(), destination.data(), source.data() + 1, bytes.size()));
            device.synchronize();
            EXPECT_TRUE(destination.read(0, bytes.size()) == bytes) << from << " to " << to;
            destination.check_guards(bytes.size());
        }
}

TEST_P(Streams, ABufferMayBeEmpty) {
    ffk_buffer *buffer = nullptr;
    require(ffk_buffer_create(device.context(), FFK_MEMORY_DEVICE, 0, &buffer));
    EXPECT_EQ(ffk_buffer_data(buffer), nullptr);
    EXPECT_EQ(ffk_copy(device.stream(), nullptr, nullptr, 0), FFK_OK);
    ffk_buffer_destroy(buffer);
}

TEST_P(Streams, EventsAreReached) {
    const Event event = device.new_event();
    EXPECT_TRUE(is_reached(event)) << "before it was ever recorded";
    require(ffk_event_synchronize(event.get()));
    require(ffk_stream_wait_event(device.stream(), event.get()));

    const Problem problem = make_problem({.intermediate = 64});
    const Operation op(device, problem.layer);
    Call call(device, problem, {.y = {.memory = FFK_MEMORY_PINNED}});
    require(ffk_run(op.get(), device.stream(), &call.args));
    require(ffk_event_record(event.get(), device.stream()));
    require(ffk_event_synchronize(event.get()));
    EXPECT_TRUE(is_reached(event));

    // Read in place, so that nothing but the event has waited for the run.
    Matrix y(BF16, 3, 40);
    std::copy_n(static_cast<uint8_t *>(call.y().view.data), y.bytes.size(), y.bytes.begin());
    EXPECT_TRUE(within_bounds(y, reference(problem, Pipeline::fused)));
}

TEST_P(Streams, OnlyAGpuTakesANativeStream) {
    const Device other = device.with_new_stream();
    void *const native = ffk_stream_get_native(device.stream());
    const ffk_status status = ffk_stream_set_native(other.stream(), native);
    EXPECT_TRUE(refused(status, device.is_gpu() ? FFK_OK : FFK_ERROR_UNSUPPORTED,
                        device.is_gpu() ? "" : "CPU"));
    EXPECT_EQ(ffk_stream_get_native(other.stream()), native);
}

FFK_DEVICE_SUITE(Threads);

// The context is new, so the threads also race for whatever it does on first use.
TEST_P(Threads, ShareAnOperation) {
    device = open();
    const Case recipe{.inputs = 576, .intermediate = 320, .type = E4M3, .norm_type = BF16};
    const Operation op(device, make_problem(recipe).layer);
    const auto work = [&](int64_t tokens) {
        Case own = recipe;
        own.tokens = tokens;
        const Problem problem = make_problem(own);
        Call call(device.with_new_stream(), problem);
        const Matrix first = call.run(op);
        AssertionResult result =
            within_bounds(first, reference(problem, pipeline_of(op.explain(call.args))));
        for (int run = 0; run < 30 && result; run++) {
            require(ffk_op_prepare(op.get(), nullptr, tokens + run));
            result = same_bits(call.run(op), first);
        }
        return result << " at " << tokens << " tokens";
    };
    std::vector<std::future<AssertionResult>> results;
    for (const int64_t tokens : {1, 7, 16, 40, 70})
        results.push_back(std::async(std::launch::async, work, tokens));
    for (std::future<AssertionResult> &result : results)
        EXPECT_TRUE(result.get());
}

TEST_P(Threads, HaveTheirOwnMessages) {
    const ffk_status status = ffk_stream_create(device.context(), nullptr);
    std::thread([] {
        EXPECT_STREQ(ffk_last_error(), "");
        ffk_set_last_error(FFK_ERROR_IO, "from another thread");
    }).join();
    EXPECT_TRUE(refused(status, FFK_ERROR_INVALID, "stream NULL"));
}

} // namespace
} // namespace ffk_test
