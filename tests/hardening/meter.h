// Counts what the checkpoint library does on this thread, and can refuse it memory. Counts are the
// same on every run, so tests of cost need no clock.
#pragma once

#include "tests/hardening/faults.h"

#include <unordered_set>

namespace ffk_test {

class Meter {
  public:
    explicit Meter(Faults *faults = nullptr);
    Meter(const Meter &) = delete;
    ~Meter(); // With faults, fails the test if memory that was taken meanwhile is still held.

    int64_t blocks = 0;                 // Basic blocks of the library's own code that have run.
    int64_t allocations = 0, bytes = 0; // From the C library, Jansson's included.

    // For the allocation functions.
    bool grants(size_t size, bool may_refuse);
    void *note(void *pointer);
    void forget(void *pointer) { live_.erase(pointer); }

  private:
    Faults *faults_;
    std::unordered_set<void *> live_;
};

} // namespace ffk_test
