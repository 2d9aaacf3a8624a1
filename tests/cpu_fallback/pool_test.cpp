// The pool, with jobs that watch how they are run.
#include <ffk/ffk.h>

extern "C" {
#include "cpu_fallback/pool.h"
}

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <thread>

namespace {

using namespace std::chrono_literals;

const ffk_allocator allocator{
    .allocate = [](void *, ffk_memory, size_t bytes, size_t, void *) { return std::malloc(bytes); },
    .release = [](void *, ffk_memory, void *pointer, size_t) { std::free(pointer); },
};

class Pool : public testing::Test {
  protected:
    static constexpr int threads = 3;
    using Body = std::function<void(int64_t item, int32_t slot)>;

    ~Pool() override { ffk_cpu_pool_destroy(pool_, &allocator); }

    void run(int64_t items, const Body &body, int64_t values = int64_t{1} << 40) {
        const auto call = [](const void *argument, int64_t item, int32_t slot) {
            (*static_cast<const Body *>(argument))(item, slot);
        };
        const ffk_cpu_job job{call, &body, items, values};
        ffk_cpu_pool_run(pool_, &job);
    }

  private:
    ffk_context_desc desc_{};
    ffk_cpu_pool *pool_ = ffk_cpu_pool_create(&desc_, &allocator, threads);
};

TEST_F(Pool, QuickEveryItemRunsOnce) {
    for (int round = 0; round < 2000; round++) {
        std::vector<int> runs(1 + round % 17);
        run(std::ssize(runs), [&](int64_t item, int32_t) { runs[item]++; });
        ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
}

TEST_F(Pool, SleepingWorkersAllJoin) {
    std::this_thread::sleep_for(10ms);
    std::atomic<int> slots = 0;
    const int all = (1 << threads) - 1;
    run(threads, [&](int64_t, int32_t slot) {
        slots |= 1 << slot;
        for (int waits = 0; slots != all && waits < 10000; waits++)
            std::this_thread::sleep_for(1ms);
    });
    EXPECT_EQ(slots, all);
}

TEST_F(Pool, SmallJobsStayOnTheCallersThread) {
    const std::thread::id caller = std::this_thread::get_id();
    const auto body = [&](int64_t, int32_t) {
        EXPECT_TRUE(std::this_thread::get_id() == caller);
        std::this_thread::sleep_for(1ms);
    };
    run(8, body, 1000);
}

// Each running item holds a slot, so no more than `threads` can be running.
TEST_F(Pool, QuickConcurrentCallersDoNotOversubscribe) {
    std::atomic<bool> held[threads] = {};
    std::atomic<int> finished = 0;
    const auto body = [&](int64_t, int32_t slot) {
        ASSERT_LT(slot, threads);
        EXPECT_FALSE(held[slot].exchange(true));
        std::this_thread::sleep_for(200us);
        held[slot] = false;
        finished++;
    };
    std::vector<std::jthread> callers;
    for (int i = 0; i < 6; i++)
        callers.emplace_back([&] { run(40, body); });
    callers.clear();
    EXPECT_EQ(finished, 6 * 40);
}

} // namespace
