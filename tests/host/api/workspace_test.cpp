// The rules of the workspace. Every walk of plans also runs in a poisoned one of the least size.
#include "tests/support/fixture.h"

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(Workspace);

// The most that any plan asks for with these types. NULL data counts as aligned.
size_t most_needed(const Operation &op, const Case &recipe, int64_t tokens, ffk_type x_type,
                   ffk_type y_type, bool with_residual) {
    const ffk_scales scales{FFK_SIZED(ffk_scales), .type = F32,
                            .rows = tokens,        .cols = 1,
                            .block_rows = 1,       .block_cols = FFK_WHOLE};
    const ffk_view x{FFK_SIZED(ffk_view), .type = x_type, .rows = tokens, .cols = recipe.inputs,
                     .scales = is_byte_type(x_type) ? &scales : nullptr};
    const ffk_view y{FFK_SIZED(ffk_view), .type = y_type, .rows = tokens, .cols = recipe.outputs};
    ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y, .residual = with_residual ? &y : nullptr};
    size_t most = 0;
    for (const int32_t count = op.explain(args).plan_count; args.plan < count; args.plan++)
        most = std::max(most, op.explain(args).workspace_bytes);
    return most;
}

TEST_P(Workspace, TheReportedSizeCoversEveryPlanOfEverySmallerBatch) {
    const Case recipes[] = {
        {.inputs = 1088, .gated = false},
        {.inputs = 64, .outputs = 999, .type = F16, .options = {.batch_invariant = true}},
        {.inputs = 77, .intermediate = 45, .type = F32, .norm_type = F32},
        {.inputs = 576, .intermediate = 320, .type = E4M3, .gate_type = F16},
        {.intermediate = 576, .type = I8, .quantize_input = {I8}, .quantize_intermediate = {I8}},
    };
    for (const Case &recipe : recipes) {
        const Operation op(device, make_problem(recipe).layer);
        size_t needed = 0;
        for (const int64_t tokens : {1, 4, 5, 9, 16, 17, 33, 256, 257, 1000, 8192, 8193, 100000}) {
            for (const ffk_type x_type : weight_types)
                for (const ffk_type y_type : float_types)
                    for (const bool residual : {false, true})
                        needed = std::max(
                            needed, most_needed(op, recipe, tokens, x_type, y_type, residual));
            ASSERT_LE(needed, op.workspace_bytes(tokens))
                << describe(recipe) << ", at " << tokens << " tokens";
        }
    }
}

TEST_P(Workspace, HasACeiling) {
    const Operation op(device, make_problem({.intermediate = 64}).layer);
    EXPECT_EQ(op.workspace_bytes(INT64_MAX), op.workspace_bytes(1 << 20));
    EXPECT_LE(op.workspace_bytes(0), op.workspace_bytes(1));
}

TEST_P(Workspace, TooSmallIsRefusedAndNothingIsWritten) {
    for (const int64_t tokens : {1, 40}) {
        const Problem problem = make_problem({.tokens = tokens, .intermediate = 64});
        const Operation op(device, problem.layer);
        Call call(device, problem);
        const size_t needed = op.explain(call.args).workspace_bytes;
        const Buffer workspace(device, needed);
        call.args.workspace = workspace.data();
        for (const size_t bytes : {size_t{0}, needed - 1}) {
            call.args.workspace_bytes = bytes;
            EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID,
                                text("workspace %zu %zu", bytes, needed)));
        }
        EXPECT_TRUE(call.y().read().bytes == poisoned(BF16, tokens, 40).bytes);
        EXPECT_TRUE(workspace.read(0, needed) == std::vector<uint8_t>(needed, Buffer::poison));
    }
}

TEST_P(Workspace, HoldsNothingBetweenCalls) {
    const Problem problem = make_problem({.tokens = 19, .inputs = 1088, .intermediate = 64});
    const Problem other = make_problem({.seed = 2, .tokens = 7, .intermediate = 320, .type = F16});
    const Operation op(device, problem.layer), other_op(device, other.layer);
    Call call(device, problem), other_call(device, other);
    const Buffer shared(device, std::max(op.workspace_bytes(19), other_op.workspace_bytes(7)));
    call.args.workspace = other_call.args.workspace = shared.data();
    call.args.workspace_bytes = other_call.args.workspace_bytes = shared.size();
    for (const int32_t count = op.explain(call.args).plan_count; call.args.plan < count;
         call.args.plan++) {
        const ffk_plan_info plan = op.explain(call.args);
        const Matrix in_poison = call.run_plan(op, call.args.plan);
        ASSERT_TRUE(within_bounds(in_poison, reference(problem, pipeline_of(plan))))
            << plan.kernels;
        other_call.run(other_op);
        ASSERT_TRUE(same_bits(call.run(op), in_poison)) << plan.kernels;
    }
}

// Nothing waits between the runs, so memory that the stream has outgrown may still be in use.
TEST_P(Workspace, TheStreamGrowsItsOwn) {
    device = device.with_new_stream();
    Case recipe{.intermediate = 192};
    const Operation op(device, make_problem(recipe).layer);
    std::vector<std::pair<Problem, std::unique_ptr<Call>>> runs;
    for (const int64_t tokens : {1, 5, 16, 2, 300, 3}) {
        recipe.tokens = tokens;
        const Problem problem = make_problem(recipe);
        runs.emplace_back(problem, std::make_unique<Call>(device, problem));
    }
    for (const auto &[problem, call] : runs)
        require(ffk_run(op.get(), device.stream(), &call->args));
    for (const auto &[problem, call] : runs) {
        const Expected expected = reference(problem, pipeline_of(op.explain(call->args)));
        EXPECT_TRUE(within_bounds(call->y().read(), expected)) << problem.x.rows << " tokens";
    }
}

} // namespace
} // namespace ffk_test
