#include "tests/support/fixture.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace ffk_test {
namespace {

constexpr std::pair<Kernels, const char *> kernel_names[] = {{streaming, "streaming"},
                                                             {generic, "generic"},
                                                             {cublaslt, "cublaslt"},
                                                             {tiled, "tiled"},
                                                             {pipelined, "pipelined"}};

// Opening a GPU is slow, so tests share a context. It closes before the CUDA runtime unloads.
class SharedDevices : public testing::Environment {
  public:
    const Device &get(ffk_device kind) {
        Device &device = kind == FFK_DEVICE_CUDA ? gpu_ : cpu_;
        if (!device.context())
            device = Device({.device = kind});
        return device;
    }
    void TearDown() override { cpu_ = gpu_ = Device(); }

  private:
    Device cpu_, gpu_;
};

auto *const shared_devices =
    static_cast<SharedDevices *>(testing::AddGlobalTestEnvironment(new SharedDevices));

std::vector<ffk_plan_info> list_plans(const OwnedOp &op, const Call &call, Scratch scratch) {
    std::vector<ffk_plan_info> list{call.explain_plan(op, 0, scratch)};
    for (int32_t plan = 1; plan < list[0].plan_count; plan++)
        list.push_back(call.explain_plan(op, plan, scratch));
    return list;
}

bool has_pinned_view(const ffk_args &args) {
    const std::array views{args.x,
                           args.y,
                           args.residual,
                           args.expert_ids,
                           args.expert_map,
                           args.expert_counts,
                           args.expert_weights};
    return std::ranges::any_of(
        views, [](const ffk_view *view) { return view && view->memory == FFK_MEMORY_PINNED; });
}

bool is_first_or_last_of_its_kind(const std::vector<ffk_plan_info> &list, int32_t plan) {
    const auto is_kin = [&](const ffk_plan_info &other) {
        return kernels_of(other) == kernels_of(list[plan]);
    };
    return std::none_of(list.begin(), list.begin() + plan, is_kin) ||
           std::none_of(list.begin() + plan + 1, list.end(), is_kin);
}

} // namespace

unsigned kernels_of(const ffk_plan_info &plan) {
    unsigned kernels = 0;
    for (const auto &[kernel, name] : kernel_names)
        kernels |= contains(plan.kernels, name) ? kernel : 0U;
    return kernels;
}

Pipeline pipeline_of(const ffk_plan_info &plan) {
    if (contains(plan.kernels, "cpu"))
        return Pipeline::cpu;
    return Pipeline((kernels_of(plan) & cublaslt ? int(Pipeline::cublaslt) : 0) |
                    (contains(plan.kernels, "packed") || kernels_of(plan) & pipelined
                         ? int(Pipeline::packed)
                         : 0));
}

DeviceTest::DeviceTest() = default;
DeviceTest::~DeviceTest() = default;

std::string DeviceTest::name(const testing::TestParamInfo<ffk_device> &info) {
    return info.param == FFK_DEVICE_CUDA ? "gpu" : "cpu";
}

void DeviceTest::skip_without_device() {
    if (GetParam() == FFK_DEVICE_CUDA && ffk_cuda_device_count() == 0) {
        const char *required = std::getenv("FFK_REQUIRE_GPU");
        if (required && std::string(required) == "1")
            FAIL() << "FFK_REQUIRE_GPU is 1, but there is no GPU or the build has no CUDA";
        GTEST_SKIP() << "There is no GPU, or the build has no CUDA.";
    }
}

void DeviceTest::SetUp() {
    skip_without_device();
    if (!IsSkipped() && !HasFatalFailure())
        device = shared_devices->get(GetParam());
}

Device DeviceTest::open(ffk_context_desc desc) const {
    desc.device = GetParam();
    return Device(desc);
}

bool DeviceTest::has_failed_enough() {
    return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count() >= 3;
}

bool DeviceTest::has_feature(const char *feature) const {
    ffk_context_info info{FFK_SIZED(ffk_context_info)};
    require(ffk_context_get_info(device.context(), &info));
    return contains(info.features, feature);
}

void DeviceTest::walk_plans(const OwnedOp &op, Call &call, const Judge &judge) {
    walk_plans(op, call, judge, Scratch::callers);
    if (device.is_gpu() && has_pinned_view(call.args))
        walk_plans(op, call, judge, Scratch::streams);
}

void DeviceTest::walk_plans(const OwnedOp &op, Call &call, const Judge &judge, Scratch scratch) {
    const std::vector<ffk_plan_info> list = list_plans(op, call, scratch);
    for (int32_t plan = 0; plan < std::ssize(list); plan++) {
        if (plans == Plans::few && !is_first_or_last_of_its_kind(list, plan))
            continue;
        reached_ |= kernels_of(list[plan]);
        ran_packed_ |= contains(list[plan].kernels, "packed");
        plans_run.insert(list[plan].kernels);
        try {
            const AssertionResult verdict = judge(call.run_plan(op, plan, scratch), list[plan]);
            if (!verdict)
                throw std::runtime_error(verdict.message());
        } catch (const std::runtime_error &error) {
            throw std::runtime_error(
                text("plan %d of %zu [%s]%s: ", plan, list.size(), list[plan].kernels,
                     scratch == Scratch::streams ? " in the stream's workspace" : "") +
                error.what());
        }
    }
    call.check_inputs();
}

void DeviceTest::walk(const Case &recipe, const Problem &problem, const Judge &judge) {
    in_each_layout(recipe, [&](const Case &placed) {
        try {
            const Operation op(device, problem.layer, placed.placement);
            Call call(device, problem, placed.call);
            walk_plans(op, call, judge);
        } catch (const std::runtime_error &error) {
            ADD_FAILURE() << describe(placed) << "\n" << error.what();
        }
    });
}

void DeviceTest::in_each_layout(Case recipe, const std::function<void(const Case &)> &run) {
    ran_packed_ = false;
    if (!has_failed_enough())
        run(recipe);
    // Batch invariance holds within one operation, so its judges expect one layout.
    if (!ran_packed_ || recipe.placement.storage != FFK_STORAGE_COPY ||
        recipe.placement.layout.order != FFK_LAYOUT_ROWS ||
        recipe.placement.layout.memory == FFK_MEMORY_HOST || recipe.options.batch_invariant ||
        has_failed_enough())
        return;
    recipe.placement.storage = FFK_STORAGE_BORROW_CONSTANT;
    run(recipe);
}

void DeviceTest::check(const Case &recipe, const Problem &problem) {
    std::optional<Expected> by_pipeline[5];
    walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &plan) {
        std::optional<Expected> &expected = by_pipeline[int(pipeline_of(plan))];
        if (!expected)
            expected = reference(problem, pipeline_of(plan));
        return within_bounds(y, *expected);
    });
}

void DeviceTest::check(const Case &recipe) {
    if (!has_failed_enough())
        check(recipe, make_problem(recipe));
}

void DeviceTest::check_shapes(Case recipe) {
    const InPlace in_place = recipe.call.in_place;
    const bool y_is_x = in_place == InPlace::x || in_place == InPlace::both;
    const bool needs_down =
        y_is_x || recipe.down_type != NONE || recipe.quantize_intermediate.type != NONE;
    constexpr int64_t shapes[][4] = {{3, 208, 80, 41}, {19, 576, 128, 75}, {6, 77, 45, 29}};
    for (const auto &[tokens, inputs, intermediate, outputs] : shapes) {
        recipe.seed++;
        recipe.tokens = tokens;
        recipe.inputs = inputs;
        recipe.intermediate = intermediate;
        recipe.outputs = y_is_x ? inputs : outputs;
        check(recipe);
        recipe.intermediate = 0;
        if (!needs_down)
            check(recipe);
    }
}

void DeviceTest::expect_seen(const std::string &first, const std::string &second) const {
    for (const std::string &plan : plans_run)
        if (contains(plan, first) && contains(plan, second))
            return;
    ADD_FAILURE() << "no plan had \"" << first << "\" and \"" << second << "\"";
}

void DeviceTest::expect_reached(unsigned kernels) {
    kernels &= has_feature("wgmma") ? ~pipelined : ~tiled;
    for (const auto &[kernel, name] : kernel_names)
        if (device.is_gpu() && (kernels & kernel & ~reached_) && !HasFailure())
            ADD_FAILURE() << "no plan used the " << name << " kernel";
    reached_ = 0;
}

} // namespace ffk_test
