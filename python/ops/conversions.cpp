// The operators that pack, unpack and dequantise weights.
#include "define.h"
#include "matrices.h"

namespace ffk_torch {
namespace {

// The one matrix of a call.
struct Source {
    Source(const Tensor &data, const Extras &extras, const Formats &formats)
        : device(Device::of(data)) {
        MatrixReader reader(device, extras, formats);
        reader.read(data, "weights", matrix);
        reader.finish();
        matrix.link(device);
    }
    Source(const Source &) = delete;
    Source &operator=(const Source &) = delete;

    // `sizes` are those of one expert.
    Tensor allocate_each(std::vector<int64_t> sizes, ScalarType dtype) const {
        if (matrix.experts > 0)
            sizes.insert(sizes.begin(), matrix.experts);
        return allocate(device, sizes, dtype);
    }

    Device device;
    Matrix matrix;
};

size_t bytes_of(const Tensor &tensor) {
    return static_cast<size_t>(tensor.numel()) * tensor.element_size();
}

bool can_pack(const Tensor &data, const Extras &extras, const Formats &formats) {
    const Source source(data, extras, formats);
    size_t bytes = 0;
    const ffk_status status = ffk_packed_bytes(source.device.context, &source.matrix.weights,
                                               source.matrix.experts, &bytes);
    if (status != FFK_ERROR_UNSUPPORTED)
        check(status);
    return status == FFK_OK;
}

Tensor pack(const Tensor &data, const Extras &extras, const Formats &formats) {
    const Source source(data, extras, formats);
    const Matrix &matrix = source.matrix;
    size_t bytes = 0;
    check(ffk_packed_bytes(source.device.context, &matrix.weights, matrix.experts, &bytes));
    const Tensor packed = source.allocate_each(
        {static_cast<int64_t>(bytes) / std::max(matrix.experts, 1)}, ScalarType::Byte);
    check(ffk_pack(source.device.stream, &matrix.weights, matrix.experts, data_of(packed), bytes));
    return packed;
}

Tensor unpack(const Tensor &data, const Extras &extras, const Formats &formats) {
    const Source source(data, extras, formats);
    const ffk_weights &weights = source.matrix.weights;
    const ffk_type_info *type = ffk_type_describe(weights.type);
    const Tensor rows = source.allocate_each(
        {weights.rows, weights.cols / type->block_values * type->block_bytes}, ScalarType::Byte);
    check(ffk_unpack(source.device.stream, &weights, source.matrix.experts, data_of(rows),
                     bytes_of(rows)));
    return rows;
}

// Where there are no zero points, the second result has no columns.
std::tuple<Tensor, Tensor> unpack_scales(const Tensor &data, const Extras &extras,
                                         const Formats &formats) {
    const Source source(data, extras, formats);
    const ffk_weights &weights = source.matrix.weights;
    if (!weights.scales || !extras)
        refuse("weights has no separate scales to unpack");
    const int64_t rows = weights.scales->rows, cols = weights.scales->cols;
    const Tensor scales = source.allocate_each({rows, cols}, extras->front().scalar_type()),
                 zeros =
                     source.allocate_each({rows, weights.zero_points ? cols : 0}, ScalarType::Byte);
    check(ffk_unpack_scales(source.device.stream, &weights, source.matrix.experts, data_of(scales),
                            weights.zero_points ? data_of(zeros) : nullptr));
    return {scales, zeros};
}

Tensor dequantize(const Tensor &data, const Extras &extras, const Formats &formats,
                  ScalarType dtype) {
    const Source source(data, extras, formats);
    const ffk_weights &weights = source.matrix.weights;
    if (source.matrix.experts > 0)
        refuse("weights has ", source.matrix.experts, " experts; dequantize takes one matrix");
    const Tensor y = allocate(source.device, {weights.rows, weights.cols}, dtype);
    const Rows output(source.device, y, "y");
    check(ffk_dequantize(source.device.stream, &weights, &output.view));
    return y;
}

} // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(ffk, ) {
    const std::string matrix = "(Tensor weights, Tensor[]? extras, int[]? formats";
    define("can_pack", matrix + ") -> bool", TORCH_BOX(&can_pack));
    define("pack", matrix + ") -> Tensor", TORCH_BOX(&pack));
    define("unpack", matrix + ") -> Tensor", TORCH_BOX(&unpack));
    define("unpack_scales", matrix + ") -> (Tensor scales, Tensor zero_points)",
           TORCH_BOX(&unpack_scales));
    define("dequantize", matrix + ", ScalarType dtype) -> Tensor", TORCH_BOX(&dequantize));
}

} // namespace ffk_torch
