// Runs a scenario again and again, with memory running out one allocation later each time.
#pragma once

#include <ffk/ffk.h>

#include <climits>
#include <functional>

namespace ffk_test {

class Faults {
  public:
    Faults() = default; // None.
    Faults(int first, bool lasting) : countdown_(first), lasting_(lasting) {}

    // Whether an allocator must refuse the request that it has just been given.
    bool strikes();

    // Only what happens in here can fail. A step that was refused memory must say so. It is then
    // tried again with enough, which shows that it left every object usable.
    void attempt(const std::function<ffk_status()> &step);

    bool has_struck() const { return struck_; }

  private:
    int countdown_ = -1;
    bool lasting_ = false; // The rest of the step gets no memory either.
    bool armed_ = false, struck_ = false;
};

// Each allocation fails once alone, and once with all that follow it. Returns how many did.
int fail_each_allocation(const std::function<void(Faults &)> &scenario, int most = INT_MAX);

} // namespace ffk_test
