// What a context takes from the caller's allocator hooks, and when.
#include "tests/hardening/hooks.h"

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(Allocator);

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
