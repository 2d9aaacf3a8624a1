// The operators on 8-bit activations: quantize and int8_gemv.
#include "define.h"

#include <optional>

namespace ffk_torch {
namespace {

std::tuple<Tensor, Tensor> quantize(const Tensor &x, ScalarType dtype, int64_t group_size,
                                    double static_scale, const std::optional<Tensor> &smoothing) {
    const Device device = Device::of(x);
    const Rows input(device, x, "x");
    std::optional<Rows> factors;
    if (smoothing)
        factors.emplace(device, *smoothing, "smoothing");
    const bool is_static = static_scale > 0, grouped = group_size > 0 && !is_static;
    const int64_t groups = grouped ? (input.view.cols - 1) / group_size + 1 : 1;
    const Tensor codes = allocate(device, sizes_with(x, input.view.cols), dtype),
                 scales =
                     allocate(device, is_static ? std::vector<int64_t>{1} : sizes_with(x, groups),
                              ScalarType::Float);
    const ffk_scales grid = {FFK_SIZED(ffk_scales),
                             .data = data_of(scales),
                             .type = FFK_TYPE_F32,
                             .rows = is_static ? 1 : input.view.rows,
                             .cols = groups,
                             .block_rows = is_static ? FFK_WHOLE : 1,
                             .block_cols = grouped ? group_size : FFK_WHOLE};
    Rows output(device, codes, "dtype");
    output.view.scales = &grid;
    const ffk_quantization quantization = {FFK_SIZED(ffk_quantization), .type = output.view.type,
                                           .static_scale = static_cast<float>(static_scale),
                                           .group_size = group_size,
                                           .smoothing = factors ? &factors->view : nullptr};
    check(ffk_quantize(device.stream, &quantization, &input.view, &output.view));
    return {codes, scales};
}

// One scale for the tensor, or one for each row, in any shape.
ffk_scales row_scales(const Device &device, const Tensor &scales, const char *name) {
    device.require_holds(scales, name);
    if (!scales.is_contiguous())
        refuse(name, " must be contiguous");
    return {FFK_SIZED(ffk_scales),
            .data = data_of(scales),
            .type = type_of(scales, name),
            .rows = scales.numel(),
            .cols = 1,
            .block_rows = scales.numel() == 1 ? FFK_WHOLE : 1,
            .block_cols = FFK_WHOLE};
}

Tensor int8_gemv(const Tensor &x, const Tensor &x_scales, const Tensor &weights,
                 const Tensor &weight_scales, ScalarType dtype) {
    const Device device = Device::of(x);
    if (weights.dim() != 2)
        refuse("weights has ", weights.dim(), " dimensions; it must have 2");
    Rows input(device, x, "x");
    const Rows codes(device, weights, "weights");
    const ffk_scales tokens = row_scales(device, x_scales, "x_scales"),
                     channels = row_scales(device, weight_scales, "weight_scales");
    input.view.scales = &tokens;
    const ffk_weights matrix = {FFK_SIZED(ffk_weights),  .data = codes.view.data,
                                .type = codes.view.type, .rows = codes.view.rows,
                                .cols = codes.view.cols, .row_stride = codes.view.row_stride,
                                .scales = &channels};
    const Tensor y = allocate(device, sizes_with(x, matrix.rows), dtype);
    const Rows output(device, y, "dtype");
    const ffk_int8_gemv_args args = {FFK_SIZED(ffk_int8_gemv_args), .x = &input.view,
                                     .weights = &matrix, .y = &output.view};
    check(ffk_int8_gemv(device.stream, &args));
    return y;
}

} // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(ffk, ) {
    define("quantize",
           "(Tensor x, ScalarType dtype, int group_size=0, float static_scale=0., "
           "Tensor? smoothing=None) -> (Tensor codes, Tensor scales)",
           TORCH_BOX(&quantize));
    define("int8_gemv",
           "(Tensor x, Tensor x_scales, Tensor weights, Tensor weight_scales, ScalarType dtype) "
           "-> Tensor",
           TORCH_BOX(&int8_gemv));
}

} // namespace ffk_torch
