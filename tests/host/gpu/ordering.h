// Ways to make a stream's earlier work late, so that whatever fails to wait for it is caught.
#pragma once

#include "tests/host/gpu/foreign_kernels.h"
#include "tests/support/compare.h"
#include "tests/support/placed_matrix.h"

#include <functional>

namespace ffk_test {

struct Region {
    const char *name;
    const void *data;
    size_t bytes;
};

// Of a dense view, matrix of weights or grid of scales.
template <typename Dense> Region region_of(const char *name, const Dense &dense) {
    return {name, dense.data, size_t(dense.rows * dense.cols * size_of(dense.type))};
}

// Keeps a stream busy until it is opened or destroyed.
class Gate {
  public:
    explicit Gate(const Device &device) : flag_(device, sizeof(int), FFK_MEMORY_PINNED) {
        device.synchronize();
        flag() = 0;
        wait_for_flag(native_stream(device), &flag());
    }
    ~Gate() { open(); }

    void open() { flag() = 1; }

  private:
    volatile int &flag() { return *reinterpret_cast<volatile int *>(flag_.data()); }

    Buffer flag_;
};

// Each region in turn holds poison until a slow kernel, queued just before the call, restores
// it. The first run gives the answer, and loads the kernels, which would hide a race.
inline AssertionResult waits_for(const Device &device, const std::vector<Region> &regions,
                                 PlacedMatrix &y, const std::function<ffk_status()> &queue) {
    require(queue());
    const Matrix want = y.read();
    if (AssertionResult finite = all_near(want, 1, 1e30); !finite)
        return finite;
    cudaStream_t stream = native_stream(device);
    for (const Region &region : regions) {
        void *data = const_cast<void *>(region.data);
        const Buffer saved(device, region.bytes);
        require(ffk_copy(device.stream(), saved.data(), data, region.bytes));
        require_cuda(cudaMemsetAsync(data, Buffer::poison, region.bytes, stream));
        y.fill_with_poison();
        copy_late(stream, data, saved.data(), region.bytes);
        require(queue());
        if (AssertionResult same = same_bits(y.read(), want); !same)
            return same << ", with " << region.name << " written late";
    }
    return testing::AssertionSuccess();
}

} // namespace ffk_test
