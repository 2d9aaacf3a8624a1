// The caller's allocator hooks: balanced, never overrun, and free to fail.
#include "tests/support/fixture.h"

#include <map>
#include <mutex>

namespace ffk_test {
namespace {

// Hands out poisoned, guarded memory from other contexts, and keeps the books.
class Hooks {
  public:
    explicit Hooks(const Device &device) : device_(device.with_new_stream()) {}
    ~Hooks() { EXPECT_EQ(live_.size(), 0U) << "allocations were never released"; }

    const ffk_allocator table{FFK_SIZED(ffk_allocator), .user = this, .allocate = allocate,
                              .release = release};
    int requests = 0;
    int failing_request = -1;
    size_t device_bytes = 0; // That are live.

  private:
    static void *allocate(void *user, ffk_memory memory, size_t bytes, size_t alignment, void *) {
        Hooks &self = *static_cast<Hooks *>(user);
        const std::lock_guard lock(self.mutex_);
        if (self.requests++ == self.failing_request)
            return nullptr;
        const Device &source = memory == FFK_MEMORY_HOST ? self.host_ : self.device_;
        auto buffer = std::make_unique<Buffer>(source, bytes, memory);
        source.synchronize();
        void *pointer = buffer->data();
        EXPECT_EQ(reinterpret_cast<uintptr_t>(pointer) % alignment, 0U);
        self.live_[pointer] = {memory, std::move(buffer)};
        self.device_bytes += memory == FFK_MEMORY_DEVICE ? bytes : 0;
        return pointer;
    }

    static void release(void *user, ffk_memory memory, void *pointer, size_t bytes) {
        Hooks &self = *static_cast<Hooks *>(user);
        const std::lock_guard lock(self.mutex_);
        const auto entry = self.live_.extract(pointer);
        ASSERT_TRUE(entry) << "a pointer was released that is not live";
        const auto &[given_memory, buffer] = entry.mapped();
        EXPECT_EQ(memory, given_memory);
        EXPECT_EQ(bytes, buffer->size());
        EXPECT_NO_THROW(buffer->check_guards(buffer->size()));
        self.device_bytes -= memory == FFK_MEMORY_DEVICE ? bytes : 0;
    }

    Device device_, host_{{.device = FFK_DEVICE_CPU, .threads = 1}};
    std::mutex mutex_;
    std::map<void *, std::pair<ffk_memory, std::unique_ptr<Buffer>>> live_;
};

// One object of every kind.
struct Objects {
    ffk_context *context = nullptr;
    ffk_stream *stream = nullptr;
    ffk_event *event = nullptr;
    ffk_buffer *buffers[3] = {};
    ffk_op *op = nullptr;

    ~Objects() {
        if (stream)
            ffk_stream_synchronize(stream);
        ffk_op_destroy(op);
        for (ffk_buffer *buffer : buffers)
            ffk_buffer_destroy(buffer);
        ffk_event_destroy(event);
        ffk_stream_destroy(stream);
        ffk_context_destroy(context);
    }
};

class AllocatorTest : public DeviceTest {
  protected:
    // Creates everything and runs a layer. A step that runs out of memory is tried again, which
    // shows that it left the rest usable. Returns how many did.
    int live_a_life(Hooks &hooks, int64_t tokens) {
        int refusals = 0;
        const auto attempt = [&](const std::function<ffk_status()> &step) {
            if (const ffk_status status = step(); status != FFK_OK) {
                EXPECT_TRUE(refused(status, FFK_ERROR_OUT_OF_MEMORY, "memory"));
                refusals++;
                require(step());
            }
        };
        const Problem problem = make_problem(
            {.tokens = tokens, .intermediate = 64, .type = F32, .options = {.copy_type = BF16}});
        const PlacedLayer layer(device, problem.layer, {.layout = {.memory = FFK_MEMORY_HOST}});
        Call call(device, problem);
        const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = GetParam(),
                                    .allocator = &hooks.table, .threads = 3};
        Objects o;
        attempt([&] { return ffk_context_create(&desc, &o.context); });
        attempt([&] { return ffk_stream_create(o.context, &o.stream); });
        attempt([&] { return ffk_event_create(o.context, &o.event); });
        for (const ffk_memory memory : {FFK_MEMORY_DEVICE, FFK_MEMORY_HOST, FFK_MEMORY_PINNED})
            attempt([&] { return ffk_buffer_create(o.context, memory, 1000, &o.buffers[memory]); });
        attempt([&] { return layer.create(o.stream, &o.op); });
        attempt([&] { return ffk_op_prepare(o.op, o.stream, 1); });
        attempt([&] { return ffk_run(o.op, o.stream, &call.args); });
        require(ffk_stream_synchronize(o.stream));
        EXPECT_TRUE(within_bounds(call.y().read(), reference(problem, Pipeline::cublaslt)));
        return refusals;
    }
};

FFK_DEVICE_SUITE_OF(Allocator, AllocatorTest);

TEST_P(Allocator, EverythingIsGivenBackAsItWasTaken) {
    Hooks hooks(device);
    EXPECT_EQ(live_a_life(hooks, 40), 0);
    EXPECT_GE(hooks.requests, 10);
}

TEST_P(Allocator, EachAllocationMayFail) {
    for (int failing = 0; !HasFailure(); failing++) {
        SCOPED_TRACE(text("allocation %d fails", failing));
        Hooks hooks(device);
        hooks.failing_request = failing;
        const int refusals = live_a_life(hooks, 16);
        if (hooks.requests <= failing)
            break;
        EXPECT_EQ(refusals, 1);
    }
}

TEST_P(Allocator, OnlyCopiedWeightsTakeDeviceMemory) {
    Hooks hooks(device);
    const Device hooked = open({.allocator = &hooks.table});
    const Layer layer = make_problem({.intermediate = 64, .type = E4M3, .bias_type = F32}).layer;
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW}) {
        const PlacedLayer placed(device, layer, {.storage = storage});
        const size_t before = hooks.device_bytes;
        ffk_op *op = nullptr;
        require(placed.create(hooked.stream(), &op));
        ffk_op_info info{FFK_SIZED(ffk_op_info)};
        EXPECT_EQ(ffk_op_get_info(op, &info), FFK_OK);
        EXPECT_EQ(hooks.device_bytes - before, size_t(info.owned_bytes));
        EXPECT_EQ(info.owned_bytes == 0, storage == FFK_STORAGE_BORROW);
        ffk_op_destroy(op);
        EXPECT_EQ(hooks.device_bytes, before);
    }
}

TEST_P(Allocator, ARunThatIsPreparedOrBringsAWorkspaceAllocatesNothing) {
    Hooks hooks(device);
    const Device hooked = open({.allocator = &hooks.table});
    for (const bool prepared : {false, true}) {
        const Problem problem = make_problem({.tokens = 19, .intermediate = 64});
        const Operation op(hooked, problem.layer);
        const Buffer workspace(hooked, prepared ? 0 : op.workspace_bytes(19));
        Call call(hooked, problem);
        require(ffk_op_prepare(op.get(), prepared ? hooked.stream() : nullptr, 40));
        call.args.workspace = prepared ? nullptr : workspace.data();
        call.args.workspace_bytes = workspace.size();
        const int before = hooks.requests;
        for (const int32_t count = op.explain(call.args).plan_count; call.args.plan < count;
             call.args.plan++)
            call.run(op);
        EXPECT_EQ(hooks.requests, before);
    }
}

TEST_P(Allocator, MoreMemoryThanExistsIsRefused) {
    for (const size_t bytes : {size_t{1} << 60, SIZE_MAX}) {
        ffk_buffer *buffer = nullptr;
        EXPECT_TRUE(refused(ffk_buffer_create(device.context(), FFK_MEMORY_DEVICE, bytes, &buffer),
                            FFK_ERROR_OUT_OF_MEMORY, text("memory %zu", bytes)));
    }
    if (device.is_gpu()) {
        ffk_context_info info{FFK_SIZED(ffk_context_info)};
        require(ffk_context_get_info(device.context(), &info));
        ffk_buffer *buffer = nullptr;
        const size_t bytes = 4 * info.memory_bytes;
        EXPECT_TRUE(refused(ffk_buffer_create(device.context(), FFK_MEMORY_DEVICE, bytes, &buffer),
                            FFK_ERROR_OUT_OF_MEMORY, "memory"));
    }
    check({});
}

} // namespace
} // namespace ffk_test
