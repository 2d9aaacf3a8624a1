// The way into ggml's CUDA back end. ffk.cmake compiles ggml-cuda.cu with a few names changed: its
// entry points get the prefix stock_, and two functions that it calls get the prefix hooked_.
#include "hooks.h"

#include <ggml-cuda.h>
#include <ggml-cuda/common.cuh>
#include <ggml-cuda/opt-step-sgd.cuh>

#include <cstring>
#include <mutex>

extern "C" ggml_backend_reg_t stock_ggml_backend_cuda_reg();
extern "C" ggml_backend_t stock_ggml_backend_cuda_init(int device);
extern "C" decltype(ggml_backend_buffer_init) hooked_ggml_backend_buffer_init;
decltype(ggml_cuda_opt_step_sgd) hooked_ggml_cuda_opt_step_sgd;

using ffk_llama::Mode;

static Mode mode() {
    static const Mode value = ffk_llama::mode_from_environment();
    return value;
}

// Null unless the card has wgmma. On others, ffk decodes a prompt's weights to memory first.
static ffk_context *open_context(int device) {
    ffk_context_desc desc{};
    desc.struct_size = sizeof desc;
    desc.device = FFK_DEVICE_CUDA;
    desc.ordinal = ggml_cuda_info().devices[device].physical_device;
    desc.no_cublaslt = true;
    ffk_context_info info{};
    info.struct_size = sizeof info;
    ffk_context *context = nullptr;
    if (ggml_cuda_info().devices[device].cc != GGML_CUDA_CC_HOPPER)
        GGML_LOG_INFO("ffk: CUDA%d: off, since the card is no Hopper\n", device);
    else if (ffk_context_create(&desc, &context) != FFK_OK ||
             ffk_context_get_info(context, &info) != FFK_OK)
        GGML_LOG_WARN("ffk: CUDA%d: off: %s\n", device, ffk_last_error());
    else if (!std::strstr(info.features, "wgmma"))
        GGML_LOG_WARN("ffk: CUDA%d: off, since ffk was built without code for sm_90a\n", device);
    else
        return context;
    ffk_context_destroy(context);
    return nullptr;
}

static ggml_backend_t adopted(ggml_backend_t backend) {
    static std::once_flag opened[GGML_CUDA_MAX_DEVICES];
    static ffk_context *contexts[GGML_CUDA_MAX_DEVICES];
    if (!backend || mode() == Mode::off)
        return backend;
    auto &cuda = *static_cast<ggml_backend_cuda_context *>(backend->context);
    std::call_once(opened[cuda.device], [&] { contexts[cuda.device] = open_context(cuda.device); });
    if (contexts[cuda.device])
        ffk_llama::adopt_backend(backend, contexts[cuda.device], cuda.stream(), mode());
    return backend;
}

static decltype(ggml_backend_device_i::init_backend) stock_init_backend;

static ggml_backend_t init_backend(ggml_backend_dev_t device, const char *params) {
    return adopted(stock_init_backend(device, params));
}

ggml_backend_reg_t ggml_backend_cuda_reg() {
    static ggml_backend_reg_t hooked = [] {
        ggml_backend_reg_t reg = stock_ggml_backend_cuda_reg();
        for (size_t i = 0; i < ggml_backend_reg_dev_count(reg); i++) {
            ggml_backend_device_i &table = ggml_backend_reg_dev_get(reg, i)->iface;
            stock_init_backend = table.init_backend;
            table.init_backend = init_backend;
        }
        return reg;
    }();
    return hooked;
}

ggml_backend_t ggml_backend_cuda_init(int device) {
    ggml_backend_cuda_reg(); // The back end leads to its device, which can make more of them.
    return adopted(stock_ggml_backend_cuda_init(device));
}

GGML_BACKEND_DL_IMPL(ggml_backend_cuda_reg)

ggml_backend_buffer_t hooked_ggml_backend_buffer_init(ggml_backend_buffer_type_t type,
                                                      ggml_backend_buffer_i table, void *context,
                                                      size_t size) {
    ggml_backend_cuda_reg(); // A buffer leads to its device too.
    ggml_backend_buffer_t buffer = ggml_backend_buffer_init(type, table, context, size);
    if (mode() != Mode::off)
        ffk_llama::adopt_buffer(buffer);
    return buffer;
}

void hooked_ggml_cuda_opt_step_sgd(ggml_backend_cuda_context &cuda, ggml_tensor *node) {
    if (!ffk_llama::run_carrier(node))
        ggml_cuda_opt_step_sgd(cuda, node);
}
