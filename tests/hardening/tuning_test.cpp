// Tuning and its cache when memory runs out, on a real GPU and on a simulated one.
#include "tests/hardening/hooks.h"
#include "tests/host/tune/simulated.h"
#include "tests/moe/fixture.h"
#include "tests/support/standalone.h"

extern "C" {
#include "host/tune/table.h"
}

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace ffk_test {
namespace {

// Gives a simulated GPU other hooks for a while. Its table is made anew, since what one allocator
// gave must not be released to the other.
class Rehooked {
  public:
    Rehooked(const SimulatedGpu &gpu, const Hooks &hooks)
        : context_(gpu.device.context()), usual_(context_->allocator) {
        use(hooks.table);
    }
    ~Rehooked() { use(usual_); }

  private:
    void use(const ffk_allocator &allocator) {
        ffk_table_destroy(context_);
        context_->allocator = allocator;
        EXPECT_EQ(ffk_table_create(context_), FFK_OK);
    }

    ffk_context *context_;
    ffk_allocator usual_;
};

using Scenario = std::function<void(Faults &, const Device &)>;

int fail_each_simulated(const Scenario &scenario) {
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    return fail_each_allocation([&](Faults &faults) {
        const SimulatedGpu gpu;
        gpu.device.context()->info.cache_bytes = 1 << 10; // Every copy of the weights allocates.
        Hooks hooks(cpu, &faults);
        const Rehooked rehooked(gpu, hooks);
        scenario(faults, gpu.device.with_new_stream());
    });
}

// Removes its file at the end.
struct CachePath : std::string {
    CachePath() : std::string(testing::TempDir() + text("ffk-hardening-%d.txt", getpid())) {}
    ~CachePath() { unlink(c_str()); }
};

void tune_layer(Faults &faults, const Device &device) {
    const Problem problem = make_problem({.tokens = 3, .inputs = 256, .outputs = 8});
    const Operation op(device, problem.layer);
    Call call(device, problem);
    faults.attempt([&] { return ffk_op_tune(op.get(), device.stream(), &call.args, nullptr); });
    EXPECT_TRUE(op.explain(call.args).tuned);
    EXPECT_TRUE(within_bounds(call.run(op), reference(problem, Pipeline::cublaslt)));
}

void tune_gemv(Faults &faults, const Device &device) {
    GemvCall call(device, gemv_operand(1, 2, 1024, per_row), gemv_operand(2, 4, 1024, per_row),
                  F32);
    const Matrix untuned = call.run();
    faults.attempt([&] { return ffk_int8_gemv_tune(device.stream(), &call.args, nullptr); });
    EXPECT_TRUE(same_bits(call.run(), untuned));
}

// With more than 32 ids, since the simulation runs only plans that sort them.
void tune_experts(Faults &faults, const Device &device) {
    const MoeProblem problem =
        make_problem({.tokens = 3, .intermediate = 32, .outputs = 8},
                     {.form = Form::routed, .experts = 12, .top_k = 11, .shared_intermediate = 16});
    const MoeOperation op(device, problem.mixture);
    MoeCall call(device, problem);
    faults.attempt([&] { return ffk_op_tune(op.get(), device.stream(), &call.args, nullptr); });
    EXPECT_TRUE(is_right(call.run(op), problem, op.explain(call.args)));
}

// Two entries of the simulated GPU.
std::string tuned_entries() {
    const SimulatedGpu gpu;
    Faults none;
    tune_layer(none, gpu.device);
    tune_gemv(none, gpu.device);
    return gpu.exported();
}

std::string contents_of(const std::string &path) {
    std::ostringstream contents;
    contents << std::ifstream(path).rdbuf();
    return contents.str();
}

FFK_SUITE_ON(TuningOutOfMemory, HookedTest, FFK_DEVICE_CUDA);

// Later allocations are one graph for each plan. Timing them all again and again is left to the
// simulation.
TEST_P(TuningOutOfMemory, Tuning) {
    for (const auto scenario : {tune_layer, tune_gemv, tune_experts})
        EXPECT_GE(fail_each_hook(scenario, 7), 4);
}

TEST(SimulatedOutOfMemory, Tuning) {
    for (const auto scenario : {tune_layer, tune_gemv, tune_experts})
        EXPECT_GE(fail_each_simulated(scenario), 4);
}

TEST(SimulatedOutOfMemory, ImportingLoadingAndSaving) {
    const std::string both = tuned_entries(), first = both.substr(0, both.find('\n') + 1),
                      second = both.substr(first.size());
    const CachePath path;
    const int allocations = fail_each_simulated([&](Faults &faults, const Device &device) {
        ffk_context *context = device.context();
        std::ofstream(path) << second;
        faults.attempt(
            [&] { return ffk_tuning_import(context, first.data(), first.size(), nullptr); });
        faults.attempt([&] { return ffk_tuning_load(context, path.c_str(), nullptr); });
        faults.attempt([&] {
            EXPECT_EQ(contents_of(path), second) << "a failure must leave the file as it was";
            return ffk_tuning_save(context, path.c_str());
        });
        EXPECT_EQ(contents_of(path), both);
    });
    EXPECT_GE(allocations, 5);
}

TEST(TuningCache, LoadsAfterEditorsHaveMarkedItsParts) {
    const std::string both = tuned_entries(), mark = "\xEF\xBB\xBF";
    const SimulatedGpu gpu;
    const ffk_tuning_counts counts = gpu.import(mark + both + mark + "\r\n" + both);
    EXPECT_EQ(counts.taken, 4);
    EXPECT_EQ(counts.damaged, 0);
    EXPECT_EQ(gpu.exported(), both);
}

TEST(TuningCache, OnePastTheLimitIsRefusedUnread) {
    const CachePath path;
    std::ofstream(path).close();
    std::filesystem::resize_file(path.c_str(), (64 << 20) + 1);
    Hooks hooks(Device({.device = FFK_DEVICE_CPU, .threads = 1}));
    const Device device({.device = FFK_DEVICE_CPU, .allocator = &hooks.table, .threads = 1});
    const int before = hooks.requests;
    EXPECT_TRUE(refused(ffk_tuning_load(device.context(), path.c_str(), nullptr), FFK_ERROR_CORRUPT,
                        path + " 67108864"));
    EXPECT_EQ(hooks.requests, before);
}

} // namespace
} // namespace ffk_test
