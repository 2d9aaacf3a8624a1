#include "hooks.h"

#include "rewriter.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <string_view>

// A function that is new in either table could let packed bytes out.
static_assert(GGML_BACKEND_API_VERSION == 3 &&
                  sizeof(ggml_backend_buffer_i) == 14 * sizeof(void *) &&
                  sizeof(ggml_backend_i) == 16 * sizeof(void *),
              "ffk: ggml's back-end interface has changed. Use the llama.cpp commit that ffk's "
              "docs/llama.cpp.md names.");

namespace ffk_llama {
namespace {

// The tables as they were. They are the same for every buffer, and for every back end.
template <class Table> Table stock;

template <class Table> void keep_stock(const Table &table) {
    static std::once_flag once;
    std::call_once(once, [&] { stock<Table> = table; });
}

template <class Table, class Function> Function stock_function(Function Table::*member) {
    return stock<Table>.*member;
}

Range range_of_buffer(ggml_backend_buffer_t buffer) {
    const auto begin = reinterpret_cast<uintptr_t>(ggml_backend_buffer_get_base(buffer));
    return {begin, begin + buffer->size};
}

// Calls the function while the ranges hold ggml's own layout.
template <class Function> auto with_unpacked(const std::vector<Range> &ranges, Function function) {
    Weights &weights = all_weights();
    {
        const std::shared_lock lock(weights.mutex);
        if (std::ranges::none_of(ranges, [&](Range range) { return weights.holds_packed(range); }))
            return function();
    }
    const std::unique_lock lock(weights.mutex);
    for (const Range range : ranges)
        weights.unpack(range);
    return function();
}

bool is_adopted(ggml_backend_buffer_t buffer);

// Stands for a function that reads or writes the tensors among its arguments. Where those come as
// arrays, the last argument is their length.
template <auto member, class Result, class... Args> Result guarded(Args... args) {
    std::vector<Range> ranges;
    const auto add = [&](const ggml_tensor *tensor) {
        if (is_adopted((tensor->view_src ? tensor->view_src : tensor)->buffer))
            ranges.push_back(range_of(tensor));
    };
    const auto add_any = [&]<class Arg>(Arg arg) {
        if constexpr (std::is_convertible_v<Arg, const ggml_tensor *>)
            add(arg);
        else if constexpr (std::is_convertible_v<Arg, const ggml_tensor *const *>)
            std::for_each_n(arg, std::get<sizeof...(Args) - 1>(std::tuple(args...)), add);
    };
    (add_any(args), ...);
    return with_unpacked(ranges, [&] { return stock_function(member)(args...); });
}

template <auto... members, class Table> void guard(Table &table) {
    ((table.*members ? void(table.*members = guarded<members>) : void()), ...);
}

void clear_buffer(ggml_backend_buffer_t buffer, uint8_t value) {
    with_unpacked({range_of_buffer(buffer)},
                  [&] { stock<ggml_backend_buffer_i>.clear(buffer, value); });
}

// Other memory may have the address of packed weights that were freed.
bool is_adopted(ggml_backend_buffer_t buffer) {
    return buffer && buffer->iface.clear == clear_buffer;
}

struct Backends {
    std::mutex mutex;
    std::map<ffk_context *, Device> devices;
    std::map<ggml_backend_t, std::unique_ptr<Rewriter>> rewriters;
};

Backends &backends() {
    static Backends &all = *new Backends;
    return all;
}

Rewriter &rewriter_of(ggml_backend_t backend) {
    const std::lock_guard lock(backends().mutex);
    return *backends().rewriters.at(backend);
}

ggml_status compute_graph(ggml_backend_t backend, ggml_cgraph *graph) {
    return rewriter_of(backend).compute(graph, stock<ggml_backend_i>.graph_compute);
}

void optimize_graph(ggml_backend_t backend, ggml_cgraph *graph,
                    ggml_backend_graph_optimize_params *params) {
    if (const auto optimize = stock<ggml_backend_i>.graph_optimize)
        optimize(backend, graph, params);
    rewriter_of(backend).reserve(graph, *params);
}

void free_backend(ggml_backend_t backend) {
    {
        const std::lock_guard lock(backends().mutex);
        backends().rewriters.erase(backend);
    }
    stock<ggml_backend_i>.free(backend);
}

} // namespace

Mode mode_from_environment() {
    const char *given = std::getenv("GGML_CUDA_FFK"), *streams = std::getenv("GGML_CUDA_GRAPH_OPT");
    const std::string_view value = given && *given ? given : "1";
    if (value == "0")
        GGML_LOG_INFO("ffk: off, since GGML_CUDA_FFK is 0\n");
    else if (value != "1" && value != "all")
        GGML_LOG_ERROR("ffk: off, since GGML_CUDA_FFK is '%s'; it must be 0, 1 or all\n", given);
    else if (streams && std::strtol(streams, nullptr, 10) == 1)
        GGML_LOG_WARN(
            "ffk: off, since GGML_CUDA_GRAPH_OPT=1 spreads a graph over several streams\n");
    else
        return value == "all" ? Mode::all : Mode::weights;
    return Mode::off;
}

// free_buffer stays, because ggml knows a CUDA buffer by it.
void adopt_buffer(ggml_backend_buffer_t buffer) {
    using Table = ggml_backend_buffer_i;
    keep_stock(buffer->iface);
    guard<&Table::memset_tensor, &Table::set_tensor, &Table::get_tensor, &Table::set_tensor_2d,
          &Table::get_tensor_2d, &Table::cpy_tensor, &Table::set_tensor_n, &Table::get_tensor_n,
          &Table::cpy_tensor_n>(buffer->iface);
    buffer->iface.clear = clear_buffer;
    const std::unique_lock lock(all_weights().mutex);
    all_weights().forget(range_of_buffer(buffer));
}

void adopt_backend(ggml_backend_t backend, ffk_context *context, void *native_stream, Mode mode) {
    using Table = ggml_backend_i;
    keep_stock(backend->iface);
    guard<&Table::set_tensor_async, &Table::get_tensor_async, &Table::set_tensor_2d_async,
          &Table::get_tensor_2d_async, &Table::cpy_tensor_async>(backend->iface);
    backend->iface.graph_compute = compute_graph;
    backend->iface.graph_optimize = optimize_graph;
    backend->iface.free = free_backend;

    const std::lock_guard lock(backends().mutex);
    Device &device = backends().devices[context];
    if (!device.context) {
        device.context = context;
        check(ffk_stream_create(context, &device.stream));
    }
    backends().rewriters[backend] =
        std::make_unique<Rewriter>(backend, device, native_stream, Matcher{mode == Mode::all});
}

} // namespace ffk_llama
