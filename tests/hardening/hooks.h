// Allocator hooks that hand out poisoned, guarded memory from other contexts, and keep the books.
#pragma once

#include "tests/hardening/faults.h"
#include "tests/support/fixture.h"

#include <map>
#include <mutex>

namespace ffk_test {

class Hooks {
  public:
    explicit Hooks(const Device &device, Faults *faults = nullptr);
    ~Hooks(); // Fails the test if anything was not released.

    const ffk_allocator table{FFK_SIZED(ffk_allocator), .user = this, .allocate = allocate,
                              .release = release};
    int requests = 0;
    size_t device_bytes = 0; // That are live.

  private:
    static void *allocate(void *user, ffk_memory memory, size_t bytes, size_t alignment, void *);
    static void release(void *user, ffk_memory memory, void *pointer, size_t bytes);

    Device device_, host_{{.device = FFK_DEVICE_CPU, .threads = 1}};
    Faults *faults_;
    std::mutex mutex_;
    std::map<void *, std::pair<ffk_memory, std::unique_ptr<Buffer>>> live_;
};

class HookedTest : public DeviceTest {
  protected:
    // fail_each_allocation(), with a new context of the kind under test each time.
    int fail_each_hook(const std::function<void(Faults &, const Device &hooked)> &scenario,
                       int most = INT_MAX);
};

// An operation that was created under faults.
OwnedOp attempt_op(Faults &faults, const Device &device,
                   const std::function<ffk_status(ffk_op **)> &create);

} // namespace ffk_test
