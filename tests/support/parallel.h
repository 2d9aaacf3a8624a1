// Threads for the reference, which would otherwise take longer than all that it checks.
#pragma once

#include <cstdint>
#include <functional>

namespace ffk_test {

// Calls body(i) for every i below `count`, on several threads if that pays. `cost` is roughly how
// many values one call touches.
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t)> &body);

} // namespace ffk_test
