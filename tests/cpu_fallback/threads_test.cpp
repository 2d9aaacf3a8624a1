// Threads as a caller of the library meets them.
#include "tests/cpu_fallback/cpu.h"

#include <cfenv>
#include <ctime>
#include <latch>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace ffk_test {
namespace {

// Large enough that every step is shared between threads.
const Case shared_ffn{
    .tokens = 9, .inputs = 520, .intermediate = 333, .outputs = 250, .y_type = F32};
const Case unit_ffn{.tokens = 64, .intermediate = 128, .outputs = 128, .y_type = F32};

struct Hook {
    int calls = 0, largest_count = 0;

    static void on_new_threads(void *user, int32_t count, void (*task)(void *, int32_t),
                               void *argument) {
        static_cast<Hook *>(user)->note(count);
        std::vector<std::jthread> threads;
        for (int32_t i = 0; i < count; i++)
            threads.emplace_back(task, argument, i);
    }

    static void backwards(void *user, int32_t count, void (*task)(void *, int32_t),
                          void *argument) {
        static_cast<Hook *>(user)->note(count);
        while (count > 0)
            task(argument, --count);
    }

    void note(int count) {
        calls++;
        largest_count = std::max(largest_count, count);
    }
};

TEST(Threads, QuickResultsDoNotDependOnTheCount) {
    Case w8a8 = shared_ffn;
    w8a8.type = I8;
    w8a8.blocks = per_row;
    w8a8.quantize_input = w8a8.quantize_intermediate = {I8};
    const Case blocks{.tokens = 9,
                      .inputs = 768,
                      .intermediate = 352,
                      .outputs = 250,
                      .type = Q4_K,
                      .down_type = Q8_0,
                      .y_type = F32,
                      .quantize_input = int8_groups,
                      .quantize_intermediate = int8_groups};
    // So few rows that the tokens are shared out too, with one left over for the last part.
    const Case narrow{.tokens = 129, .inputs = 96, .outputs = 20, .y_type = F32};
    Case narrow_w8a8 = narrow, narrow_blocks = narrow;
    narrow_w8a8.type = narrow_w8a8.x_type = narrow_blocks.x_type = I8;
    narrow_w8a8.blocks = per_row;
    narrow_blocks.type = Q4_0;
    for (const Case &c : {shared_ffn, w8a8, blocks, narrow, narrow_w8a8, narrow_blocks}) {
        const Problem problem = make_problem(c);
        const Matrix alone = run(open_cpu({.threads = 1}), problem);
        EXPECT_TRUE(within_bounds(alone, reference(problem, Pipeline::fused)));
        for (const int threads : {2, 3, 16}) {
            const Device device = open_cpu({.threads = threads});
            EXPECT_EQ(info_of(device).processors, threads);
            EXPECT_TRUE(same_bits(run(device, problem), alone)) << threads << " threads";
        }
    }
}

TEST(Threads, TooManyAreRefused) {
    const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU,
                                .threads = 1025};
    ffk_context *context = nullptr;
    EXPECT_TRUE(refused(ffk_context_create(&desc, &context), FFK_ERROR_INVALID, "threads 1025"));
}

TEST(Threads, ACallerCanSupplyThem) {
    const Problem problem = make_problem(shared_ffn);
    const Matrix alone = run(open_cpu({.threads = 1}), problem);
    for (ffk_parallel_for *parallel_for : {Hook::on_new_threads, Hook::backwards}) {
        Hook hook;
        const Device device =
            open_cpu({.threads = 3, .parallel_for = parallel_for, .parallel_for_user = &hook});
        EXPECT_TRUE(same_bits(run(device, problem), alone));
        EXPECT_GE(hook.calls, 2);
        EXPECT_EQ(hook.largest_count, 3);
    }
}

TEST(Threads, IdleOnesSleep) {
    const Device device = open_cpu({.threads = 4});
    run(device, make_unit_problem(unit_ffn));
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

TEST(Threads, TheCallersFloatingPointModeIsIgnoredAndKept) {
    Case c = shared_ffn;
    c.intermediate = 0;
    c.gated = false;
    c.type = c.x_type = F32;
    c.x_deviation = 1e-39; // Subnormal.
    const Problem problem = make_problem(c);
    const Device device = open_cpu({.threads = 2});
    const Operation op(device, problem.layer);
    Call call(device, problem);
    const Matrix want = call.run(op);

    call.reset();
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040); // Flush subnormal results and operands to zero.
#endif
    EXPECT_EQ(ffk_run(op.get(), device.stream(), &call.args), FFK_OK);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_TRUE(same_bits(call.y().read(), want));
}

class Fork : public testing::Test {
  protected:
    void SetUp() override {
#if defined(__SANITIZE_THREAD__)
        GTEST_SKIP() << "ThreadSanitizer does not let a forked child start threads.";
#endif
    }

    bool runs_right() const {
        return all_near(run(device.with_new_stream(), problem), silu_of_one, 1e-5);
    }

    // Runs `body` in a child, which then destroys the context. A hang ends with the alarm.
    pid_t start_child(const std::function<bool()> &body) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            const bool right = body();
            device = Device();
            _exit(right ? 0 : 1);
        }
        return child;
    }

    static bool succeeded(pid_t child) {
        int status = -1;
        return child > 0 && waitpid(child, &status, 0) == child && status == 0;
    }

    Device device = open_cpu({.threads = 3});
    const Problem problem = make_unit_problem(unit_ffn);
};

TEST_F(Fork, ParentChildAndGrandchildAllRun) {
    ASSERT_TRUE(runs_right());
    const pid_t child = start_child(
        [&] { return runs_right() && succeeded(start_child([&] { return runs_right(); })); });
    EXPECT_TRUE(runs_right());
    EXPECT_TRUE(succeeded(child));
}

TEST_F(Fork, AChildMayDestroyTheContextWithoutRunning) {
    EXPECT_TRUE(succeeded(start_child([] { return true; })));
}

TEST_F(Fork, WhileAnotherThreadIsInACall) {
    const Device other = device.with_new_stream();
    const Operation op(other, problem.layer);
    Call call(other, problem);
    call.run(op);
    std::latch started(1); // A sanitizer holds locks of its own while a thread starts.
    const std::jthread busy([&](const std::stop_token &stop) {
        started.count_down();
        while (!stop.stop_requested())
            ffk_run(op.get(), other.stream(), &call.args);
    });
    started.wait();
    for (int i = 0; i < 10; i++)
        EXPECT_TRUE(succeeded(start_child([&] { return runs_right(); })));
}

} // namespace
} // namespace ffk_test
