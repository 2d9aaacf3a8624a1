#include "device.h"

#include <torch/csrc/stable/ops.h>

#include <dlfcn.h>

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

namespace ffk_torch {
namespace {

// One wheel serves builds of PyTorch with and without CUDA, so nothing of CUDA's is linked.
template <typename Function> Function *find_loaded(const char *library, const char *name) {
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = loaded ? dlsym(loaded, name) : nullptr;
    if (!symbol)
        throw std::runtime_error(std::string("ffk: this process has no ") + name + " in " +
                                 library);
    return reinterpret_cast<Function *>(symbol);
}

void *current_stream(int32_t ordinal) {
    static auto *const get = find_loaded<AOTITorchError(int32_t, void **)>(
        "libtorch_cuda.so", "aoti_torch_get_current_cuda_stream");
    void *stream = nullptr;
    TORCH_ERROR_CODE_CHECK(get(ordinal, &stream));
    return stream;
}

// A pool of ffk's own would compete with PyTorch's threads, which spin after each operator.
void run_on_torch_threads(void *, int32_t count, void (*task)(void *, int32_t), void *argument) {
    torch::stable::parallel_for(0, count, 1, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; i++)
            task(argument, static_cast<int32_t>(i));
    });
}

// A context has a fixed number of threads, and torch.set_num_threads() may be called at any time.
using Key = std::pair<int32_t, int32_t>;

// Contexts last as long as the process, since CUDA may be gone when static objects are destroyed.
ffk_context *shared_context(Key key) {
    static std::mutex mutex;
    static auto &contexts = *new std::map<Key, ffk_context *>;
    const std::lock_guard lock(mutex);
    ffk_context *&context = contexts[key];
    if (context)
        return context;
    const auto [ordinal, threads] = key;
    ffk_context_desc desc = {FFK_SIZED(ffk_context_desc)};
    if (ordinal == Device::CPU) {
        desc.device = FFK_DEVICE_CPU;
        desc.threads = threads;
        desc.parallel_for = run_on_torch_threads;
    } else {
        desc.device = FFK_DEVICE_CUDA;
        desc.ordinal = ordinal;
    }
    check(ffk_context_create(&desc, &context));
    return context;
}

struct Queue {
    ffk_context *context = nullptr;
    std::unique_ptr<ffk_stream, decltype(&ffk_stream_destroy)> stream{nullptr, ffk_stream_destroy};
};

int32_t ordinal_of(const Tensor &tensor) {
    return tensor.is_cuda() ? tensor.get_device_index() : Device::CPU;
}

std::string name_of(int32_t ordinal) {
    return ordinal == Device::CPU ? "cpu" : "cuda:" + std::to_string(ordinal);
}

} // namespace

void check(ffk_status status) {
    if (status != FFK_OK)
        throw std::runtime_error(std::string("ffk: ") + ffk_last_error());
}

Device Device::of(const Tensor &tensor) {
    thread_local std::map<Key, Queue> queues;
    const int32_t ordinal = ordinal_of(tensor);
    const Key key(ordinal, ordinal == CPU ? torch::stable::get_num_threads() : 0);
    Queue &queue = queues[key];
    if (!queue.stream) {
        ffk_stream *stream = nullptr;
        queue.context = shared_context(key);
        check(ffk_stream_create(queue.context, &stream));
        queue.stream.reset(stream);
    }
    if (ordinal != CPU)
        check(ffk_stream_set_native(queue.stream.get(), current_stream(ordinal)));
    return {ordinal, queue.context, queue.stream.get()};
}

void Device::require_holds(const Tensor &tensor, const char *name) const {
    if (ordinal_of(tensor) != ordinal)
        throw std::runtime_error(std::string("ffk: ") + name + " is on " +
                                 name_of(ordinal_of(tensor)) + ", but the first argument is on " +
                                 name_of(ordinal) + "; they must share one device");
}

bool Device::is_capturing() const {
    void *native = ffk_stream_get_native(stream);
    if (!native) // A CPU, or CUDA's default stream, which cannot be captured.
        return false;
    static auto *const ask = find_loaded<int(void *, int *)>("libcuda.so.1", "cuStreamIsCapturing");
    int status = 0;
    return ask(native, &status) == 0 && status != 0;
}

} // namespace ffk_torch
