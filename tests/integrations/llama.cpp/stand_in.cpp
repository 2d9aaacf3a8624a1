#include "stand_in.h"

#include "integrations/llama.cpp/hooks.h"

#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <ggml-impl.h>

#include <cstring>
#include <map>
#include <vector>

namespace {

char *bytes_of(const ggml_tensor *tensor, size_t offset = 0) {
    return static_cast<char *>(tensor->data) + offset;
}

void get_tensors(ggml_backend_buffer_t, const ggml_tensor *const *tensors, void *const *data,
                 const size_t *offsets, const size_t *sizes, size_t count) {
    for (size_t i = 0; i < count; i++)
        std::memcpy(data[i], bytes_of(tensors[i], offsets[i]), sizes[i]);
}

bool copy_tensor(ggml_backend_buffer_t buffer, const ggml_tensor *from, ggml_tensor *to) {
    if (from->buffer->buft == buffer->buft)
        std::memcpy(to->data, from->data, ggml_nbytes(from));
    return from->buffer->buft == buffer->buft;
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    buffer->buft = type;
    buffer->iface.get_tensor_n = get_tensors;
    buffer->iface.cpy_tensor = copy_tensor;
    ffk_llama::adopt_buffer(buffer);
    return buffer;
}

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device) {
    static ggml_backend_buffer_type type = {
        .iface = {.get_name = [](auto) { return "StandIn"; },
                  .alloc_buffer = allocate,
                  .get_alignment = [](auto) -> size_t { return 64; }},
        .device = device};
    return &type;
}

struct Backend {
    struct Capture {
        uint64_t uid = 0;
        std::vector<ggml_tensor> nodes;
    };
    ggml_backend_ptr cpu{ggml_backend_cpu_init()};
    std::map<const ggml_tensor *, Capture> captures;
};

ggml_status compute(ggml_backend_t backend, ggml_cgraph *graph) {
    auto &own = *static_cast<Backend *>(backend->context);
    Backend::Capture &capture = own.captures[graph->nodes[0]];
    if (graph->uid == 0 || graph->uid != capture.uid) {
        capture = {graph->uid};
        for (int i = 0; i < graph->n_nodes; i++)
            capture.nodes.push_back(*graph->nodes[i]);
    }
    for (ggml_tensor &node : capture.nodes) {
        ggml_tensor *nodes[] = {&node};
        ggml_cgraph one = {.n_nodes = 1, .nodes = nodes};
        if (!ggml_is_empty(&node) && !ffk_llama::run_carrier(&node))
            GGML_ASSERT(ggml_backend_graph_compute(own.cpu.get(), &one) == GGML_STATUS_SUCCESS);
    }
    return GGML_STATUS_SUCCESS;
}

ggml_backend_t init_backend(ggml_backend_dev_t device, const char *) {
    static ggml_guid guid = {'f', 'f', 'k'};
    static ffk_context *context = [] {
        const ffk_context_desc desc = {FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU,
                                       .threads = 1};
        ffk_context *made = nullptr;
        GGML_ASSERT(ffk_context_create(&desc, &made) == FFK_OK);
        return made;
    }();
    const ggml_backend_i table = {
        .get_name = [](auto) { return "StandIn"; },
        .free =
            [](ggml_backend_t backend) {
                delete static_cast<Backend *>(backend->context);
                delete backend;
            },
        .get_tensor_async = [](ggml_backend_t, const ggml_tensor *tensor, void *data, size_t offset,
                               size_t size) { std::memcpy(data, bytes_of(tensor, offset), size); },
        .graph_compute = compute};
    auto *own = new Backend;
    ggml_backend_cpu_set_n_threads(own->cpu.get(), 1);
    auto *backend = new ggml_backend{&guid, table, device, own};
    if (const auto mode = ffk_llama::mode_from_environment(); mode != ffk_llama::Mode::off)
        ffk_llama::adopt_backend(backend, context, nullptr, mode);
    return backend;
}

} // namespace

ggml_backend_dev_t stand_in_device() {
    static ggml_backend_device device = {
        .iface = {.get_name = [](auto) { return "StandIn"; },
                  .get_type = [](auto) { return GGML_BACKEND_DEVICE_TYPE_GPU; },
                  .init_backend = init_backend,
                  .get_buffer_type = buffer_type,
                  .supports_op = [](auto, auto) { return true; },
                  .supports_buft = [](auto own, auto type) { return type == buffer_type(own); }}};
    return &device;
}
