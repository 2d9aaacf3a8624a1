#include "tests/support/placed_matrix.h"

#include "tests/support/text.h"

#include <algorithm>
#include <stdexcept>

namespace ffk_test {
namespace {

Matrix shape_of(const Matrix &matrix) {
    Matrix shape(matrix.type, 0, 0);
    shape.rows = matrix.rows;
    shape.cols = matrix.cols;
    shape.blocks = matrix.blocks;
    return shape;
}

} // namespace

ffk_scales describe_grid(const ffk_view &grid, Blocks blocks, bool transposed) {
    const bool default_blocks = blocks.rows == 128 && blocks.cols == 128;
    return {FFK_SIZED(ffk_scales),
            .data = grid.data,
            .type = grid.type,
            .rows = grid.rows,
            .cols = grid.cols,
            .block_rows = default_blocks ? 0 : blocks.rows,
            .block_cols = default_blocks ? 0 : blocks.cols,
            .row_stride = transposed ? 1 : grid.row_stride,
            .col_stride = transposed ? std::max(grid.row_stride, grid.rows) : 0,
            .row_offset = blocks.row_offset,
            .col_offset = blocks.col_offset};
}

PlacedMatrix::PlacedMatrix(const Device &device, const Matrix &matrix, Layout layout,
                           Layout scale_layout)
    : layout_(layout), shape_(shape_of(matrix)),
      lines_(layout.transposed ? matrix.cols : matrix.rows),
      line_values_(layout.transposed ? matrix.rows : matrix.cols),
      buffer_(device, lines_ ? byte_of(lines_) - layout.padding * size_of(matrix.type) : 0,
              layout.memory, layout.exact) {
    view = {FFK_SIZED(ffk_view),
            .data = buffer_.data() + byte_of(0),
            .memory = layout.memory,
            .type = matrix.type,
            .rows = matrix.rows,
            .cols = matrix.cols,
            .row_stride =
                layout.padding ? line_values_ + layout.padding * block_values(matrix.type) : 0};
    write(matrix);
    if (matrix.scales) {
        scale_layout.memory = layout.memory;
        scale_layout.exact = layout.exact;
        grid_ = std::make_unique<PlacedMatrix>(device, *matrix.scales, scale_layout);
        scales = describe_grid(grid_->view, matrix.blocks, scale_layout.transposed);
        view.scales = &scales;
    }
}

PlacedMatrix::~PlacedMatrix() = default;

int64_t PlacedMatrix::byte_of(int64_t line) const {
    const ffk_type type = shape_.type;
    const int64_t pitch = bytes_of(type, line_values_) + layout_.padding * size_of(type);
    return layout_.offset * alignment_of(type) + line * pitch;
}

ffk_weights PlacedMatrix::weights() const {
    return {FFK_SIZED(ffk_weights),
            .data = view.data,
            .memory = view.memory,
            .type = view.type,
            .rows = view.rows,
            .cols = view.cols,
            .row_stride = view.row_stride,
            .scales = view.scales,
            .transposed = layout_.transposed};
}

void PlacedMatrix::write(const Matrix &matrix) {
    const Matrix flipped = layout_.transposed ? transpose(matrix) : Matrix();
    const Matrix &stored = layout_.transposed ? flipped : matrix;
    const int64_t length = stored.row_bytes();
    std::vector<uint8_t> image(buffer_.size(), Buffer::poison);
    for (int64_t line = 0; line < lines_; line++)
        std::copy_n(&stored.bytes[line * length], length, &image[byte_of(line)]);
    buffer_.write(image);
    if (grid_)
        grid_->write(*matrix.scales);
}

void PlacedMatrix::fill_with_poison() {
    buffer_.fill_with_poison(buffer_.size());
    if (grid_)
        grid_->fill_with_poison();
}

Matrix PlacedMatrix::read() const {
    const std::vector<uint8_t> image = buffer_.read(0, buffer_.size());
    buffer_.check_guards(buffer_.size());
    Matrix matrix(shape_.type, lines_, line_values_);
    const int64_t length = matrix.row_bytes();
    for (int64_t line = 0, gap = 0; line < lines_; gap = byte_of(line++) + length) {
        for (; gap < byte_of(line); gap++)
            if (image[gap] != Buffer::poison)
                throw std::runtime_error(text("the gap before row %ld was written", line));
        std::copy_n(&image[byte_of(line)], length, &matrix.bytes[line * length]);
    }
    if (layout_.transposed)
        matrix = transpose(matrix);
    matrix.blocks = shape_.blocks;
    if (grid_)
        matrix.scales = std::make_shared<Matrix>(grid_->read());
    return matrix;
}

} // namespace ffk_test
