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

    // For the vectors and scales that go with a matrix.
    Layout of_companions() const { return {offset, 0, false, memory, exact}; }
};

// Rows that have no more than the alignment of their type.
inline constexpr Layout awkward{.offset = 1, .padding = 3};

// Strides and blocks that are the default are left at zero, so that the defaults get tested.
ffk_scales describe_grid(const ffk_view &grid, Blocks blocks, bool transposed);

class PlacedMatrix {
  public:
    // The scales share the matrix's memory kind and exactness, whatever `scale_layout` says.
    PlacedMatrix(const Device &device, const Matrix &matrix, Layout layout = {},
                 Layout scale_layout = {});
    ~PlacedMatrix();

    // Both are valid as they stand, and tests may change them.
    ffk_view view;
    ffk_scales scales{};

    ffk_weights weights() const;

    // The matrix must have the type and the shape of the first.
    void write(const Matrix &matrix);
    void fill_with_poison();

    // Throws if a gap or a guard was written.
    Matrix read() const;

  private:
    int64_t byte_of(int64_t line) const;

    Layout layout_;
    Matrix shape_;
    int64_t lines_, line_values_; // Rows and their length; for a transposed matrix, columns.
    Buffer buffer_;
    std::unique_ptr<PlacedMatrix> grid_;
};

} // namespace ffk_test
