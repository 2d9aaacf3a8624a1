// A dense matrix in host memory, in any of the library's types.
#pragma once

#include "tests/support/number.h"

#include <memory>
#include <vector>

namespace ffk_test {

// The values that share a scale, as in ffk_scales.
struct Blocks {
    int64_t rows = 128, cols = 128;
    int64_t row_offset = 0, col_offset = 0;

    int64_t grid_row(int64_t row) const {
        return rows == FFK_WHOLE ? 0 : (row + row_offset) / rows;
    }
    int64_t grid_col(int64_t col) const {
        return cols == FFK_WHOLE ? 0 : (col + col_offset) / cols;
    }
};

inline constexpr Blocks per_row{1, FFK_WHOLE}, per_tensor{FFK_WHOLE, FFK_WHOLE};

struct Matrix {
    ffk_type type = NONE; // NONE: there is no such matrix.
    int64_t rows = 0, cols = 0;
    std::vector<uint8_t> bytes;
    std::shared_ptr<Matrix> scales;
    Blocks blocks;
    // As in ffk_weights. The zero points are a byte for each scale, whichever form they will take.
    std::shared_ptr<Matrix> zeros, global_scale, group_index;
    ffk_zero_form zero_form = FFK_ZEROS_BYTES;
    bool global_scale_divides = false;

    Matrix();
    Matrix(ffk_type type, int64_t rows, int64_t cols, double value = 0);
    // Out of line, because inline copies would be most of what a test file compiles to.
    Matrix(const Matrix &other);
    Matrix(Matrix &&other) noexcept;
    Matrix &operator=(const Matrix &other);
    Matrix &operator=(Matrix &&other) noexcept;
    ~Matrix();

    explicit operator bool() const { return type != NONE; }
    int64_t row_bytes() const { return bytes_of(type, cols); }

    // The block that holds a value. A block format is written only through this.
    uint8_t *block(int64_t row, int64_t col) { return &bytes[bytes_of(type, row * cols + col)]; }

    uint32_t bits(int64_t row, int64_t col) const;
    void set_bits(int64_t row, int64_t col, uint32_t bits);

    // These leave the scales aside.
    double at(int64_t row, int64_t col) const;
    void set(int64_t row, int64_t col, double value) { set_bits(row, col, encode(type, value)); }
    void fill_row(int64_t row, double value);

    int64_t grid_col(int64_t col) const;

    // 1 if there are no scales, and NaN if the group index names none.
    double scale_at(int64_t row, int64_t col) const;
    double code_at(int64_t row, int64_t col) const; // at(), under the matrix's own zero points.
    double with_global_scale(double value) const;
    std::vector<double> scaled_row(int64_t row) const;

    // Gives the matrix a grid of scales that all hold `value`, and returns the grid.
    Matrix &add_scales(ffk_type scale_type, Blocks shape, double value = 1);

    // Rows of a matrix whose scales, if any, are dropped.
    Matrix slice(int64_t first_row, int64_t count) const;
    void copy_row(int64_t row, const Matrix &source, int64_t source_row);
};

Matrix transpose(const Matrix &matrix);

// A matrix whose every byte is 0xFF, which is NaN in each type that has one.
Matrix poisoned(ffk_type type, int64_t rows, int64_t cols);

} // namespace ffk_test
