#include "rewriter.h"

#include "carrier.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace ffk_llama {
namespace {

// A model has a graph for each split. A program that makes ever new ones must not fill memory.
constexpr size_t kMostGraphs = 1024;

// Up to here, ffk's kernels convert x on the way. Beyond, each call would launch a kernel for it.
constexpr int64_t kConvertingTokens = 2;

bool runs(const ggml_tensor *node) {
    return is_kernel(node) && node->flags & GGML_TENSOR_FLAG_COMPUTE;
}

// The scheduler's evaluation callback gets a graph in unnumbered pieces, and may then read tensors
// that have no output flag. That is how llama-imatrix sees the input of every product.
bool is_watched(const ggml_cgraph *graph) {
    return graph->size == 0 && graph->uid == 0;
}

// Only a graph that was allocated without reserve() has such a step.
bool overwrites_input(const Step &step) {
    const Range y = range_of(step.y);
    if (step.residual && range_of(step.residual).overlaps(y) && range_of(step.residual) != y)
        return true;
    return std::ranges::any_of(std::array{step.x, step.ids, step.expert_weights},
                               [&](auto *input) { return input && range_of(input).overlaps(y); });
}

// Whether two steps can read one rounded copy of x, as attention's Q, K and V do.
bool share_x(const ggml_cgraph *graph, const Step &one, const Step &next) {
    if (one.x != next.x || one.norm || next.norm || ggml_nrows(one.x) <= kConvertingTokens)
        return false;
    return std::none_of(graph->nodes + one.last, graph->nodes + next.first, [&](auto *node) {
        return runs(node) && range_of(node).overlaps(range_of(one.x));
    });
}

// Whether `next` may run right after `one`: it needs only their x and constants, and no node that
// it would pass writes to another's memory.
bool can_follow(const ggml_cgraph *graph, const Step &one, const Step &next) {
    ggml_tensor **nodes = graph->nodes;
    return one.x == next.x && !one.norm && !next.norm && !next.residual && !next.ids &&
           std::all_of(nodes + next.first, nodes + next.last + 1, is_kernel) &&
           std::none_of(nodes + one.last + 1, nodes + next.first,
                        [](auto *node) { return is_kernel(node) && node->view_src; });
}

// llama.cpp puts Q's RoPE before V and K. Right behind another of ffk's kernels, one loads its
// weights while that runs, which it cannot do behind ggml's RoPE.
void bring_together(ggml_cgraph *graph, std::vector<Step> steps) {
    for (size_t i = 1; i < steps.size(); i++) {
        const Step &one = steps[i - 1];
        Step &next = steps[i];
        if (!can_follow(graph, one, next))
            continue;
        ggml_tensor **nodes = graph->nodes;
        std::rotate(nodes + one.last + 1, nodes + next.first, nodes + next.last + 1);
        next.last -= next.first - (one.last + 1);
        next.first = one.last + 1;
    }
}

} // namespace

Rewriter::Rewriter(ggml_backend_t backend, Device &device, void *native_stream, Matcher matcher)
    : backend_(backend), device_(device), matcher_(matcher) {
    check(ffk_stream_create(device.context, &stream_));
    if (native_stream)
        check(ffk_stream_set_native(stream_, native_stream));
    const std::unique_lock lock(all_weights().mutex);
    device.backends.insert(backend);
}

Rewriter::~Rewriter() {
    if (!graphs_.empty())
        report();
    ggml_backend_synchronize(backend_);
    ffk_buffer_destroy(shared_x_.buffer);
    ffk_buffer_destroy(detour_.buffer);
    ffk_stream_destroy(stream_);
    const std::unique_lock lock(all_weights().mutex);
    device_.backends.erase(backend_);
}

void Rewriter::reserve(ggml_cgraph *graph, const ggml_backend_graph_optimize_params &params) const {
    const auto any_weights = [](auto *) { return true; };
    bring_together(graph, matcher_.find_steps(graph, true, any_weights));
    for (const Step &step : matcher_.find_steps(graph, true, any_weights))
        for (ggml_tensor *input : {step.x, step.ids, step.expert_weights})
            if (input && step.first != step.last)
                params.add_alloc_dep(params.user_data, input, step.y);
}

// Whether some graph could ask for the tensor's memory to be packed.
bool Rewriter::is_packable(const ggml_tensor *tensor) const {
    return block_type_of(tensor->type) != FFK_TYPE_NONE && !ggml_is_empty(tensor) &&
           tensor->buffer && tensor->buffer->usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE &&
           tensor->buffer->buft == ggml_backend_get_default_buffer_type(backend_);
}

// Whether all that ggml's kernels touch is barred, and the weights of every other product are
// packed. With `may_change`, it makes them so.
bool Rewriter::settle_weights(const ggml_cgraph *graph, bool may_change) const {
    Weights &weights = all_weights();
    std::vector<const ggml_tensor *> wanted;
    std::vector<Range> to_bar;
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor *node = graph->nodes[i];
        if (!runs(node))
            continue;
        const bool taken = matcher_.is_product(node) && is_packable(node->src[0]);
        if (taken && !weights.is_packed(node->src[0]) && !weights.is_barred(range_of(node->src[0])))
            wanted.push_back(node->src[0]);
        for (int j = 0; j <= GGML_MAX_SRC && !taken && !ggml_is_empty(node); j++) {
            const ggml_tensor *used = j < GGML_MAX_SRC ? node->src[j] : node;
            used = used && used->view_src ? used->view_src : used;
            if (used && is_packable(used) && !weights.is_barred(range_of(used)))
                to_bar.push_back(range_of(used));
        }
    }
    if (!may_change)
        return wanted.empty() && to_bar.empty();
    for (const Range range : to_bar)
        weights.bar(range);
    for (const ggml_tensor *tensor : wanted)
        weights.pack(device_, tensor);
    return true;
}

void Rewriter::expire_graphs() {
    ggml_backend_synchronize(backend_);
    for (auto &[first_node, rewritten] : graphs_)
        rewritten.source_uid = 0;
}

void *Rewriter::grow(Scratch &scratch, size_t bytes) {
    if (bytes > scratch.bytes) {
        expire_graphs();
        ffk_buffer_destroy(scratch.buffer);
        check(ffk_buffer_create(device_.context, FFK_MEMORY_DEVICE, bytes, &scratch.buffer));
        scratch.bytes = bytes;
    }
    return scratch.buffer ? ffk_buffer_data(scratch.buffer) : nullptr;
}

void Rewriter::rewrite(const ggml_cgraph *graph, Rewritten &result) {
    const Weights &weights = all_weights();
    if (epoch_ != weights.epoch()) {
        expire_graphs();
        ops_ = {};
        epoch_ = weights.epoch();
    }
    const std::vector<Step> steps =
        matcher_.find_steps(graph, !is_watched(graph), [&](auto *tensor) {
            return is_packable(tensor) && weights.is_packed(tensor);
        });

    std::vector<bool> hands_on_x(steps.size());
    size_t x_bytes = 0, y_bytes = 0;
    for (size_t i = 0; i < steps.size(); i++) {
        hands_on_x[i] = i + 1 < steps.size() && share_x(graph, steps[i], steps[i + 1]);
        if (hands_on_x[i])
            x_bytes = std::max(x_bytes, ggml_nelements(steps[i].x) * sizeof(ggml_bf16_t));
        if (overwrites_input(steps[i]))
            y_bytes = std::max(y_bytes, ggml_nbytes(steps[i].y));
    }
    void *shared_x = grow(shared_x_, x_bytes), *detour = grow(detour_, y_bytes);

    result.nodes.clear();
    result.carriers.resize(steps.size());
    ggml_tensor **next = graph->nodes;
    for (size_t i = 0; i < steps.size(); i++) {
        const Step &step = steps[i];
        const bool gets_x = i > 0 && hands_on_x[i - 1];
        std::optional<Step> norm;
        if (hands_on_x[i] && !gets_x && !is_watched(graph)) {
            size_t last = i;
            while (hands_on_x[last])
                last++;
            norm = matcher_.norm_before(graph, std::span(steps).subspan(i, last - i + 1));
        }
        result.carriers[i] = make_carrier(step,
                                          {.op = ops_.get(stream_, step),
                                           .stream = stream_,
                                           .epoch = epoch_,
                                           .shared_x = gets_x || hands_on_x[i] ? shared_x : nullptr,
                                           .writes_x = !gets_x,
                                           .detour = overwrites_input(step) ? detour : nullptr},
                                          norm);
        result.nodes.insert(result.nodes.end(), next, graph->nodes + norm.value_or(step).first);
        result.nodes.push_back(&result.carriers[i]);
        next = graph->nodes + step.last + 1;
    }
    result.nodes.insert(result.nodes.end(), next, graph->nodes + graph->n_nodes);

    // Where a split ends with the router, ggml's fusion of it looks at one node too many.
    static ggml_tensor no_node;
    result.nodes.push_back(&no_node);

    result.source_uid = graph->uid;
    result.graph = *graph;
    result.graph.nodes = result.nodes.data();
    result.graph.n_nodes = static_cast<int>(result.nodes.size()) - 1;
    // ggml replays a graph unseen if its number is the same as last time.
    result.graph.uid = graph->uid != 0 ? next_uid_++ : 0;
}

ggml_status Rewriter::compute(ggml_cgraph *graph,
                              ggml_status (*run)(ggml_backend_t, ggml_cgraph *)) {
    if (graph->n_nodes == 0)
        return GGML_STATUS_SUCCESS;
    if (graphs_.size() > kMostGraphs)
        graphs_.clear();
    const auto [place, is_new] = graphs_.try_emplace(graph->nodes[0]);
    Rewritten &rewritten = place->second;
    if (!is_new) // Every split of the model has now been seen.
        report();

    Weights &weights = all_weights();
    std::shared_lock lock(weights.mutex);
    if (graph->uid == 0 || graph->uid != rewritten.source_uid || epoch_ != weights.epoch()) {
        while (!settle_weights(graph, false)) {
            lock.unlock();
            {
                const std::unique_lock exclusive(weights.mutex);
                settle_weights(graph, true);
            }
            lock.lock();
        }
        rewrite(graph, rewritten);
    }
    return run(backend_, &rewritten.graph);
}

void Rewriter::report() {
    if (!std::exchange(reported_, true))
        GGML_LOG_INFO("ffk: %s: took %s\n", ggml_backend_name(backend_), ops_.summary().c_str());
}

} // namespace ffk_llama
