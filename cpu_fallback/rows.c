#include "cpu_fallback/rows.h"

#include "cpu_fallback/simd/inline.h"

enum {
    /* Of a block, and one more for the decoder to read. */
    MOST_RUNS = FFK_CPU_BLOCK_COLS / FFK_HALF_GROUP + 1
};

static void apply_global_scale(const ffk_matrix *matrix, int64_t count, float *restrict values) {
    for (int64_t i = 0; matrix->extras.global_power != 0 && i < count; i++) {
        values[i] = ffk_apply_global_scale(matrix, values[i]);
    }
}

/* The factors of `count` columns of the grid from `first` on. */
FFK_INLINE void read_grid(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                          int64_t first, int64_t count, float *restrict scales,
                          float *restrict zeros) {
    const ffk_grid *grid = &matrix->scales;
    const int64_t grid_row = ffk_cpu_grid_row(matrix, row);
    const int64_t start = grid_row * grid->row_stride + first * grid->col_stride;
    if (grid->col_stride != 1 || count == 1) {
        for (int64_t i = 0; i < count; i++) {
            scales[i] = ffk_value_at(grid->type, grid->data, start + i * grid->col_stride);
        }
    } else if (grid->type == FFK_TYPE_UE8M0) {
        for (int64_t i = 0; i < count; i++) {
            scales[i] = ffk_value_at(FFK_TYPE_UE8M0, grid->data, start + i);
        }
    } else {
        kernels->decode(grid->type, grid->data, start, count, 1.0F, scales);
    }
    apply_global_scale(matrix, count, scales);
    if (ffk_has_zero_point(matrix->type)) {
        for (int64_t i = 0; i < count; i++) {
            zeros[i] = (float)(int32_t)ffk_zero_point_at(matrix, grid_row, first + i);
        }
    }
}

void ffk_cpu_read_factors(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                          int64_t col, int64_t count, float *scales, float *zeros) {
    const ffk_grid *grid = &matrix->scales;
    const int64_t run = ffk_cpu_run_cols(matrix);
    const int64_t start = col + grid->col_offset;
    if (grid->block_cols == run) {
        read_grid(kernels, matrix, row, start >> ffk_cpu_log2(run), count, scales, zeros);
        return;
    }
    if (grid->block_cols == FFK_BLOCK_WHOLE) {
        float scale = 0.0F, zero = 0.0F;
        read_grid(kernels, matrix, row, 0, 1, &scale, &zero);
        for (int64_t i = 0; i < count; i++) {
            scales[i] = scale;
            zeros[i] = zero;
        }
        return;
    }
    /* Several runs share each factor. They are spread from the end, which overwrites none early. */
    const int64_t first = ffk_cpu_block_of(start, grid->block_cols);
    int64_t block = ffk_cpu_block_of(start + (count - 1) * run, grid->block_cols);
    read_grid(kernels, matrix, row, first, block - first + 1, scales, zeros);
    for (int64_t i = count - 1; i > 0; i--) {
        block -= start + i * run < block * grid->block_cols;
        scales[i] = scales[block - first];
        if (ffk_has_zero_point(matrix->type)) {
            zeros[i] = zeros[block - first];
        }
    }
}

void ffk_cpu_gather_codes(const ffk_matrix *matrix, int64_t row, int64_t col, int64_t count,
                          uint8_t *restrict codes) {
    const ffk_matrix from = *matrix; /* Writing bytes could otherwise change it. */
    if (from.layout == FFK_LAYOUT_AWQ) {
        for (int64_t i = 0; i < count; i += 2) {
            codes[i / 2] = (uint8_t)(ffk_code_at(&from, row, col + i) |
                                     ffk_code_at(&from, row, col + i + 1) << 4);
        }
        return;
    }
    /* A word of GPTQ's is four bytes of a row. */
    const int shift = ffk_word_shift(from.type);
    for (int64_t i = 0; i < count >> shift; i++) {
        memcpy(codes + 4 * i, (const uint8_t *)ffk_cpu_row(&from, (col >> shift) + i) + 4 * row, 4);
    }
}

/* Applies the factors to values that have none yet, a stretch of one group at a time. */
static void scale_stretches(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                            int64_t col, int64_t count, float *values) {
    const ffk_grid *grid = &matrix->scales;
    int64_t block = ffk_cpu_block_of(col + grid->col_offset, grid->block_cols);
    for (int64_t i = 0; i < count; block++) {
        float scale = 0.0F, zero = 0.0F;
        read_grid(kernels, matrix, row, block, 1, &scale, &zero);
        const int64_t end = ffk_min((block + 1) * grid->block_cols - grid->col_offset - col, count);
        for (; i < end; i++) {
            values[i] = (values[i] - zero) * scale;
        }
    }
}

/* One value under a group index, which may be out of range. */
static float scale_one(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                       int64_t col, float value) {
    const int64_t group = ffk_group_of(matrix, col);
    float scale = NAN, zero = 0.0F;
    if (group >= 0) {
        read_grid(kernels, matrix, row, group, 1, &scale, &zero);
    }
    return (value - zero) * scale;
}

/* Many of them. A row has far fewer groups than a block has columns, so it pays to
 * convert their factors first. */
static void scale_by_index(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                           int64_t col, int64_t count, float *restrict values) {
    float scales[FFK_CPU_BLOCK_COLS], zeros[FFK_CPU_BLOCK_COLS] = {0};
    const int64_t ready = ffk_min(matrix->extras.groups, FFK_CPU_BLOCK_COLS);
    read_grid(kernels, matrix, row, 0, ready, scales, zeros);
    const uint32_t *groups = (const uint32_t *)matrix->extras.group_index + col;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t group = groups[i];
        values[i] = group < ready ? (values[i] - zeros[group]) * scales[group]
                                  : scale_one(kernels, matrix, row, col + i, values[i]);
    }
}

static void read_scaled(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                        int64_t col, int64_t count, float *values) {
    uint8_t gathered[FFK_CPU_BLOCK_COLS];
    const void *codes = gathered;
    if (ffk_is_in_words(matrix)) {
        ffk_cpu_gather_codes(matrix, row, col, count, gathered);
    } else {
        codes = ffk_advance(ffk_cpu_row(matrix, row), ffk_bytes_of(matrix->type, col));
    }
    const int64_t run = ffk_cpu_run_cols(matrix);
    if (run >= FFK_HALF_GROUP && (col & (run - 1)) == 0) {
        float scales[MOST_RUNS], zeros[MOST_RUNS];
        const int64_t runs = (count + run - 1) >> ffk_cpu_log2(run);
        ffk_cpu_read_factors(kernels, matrix, row, col, runs, scales, zeros);
        scales[runs] = zeros[runs] = 0.0F;
        kernels->decode_runs(matrix->type, codes, count, run, (ffk_cpu_factors){scales, zeros},
                             values);
        return;
    }
    static const float one = 1.0F, zero = 0.0F;
    kernels->decode_runs(matrix->type, codes, count, FFK_CPU_BLOCK_COLS,
                         (ffk_cpu_factors){&one, &zero}, values);
    (matrix->extras.groups > 0 ? scale_by_index : scale_stretches)(kernels, matrix, row, col, count,
                                                                   values);
}

void ffk_cpu_read(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                  int64_t col, int64_t count, float *values) {
    if (matrix->scales.type != FFK_TYPE_NONE) {
        read_scaled(kernels, matrix, row, col, count, values);
    } else if (ffk_cpu_in_blocks(matrix)) {
        kernels->decode_blocks(matrix->type, ffk_cpu_row(matrix, row), col, count, values);
        apply_global_scale(matrix, count, values);
    } else {
        kernels->decode(matrix->type, ffk_cpu_row(matrix, row), col, count, 1.0F, values);
    }
}
