// The NVTX ranges that a profiler sees. A CPU context emits them too, so no GPU is needed.
#include "tests/host/api/profiler.h"
#include "tests/moe/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace ffk_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// NVTX looks once, when the first context is created.
const int attached = setenv("NVTX_INJECTION64_PATH", FFK_TEST_PROFILER, 1);

// The ranges of the calls, which must all have ended.
std::vector<std::string> ranges_of(const std::function<void()> &calls) {
    take_ranges();
    calls();
    const Ranges ranges = take_ranges();
    EXPECT_EQ(ranges.open, 0);
    EXPECT_EQ(ranges.stray_ends, 0);
    return ranges.names;
}

FFK_DEVICE_SUITE(Trace);

TEST_P(Trace, ARunIsOneRangeWithItsNameAndSizes) {
    ASSERT_EQ(attached, 0);
    for (const int64_t intermediate : {0, 64})
        for (const int64_t tokens : {1, 8300}) { // The second runs in chunks.
            const Problem problem =
                make_problem({.tokens = tokens, .inputs = 16, .intermediate = intermediate});
            const Operation op(device, problem.layer);
            Call call(device, problem);
            EXPECT_THAT(ranges_of([&] { call.run(op); }),
                        ElementsAre(AllOf(StartsWith(intermediate ? "ffn" : "linear"),
                                          HasSubstr(text("tokens=%ld inputs=16", tokens)))));
        }
}

TEST_P(Trace, SoIsAMixtureWithAllItsPartsFromHostMemory) {
    const MoeProblem problem =
        make_problem(aligned_expert, {.form = Form::routed, .shared_intermediate = 16});
    const MoeOperation op(device, problem.mixture);
    MoeCall call(device, problem, {{.memory = FFK_MEMORY_HOST}, {.memory = FFK_MEMORY_PINNED}});
    EXPECT_THAT(ranges_of([&] { call.run(op); }),
                ElementsAre(AllOf(StartsWith("moe"), HasSubstr("tokens=3"))));
}

TEST_P(Trace, CopyingWeightsIsARangeAndBorrowingIsNone) {
    const Layer layer = make_problem({.intermediate = 64}).layer;
    EXPECT_THAT(ranges_of([&] { const Operation op(device, layer); }),
                ElementsAre(StartsWith("copy ffn")));
    EXPECT_THAT(ranges_of([&] { const Operation op(device, layer, {FFK_STORAGE_BORROW}); }),
                IsEmpty());
}

TEST_P(Trace, StandAloneKernels) {
    const Matrix weights = gemv_operand(1, 8, 64, per_row), x = Random(2).gaussian(BF16, 3, 64);
    DequantizeCall dequantize(device, weights, BF16);
    QuantizeCall quantize(device, x, {I8});
    GemvCall gemv(device, weights, weights, F32);
    const PlacedMatrix logits(device, x), ids(device, Matrix(I32, 3, 2)),
        shares(device, Matrix(F32, 3, 2));
    EXPECT_THAT(
        ranges_of([&] {
            dequantize.run();
            quantize.run();
            gemv.run();
            require(ffk_moe_route(device.stream(), nullptr, &logits.view, &ids.view, &shares.view));
        }),
        ElementsAre(StartsWith("dequantize"), StartsWith("quantize"), StartsWith("int8_gemv"),
                    HasSubstr("route")));
}

TEST_P(Trace, CallsThatFailAndTuningLeaveNoRangeOpen) {
    bool exhausted = false;
    const ffk_allocator allocator{
        FFK_SIZED(ffk_allocator), .user = &exhausted,
        .allocate =
            [](void *user, ffk_memory, size_t bytes, size_t alignment, void *) {
                const size_t rounded = (bytes + alignment - 1) / alignment * alignment;
                return *static_cast<bool *>(user) ? nullptr
                                                  : std::aligned_alloc(alignment, rounded);
            },
        .release = [](void *, ffk_memory, void *pointer, size_t) { std::free(pointer); }};
    const Problem problem = make_problem({.intermediate = 64});
    ranges_of([&] {
        const Device cpu({.device = FFK_DEVICE_CPU, .allocator = &allocator});
        const Operation op(cpu, problem.layer);
        const Call call(cpu, problem);
        exhausted = true; // The stream cannot grow its workspace.
        EXPECT_EQ(ffk_run(op.get(), cpu.stream(), &call.args), FFK_ERROR_OUT_OF_MEMORY);
    });
    ranges_of([&] {
        const Device own = open();
        const Operation op(own, problem.layer);
        Call call(own, problem);
        require(ffk_op_tune(op.get(), own.stream(), &call.args, nullptr));
        call.args.plan = INT32_MAX;
        EXPECT_EQ(ffk_run(op.get(), own.stream(), &call.args), FFK_ERROR_INVALID);
    });
}

} // namespace
} // namespace ffk_test
