// Tensors as ffk's weights. python/ffk/matrix.py writes the lists that are read here.
#pragma once

#include "tensors.h"

#include <optional>

namespace ffk_torch {

using Extras = std::optional<std::vector<Tensor>>;
using Formats = std::optional<std::vector<int64_t>>;

// An ffk_weights with all that it points to. Until link(), it holds no pointer into itself and its
// padding is zero, so two can be compared as bytes. A part that is absent has a size of 0.
struct Matrix {
    ffk_weights weights;
    ffk_scales scales;
    ffk_zero_points zero_points;
    ffk_view global_scale, group_index, bias;
    int64_t packed_bytes; // That the tensor has.
    int32_t experts;      // 0 for a single matrix.

    // Also checks that packed data is as long as its format says. NULL for an absent matrix.
    const ffk_weights *link(const Device &device);
};

// Hands out a call's extra tensors and formats to its matrices, in the order of the arguments.
class MatrixReader {
  public:
    MatrixReader(const Device &device, const Extras &extras, const Formats &formats)
        : device_(device), extras_(extras), formats_(formats) {}

    void read(const Tensor &data, const char *name, Matrix &matrix);
    void finish() const;

  private:
    const Tensor &next_extra(const char *name, const char *part);

    const Device &device_;
    const Extras &extras_;
    const Formats &formats_;
    size_t extras_taken_ = 0, formats_taken_ = 0;
};

} // namespace ffk_torch
