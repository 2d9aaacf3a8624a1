// What the tuner chooses, and which calls take its choice.
#include "tests/host/streams/recording.h"
#include "tests/host/tune/simulated.h"
#include "tests/support/exact_reference.h"
#include "tests/support/standalone.h"

extern "C" {
#include "host/api/context.h"
#include "host/plan/kernels.h"
#include "host/tune/subject.h"
}

#include <algorithm>
#include <map>
#include <set>

namespace ffk_test {
namespace {

using Step = SimulatedGpu::Step;

class Search : public testing::Test {
  protected:
    ffk_tune_result tune() { return gpu.tune(op, call.args); }

    bool serves(Case recipe) {
        const Problem other = make_problem(recipe);
        return Operation(gpu.device, other.layer, recipe.placement)
            .explain(Call(gpu.device, other, recipe.call).args)
            .tuned;
    }

    bool serves_tokens(int64_t tokens) {
        Case recipe = tunable;
        recipe.tokens = tokens;
        return serves(recipe);
    }

    bool has_run(const std::function<bool(const Step &)> &kind) const {
        return std::any_of(gpu.steps.begin(), gpu.steps.end(), kind);
    }

    // Runs the call, and leaves only its steps in the log.
    AssertionResult runs_right() {
        gpu.steps.clear();
        return within_bounds(call.run(op), reference(problem, Pipeline::cublaslt));
    }

    SimulatedGpu gpu;
    const Problem problem = make_problem(tunable);
    const Operation op{gpu.device, problem.layer};
    Call call{gpu.device, problem};
};

TEST_F(Search, CombinesTheWinnersOfEachProduct) {
    gpu.cost_us = [](const Step &step) {
        return is_cublaslt(step) ? 900 : streams_with(step, 4) ? (is_down(step) ? 700 : 600) : 1000;
    };
    const ffk_plan_info untuned = op.explain(call.args);
    const ffk_tune_result result = tune();
    EXPECT_EQ(result.source, FFK_TUNE_MEASURED);
    EXPECT_EQ(result.rejected, 0);
    EXPECT_EQ(result.best_us, 1300);
    EXPECT_EQ(result.runner_up_us, 1600);
    EXPECT_EQ(result.untuned_us, 2000);
    EXPECT_EQ(result.cublaslt_us, 1800);
    call.check_inputs();

    EXPECT_TRUE(runs_right());
    ASSERT_EQ(gpu.steps.size(), 2U);
    EXPECT_TRUE(streams_with(gpu.steps[0], 4) && streams_with(gpu.steps[1], 4));
    EXPECT_STREQ(op.explain(call.args).kernels, result.kernels);
    EXPECT_EQ(op.explain(call.args).plan_count, untuned.plan_count + 1);
    call.args.plan = 1;
    EXPECT_STREQ(op.explain(call.args).kernels, untuned.kernels);
    call.args.plan = untuned.plan_count;
    EXPECT_TRUE(runs_right());
    call.args.plan++;
    EXPECT_EQ(ffk_run(op.get(), gpu.device.stream(), &call.args), FFK_ERROR_INVALID);
}

TEST_F(Search, KeepsTheGuessAgainstAGainWithinNoise) {
    gpu.cost_us = [](const Step &step) { return is_cublaslt(step) ? 999 : 1000; };
    const ffk_plan_info untuned = op.explain(call.args);
    EXPECT_STREQ(tune().kernels, untuned.kernels);
}

// The first product's result lies in the workspace, where an earlier plan left the right one.
TEST_F(Search, AWrongPlanNeverWins) {
    const auto is_wrong = [](const Step &step) { return streams_with(step, 4) && !is_down(step); };
    gpu.writes_nothing = is_wrong;
    gpu.cost_us = [&](const Step &step) { return is_wrong(step) ? 1 : 1000; };
    EXPECT_GT(tune().rejected, 0);
    EXPECT_TRUE(runs_right());
}

TEST_F(Search, FailsAndKeepsNothingIfNoAnswerCanBeChecked) {
    gpu.writes_nothing = is_down;
    EXPECT_TRUE(refused(ffk_op_tune(op.get(), gpu.device.stream(), &call.args, nullptr),
                        FFK_ERROR_INVALID, "NaN"));
    EXPECT_EQ(gpu.exported(), "");
}

TEST_F(Search, ChainsCallsOverCopiesOfTheWeights) {
    tune();
    std::set<const void *> copies;
    for (const Step &step : gpu.steps)
        if (is_down(step))
            copies.insert(step.projection.weights[FFK_UP].data);
    EXPECT_EQ(copies.size(), 2U) << "the layer has 2.1 MB, and the cache 0.5 MB";
}

TEST_F(Search, SpendsOneSampleOnAPlanThatIsFarBehind) {
    const auto is_slow = [](const Step &step) {
        return is_cublaslt(step) && step.config.algorithm == 1 && is_down(step);
    };
    gpu.cost_us = [&](const Step &step) { return is_slow(step) ? 9000 : 1000; };
    tune();
    EXPECT_EQ(std::count_if(gpu.steps.begin(), gpu.steps.end(), is_slow), 2) << "one on each copy";
}

TEST_F(Search, NeverStartsAPlanThatABoundRulesOut) {
    call.x().view.rows = call.y().view.rows = 16;
    const int32_t plans = op.explain(call.args).plan_count;
    gpu.cost_us = [](const Step &) { return 1; };
    EXPECT_EQ(tune().timed, plans - 1);
    EXPECT_FALSE(has_run([](const Step &step) {
        return step.config.kernel == FFK_KERNEL_GENERIC && !is_down(step) &&
               step.projection.input.x.rows == 16;
    }));
}

TEST_F(Search, LayersOfOneShapeAreTunedOnce) {
    const ffk_tune_result first = tune();
    Case recipe = tunable;
    recipe.seed++;
    const Operation sibling(gpu.device, make_problem(recipe).layer);
    gpu.steps.clear();
    const ffk_tune_result second = gpu.tune(sibling, call.args);
    EXPECT_EQ(second.source, FFK_TUNE_KNOWN);
    EXPECT_EQ(second.best_us, first.best_us);
    EXPECT_TRUE(gpu.steps.empty());
}

TEST_F(Search, AResultServesOnlyCallsLikeItsOwn) {
    call.x().view.data = call.y().view.data = nullptr;
    tune();
    EXPECT_FALSE(serves_tokens(12));
    EXPECT_TRUE(serves_tokens(13));
    EXPECT_TRUE(serves_tokens(24));
    EXPECT_FALSE(serves_tokens(25));
    const std::function<void(Case &)> changes[] = {
        [](Case &c) { c.x_type = F16; },
        [](Case &c) { c.y_type = F32; },
        [](Case &c) { c.type = F16; },
        [](Case &c) { c.outputs++; },
        [](Case &c) { c.norm_type = BF16; },
        [](Case &c) { c.residual_type = BF16; },
        [](Case &c) { c.call.x.offset = 1; },
        [](Case &c) { c.call.y.padding = 1; },
        [](Case &c) { c.options.batch_invariant = true; },
        [](Case &c) { c.placement.storage = FFK_STORAGE_BORROW; },
    };
    for (const auto &change : changes) {
        Case recipe = tunable;
        change(recipe);
        EXPECT_FALSE(serves(recipe)) << describe(recipe);
    }
}

TEST_F(Search, CublasltGivesWayWhereItCannotRun) {
    const size_t untuned_bytes = op.explain(call.args).workspace_bytes;
    gpu.cost_us = cublaslt_wins;
    tune();
    EXPECT_TRUE(runs_right());
    EXPECT_TRUE(has_run(is_cublaslt));
    EXPECT_FALSE(serves_tokens(13)) << "no workspace for so few tokens has room for it";

    gpu.steps.clear();
    const OwnedGraph unprepared =
        record(gpu.device, [&] { require(ffk_run(op.get(), gpu.device.stream(), &call.args)); });
    require(ffk_graph_launch(unprepared.get(), gpu.device.stream()));
    EXPECT_EQ(gpu.steps.size(), 2U);
    EXPECT_FALSE(has_run(is_cublaslt));

    const Buffer workspace(gpu.device, untuned_bytes);
    call.args.workspace = workspace.data();
    call.args.workspace_bytes = workspace.size();
    EXPECT_TRUE(runs_right());
    EXPECT_FALSE(has_run(is_cublaslt));
}

TEST_F(Search, DoesWithoutAMissingCublaslt) {
    gpu.cublaslt_version = 0;
    gpu.cost_us = cublaslt_wins;
    EXPECT_EQ(tune().cublaslt_us, 0);
    EXPECT_FALSE(has_run(is_cublaslt));
    EXPECT_TRUE(op.explain(call.args).tuned);
}

TEST_F(Search, ChoosesTheSplitOfTheInt8Gemv) {
    const Matrix x = gemv_operand(1, 4, 256, per_row),
                 weights = gemv_operand(2, 2048, 256, per_row);
    GemvCall gemv(gpu.device, x, weights, F32);
    gpu.cost_us = [](const Step &step) { return 1000 - 10 * step.config.split; };
    gpu.writes_nothing = [](const Step &step) { return step.config.split == 16; };
    ffk_tune_result result{FFK_SIZED(ffk_tune_result)};
    require(ffk_int8_gemv_tune(gpu.device.stream(), &gemv.args, &result));
    EXPECT_EQ(result.timed, 3);
    EXPECT_EQ(result.rejected, 1);
    EXPECT_TRUE(same_bits(gemv.run(), int8_scaled(int8_sums(x, weights), x, weights, F32)));
    EXPECT_TRUE(streams_with(gpu.steps.back(), 8));
}

TEST(Key, ExtrasChangeItAndLeaveOnlyTheKernelsThatReadThem) {
    const SimulatedGpu gpu;
    const ffk_extras variants[] = {{},
                                   {.has_zeros = true},
                                   {.has_zeros = true, .zero_form = FFK_ZEROS_AWQ},
                                   {.global_power = 1},
                                   {.groups = 8}};
    std::set<uint64_t> keys;
    for (const ffk_type type : {U8, I8})
        for (const ffk_extras &extras : variants) {
            const ffk_matrix weights{nullptr,
                                     type,
                                     FFK_LAYOUT_ROWS,
                                     1024,
                                     1024,
                                     1024,
                                     {nullptr, F16, 1, 128, 0, 0, 8, 1},
                                     extras};
            ffk_layer layer{.projection_count = 1};
            layer.projections[0].weights[FFK_UP] = weights;
            EXPECT_TRUE(keys.insert(ffk_layer_key(&layer)).second);
            for (const int64_t tokens : {1, 16}) {
                const ffk_matrix x{nullptr, BF16, FFK_LAYOUT_ROWS, tokens, 1024, 2048};
                const ffk_call call{.x = x, .y = x};
                ffk_choice choices[FFK_MAX_CHOICES];
                const int count = ffk_plan_list(&gpu.device.context()->facts, &layer, &call,
                                                choices, FFK_MAX_CHOICES);
                const bool streams =
                    std::any_of(choices, choices + count, [](const ffk_choice &choice) {
                        return choice.configs[0].kernel == FFK_KERNEL_STREAMING;
                    });
                EXPECT_EQ(streams, type == I8 && !ffk_has_extras(&weights));
            }
        }
}

// A stored choice is checked against one call, and then trusted for all with its key.
TEST(Key, CallsWithOneKeyHaveOneListWhereverTheirDataLies) {
    const SimulatedGpu gpu;
    const ffk_planner planner{ffk_plan_list, ffk_plan_build};
    const auto matrix = [](ffk_type type, int64_t rows, uintptr_t address) {
        return ffk_matrix{std::bit_cast<void *>(address),
                          type,
                          FFK_LAYOUT_ROWS,
                          rows,
                          1024,
                          bytes_of(type, 1024)};
    };
    for (const ffk_type type : {BF16, F32, FFK_TYPE_Q4_0, FFK_TYPE_Q6_K}) {
        std::map<uint64_t, std::string> lists;
        for (uintptr_t offsets = 0; offsets < 8 * 8 * 8; offsets++) {
            const auto offset = [&](int index) {
                return uintptr_t{4} << (offsets >> 3 * index & 7);
            };
            ffk_layer layer{.projection_count = 1};
            layer.projections[0].weights[FFK_UP] = matrix(type, 1024, offset(0));
            const ffk_call call{.x = matrix(BF16, 24, offset(1)), .y = matrix(BF16, 24, offset(2))};
            const ffk_subject subject{"linear", &planner, gpu.device.context()->facts,
                                      &layer,   &call,    ffk_layer_key(&layer)};
            ffk_choice choices[FFK_MAX_CHOICES];
            const int count =
                ffk_plan_list(&subject.facts, &layer, &call, choices, FFK_MAX_CHOICES);
            const std::string list(reinterpret_cast<char *>(choices), count * sizeof *choices);
            ASSERT_TRUE(lists.emplace(ffk_subject_key(&subject), list).first->second == list)
                << ffk_type_describe(type)->name << " at " << offset(0) << ", x at " << offset(1)
                << ", y at " << offset(2);
        }
    }
}

} // namespace
} // namespace ffk_test
