#include "tensors.h"

#include <torch/csrc/stable/ops.h>

#include <algorithm>

namespace ffk_torch {

ffk_type type_of(const Tensor &tensor, const char *name) {
    switch (tensor.scalar_type()) {
    case ScalarType::Float:
        return FFK_TYPE_F32;
    case ScalarType::Half:
        return FFK_TYPE_F16;
    case ScalarType::BFloat16:
        return FFK_TYPE_BF16;
    case ScalarType::Float8_e4m3fn:
        return FFK_TYPE_E4M3;
    case ScalarType::Char:
        return FFK_TYPE_I8;
    case ScalarType::Byte:
        return FFK_TYPE_U8;
    case ScalarType::Int:
        return FFK_TYPE_I32;
    case ScalarType::Long:
        return FFK_TYPE_I64;
    default:
        refuse(name, " is ", toString(tensor.scalar_type()), ", which is no type of ffk's");
    }
}

Tensor allocate(const Device &device, const std::vector<int64_t> &sizes, ScalarType dtype) {
    using torch::stable::detail::from;
    using torch::stable::detail::to;
    std::vector<int64_t> strides(sizes.size());
    int64_t count = 1;
    for (size_t i = sizes.size(); i-- > 0;) {
        strides[i] = count;
        count *= std::max<int64_t>(sizes[i], 1);
    }
    // torch::stable::empty() would box its arguments, which costs as much as a kernel launch.
    const bool cpu = device.ordinal == Device::CPU;
    AtenTensorHandle made = nullptr;
    if (aoti_torch_empty_strided(static_cast<int64_t>(sizes.size()), sizes.data(), strides.data(),
                                 to<int32_t>(from(dtype)),
                                 cpu ? aoti_torch_device_type_cpu() : aoti_torch_device_type_cuda(),
                                 cpu ? 0 : device.ordinal, &made) != AOTI_TORCH_SUCCESS)
        refuse("PyTorch could not allocate ", count, " values of ", toString(dtype),
               "; the device may be out of memory");
    return Tensor(made);
}

std::vector<int64_t> sizes_with(const Tensor &tensor, int64_t last) {
    const auto given = tensor.sizes();
    std::vector<int64_t> sizes(given.begin(), given.end());
    sizes.back() = last;
    return sizes;
}

Rows::Rows(const Device &device, const Tensor &tensor, const char *name)
    : view{FFK_SIZED(ffk_view)}, held_(tensor) {
    device.require_holds(tensor, name);
    const auto sizes = tensor.sizes();
    if (sizes.empty())
        refuse(name, " is a scalar; it must have at least one dimension");
    view.type = type_of(tensor, name);
    view.rows = 1;
    view.cols = sizes.back();
    for (size_t i = 0; i + 1 < sizes.size(); i++)
        view.rows *= sizes[i];
    if (!tensor.is_contiguous()) {
        if (sizes.size() == 2 && tensor.stride(1) == 1 && tensor.stride(0) >= view.cols)
            view.row_stride = tensor.stride(0);
        else
            held_ = torch::stable::contiguous(tensor);
    }
    view.data = data_of(held_);
}

} // namespace ffk_torch
