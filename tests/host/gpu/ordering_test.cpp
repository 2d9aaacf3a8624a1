// ffk's launches among the caller's: what they must wait for, and what they must not.
#include "tests/host/gpu/ordering.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <cudaTypedefs.h>

namespace ffk_test {
namespace {

class OrderingTest : public DeviceTest {
  protected:
    void check_late_inputs(const Case &recipe) {
        const Problem problem = make_problem(recipe);
        const Operation op(device, problem.layer, recipe.placement);
        const PlacedLayer &layer = op.placed;
        Call call(device, problem);
        std::vector<Region> regions{region_of("x", *call.args.x),
                                    region_of("the residual", *call.args.residual)};
        if (call.args.x->scales)
            regions.push_back(region_of("the scales of x", *call.args.x->scales));
        if (recipe.placement.storage == FFK_STORAGE_BORROW) {
            regions.insert(regions.end(), {region_of("gate", layer.gate), region_of("up", layer.up),
                                           region_of("a bias", *layer.up.bias),
                                           region_of("the norm", *layer.norm.weight)});
            if (layer.up.scales)
                regions.push_back(region_of("the scales of up", *layer.up.scales));
            if (recipe.intermediate)
                regions.push_back(region_of("down", layer.down));
        }
        const auto queue = [&] { return ffk_run(op.get(), device.stream(), &call.args); };
        for (const int32_t count = op.explain(call.args).plan_count; call.args.plan < count;
             call.args.plan++)
            ASSERT_TRUE(waits_for(device, regions, call.y(), queue))
                << describe(recipe) << "\n"
                << op.explain(call.args).kernels;
    }
};

FFK_SUITE_ON(Ordering, OrderingTest, FFK_DEVICE_CUDA);

Case every_input(ffk_type type, ffk_storage storage) {
    return {.tokens = 17,
            .inputs = 576,
            .type = type,
            .bias_type = F32,
            .norm_type = BF16,
            .residual_type = BF16,
            .placement = {.storage = storage}};
}

TEST_P(Ordering, ALayerWaitsForTheKernelBeforeItOnTheCallersStream) {
    cudaStream_t callers = native_stream(device);
    device = device.with_new_stream();
    require(ffk_stream_set_native(device.stream(), callers));
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW})
        for (const ffk_type type : {BF16, E4M3}) {
            Case recipe = every_input(type, storage);
            recipe.x_type = type;
            check_late_inputs(recipe);
            recipe.intermediate = 64;
            recipe.x_type = BF16;
            check_late_inputs(recipe);
        }
}

TEST_P(Ordering, ALayerWaitsOnTheDefaultStreamToo) {
    device = device.with_new_stream();
    require(ffk_stream_set_native(device.stream(), nullptr));
    check_late_inputs(every_input(F16, FFK_STORAGE_BORROW));
}

TEST_P(Ordering, StandAloneKernelsWaitForTheKernelBeforeThem) {
    const Matrix weights = gemv_operand(1, 64, 512, per_row);
    DequantizeCall dequantize(device, weights, BF16);
    EXPECT_TRUE(waits_for(device,
                          {region_of("the weights", dequantize.weights),
                           region_of("the scales", dequantize.source.scales)},
                          dequantize.y, [&] { return dequantize.queue(); }));

    QuantizeCall quantize(device, Random(2).gaussian(BF16, 3, 512), {I8});
    EXPECT_TRUE(waits_for(device, {region_of("x", quantize.x.view)}, quantize.y,
                          [&] { return quantize.queue(); }));

    GemvCall gemv(device, gemv_operand(3, 2, 512, per_row), weights, F32);
    EXPECT_TRUE(waits_for(device,
                          {region_of("the weights", gemv.weights),
                           region_of("the scales of the weights", gemv.source.scales)},
                          gemv.y, [&] { return gemv.queue(); }));
    gemv.args.constant_weights = true;
    EXPECT_TRUE(waits_for(
        device, {region_of("x", gemv.x.view), region_of("the scales of x", gemv.x.scales)}, gemv.y,
        [&] { return gemv.queue(); }));
}

// Queues a call for every `tokens` rows of x, all in one workspace, and returns the whole of y.
// Each call's residual is the result of the one before.
Matrix run_back_to_back(const Device &device, const Problem &problem, int64_t tokens) {
    const Operation op(device, problem.layer);
    Call whole(device, problem);
    ffk_view x = whole.x().view, y = whole.y().view, previous = y;
    x.rows = y.rows = previous.rows = tokens;
    const Buffer workspace(device, op.workspace_bytes(tokens));
    ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y, .workspace = workspace.data(),
                  .workspace_bytes = workspace.size()};
    const size_t used = op.explain(args).workspace_bytes;
    const PlacedMatrix damage(device, Matrix(I32, 1, 1));
    for (int64_t call = 0; call < problem.x.rows / tokens; call++) {
        if (call % 7 == 3)
            use_scratch(native_stream(device), workspace.data(), used,
                        static_cast<unsigned *>(damage.view.data));
        require(ffk_run(op.get(), device.stream(), &args));
        previous.data = y.data;
        args.residual = &previous;
        x.data = static_cast<char *>(x.data) + tokens * x.cols * size_of(x.type);
        y.data = static_cast<char *>(y.data) + tokens * y.cols * size_of(y.type);
    }
    EXPECT_EQ(damage.read().at(0, 0), 0) << "bytes were written while another kernel used them";
    return whole.y().read();
}

TEST_P(Ordering, AThousandCallsShareAWorkspaceWithForeignKernels) {
    const Device serial = open({.no_dependent_launch = true});
    const Case recipes[] = {
        {.tokens = 1, .inputs = 1024, .intermediate = 768, .outputs = 1024},
        {.tokens = 4,
         .inputs = 576,
         .intermediate = 1088,
         .outputs = 100,
         .type = I8,
         .blocks = per_row,
         .norm_type = BF16,
         .quantize_input = {I8, 0.03F},
         .quantize_intermediate = {I8}},
        {.tokens = 2, .inputs = 77, .intermediate = 45, .outputs = 29, .norm_type = BF16},
    };
    for (Case recipe : recipes) {
        const int64_t tokens = recipe.tokens;
        recipe.tokens *= 1000;
        const Problem problem = make_problem(recipe);
        const Matrix want = run_back_to_back(serial, problem, tokens);
        ASSERT_TRUE(all_near(want, 1, 1e6)) << describe(recipe);
        EXPECT_TRUE(same_bits(run_back_to_back(device, problem, tokens), want)) << describe(recipe);
    }
}

TEST_P(Ordering, AnEventHoldsAnotherStreamBackButNotTheThread) {
    const Device writer = device.with_new_stream();
    const Problem problem = make_problem({.intermediate = 64});
    const Operation op(device, problem.layer);
    const PlacedMatrix source(device, problem.x);
    const Event written = device.new_event(), finished = device.new_event();
    Call call(device, problem);
    const auto write_x = [&] {
        require(ffk_copy(writer.stream(), call.x().view.data, source.view.data,
                         problem.x.bytes.size()));
    };
    // The driver may wait for the device when it first loads a kernel, so all are used once.
    write_x();
    writer.synchronize();
    const Matrix want = call.run(op);
    ASSERT_TRUE(within_bounds(want, reference(problem, Pipeline::fused)));
    call.x().write(poisoned(BF16, problem.x.rows, problem.x.cols));

    Gate gate(writer);
    write_x();
    require(ffk_event_record(written.get(), writer.stream()));
    require(ffk_stream_wait_event(device.stream(), written.get()));
    require(ffk_run(op.get(), device.stream(), &call.args));
    require(ffk_event_record(finished.get(), device.stream()));
    EXPECT_FALSE(is_reached(written));
    EXPECT_FALSE(is_reached(finished));
    gate.open();
    EXPECT_TRUE(same_bits(call.y().read(), want));
    EXPECT_TRUE(is_reached(finished));
}

TEST_P(Ordering, CreatingAndDestroyingDoNotWaitForOtherStreams) {
    const Device busy = device.with_new_stream();
    const PlacedLayer layer(device, make_problem({.intermediate = 64}).layer);
    const auto create_and_destroy = [&] {
        ffk_op *op = nullptr;
        require(layer.create(device.stream(), &op));
        ffk_op_destroy(op);
    };
    create_and_destroy(); // The driver may wait for the device when it first loads a copy kernel.
    const Event passed = device.new_event();
    const Gate gate(busy);
    require(ffk_event_record(passed.get(), busy.stream()));
    create_and_destroy();
    EXPECT_FALSE(is_reached(passed));
}

TEST_P(Ordering, TheCallersCurrentDeviceStaysAsItWas) {
    if (ffk_cuda_device_count() < 2)
        GTEST_SKIP() << "This needs two GPUs.";
    require_cuda(cudaSetDevice(1));
    const Device shared = device;
    device = open();
    check({.tokens = 40, .intermediate = 64});
    device = shared;
    int current = -1;
    require_cuda(cudaGetDevice(&current));
    EXPECT_EQ(current, 1);
    require_cuda(cudaSetDevice(0));
}

template <class Function> Function from_driver(const char *name) {
    void *found = nullptr;
    require_cuda(cudaGetDriverEntryPointByVersion(name, &found, 11000, cudaEnableDefault));
    return reinterpret_cast<Function>(found);
}

// One GPU is enough to meet a current context that is not ffk's.
TEST_P(Ordering, AContextOfTheCallersOwnStaysCurrent) {
    const auto get_current = from_driver<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
    CUcontext own = nullptr, current = nullptr;
    ASSERT_EQ(from_driver<CUresult (*)(CUcontext *, unsigned, CUdevice)>("cuCtxCreate")(&own, 0, 0),
              CUDA_SUCCESS);
    const Device shared = device;
    device = open();
    check({.tokens = 40, .intermediate = 64});
    device = shared;
    EXPECT_EQ(get_current(&current), CUDA_SUCCESS);
    EXPECT_EQ(current, own);
    EXPECT_EQ(from_driver<PFN_cuCtxDestroy_v4000>("cuCtxDestroy")(own), CUDA_SUCCESS);
}

} // namespace
} // namespace ffk_test
