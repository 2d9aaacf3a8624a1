// Machines that are not at hand, played by a stand-in for CUDA: two cards, and old drivers.
#include "tests/host/gpu/stand_in.h"
#include "tests/support/fixture.h"

extern "C" {
#include "host/api/context.h"
}

#include <gmock/gmock.h>

#include <thread>

namespace ffk_test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

class QuickOtherMachine : public testing::Test {
  protected:
    QuickOtherMachine() { stand_in = {}; }

    // Makes a call on a new thread that is in the state `caller`, and must be left in it.
    template <typename Function, typename... Arguments>
    void call(Function function, Arguments... arguments) {
        std::thread([&] {
            this_thread_state() = caller;
            if constexpr (std::is_void_v<decltype(function(arguments...))>)
                function(arguments...);
            else
                EXPECT_EQ(function(arguments...), FFK_OK) << ffk_last_error();
            EXPECT_EQ(this_thread_state(), caller);
        }).join();
    }

    // Between them, these use every function of the GPU back end.
    void use_second_card() {
        const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CUDA,
                                    .ordinal = 1};
        call(ffk_context_create, &desc, &context);
        ASSERT_TRUE(context);
        call(ffk_stream_create, context, &stream);
        copy_and_wait();
        run_a_layer();
        double microseconds = 0;
        call(
            context->backend->queue_time, context->device, ffk_stream_get_native(stream),
            [](void *) { return FFK_OK; }, nullptr, 1, &microseconds);
        call(ffk_stream_destroy, stream);
        call(ffk_context_destroy, context);
    }

    ThreadState caller;

  private:
    void copy_and_wait() {
        ffk_buffer *on_card = nullptr, *pinned = nullptr;
        ffk_event *event = nullptr;
        bool done = false;
        call(ffk_buffer_create, context, FFK_MEMORY_DEVICE, 64, &on_card);
        call(ffk_buffer_create, context, FFK_MEMORY_PINNED, 64, &pinned);
        call(ffk_copy, stream, ffk_buffer_data(on_card), ffk_buffer_data(pinned), 64);
        call(ffk_stream_call, stream, [](void *) {}, nullptr);
        call(ffk_event_create, context, &event);
        call(ffk_event_record, event, stream);
        call(ffk_stream_wait_event, stream, event);
        call(ffk_event_poll, event, &done);
        call(ffk_event_synchronize, event);
        call(ffk_stream_poll, stream, &done);
        call(ffk_stream_synchronize, stream);
        call(ffk_event_destroy, event);
        call(ffk_buffer_destroy, on_card);
        call(ffk_buffer_destroy, pinned);
    }

    void run_a_layer() {
        constexpr int64_t width = 128;
        std::vector<uint16_t> values((width + 2) * width);
        const ffk_weights up{
            FFK_SIZED(ffk_weights), .data = values.data(), .memory = FFK_MEMORY_HOST,
            .type = BF16,           .rows = width,         .cols = width};
        ffk_view x{FFK_SIZED(ffk_view),
                   .data = &values[width * width],
                   .memory = FFK_MEMORY_HOST,
                   .type = BF16,
                   .rows = 1,
                   .cols = width};
        ffk_view y = x;
        y.data = &values[(width + 1) * width];
        const ffk_linear_desc desc{FFK_SIZED(ffk_linear_desc), .up = &up};
        const ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y};
        ffk_op *op = nullptr;
        ffk_graph *graph = nullptr;
        call(ffk_linear_create, stream, &desc, &op);
        call(ffk_op_prepare, op, stream, 512);
        for (int i = 0; i < 20; i++) // Enough for the back end to build a graph of the call.
            call(ffk_run, op, stream, &args);
        x.memory = y.memory = FFK_MEMORY_DEVICE;
        call(ffk_graph_begin, stream);
        call(ffk_run, op, stream, &args);
        call(ffk_graph_end, stream, &graph);
        call(ffk_graph_launch, graph, stream);
        call(ffk_graph_destroy, graph);
        call(ffk_op_destroy, op);
    }

    ffk_context *context = nullptr;
    ffk_stream *stream = nullptr;
};

TEST_F(QuickOtherMachine, NothingOnTheSecondCardTouchesTheFirst) {
    for (const bool has_pools : {true, false}) {
        stand_in.has_pools = has_pools;
        for (CUcontext current : {CUcontext{}, primary_context(0), primary_context(1)}) {
            caller.context = current;
            use_second_card();
        }
    }
    EXPECT_THAT(stand_in.calls_on[0], IsEmpty());
    EXPECT_THAT(stand_in.calls_on[1],
                IsSupersetOf({"cudaMalloc", "cudaMallocFromPoolAsync", "cudaFreeHost",
                              "cudaLaunchKernelExC", "cudaGraphAddKernelNode", "cublasLtCreate",
                              "cudaEventElapsedTime", "cudaGraphExecDestroy"}));
}

TEST_F(QuickOtherMachine, SettingUpAndAllocatingDisturbNoCapture) {
    caller.capture_mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    use_second_card();
    for (const char *unsafe : {"cudaSetDevice", "cudaMemPoolCreate", "cudaMemPoolDestroy",
                               "cudaHostAlloc", "cudaFreeHost", "cudaMallocFromPoolAsync",
                               "cudaGraphCreate", "cublasLtCreate", "cudaEventElapsedTime"}) {
        EXPECT_THAT(stand_in.calls_on[1], Contains(unsafe));
        EXPECT_FALSE(stand_in.calls_heeding_captures.contains(unsafe)) << unsafe;
    }
}

// Why the GPU is refused when asked for, which must also be why FFK_DEVICE_AUTO takes the CPU.
std::string reason_for_the_cpu() {
    const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CUDA};
    ffk_context *context = nullptr;
    EXPECT_EQ(ffk_context_create(&desc, &context), FFK_ERROR_NO_DEVICE);
    std::string reason = ffk_last_error();
    const Device fallback({.device = FFK_DEVICE_AUTO, .threads = 1});
    ffk_context_info info{FFK_SIZED(ffk_context_info)};
    require(ffk_context_get_info(fallback.context(), &info));
    EXPECT_EQ(info.device, FFK_DEVICE_CPU);
    EXPECT_STREQ(info.fallback_reason, reason.c_str());
    return reason;
}

TEST_F(QuickOtherMachine, AnOldDriverIsNamedWithBothVersions) {
    const std::string toolkit =
        text("built with CUDA %d.%d", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    stand_in.driver_version = 11080;
    EXPECT_THAT(reason_for_the_cpu(), AllOf(HasSubstr("supports CUDA 11.8"), HasSubstr(toolkit)));
    stand_in = {.kernel_error = cudaErrorUnsupportedPtxVersion};
    EXPECT_THAT(reason_for_the_cpu(), AllOf(HasSubstr("Update the driver"), HasSubstr(toolkit)));
}

TEST_F(QuickOtherMachine, EveryOtherReasonForTheCpuIsNamed) {
    stand_in = {.driver_version = 0};
    EXPECT_THAT(reason_for_the_cpu(), HasSubstr("no NVIDIA driver"));
    stand_in = {.compute_capability = 75};
    EXPECT_THAT(reason_for_the_cpu(), HasSubstr("compute capability 7.5"));
    stand_in = {.kernel_error = cudaErrorNoKernelImageForDevice};
    EXPECT_THAT(reason_for_the_cpu(), HasSubstr("no code"));
}

TEST_F(QuickOtherMachine, ThePlannerLearnsWhichCardItIs) {
    stand_in.compute_capability = 120;
    EXPECT_EQ(Device({.device = FFK_DEVICE_CUDA}).context()->facts.compute_capability, 120);
}

} // namespace
} // namespace ffk_test
