#include "tests/support/matrix.h"

#include "tests/support/block_format.h"

#include <algorithm>
#include <cmath>

namespace ffk_test {

Matrix::Matrix() = default;
Matrix::Matrix(const Matrix &other) = default;
Matrix::Matrix(Matrix &&other) noexcept = default;
Matrix &Matrix::operator=(const Matrix &other) = default;
Matrix &Matrix::operator=(Matrix &&other) noexcept = default;
Matrix::~Matrix() = default;

Matrix::Matrix(ffk_type type, int64_t rows, int64_t cols, double value)
    : type(type), rows(rows), cols(cols), bytes(bytes_of(type, rows * cols)) {
    for (int64_t row = 0; row < rows && value != 0; row++)
        fill_row(row, value);
}

uint32_t Matrix::bits(int64_t row, int64_t col) const {
    if (block_values(type) == 2)
        return bytes[(row * cols + col) / 2] >> col % 2 * 4 & 15;
    const int64_t size = size_of(type);
    const uint8_t *value = &bytes[(row * cols + col) * size];
    uint32_t bits = 0;
    for (int64_t i = 0; i < size; i++)
        bits |= uint32_t{value[i]} << (8 * i);
    return bits;
}

void Matrix::set_bits(int64_t row, int64_t col, uint32_t bits) {
    if (block_values(type) == 2) {
        *block(row, col) =
            static_cast<uint8_t>((*block(row, col) & 0xF0 >> col % 2 * 4) | bits << col % 2 * 4);
        return;
    }
    const int64_t size = size_of(type);
    uint8_t *value = &bytes[(row * cols + col) * size];
    for (int64_t i = 0; i < size; i++)
        value[i] = static_cast<uint8_t>(bits >> (8 * i));
}

double Matrix::at(int64_t row, int64_t col) const {
    if (!is_block_type(type))
        return decode(type, bits(row, col));
    return decode_in_block(type, &bytes[bytes_of(type, row * cols + col)],
                           static_cast<int>(col % block_values(type)));
}

void Matrix::fill_row(int64_t row, double value) {
    const uint32_t bits = encode(type, value);
    for (int64_t col = 0; col < cols; col++)
        set_bits(row, col, bits);
}

int64_t Matrix::grid_col(int64_t col) const {
    return group_index ? static_cast<int64_t>(group_index->at(0, col)) : blocks.grid_col(col);
}

double Matrix::scale_at(int64_t row, int64_t col) const {
    if (!scales)
        return 1;
    const int64_t group = grid_col(col);
    return group >= 0 && group < scales->cols ? scales->at(blocks.grid_row(row), group) : NAN;
}

double Matrix::code_at(int64_t row, int64_t col) const {
    if (!zeros)
        return at(row, col);
    const int64_t group = std::clamp<int64_t>(grid_col(col), 0, zeros->cols - 1);
    return double(bits(row, col)) - zeros->bits(blocks.grid_row(row), group);
}

double Matrix::with_global_scale(double value) const {
    if (!global_scale)
        return value;
    return global_scale_divides ? value / global_scale->at(0, 0) : value * global_scale->at(0, 0);
}

std::vector<double> Matrix::scaled_row(int64_t row) const {
    std::vector<double> values(cols);
    for (int64_t col = 0; col < cols; col++)
        values[col] = with_global_scale(code_at(row, col) * scale_at(row, col));
    return values;
}

Matrix &Matrix::add_scales(ffk_type scale_type, Blocks shape, double value) {
    blocks = shape;
    scales = std::make_shared<Matrix>(scale_type, blocks.grid_row(rows - 1) + 1,
                                      blocks.grid_col(cols - 1) + 1, value);
    return *scales;
}

Matrix Matrix::slice(int64_t first_row, int64_t count) const {
    Matrix part(type, count, cols);
    for (int64_t row = 0; row < count; row++)
        part.copy_row(row, *this, first_row + row);
    return part;
}

void Matrix::copy_row(int64_t row, const Matrix &source, int64_t source_row) {
    std::copy_n(&source.bytes[source_row * row_bytes()], row_bytes(), &bytes[row * row_bytes()]);
}

Matrix transpose(const Matrix &matrix) {
    Matrix flipped(matrix.type, matrix.cols, matrix.rows);
    for (int64_t i = 0; i < matrix.rows; i++)
        for (int64_t j = 0; j < matrix.cols; j++)
            flipped.set_bits(j, i, matrix.bits(i, j));
    return flipped;
}

Matrix poisoned(ffk_type type, int64_t rows, int64_t cols) {
    Matrix matrix(type, rows, cols);
    std::fill(matrix.bytes.begin(), matrix.bytes.end(), 0xFF);
    return matrix;
}

} // namespace ffk_test
