// Stands in for a profiler: NVTX loads this library through NVTX_INJECTION64_PATH.
#pragma once

#include <string>
#include <vector>

namespace ffk_test {

struct Ranges {
    std::vector<std::string> names; // In the order in which they began.
    int open = 0;                   // Those that have not ended.
    int stray_ends = 0;             // Ends that had no range to end.
};

// What this thread has done in the "ffk" domain since it last asked.
Ranges take_ranges();

} // namespace ffk_test
