// Weights that the test packs itself, as a runtime that owns its memory would.
#pragma once

#include "tests/support/buffer.h"
#include "tests/support/case.h"
#include "tests/support/number.h"

#include <deque>

namespace ffk_test {

// Every type that has a packed layout.
std::vector<ffk_type> quantised_types();

// Every fourth, so that shards can share out a test that is slow under racecheck.
std::vector<ffk_type> quarter_of_quantised_types(size_t quarter);

// A grouped type gets scales that the packed kernels take. The number of tokens picks among them.
Case with_packable_scales(Case recipe);

class PackedWeights {
  public:
    explicit PackedWeights(Device device) : device_(std::move(device)) {}

    // Packs into a buffer of exactly the right size, and makes `weights` describe that. Absent
    // weights stay absent. With `apart`, experts are then moved to a buffer each.
    const Buffer *pack(ffk_weights &weights, int32_t experts = 0, bool apart = false);

  private:
    Device device_;
    std::deque<Buffer> buffers_;
    std::deque<ffk_scales> scales_;
    std::deque<ffk_zero_points> zeros_;
    std::deque<std::vector<const void *>> tables_;
};

} // namespace ffk_test
