#pragma once

#include "tests/support/fixture.h"

namespace ffk_test {

using OwnedGraph = std::unique_ptr<ffk_graph, decltype(&ffk_graph_destroy)>;

inline OwnedGraph record(const Device &device, const std::function<void()> &calls) {
    ffk_graph *graph = nullptr;
    require(ffk_graph_begin(device.stream()));
    try {
        calls();
    } catch (...) {
        ffk_graph_end(device.stream(), nullptr);
        throw;
    }
    require(ffk_graph_end(device.stream(), &graph));
    return {graph, ffk_graph_destroy};
}

} // namespace ffk_test
