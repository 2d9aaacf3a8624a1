// A matrix in a device's memory, with poison in every gap and on both sides.
#pragma once

#include "tests/support/buffer.h"
#include "tests/support/matrix.h"

namespace ffk_test {

struct Layout {
    int64_t offset = 0;  // From an aligned address to the data, in the type's own alignment.
    int64_t padding = 0; // Values, or blocks of them, between one row and the next.
    bool transposed = false;
    ffk_memory memory = FFK_MEMORY_DEVICE;
    bool exact = false; // As in Buffer.
    // Of U4 and U8 weights. With words, the offset and the padding must be multiples of 4.
    ffk_layout order = FFK_LAYOUT_ROWS;

    // For the vectors and scales that go with a matrix.
    Layout of_companions() const { return {offset, 0, false, memory, exact}; }
};

// Rows that have no more than the alignment of their type.
inline constexpr Layout awkward{.offset = 1, .padding = 3};

// Strides and blocks that are the default are left at zero, so that the defaults get tested.
ffk_scales describe_grid(const ffk_view &grid, Blocks blocks, bool transposed);

class PlacedMatrix {
  public:
    // The scales share the matrix's memory kind and exactness, whatever `scale_layout` says. Zero
    // points lie as they do.
    PlacedMatrix(const Device &device, const Matrix &matrix, Layout layout = {},
                 Layout scale_layout = {});
    ~PlacedMatrix();

    // All are valid as they stand, and tests may change them.
    ffk_view view;
    ffk_scales scales{};
    ffk_zero_points zero_points{};

    ffk_weights weights() const;

    // The matrix must have the type and the shape of the first.
    void write(const Matrix &matrix);
    void fill_with_poison();

    // Throws if a gap or a guard was written. It is not for weights in words or with extras.
    Matrix read() const;

  private:
    PlacedMatrix(const Device &device, const Matrix &matrix, const Matrix &stored, Layout layout,
                 Layout scale_layout);

    int64_t byte_of(int64_t line) const;
    void write_stored(const Matrix &stored);

    Layout layout_;
    Matrix shape_;
    int64_t lines_, line_values_; // Of the matrix as it is stored.
    Buffer buffer_;
    std::unique_ptr<PlacedMatrix> grid_, zeros_, global_scale_, group_index_;
};

} // namespace ffk_test
