// ffk's context and stream for the device of a tensor.
#pragma once

#include <ffk/ffk.h>
#include <torch/csrc/stable/tensor.h>

namespace ffk_torch {

using torch::stable::Tensor;

// Raises ffk's message as a RuntimeError.
void check(ffk_status status);

// Where one call runs.
struct Device {
    int32_t ordinal; // Of a GPU, or CPU.
    ffk_context *context;
    ffk_stream *stream; // This thread's, which queues on PyTorch's current stream.

    static constexpr int32_t CPU = -1;

    static Device of(const Tensor &tensor);
    void require_holds(const Tensor &tensor, const char *name) const;
    bool is_capturing() const;
};

} // namespace ffk_torch
