#include "matrices.h"

#include <cstring>
#include <string>

namespace ffk_torch {
namespace {

// One matrix's share of `formats`. All zeros describe a plain tensor of floats.
struct Format {
    int64_t type; // 0: the tensor's.
    int64_t parts;
    int64_t block_rows, block_cols;
    int64_t packed_rows, packed_cols; // 0 unless it is packed.
};

// The tensors follow each other in `extras` in this order.
enum Part : int64_t {
    SCALES = 1,
    ZERO_POINTS = 2,
    GLOBAL_SCALE = 4,
    GROUP_INDEX = 8,
    BIAS = 16,
    GLOBAL_SCALE_DIVIDES = 32
};

struct Label {
    const char *matrix, *part;
};

std::ostream &operator<<(std::ostream &out, Label label) {
    return out << label.matrix << label.part;
}

// In elements of the tensor.
struct Plane {
    int64_t rows, cols, row_stride, expert_stride;
};

// `rank` is that of one expert's share. ffk reads a stride of 0 as its default, so a tensor that
// was expanded must not pass.
Plane plane_of(const Tensor &tensor, Label label, size_t rank, int32_t experts) {
    const auto sizes = tensor.sizes(), strides = tensor.strides();
    const size_t wanted = rank + (experts > 0);
    if (sizes.size() != wanted)
        refuse(label, " has ", sizes.size(), " dimensions; it must have ", wanted);
    if (experts > 0 && sizes[0] != experts)
        refuse(label, " is for ", sizes[0], " experts, but there are ", experts);
    Plane plane = {rank == 2 ? sizes[wanted - 2] : 1, sizes.back(), sizes.back(), 0};
    if (plane.rows > 1)
        plane.row_stride = strides[wanted - 2];
    if (experts > 1)
        plane.expert_stride = strides[0];
    if ((plane.cols > 1 && strides.back() != 1) || plane.row_stride < plane.cols ||
        (experts > 1 && plane.expert_stride < plane.cols))
        refuse(label, " is transposed or expanded, and weights are never copied; call "
                      ".contiguous() on it once");
    return plane;
}

void read_rows(const Tensor &data, const char *name, Matrix &matrix) {
    ffk_weights &weights = matrix.weights;
    const ffk_type_info *type = ffk_type_describe(weights.type);
    const Plane plane = plane_of(data, {name, ""}, 2, matrix.experts);
    const auto values = [&, size = static_cast<int64_t>(data.element_size())](int64_t elements) {
        if (elements * size % type->block_bytes != 0)
            refuse(name, " has a size or stride of ", elements * size, " bytes; ", type->name,
                   " needs a multiple of ", type->block_bytes);
        return elements * size / type->block_bytes * type->block_values;
    };
    weights.rows = plane.rows;
    weights.cols = values(plane.cols);
    weights.row_stride = values(plane.row_stride);
    weights.expert_stride = values(plane.expert_stride);
}

void read_packed(const Tensor &data, const char *name, const Format &format, Matrix &matrix) {
    if (!data.is_contiguous())
        refuse(name, " is packed, so it must be contiguous");
    matrix.weights.layout = FFK_LAYOUT_PACKED;
    matrix.weights.rows = format.packed_rows;
    matrix.weights.cols = format.packed_cols;
    matrix.packed_bytes = data.numel() * static_cast<int64_t>(data.element_size());
}

// Packing may take scales and zero points into the data. An empty tensor then stands for them,
// which has their shape and one more dimension, of size 0.
Plane grid_of(const Tensor &grid, Label label, const Matrix &matrix) {
    const auto sizes = grid.sizes();
    if (matrix.weights.layout == FFK_LAYOUT_PACKED && sizes.size() > 2 && sizes.back() == 0)
        return {sizes[sizes.size() - 3], sizes[sizes.size() - 2], 0, 0};
    return plane_of(grid, label, 2, matrix.experts);
}

void read_scales(const Tensor &tensor, const char *name, const Format &format, Matrix &matrix) {
    const Plane plane = grid_of(tensor, {name, ".scales"}, matrix);
    const ffk_type type = type_of(tensor, "a scale");
    ffk_scales &scales = matrix.scales;
    scales.struct_size = sizeof scales;
    scales.data = tensor.numel() > 0 ? data_of(tensor) : nullptr;
    scales.type = type == FFK_TYPE_U8 ? FFK_TYPE_UE8M0 : type;
    scales.rows = plane.rows;
    scales.cols = plane.cols;
    scales.block_rows = format.block_rows;
    scales.block_cols = format.block_cols;
    scales.row_stride = plane.row_stride;
    scales.expert_stride = plane.expert_stride;
}

void read_zero_points(const Tensor &tensor, const char *name, Matrix &matrix) {
    const Plane plane = grid_of(tensor, {name, ".zero_points"}, matrix);
    if (tensor.scalar_type() != ScalarType::Byte || plane.rows != matrix.scales.rows ||
        plane.cols != matrix.scales.cols)
        refuse(name, ".zero_points must be uint8, with the shape of the scales");
    ffk_zero_points &zeros = matrix.zero_points;
    zeros.struct_size = sizeof zeros;
    zeros.data = tensor.numel() > 0 ? data_of(tensor) : nullptr;
    zeros.row_stride = plane.row_stride;
    zeros.expert_stride = plane.expert_stride;
}

void read_vectors(const Tensor &tensor, Label label, int32_t experts, ffk_view &view) {
    const Plane plane = plane_of(tensor, label, 1, experts);
    view.struct_size = sizeof view;
    view.data = data_of(tensor);
    view.type = type_of(tensor, label.part + 1);
    view.rows = experts > 0 ? experts : 1;
    view.cols = plane.cols;
    view.row_stride = plane.expert_stride;
}

int32_t count_experts(const Tensor &data, const char *name, bool packed) {
    if (data.dim() != (packed ? 2 : 3))
        return 0;
    if (data.size(0) < 1 || data.size(0) > FFK_MAX_EXPERTS)
        refuse(name, " has ", data.size(0), " experts; it must have from 1 to ", FFK_MAX_EXPERTS);
    return static_cast<int32_t>(data.size(0));
}

template <typename Struct> const Struct *if_present(const Struct &part) {
    return part.struct_size > 0 ? &part : nullptr;
}

} // namespace

const ffk_weights *Matrix::link(const Device &device) {
    weights.scales = if_present(scales);
    weights.zero_points = if_present(zero_points);
    weights.global_scale = if_present(global_scale);
    weights.group_index = if_present(group_index);
    weights.bias = if_present(bias);
    if (weights.layout == FFK_LAYOUT_PACKED) {
        size_t needed = 0;
        check(ffk_packed_bytes(device.context, &weights, experts, &needed));
        if (static_cast<size_t>(packed_bytes) != needed)
            refuse("packed weights have ", packed_bytes, " bytes; their format needs ", needed);
    }
    return if_present(weights);
}

const Tensor &MatrixReader::next_extra(const char *name, const char *part) {
    if (!extras_ || extras_taken_ == extras_->size())
        refuse("extras has no tensor for ", name, ".", part);
    const Tensor &tensor = (*extras_)[extras_taken_++];
    device_.require_holds(tensor, part);
    return tensor;
}

void MatrixReader::read(const Tensor &data, const char *name, Matrix &matrix) {
    constexpr size_t fields = sizeof(Format) / sizeof(int64_t);
    Format format = {};
    if (formats_) {
        if (formats_->size() < formats_taken_ + fields)
            refuse("formats has too few numbers for ", name, "; each matrix has ", fields);
        std::memcpy(&format, formats_->data() + formats_taken_, sizeof format);
        formats_taken_ += fields;
    }
    device_.require_holds(data, name);
    std::memset(&matrix, 0, sizeof matrix);
    ffk_weights &weights = matrix.weights;
    weights.struct_size = sizeof weights;
    weights.data = data_of(data);
    weights.type = format.type ? static_cast<ffk_type>(format.type) : type_of(data, name);
    weights.global_scale_divides = (format.parts & GLOBAL_SCALE_DIVIDES) != 0;
    if (!ffk_type_describe(weights.type))
        refuse(name, " has the type ", format.type, ", which is unknown");

    const bool packed = format.packed_rows != 0;
    matrix.experts = count_experts(data, name, packed);
    if (packed)
        read_packed(data, name, format, matrix);
    else
        read_rows(data, name, matrix);
    if (format.parts & SCALES)
        read_scales(next_extra(name, "scales"), name, format, matrix);
    if (format.parts & ZERO_POINTS)
        read_zero_points(next_extra(name, "zero_points"), name, matrix);
    if (format.parts & GLOBAL_SCALE)
        read_vectors(next_extra(name, "global_scale"), {name, ".global_scale"}, matrix.experts,
                     matrix.global_scale);
    if (format.parts & GROUP_INDEX)
        read_vectors(next_extra(name, "group_index"), {name, ".group_index"}, matrix.experts,
                     matrix.group_index);
    if (format.parts & BIAS)
        read_vectors(next_extra(name, "bias"), {name, ".bias"}, matrix.experts, matrix.bias);
}

void MatrixReader::finish() const {
    if ((extras_ && extras_taken_ != extras_->size()) ||
        (formats_ && formats_taken_ != formats_->size()))
        refuse("extras or formats has entries that belong to no matrix");
}

} // namespace ffk_torch
