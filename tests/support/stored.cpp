#include "tests/support/stored.h"

namespace ffk_test {
namespace {

// The output that each field of a word holds.
constexpr int awq_outputs[] = {0, 2, 4, 6, 1, 3, 5, 7};

int codes_in_a_word(ffk_type type) {
    return static_cast<int>(4 * block_values(type));
}

Matrix as_gptq(const Matrix &matrix) {
    const int each = codes_in_a_word(matrix.type);
    Matrix stored(matrix.type, matrix.cols / each, matrix.rows * each);
    for (int64_t line = 0; line < stored.rows; line++)
        for (int64_t i = 0; i < stored.cols; i++)
            stored.set_bits(line, i, matrix.bits(i / each, line * each + i % each));
    return stored;
}

Matrix as_awq(const Matrix &matrix) {
    Matrix stored(matrix.type, matrix.cols, matrix.rows);
    for (int64_t input = 0; input < stored.rows; input++)
        for (int64_t i = 0; i < stored.cols; i++)
            stored.set_bits(input, i, matrix.bits(i / 8 * 8 + awq_outputs[i % 8], input));
    return stored;
}

} // namespace

ffk_layout order_of(ffk_type type, const Layout &layout) {
    return middle_code(type) != 0 ? layout.order : FFK_LAYOUT_ROWS;
}

Matrix as_stored(const Matrix &matrix, const Layout &layout) {
    switch (order_of(matrix.type, layout)) {
    case FFK_LAYOUT_GPTQ:
        return as_gptq(matrix);
    case FFK_LAYOUT_AWQ:
        return as_awq(matrix);
    default:
        return layout.transposed ? transpose(matrix) : matrix;
    }
}

Matrix stored_zeros(const Matrix &matrix) {
    const Matrix &zeros = *matrix.zeros;
    if (matrix.zero_form == FFK_ZEROS_BYTES)
        return zeros;
    const int each = codes_in_a_word(matrix.type);
    Matrix words(I32, (zeros.rows + each - 1) / each, zeros.cols);
    for (int64_t line = 0; line < words.rows; line++)
        for (int64_t col = 0; col < words.cols; col++) {
            uint32_t word = 0;
            for (int field = 0; field < each; field++) {
                const int64_t row =
                    line * each + (matrix.zero_form == FFK_ZEROS_AWQ ? awq_outputs[field] : field);
                const uint32_t zero = row < zeros.rows ? zeros.bits(row, col) : 0;
                // A zero point of 0 borrows from the next field, as it does in GPTQ's own writer.
                word += (zero - (matrix.zero_form == FFK_ZEROS_GPTQ_V1)) << field * 32 / each;
            }
            words.set_bits(line, col, word);
        }
    return words;
}

ffk_zero_points describe_zeros(const ffk_scales &grid, ffk_zero_form form) {
    return {FFK_SIZED(ffk_zero_points),
            .data = grid.data,
            .form = form,
            .row_stride = grid.row_stride,
            .col_stride = grid.col_stride,
            .expert_stride = grid.expert_stride,
            .expert_data = grid.expert_data};
}

} // namespace ffk_test
