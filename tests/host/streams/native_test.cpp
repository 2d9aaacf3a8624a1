// Graphs and the caller's own CUDA calls.
#include "tests/host/gpu/foreign_kernels.h"
#include "tests/host/streams/recording.h"
#include "tests/support/random.h"

namespace ffk_test {
namespace {

FFK_GPU_SUITE(NativeGraphs);

TEST_P(NativeGraphs, TakeInTheCallersKernels) {
    device = device.with_new_stream();
    const Problem problem = make_problem({.intermediate = 64});
    const Operation op(device, problem.layer);
    Call call(device, problem);
    PlacedMatrix source(device, problem.x);
    require(ffk_op_prepare(op.get(), device.stream(), problem.x.rows));
    const OwnedGraph graph = record(device, [&] {
        copy_late(native_stream(device), call.x().view.data, source.view.data,
                  problem.x.bytes.size());
        require(ffk_run(op.get(), device.stream(), &call.args));
    });
    const Matrix x = Random(9).gaussian(BF16, problem.x.rows, problem.x.cols);
    source.write(x);
    require(ffk_graph_launch(graph.get(), device.stream()));
    const Matrix replayed = call.y().read();
    call.x().write(x);
    EXPECT_TRUE(same_bits(replayed, call.run(op)));
}

TEST_P(NativeGraphs, ARuinedCaptureLeavesTheStreamUsable) {
    device = device.with_new_stream();
    ffk_graph *graph = nullptr;
    require(ffk_graph_begin(device.stream()));
    EXPECT_TRUE(refused(ffk_stream_set_native(device.stream(), nullptr), FFK_ERROR_INVALID,
                        "ffk_graph_end"));
    EXPECT_NE(cudaStreamSynchronize(native_stream(device)), cudaSuccess);
    cudaGetLastError();
    EXPECT_TRUE(refused(ffk_graph_end(device.stream(), &graph), FFK_ERROR_DEVICE, "capture"));
    check({.intermediate = 64});
}

TEST_P(NativeGraphs, TheDefaultStreamCannotRecord) {
    device = device.with_new_stream();
    require(ffk_stream_set_native(device.stream(), nullptr));
    EXPECT_TRUE(refused(ffk_graph_begin(device.stream()), FFK_ERROR_DEVICE, "default"));
    check({.intermediate = 64});
}

} // namespace
} // namespace ffk_test
