// PyTorch's tensors as ffk's views.
#pragma once

#include "device.h"

#include <sstream>
#include <stdexcept>
#include <vector>

namespace ffk_torch {

using torch::headeronly::ScalarType;

template <typename... Parts> [[noreturn]] void refuse(const Parts &...parts) {
    std::ostringstream message;
    ((message << "ffk: ") << ... << parts);
    throw std::runtime_error(message.str());
}

ffk_type type_of(const Tensor &tensor, const char *name);

// Inputs are never written, and asking for a mutable pointer would copy a lazy clone.
inline void *data_of(const Tensor &tensor) {
    return const_cast<void *>(tensor.const_data_ptr());
}

// Uninitialised and contiguous, from PyTorch's allocator, so that a CUDA graph owns it.
Tensor allocate(const Device &device, const std::vector<int64_t> &sizes, ScalarType dtype);

// The sizes of `tensor` with another last one.
std::vector<int64_t> sizes_with(const Tensor &tensor, int64_t last);

// The last dimension gives the columns and all others the rows. It holds a contiguous copy if the
// tensor's strides do not fit a view.
class Rows {
  public:
    Rows(const Device &device, const Tensor &tensor, const char *name);

    ffk_view view;

  private:
    Tensor held_;
};

} // namespace ffk_torch
