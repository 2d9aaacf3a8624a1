#include "tests/support/mixture.h"

#include <cstring>

namespace ffk_test {

Matrix as_matrix(const Indices &indices) {
    Matrix matrix(indices.type, indices.rows, indices.cols);
    const int64_t size = size_of(indices.type);
    for (size_t i = 0; i < indices.values.size(); i++)
        std::memcpy(&matrix.bytes[i * size], &indices.values[i], size);
    return matrix;
}

Indices as_indices(const Matrix &matrix) {
    Indices indices{matrix.type, matrix.rows, matrix.cols,
                    std::vector<int64_t>(matrix.rows * matrix.cols)};
    const int64_t size = size_of(matrix.type);
    for (size_t i = 0; i < indices.values.size(); i++) {
        int64_t &value = indices.values[i];
        std::memcpy(&value, &matrix.bytes[i * size], size);
        if (matrix.type == I32)
            value = static_cast<int32_t>(value);
    }
    return indices;
}

MoeProblem tokens_of(const MoeProblem &whole, int64_t first, int64_t count) {
    MoeProblem part{whole.mixture, {.map = whole.given.map}, {}, {}, whole.y_type};
    const int64_t rows_of_a_token = whole.x.rows / whole.tokens();
    part.x = whole.x.slice(first * rows_of_a_token, count * rows_of_a_token);
    if (whole.residual)
        part.residual = whole.residual.slice(first, count);
    if (whole.given.ids)
        part.given.ids = as_indices(as_matrix(whole.given.ids).slice(first, count));
    if (whole.given.weights)
        part.given.weights = whole.given.weights.slice(first, count);
    return part;
}

} // namespace ffk_test
