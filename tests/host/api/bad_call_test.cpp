// Calls that break a rule are refused, name the cause, write nothing and leave everything usable.
#include "tests/support/fixture.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

namespace ffk_test {
namespace {

// Copies of a call's descriptors, for a test to spoil.
struct Spoilable {
    ffk_view x, y, residual;
    ffk_args args;
    const PlacedLayer &layer;
};

void *moved(const void *data, int64_t bytes) {
    return const_cast<char *>(static_cast<const char *>(data)) + bytes;
}

class BadRunTest : public DeviceTest {
  protected:
    Case recipe{.inputs = 128,
                .intermediate = 192,
                .outputs = 128,
                .type = E4M3,
                .bias_type = F32,
                .residual_type = BF16};

    void expect_refusal(const char *words, void (*spoil)(Spoilable &)) {
        const Problem problem = make_problem(recipe);
        const Operation op(device, problem.layer, {.storage = FFK_STORAGE_BORROW});
        const Buffer workspace(device, op.workspace_bytes(recipe.tokens) + 256);
        Call call(device, problem);
        Spoilable s{*call.args.x,
                    *call.args.y,
                    *call.args.residual,
                    {FFK_SIZED(ffk_args), .x = &s.x, .y = &s.y, .residual = &s.residual,
                     .workspace = workspace.data(), .workspace_bytes = workspace.size()},
                    op.placed};
        spoil(s);
        EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &s.args), FFK_ERROR_INVALID, words))
            << words;
        EXPECT_TRUE(call.y().read().bytes == poisoned(BF16, 3, 128).bytes) << words;
        call.check_inputs();
        EXPECT_TRUE(within_bounds(call.run(op), reference(problem, Pipeline::fused))) << words;
    }
};

FFK_DEVICE_SUITE_OF(BadRuns, BadRunTest);

TEST_P(BadRuns, MissingParts) {
    expect_refusal("args.struct_size", [](auto &s) { s.args.struct_size = 0; });
    expect_refusal("y.struct_size", [](auto &s) { s.y.struct_size = 0; });
    expect_refusal("x NULL", [](auto &s) { s.args.x = nullptr; });
    expect_refusal("y NULL", [](auto &s) { s.args.y = nullptr; });
    expect_refusal("x.data NULL", [](auto &s) { s.x.data = nullptr; });
    expect_refusal("residual.data NULL", [](auto &s) { s.residual.data = nullptr; });
    expect_refusal("x.scales i8", [](auto &s) { s.x.type = I8; });
    expect_refusal("workspace NULL", [](auto &s) { s.args.workspace = nullptr; });
}

TEST_P(BadRuns, Shapes) {
    expect_refusal("x 127 128", [](auto &s) { s.x.cols = 127; });
    expect_refusal("y 64 128", [](auto &s) { s.y.cols = 64; });
    expect_refusal("y 2 3", [](auto &s) { s.y.rows = 2; });
    expect_refusal("residual 1 3", [](auto &s) { s.residual.rows = 1; });
    expect_refusal("x.rows -1", [](auto &s) { s.x.rows = s.y.rows = -1; });
    expect_refusal("y.row_stride 127", [](auto &s) { s.y.row_stride = 127; });
    expect_refusal("x.row_stride overflow", [](auto &s) { s.x.row_stride = INT64_MAX / 2; });
}

TEST_P(BadRuns, TypesPointersAndPlans) {
    expect_refusal("x.type 99", [](auto &s) { s.x.type = out_of_range<ffk_type>(99); });
    expect_refusal("y.type i32", [](auto &s) { s.y.type = I32; });
    expect_refusal("residual.type e4m3", [](auto &s) { s.residual.type = E4M3; });
    expect_refusal("x.scales bf16", [](auto &s) { s.x.scales = s.layer.up.scales; });
    expect_refusal("y.data aligned", [](auto &s) { s.y.data = moved(s.y.data, 1); });
    expect_refusal("workspace 256",
                   [](auto &s) { s.args.workspace = moved(s.args.workspace, 128); });
    expect_refusal("plan -1", [](auto &s) { s.args.plan = -1; });
    expect_refusal("plan 2147483647", [](auto &s) { s.args.plan = INT32_MAX; });
    expect_refusal("x.memory 3", [](auto &s) { s.x.memory = out_of_range<ffk_memory>(3); });
}

TEST_P(BadRuns, Overlaps) {
    expect_refusal("y overlaps x", [](auto &s) { s.y.data = moved(s.x.data, 2 * (3 * 128 - 1)); });
    expect_refusal("y overlaps x", [](auto &s) {
        s.y = s.x;
        s.y.type = F16;
    });
    expect_refusal("y overlaps residual", [](auto &s) { s.y.data = moved(s.residual.data, 256); });
    expect_refusal("y overlaps down", [](auto &s) { s.y.data = moved(s.layer.down.data, 512); });
    expect_refusal("y overlaps scales",
                   [](auto &s) { s.y.data = moved(s.layer.up.scales->data, 0); });
    expect_refusal("y overlaps bias", [](auto &s) { s.y.data = s.layer.gate.bias->data; });
    expect_refusal("workspace overlaps y", [](auto &s) { s.y.data = s.args.workspace; });
    expect_refusal("workspace overlaps x", [](auto &s) { s.x.data = moved(s.args.workspace, 64); });
    recipe.intermediate = 0;
    expect_refusal("y overlaps x", [](auto &s) { s.y = s.x; });
}

TEST_P(BadRuns, OverlapsWithTheExtrasOfWeights) {
    recipe.type = U4;
    recipe.extras = {FFK_ZEROS_WORDS, 1, true};
    expect_refusal("y overlaps up.zero_points",
                   [](auto &s) { s.y.data = moved(s.layer.up.zero_points->data, 0); });
    expect_refusal("y overlaps gate.global_scale",
                   [](auto &s) { s.y.data = s.layer.gate.global_scale->data; });
    expect_refusal("y overlaps down.group_index",
                   [](auto &s) { s.y.data = s.layer.down.group_index->data; });
}

TEST_P(BadRuns, ThePlanAfterTheLast) {
    const Problem problem = make_problem(recipe);
    const Operation op(device, problem.layer);
    Call call(device, problem);
    call.args.plan = op.explain(call.args).plan_count;
    ffk_plan_info info{FFK_SIZED(ffk_plan_info)};
    EXPECT_TRUE(refused(ffk_op_explain(op.get(), &call.args, &info), FFK_ERROR_INVALID, "plan"));
    EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID, "plan"));
}

// Views whose rows take turns in one buffer share no byte.
TEST_P(BadRuns, InterleavedRowsAreNoOverlap) {
    const Problem problem = make_problem({.outputs = 128});
    const Operation op(device, problem.layer);
    Matrix both = poisoned(BF16, 6, 128), y(BF16, 3, 128);
    for (int64_t token = 0; token < 3; token++)
        both.copy_row(2 * token, problem.x, token);
    const PlacedMatrix placed(device, both);
    ffk_view x_view = placed.view;
    x_view.rows = 3;
    x_view.row_stride = 256;
    ffk_view y_view = x_view;
    y_view.data = moved(x_view.data, 256);
    const ffk_args args{FFK_SIZED(ffk_args), .x = &x_view, .y = &y_view};
    require(ffk_run(op.get(), device.stream(), &args));
    for (int64_t token = 0; token < 3; token++)
        y.copy_row(token, placed.read(), 2 * token + 1);
    EXPECT_TRUE(within_bounds(y, reference(problem, Pipeline::fused)));
}

FFK_DEVICE_SUITE(BadCalls);

// Nothing was written if y still holds the poison that a kernel call starts with.
AssertionResult refuses(const KernelCall &call, const char *words) {
    AssertionResult result = refused(call.queue(), FFK_ERROR_INVALID, words);
    const Matrix y = call.y.read();
    if (result && y.bytes != poisoned(y.type, y.rows, y.cols).bytes)
        return testing::AssertionFailure() << "y was written";
    return result;
}

// Returns a function that spoils a fresh call in one way and expects its refusal.
template <typename Kernel, typename... Arguments> auto spoiler_of(Arguments... arguments) {
    return [=](const char *words, void (*spoil)(Kernel &)) {
        Kernel call(arguments...);
        spoil(call);
        EXPECT_TRUE(refuses(call, words)) << words;
    };
}

TEST_P(BadCalls, Dequantize) {
    const auto expect = spoiler_of<DequantizeCall>(device, Random(1).scaled(E4M3, 4, 200, 1), BF16);
    expect("weights.scales e4m3", [](auto &c) { c.weights.scales = nullptr; });
    expect("scales.cols 1 2", [](auto &c) { c.source.scales.cols = 1; });
    expect("weights.transposed", [](auto &c) { c.weights.transposed = true; });
    expect("y 199 200", [](auto &c) { c.y.view.cols = 199; });
    expect("y.type i8", [](auto &c) { c.y.view.type = I8; });
    expect("y overlaps weights", [](auto &c) { c.weights.data = c.y.view.data; });
    expect("y overlaps scales", [](auto &c) { c.source.scales.data = c.y.view.data; });
}

TEST_P(BadCalls, Quantize) {
    const auto expect = spoiler_of<QuantizeCall>(device, Matrix(F32, 3, 64, 1), Quantization{I8});
    expect("quantization.type bf16", [](auto &c) { c.quantization.type = BF16; });
    expect("y.type e4m3", [](auto &c) { c.quantization.type = E4M3; });
    expect("block_rows static", [](auto &c) { c.quantization.static_scale = 1; });
    expect("block_cols group_size", [](auto &c) { c.quantization.group_size = 32; });
    expect("smoothing 3 64", [](auto &c) { c.quantization.smoothing = &c.x.view; });
    expect("x.type i32", [](auto &c) { c.x.view.type = I32; });
    expect("y 2 3", [](auto &c) { c.x.view.rows = 2; });
    expect("y.scales NULL", [](auto &c) { c.y.view.scales = nullptr; });
    expect("y.scales.type bf16", [](auto &c) { c.y.scales.type = BF16; });
    expect("col_offset 5", [](auto &c) { c.y.scales.col_offset = 5; });
    expect("y overlaps x", [](auto &c) { c.x.view.data = c.y.view.data; });
    expect("y.scales overlaps", [](auto &c) { c.y.scales.data = c.y.view.data; });
}

TEST_P(BadCalls, Int8Gemv) {
    const auto expect = spoiler_of<GemvCall>(device, gemv_operand(1, 2, 64, per_row),
                                             gemv_operand(2, 5, 64, per_row), F32);
    expect("args.struct_size", [](auto &c) { c.args.struct_size = 0; });
    expect("weights NULL", [](auto &c) { c.args.weights = nullptr; });
    expect("weights.type e4m3", [](auto &c) { c.weights.type = E4M3; });
    expect("x.type e4m3", [](auto &c) { c.x.view.type = E4M3; });
    expect("y.type ue8m0", [](auto &c) { c.y.view.type = UE8M0; });
    expect("x 63 64", [](auto &c) { c.x.view.cols = 63; });
    expect("y 4 5", [](auto &c) { c.y.view.cols = 4; });
    expect("weights.bias", [](auto &c) { c.weights.bias = &c.y.view; });
    expect("cols 131072 overflow", [](auto &c) { c.weights.cols = c.x.view.cols = 131072; });
    expect("x.scales 32", [](auto &c) {
        c.x.scales.block_cols = 32;
        c.x.scales.cols = 2;
    });
    expect("y overlaps x", [](auto &c) { c.x.view.data = c.y.view.data; });
}

TEST_P(BadCalls, NullArguments) {
    const Problem problem = make_problem({});
    const Operation operation(device, problem.layer);
    const Call call(device, problem);
    const Event owned_event = device.new_event();
    ffk_context *context = device.context();
    ffk_stream *stream = device.stream();
    ffk_event *event = owned_event.get();
    ffk_op *op = operation.get();
    ffk_buffer *buffer = nullptr;
    const ffk_linear_desc *linear = &operation.placed.linear;
    ffk_context_info context_info{FFK_SIZED(ffk_context_info)};
    ffk_op_info op_info{FFK_SIZED(ffk_op_info)};
    ffk_plan_info plan_info{FFK_SIZED(ffk_plan_info)};
    ffk_support support;
    size_t bytes = 0;
    bool reached = false;

    const auto expect = [](const std::string &name, ffk_status status) {
        EXPECT_TRUE(refused(status, FFK_ERROR_INVALID, name + " NULL")) << name;
    };
    expect("context", ffk_context_create(nullptr, nullptr));
    expect("context", ffk_context_get_info(nullptr, &context_info));
    expect("info", ffk_context_get_info(context, nullptr));
    expect("context", ffk_stream_create(nullptr, &stream));
    expect("stream", ffk_stream_set_native(nullptr, nullptr));
    expect("stream", ffk_stream_synchronize(nullptr));
    expect("context", ffk_buffer_create(nullptr, FFK_MEMORY_HOST, 1, &buffer));
    expect("buffer", ffk_buffer_create(context, FFK_MEMORY_HOST, 1, nullptr));
    expect("stream", ffk_copy(nullptr, &bytes, &reached, 1));
    expect("destination", ffk_copy(stream, nullptr, &reached, 1));
    expect("source", ffk_copy(stream, &bytes, nullptr, 1));
    expect("context", ffk_event_create(nullptr, &event));
    expect("event", ffk_event_create(context, nullptr));
    expect("event", ffk_event_record(nullptr, stream));
    expect("stream", ffk_event_record(event, nullptr));
    expect("event", ffk_event_poll(nullptr, &reached));
    expect("reached", ffk_event_poll(event, nullptr));
    expect("event", ffk_event_synchronize(nullptr));
    expect("stream", ffk_stream_wait_event(nullptr, event));
    expect("event", ffk_stream_wait_event(stream, nullptr));
    expect("stream", ffk_linear_create(nullptr, linear, &op));
    expect("desc", ffk_linear_create(stream, nullptr, &op));
    expect("op", ffk_linear_create(stream, linear, nullptr));
    expect("desc", ffk_ffn_create(stream, nullptr, &op));
    expect("context", ffk_linear_query(nullptr, linear, &support));
    expect("support", ffk_linear_query(context, linear, nullptr));
    expect("desc", ffk_ffn_query(context, nullptr, &support));
    expect("op", ffk_op_get_info(nullptr, &op_info));
    expect("info", ffk_op_get_info(op, nullptr));
    expect("op", ffk_run(nullptr, stream, &call.args));
    expect("stream", ffk_run(op, nullptr, &call.args));
    expect("args", ffk_run(op, stream, nullptr));
    expect("op", ffk_op_workspace_bytes(nullptr, 1, &bytes));
    expect("bytes", ffk_op_workspace_bytes(op, 1, nullptr));
    expect("op", ffk_op_prepare(nullptr, stream, 1));
    expect("op", ffk_op_explain(nullptr, &call.args, &plan_info));
    expect("args", ffk_op_explain(op, nullptr, &plan_info));
    expect("info", ffk_op_explain(op, &call.args, nullptr));
    expect("stream", ffk_dequantize(nullptr, linear->up, call.args.y));
    expect("weights", ffk_dequantize(stream, nullptr, call.args.y));
    expect("y", ffk_dequantize(stream, linear->up, nullptr));
    expect("quantization", ffk_quantize(stream, nullptr, call.args.x, call.args.y));
    expect("stream", ffk_normalize(nullptr, nullptr, call.args.x, call.args.y));
    expect("x", ffk_normalize(stream, nullptr, nullptr, call.args.y));
    expect("norm", ffk_normalize(stream, nullptr, call.args.x, call.args.y));
    expect("args", ffk_int8_gemv(stream, nullptr));

    ffk_op_destroy(nullptr);
    ffk_event_destroy(nullptr);
    ffk_buffer_destroy(nullptr);
    ffk_stream_destroy(nullptr);
    ffk_context_destroy(nullptr);
}

TEST_P(BadCalls, ObjectsOfAnotherContextAndOtherMistakes) {
    const Problem problem = make_problem({});
    const Operation op(device, problem.layer);
    const Call call(device, problem);
    const Device other({.device = FFK_DEVICE_CPU, .threads = 1});
    const Event event = device.new_event();
    const auto expect = [](const char *words, ffk_status status) {
        EXPECT_TRUE(refused(status, FFK_ERROR_INVALID, words)) << words;
    };
    expect("op context", ffk_run(op.get(), other.stream(), &call.args));
    expect("op context", ffk_op_prepare(op.get(), other.stream(), 1));
    expect("event context", ffk_event_record(event.get(), other.stream()));
    expect("event context", ffk_stream_wait_event(other.stream(), event.get()));

    size_t bytes[2] = {};
    ffk_buffer *buffer = nullptr;
    ffk_op_info unsized{};
    expect("max_tokens -1", ffk_op_workspace_bytes(op.get(), -1, bytes));
    expect("max_tokens -1", ffk_op_prepare(op.get(), nullptr, -1));
    expect("memory 3", ffk_buffer_create(device.context(), ffk_memory(3), 1, &buffer));
    expect("overlaps", ffk_copy(device.stream(), bytes, moved(bytes, 4), 8));
    expect("info.struct_size", ffk_op_get_info(op.get(), &unsized));
}

} // namespace
} // namespace ffk_test
