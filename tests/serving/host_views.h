// Views in host memory, which a test reads and writes as a server would: with no help from a
// stream.
#pragma once

#include "tests/support/placed_matrix.h"

#include <algorithm>
#include <thread>

namespace ffk_test {

inline constexpr Layout pinned{.memory = FFK_MEMORY_PINNED}, pageable{.memory = FFK_MEMORY_HOST};

// These two take a dense view.
inline void write_directly(const ffk_view &view, const Matrix &values) {
    std::ranges::copy(values.bytes, static_cast<uint8_t *>(view.data));
}

inline Matrix read_directly(const ffk_view &view) {
    Matrix values(view.type, view.rows, view.cols);
    std::copy_n(static_cast<const uint8_t *>(view.data), values.bytes.size(), values.bytes.begin());
    return values;
}

inline bool is_idle(const Device &device) {
    bool idle = false;
    require(ffk_stream_poll(device.stream(), &idle));
    return idle;
}

inline void poll_until_idle(const Device &device) {
    while (!is_idle(device))
        std::this_thread::yield();
}

} // namespace ffk_test
