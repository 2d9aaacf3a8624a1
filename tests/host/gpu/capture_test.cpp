// Calls inside the caller's CUDA graph capture.
#include "tests/host/gpu/runtime.h"
#include "tests/support/exact_reference.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <cstdio>
#include <cstdlib>

namespace ffk_test {
namespace {

class Graph {
  public:
    // The global mode is the strictest: any call that is unsafe in a capture ruins it.
    Graph(const Device &device, const std::function<ffk_status()> &calls)
        : stream_(native_stream(device)) {
        require_cuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
        const ffk_status status = calls();
        cudaGraph_t graph = nullptr;
        cudaError_t error = cudaStreamEndCapture(stream_, &graph);
        if (error == cudaSuccess) {
            error = status == FFK_OK ? cudaGraphInstantiate(&executable_, graph, 0) : cudaSuccess;
            cudaGraphDestroy(graph);
        }
        cudaGetLastError(); // A failure here is this test's, not that of the next launch.
        require(status);
        require_cuda(error);
    }
    Graph(const Graph &) = delete;
    ~Graph() { cudaGraphExecDestroy(executable_); }

    // Poisons y, replays and returns y.
    Matrix replay(PlacedMatrix &y) const {
        y.fill_with_poison();
        require_cuda(cudaGraphLaunch(executable_, stream_));
        return y.read();
    }

  private:
    cudaStream_t stream_;
    cudaGraphExec_t executable_ = nullptr;
};

Problem unit_ffn(int64_t tokens) {
    return make_unit_problem({.tokens = tokens, .intermediate = 128, .outputs = 128});
}

AssertionResult is_silu_of_one(const Matrix &y) {
    return all_near(y, silu_of_one, 2 * unit_roundoff(BF16));
}

// Borrowed weights, because copying could launch a kernel.
[[noreturn]] void capture_the_first_call(const Device &device, int64_t tokens) {
    try {
        const Problem problem = unit_ffn(tokens);
        const Operation op(device, problem.layer, {.storage = FFK_STORAGE_BORROW});
        const Buffer workspace(device, op.workspace_bytes(tokens));
        Call call(device, problem);
        call.args.workspace = workspace.data();
        call.args.workspace_bytes = workspace.size();
        const Graph graph(device, [&] { return ffk_run(op.get(), device.stream(), &call.args); });
        const AssertionResult right = is_silu_of_one(graph.replay(call.y()));
        std::fprintf(stderr, "%s\n", right ? "replayed" : right.message());
    } catch (const std::runtime_error &error) {
        std::fprintf(stderr, "%s\n", error.what());
    }
    std::_Exit(0);
}

FFK_GPU_SUITE(Capture);

// A death test of this style starts the program afresh.
TEST_P(Capture, TheFirstCallOfAProcess) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(capture_the_first_call(device, 1), testing::ExitedWithCode(0), "replayed");
    EXPECT_EXIT(capture_the_first_call(device, 4096), testing::ExitedWithCode(0), "replayed");
}

TEST_P(Capture, EveryPreparedPlanReplaysOnNewInputs) {
    device = device.with_new_stream();
    for (const ffk_type type : {BF16, F16, E4M3}) {
        const Case recipe{.tokens = 40,
                          .inputs = 576,
                          .intermediate = 320,
                          .type = type,
                          .norm_type = BF16,
                          .residual_type = BF16};
        Problem problem = make_problem(recipe);
        const Operation op(device, problem.layer);
        Call call(device, problem);
        require(ffk_op_prepare(op.get(), device.stream(), recipe.tokens));
        for (const int32_t count = op.explain(call.args).plan_count; call.args.plan < count;
             call.args.plan++) {
            const ffk_plan_info plan = op.explain(call.args);
            SCOPED_TRACE(describe(recipe) + "\n" + plan.kernels);
            const Graph graph(device,
                              [&] { return ffk_run(op.get(), device.stream(), &call.args); });
            problem.x = Random(call.args.plan).gaussian(BF16, recipe.tokens, recipe.inputs);
            call.x().write(problem.x);
            const Matrix y = graph.replay(call.y());
            ASSERT_TRUE(within_bounds(y, reference(problem, pipeline_of(plan))));
            ASSERT_TRUE(same_bits(y, call.run(op)));
        }
    }
}

TEST_P(Capture, AGraphKeepsTheWorkspaceThatTheStreamOutgrows) {
    device = device.with_new_stream();
    const Problem one = unit_ffn(1);
    const Operation op(device, one.layer);
    Call small(device, one), big(device, unit_ffn(4096));
    require(ffk_op_prepare(op.get(), device.stream(), 1));
    const Graph graph(device, [&] { return ffk_run(op.get(), device.stream(), &small.args); });
    EXPECT_TRUE(is_silu_of_one(big.run(op)));

    // Had the old workspace been freed, one of these would probably take its place.
    const size_t bytes = op.workspace_bytes(1);
    std::vector<std::unique_ptr<Buffer>> heirs;
    for (int i = 0; i < 16; i++)
        heirs.push_back(std::make_unique<Buffer>(device, bytes, FFK_MEMORY_DEVICE, true));
    EXPECT_TRUE(is_silu_of_one(graph.replay(small.y())));
    for (const auto &heir : heirs)
        ASSERT_TRUE(heir->read(0, bytes) == std::vector<uint8_t>(bytes, Buffer::poison));
}

TEST_P(Capture, WhatCannotBeCapturedIsRefusedAndLeavesTheCaptureIntact) {
    device = device.with_new_stream();
    const Problem problem = unit_ffn(3);
    PlacedLayer layer(device, problem.layer);
    const Operation op(device, problem.layer);
    const Buffer workspace(device, op.workspace_bytes(3));
    Call call(device, problem);
    const Graph graph(device, [&] {
        ffk_stream *stream = device.stream();
        ffk_op *made = nullptr;
        EXPECT_TRUE(refused(layer.create(stream, &made), FFK_ERROR_INVALID, "capture"));
        EXPECT_TRUE(refused(ffk_op_prepare(op.get(), stream, 3), FFK_ERROR_INVALID, "capture"));
        EXPECT_TRUE(refused(ffk_run(op.get(), stream, &call.args), FFK_ERROR_INVALID,
                            "capture ffk_op_prepare"));
        layer.options.storage = FFK_STORAGE_BORROW;
        EXPECT_EQ(layer.create(stream, &made), FFK_OK) << ffk_last_error();
        ffk_op_destroy(made);
        call.args.workspace = workspace.data();
        call.args.workspace_bytes = workspace.size();
        return ffk_run(op.get(), stream, &call.args);
    });
    EXPECT_TRUE(is_silu_of_one(graph.replay(call.y())));
}

TEST_P(Capture, StandAloneKernels) {
    const Matrix x = Random(1).gaussian(BF16, 3, 256), weights = gemv_operand(2, 40, 256, per_row);
    const Matrix codes = quantized(x, {I8});
    DequantizeCall dequantize(device, weights, BF16);
    QuantizeCall quantize(device, x, {I8});
    GemvCall gemv(device, codes, weights, F32);
    gemv.args.x = &quantize.y.view;
    const Graph graph(device, [&] {
        ffk_status status = dequantize.queue();
        status = status == FFK_OK ? quantize.queue() : status;
        return status == FFK_OK ? gemv.queue() : status;
    });
    EXPECT_TRUE(same_bits(graph.replay(gemv.y),
                          int8_scaled(int8_sums(codes, weights), codes, weights, F32)));
    EXPECT_TRUE(same_bits(dequantize.y.read(), dequantized(weights, BF16)));
}

} // namespace
} // namespace ffk_test
