#include "tests/support/parallel.h"

#include <algorithm>
#include <thread>
#include <vector>

namespace ffk_test {

void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t)> &body) {
    constexpr int64_t cost_of_a_thread = 1 << 16;
    static const int64_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
    const int64_t threads = std::clamp<int64_t>(count * cost / cost_of_a_thread, 1, cores);
    const auto run_share = [&](int64_t thread) {
        for (int64_t i = count * thread / threads; i < count * (thread + 1) / threads; i++)
            body(i);
    };
    std::vector<std::thread> others;
    for (int64_t thread = 1; thread < threads; thread++)
        others.emplace_back(run_share, thread);
    run_share(0);
    for (std::thread &other : others)
        other.join();
}

} // namespace ffk_test
