#include "tests/support/placed_matrix.h"

#include "tests/support/stored.h"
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
    shape.global_scale_divides = matrix.global_scale_divides;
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
    : PlacedMatrix(device, matrix, as_stored(matrix, layout), layout, scale_layout) {}

PlacedMatrix::PlacedMatrix(const Device &device, const Matrix &matrix, const Matrix &stored,
                           Layout layout, Layout scale_layout)
    : layout_(layout), shape_(shape_of(matrix)), lines_(stored.rows), line_values_(stored.cols),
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
    write_stored(stored);
    scale_layout.memory = layout.memory;
    scale_layout.exact = layout.exact;
    if (matrix.scales) {
        grid_ = std::make_unique<PlacedMatrix>(device, *matrix.scales, scale_layout);
        scales = describe_grid(grid_->view, matrix.blocks, scale_layout.transposed);
        view.scales = &scales;
    }
    if (matrix.zeros) {
        zeros_ = std::make_unique<PlacedMatrix>(device, stored_zeros(matrix), scale_layout);
        zero_points = describe_zeros(describe_grid(zeros_->view, {}, scale_layout.transposed),
                                     matrix.zero_form);
    }
    if (matrix.global_scale)
        global_scale_ =
            std::make_unique<PlacedMatrix>(device, *matrix.global_scale, layout.of_companions());
    if (matrix.group_index)
        group_index_ =
            std::make_unique<PlacedMatrix>(device, *matrix.group_index, layout.of_companions());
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
            .transposed = layout_.transposed,
            .layout = order_of(view.type, layout_),
            .zero_points = zeros_ ? &zero_points : nullptr,
            .global_scale = global_scale_ ? &global_scale_->view : nullptr,
            .global_scale_divides = shape_.global_scale_divides,
            .group_index = group_index_ ? &group_index_->view : nullptr};
}

void PlacedMatrix::write_stored(const Matrix &stored) {
    const int64_t length = stored.row_bytes();
    std::vector<uint8_t> image(buffer_.size(), Buffer::poison);
    for (int64_t line = 0; line < lines_; line++)
        std::copy_n(&stored.bytes[line * length], length, &image[byte_of(line)]);
    buffer_.write(image);
}

void PlacedMatrix::write(const Matrix &matrix) {
    write_stored(as_stored(matrix, layout_));
    if (grid_)
        grid_->write(*matrix.scales);
    if (zeros_)
        zeros_->write(stored_zeros(matrix));
    if (global_scale_)
        global_scale_->write(*matrix.global_scale);
    if (group_index_)
        group_index_->write(*matrix.group_index);
}

void PlacedMatrix::fill_with_poison() {
    buffer_.fill_with_poison(buffer_.size());
    for (PlacedMatrix *part : {grid_.get(), zeros_.get(), global_scale_.get(), group_index_.get()})
        if (part)
            part->fill_with_poison();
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
