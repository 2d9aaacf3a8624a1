#include "net.h"

#include <ggml-cpu.h>

#include <algorithm>
#include <cmath>
#include <utility>

Net::Net(ggml_backend_dev_t device)
    : is_reference_(!device), context_(ggml_init({.mem_size = 4 << 20, .no_alloc = true})) {
    if (device)
        backends_.emplace_back(ggml_backend_dev_init(device, nullptr));
    backends_.emplace_back(ggml_backend_cpu_init());
    ggml_backend_cpu_set_n_threads(backends_.back().get(), 1);
    ggml_backend_t both[] = {backends_.front().get(), backends_.back().get()};
    scheduler_.reset(ggml_backend_sched_new(both, nullptr, static_cast<int>(backends_.size()),
                                            GGML_DEFAULT_GRAPH_SIZE, false, false));
}

std::vector<float> Net::gaussians(int64_t count, float deviation) {
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return normal(random_); });
    return values;
}

ggml_tensor *Net::place(ggml_tensor *tensor, ggml_backend_buffer_usage usage, const void *data) {
    auto *type = ggml_backend_get_default_buffer_type(on_host ? backends_.back().get() : backend());
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(
        type, std::max<size_t>(ggml_backend_buft_get_alloc_size(type, tensor), 1));
    buffers_.emplace_back(buffer);
    ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
    ggml_backend_buffer_set_usage(buffer, usage);
    ggml_backend_tensor_set(tensor, data, 0, ggml_nbytes(tensor));
    return tensor;
}

ggml_tensor *Net::weights(ggml_type type, int64_t cols, int64_t rows, int64_t experts) {
    // Quantising is slow, so large matrices repeat after a number of rows that no tile divides.
    const int64_t all_rows = rows * experts, fresh_rows = std::min<int64_t>(all_rows, 101);
    std::vector<float> values = gaussians(cols * fresh_rows, 1 / std::sqrt(float(cols)));
    std::vector<char> blocks(ggml_row_size(type, cols) * fresh_rows);
    ggml_quantize_chunk(type, values.data(), blocks.data(), 0, fresh_rows, cols, nullptr);
    if (is_reference_ && type != GGML_TYPE_F32) {
        ggml_get_type_traits(type)->to_float(blocks.data(), values.data(), cols * fresh_rows);
        const auto *bytes = reinterpret_cast<const char *>(values.data());
        blocks.assign(bytes, bytes + values.size() * sizeof(float));
        type = GGML_TYPE_F32;
    }
    std::vector<char> all;
    while (all.size() < ggml_row_size(type, cols) * all_rows)
        all.insert(all.end(), blocks.begin(), blocks.end());
    return place(ggml_new_tensor_3d(*this, type, cols, rows, experts),
                 GGML_BACKEND_BUFFER_USAGE_WEIGHTS, all.data());
}

ggml_tensor *Net::parameter(int64_t cols, int64_t rows) {
    return place(ggml_new_tensor_2d(*this, GGML_TYPE_F32, cols, rows),
                 GGML_BACKEND_BUFFER_USAGE_WEIGHTS, gaussians(cols * rows, 1).data());
}

ggml_tensor *Net::input(int64_t cols, int64_t rows, int64_t planes) {
    return place(ggml_new_tensor_3d(*this, GGML_TYPE_F32, cols, rows, planes),
                 GGML_BACKEND_BUFFER_USAGE_ANY, gaussians(cols * rows * planes, 1).data());
}

ggml_tensor *Net::integers(const std::vector<int32_t> &values, int64_t cols) {
    return place(ggml_new_tensor_2d(*this, GGML_TYPE_I32, cols, std::ssize(values) / cols),
                 GGML_BACKEND_BUFFER_USAGE_ANY, values.data());
}

ggml_tensor *Net::expand(ggml_tensor *node) {
    if (!growing_)
        growing_ = ggml_new_graph(*this);
    ggml_build_forward_expand(growing_, node);
    return node;
}

void Net::plan(ggml_tensor *output) {
    ggml_set_output(output_ = expand(output));
    graph_ = std::exchange(growing_, nullptr);
    ggml_backend_sched_reset(scheduler());
    GGML_ASSERT(ggml_backend_sched_alloc_graph(scheduler(), graph_));
}

int64_t Net::place_of(const ggml_tensor *node) const {
    ggml_tensor **nodes = ggml_graph_nodes(graph_);
    return std::find(nodes, nodes + ggml_graph_n_nodes(graph_), node) - nodes;
}

std::vector<float> Net::run() {
    GGML_ASSERT(ggml_backend_sched_graph_compute(scheduler(), graph_) == GGML_STATUS_SUCCESS);
    return read<float>(output_);
}
