// Tuning on the real back ends.
#include "tests/support/exact_reference.h"
#include "tests/support/fixture.h"
#include "tests/support/standalone.h"

#include <atomic>
#include <future>

namespace ffk_test {
namespace {

class TuningTest : public DeviceTest {
  protected:
    // Results would change the plans of other tests, so the context is not the shared one.
    void SetUp() override {
        DeviceTest::SetUp();
        if (device.context())
            device = open();
    }

    ffk_tune_result tune(const Operation &op, const ffk_args &args) {
        ffk_tune_result result{FFK_SIZED(ffk_tune_result)};
        require(ffk_op_tune(op.get(), device.stream(), &args, &result));
        expect_sound(result);
        return result;
    }

    void expect_sound(const ffk_tune_result &result) {
        EXPECT_EQ(result.rejected, 0);
        EXPECT_EQ(result.best_us > 0, result.source != FFK_TUNE_ONE_PLAN);
        EXPECT_LE(result.best_us, result.untuned_us);
        EXPECT_TRUE(device.is_gpu() || result.source == FFK_TUNE_ONE_PLAN);
    }
};

FFK_DEVICE_SUITE_OF(Tuning, TuningTest);

constexpr Case layer{.tokens = 40, .inputs = 512, .intermediate = 384, .outputs = 136};

AssertionResult is_right(const Matrix &y, const Problem &problem) {
    return within_bounds(y, reference(problem, Pipeline::cublaslt));
}

TEST_P(Tuning, TunedPlansAreRightDownToHalfTheTokens) {
    const std::function<void(Case &)> changes[] = {
        [](Case &) {},
        [](Case &c) { c.tokens = 4, c.norm_type = c.residual_type = BF16; },
        [](Case &c) { c.type = c.x_type = F16, c.intermediate = 0; },
        [](Case &c) { c.type = c.x_type = c.y_type = F32, c.call.x = c.call.y = awkward; },
        [](Case &c) {
            c.type = E4M3;
            c.placement = {.storage = FFK_STORAGE_BORROW, .pairing = Pairing::interleaved};
        },
        [](Case &c) { c.type = c.x_type = I8, c.blocks = per_row; },
    };
    for (const auto &change : changes) {
        Case recipe = layer;
        change(recipe);
        SCOPED_TRACE(describe(recipe));
        const Problem problem = make_problem(recipe);
        const Operation op(device, problem.layer, recipe.placement);
        Call call(device, problem, recipe.call);
        tune(op, call.args);
        EXPECT_EQ(op.explain(call.args).tuned, device.is_gpu());
        EXPECT_TRUE(is_right(call.run_plan(op, 0), problem));

        recipe.tokens = recipe.tokens / 2 + 1;
        Problem fewer = make_problem(recipe);
        fewer.layer = problem.layer;
        EXPECT_TRUE(is_right(Call(device, fewer, recipe.call).run_plan(op, 0), fewer));
    }
}

TEST_P(Tuning, BatchInvariantOperationsKeepTheirBits) {
    Case recipe = layer;
    recipe.options.batch_invariant = true;
    const Problem problem = make_problem(recipe);
    const Operation op(device, problem.layer);
    Call call(device, problem);
    const Matrix before = call.run(op);
    tune(op, call.args);
    EXPECT_TRUE(same_bits(call.run(op), before));
}

TEST_P(Tuning, ResultsMoveToAnotherContext) {
    const Problem problem = make_problem(layer);
    const ffk_tune_result first =
        tune(Operation(device, problem.layer), Call(device, problem).args);
    char lines[2048];
    size_t bytes = 0;
    require(ffk_tuning_export(device.context(), lines, sizeof lines, &bytes));

    device = open();
    ffk_tuning_counts counts{FFK_SIZED(ffk_tuning_counts)};
    require(ffk_tuning_import(device.context(), lines, bytes, &counts));
    EXPECT_EQ(counts.taken, device.is_gpu());
    const Operation op(device, problem.layer);
    Call call(device, problem);
    EXPECT_STREQ(op.explain(call.args).kernels, first.kernels);
    EXPECT_TRUE(is_right(call.run(op), problem));
    EXPECT_EQ(tune(op, call.args).source, device.is_gpu() ? FFK_TUNE_KNOWN : FFK_TUNE_ONE_PLAN);
}

TEST_P(Tuning, OtherThreadsRunMeanwhile) {
    const Problem problem = make_problem(layer);
    const Expected expected = reference(problem, Pipeline::cublaslt);
    const Operation op(device, problem.layer);
    const Call call(device, problem);
    std::atomic<bool> done = false;
    const auto keep_running = [&] {
        Call own(device.with_new_stream(), problem);
        for (bool last = false; !last;) {
            last = done;
            ASSERT_TRUE(within_bounds(own.run(op), expected));
        }
    };
    std::future<void> runners[] = {std::async(std::launch::async, keep_running),
                                   std::async(std::launch::async, keep_running)};
    EXPECT_NO_THROW(tune(op, call.args));
    done = true;
    for (std::future<void> &runner : runners)
        runner.get();
}

TEST_P(Tuning, TheInt8GemvStaysExact) {
    for (const ffk_type type : {F16, I32}) {
        const Matrix x = gemv_operand(1, 24, 512, per_row);
        const Matrix weights = gemv_operand(2, 256, 512, per_row);
        const Buffer workspace(device, ffk_int8_gemv_workspace_bytes(24, 256));
        GemvCall gemv(device, x, weights, type);
        gemv.args.workspace = workspace.data();
        gemv.args.workspace_bytes = workspace.size();
        ffk_tune_result result{FFK_SIZED(ffk_tune_result)};
        require(ffk_int8_gemv_tune(device.stream(), &gemv.args, &result));
        expect_sound(result);
        EXPECT_EQ(result.cublaslt_us > 0, device.is_gpu());
        EXPECT_TRUE(same_bits(gemv.run(), int8_scaled(int8_sums(x, weights), x, weights, type)));

        gemv.args.workspace = gemv.args.y->data;
        EXPECT_TRUE(refused(gemv.queue(), FFK_ERROR_INVALID, "workspace"));
    }
}

TEST_P(Tuning, BadArgumentsAndNoTokens) {
    const Problem problem = make_problem({});
    const Operation op(device, problem.layer);
    Call call(device, problem);
    ffk_tune_result unsized{};
    const auto invalid = [](ffk_status status, const char *words) {
        EXPECT_TRUE(refused(status, FFK_ERROR_INVALID, words));
    };
    invalid(ffk_op_tune(nullptr, device.stream(), &call.args, nullptr), "op");
    invalid(ffk_op_tune(op.get(), nullptr, &call.args, nullptr), "stream");
    invalid(ffk_op_tune(op.get(), device.stream(), nullptr, nullptr), "args");
    invalid(ffk_op_tune(op.get(), device.stream(), &call.args, &unsized), "result");
    invalid(ffk_tuning_import(device.context(), nullptr, 1, nullptr), "text");
    invalid(ffk_tuning_export(device.context(), nullptr, 0, nullptr), "bytes");
    invalid(ffk_tuning_load(device.context(), nullptr, nullptr), "path");
    invalid(ffk_tuning_save(device.context(), nullptr), "path");
    call.x().view.rows = call.y().view.rows = 0;
    EXPECT_EQ(tune(op, call.args).source, FFK_TUNE_ONE_PLAN);
}

} // namespace
} // namespace ffk_test
