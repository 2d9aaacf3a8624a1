// Memory that a device can reach, and that tells when it is overrun.
#pragma once

#include "tests/support/device.h"

#include <vector>

namespace ffk_test {

class Buffer {
  public:
    static constexpr uint8_t poison = 0xFF; // NaN in every type that has one.

    // The buffer starts poisoned, between poisoned guards. An `exact` one has no guards: on a GPU
    // it is an allocation of its own for compute-sanitizer to watch, and on a CPU an unreadable
    // page follows it, so it is aligned only as far as its size is.
    Buffer(Device device, size_t size, ffk_memory memory = FFK_MEMORY_DEVICE, bool exact = false);
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    ~Buffer();

    uint8_t *data() const { return data_; }
    size_t size() const { return size_; }

    // Both end before they return.
    void write(const std::vector<uint8_t> &bytes, size_t offset = 0);
    std::vector<uint8_t> read(size_t offset, size_t size) const;

    // Queues the poisoning of the first `size` bytes and of the guards around them.
    void fill_with_poison(size_t size);

    // Throws if the guards around the first `size` bytes were written.
    void check_guards(size_t size) const;

  private:
    Device device_;
    size_t size_, guard_;
    std::shared_ptr<void> allocation_;
    uint8_t *data_ = nullptr;
};

} // namespace ffk_test
