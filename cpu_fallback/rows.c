#include "cpu_fallback/rows.h"

void ffk_cpu_read(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                  int64_t col, int64_t count, float *values) {
    const void *data = ffk_cpu_row(matrix, row);
    const ffk_grid *scales = &matrix->scales;
    if (ffk_cpu_in_blocks(matrix)) {
        kernels->decode_blocks(matrix->type, data, col, count, values);
        return;
    }
    if (scales->type == FFK_TYPE_NONE) {
        kernels->decode(matrix->type, data, col, count, 1.0F, values);
        return;
    }
    const int64_t first_scale = ffk_cpu_scale_row(scales, row);
    int64_t block = ffk_cpu_block_of(col + scales->col_offset, scales->block_cols);
    for (int64_t done = 0; done < count; block++) {
        const int64_t block_end = (block + 1) * scales->block_cols - scales->col_offset;
        const int64_t end = ffk_min(block_end - col, count);
        const float scale =
            ffk_value_at(scales->type, scales->data, first_scale + block * scales->col_stride);
        kernels->decode(matrix->type, data, col + done, end - done, scale, values + done);
        done = end;
    }
}
