// Puts ffk between ggml and a back end, by replacing entries in its tables of functions. Nothing
// here knows CUDA, and the header suits ggml's C++17.
#ifndef FFK_LLAMA_HOOKS_H
#define FFK_LLAMA_HOOKS_H

#include <ffk/ffk.h>
#include <ggml-backend-impl.h>

namespace ffk_llama {

// The value of GGML_CUDA_FFK.
enum class Mode {
    off,
    weights,
    all
};

// Logs the reason if the variable is invalid, or if another of ggml's rules ffk out.
Mode mode_from_environment();

// For every new buffer of the back end's.
void adopt_buffer(ggml_backend_buffer_t buffer);

// `context` is that of the back end's device, and is never destroyed.
void adopt_backend(ggml_backend_t backend, ffk_context *context, void *native_stream, Mode mode);

// The back end calls it for every GGML_OP_OPT_STEP_SGD. False if that is what the node really is.
bool run_carrier(const ggml_tensor *node);

} // namespace ffk_llama

#endif
