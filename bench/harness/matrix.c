#include "bench/harness/matrix.h"

#include "bench/harness/rig.h"
#include "reference/reference.h"

#include <math.h>

static size_t align(size_t offset) {
    return (size_t)bench_round_up((int64_t)offset, 256);
}

static int64_t blocks(int64_t size, int64_t block) {
    return block == FFK_WHOLE ? 1 : (size + block - 1) / block;
}

static int64_t scales_per_part(const bench_matrix *matrix) {
    return matrix->scale_rows * matrix->scale_stride;
}

bench_matrix bench_matrix_place(const bench_format *format, int64_t rows, int64_t cols, int parts,
                                size_t start) {
    bench_matrix matrix = {.format = format, .rows = rows, .cols = cols, .parts = parts};
    if (format->block_rows) {
        matrix.scale_rows = blocks(rows, format->block_rows);
        matrix.scale_cols = blocks(cols, format->block_cols);
        /* cuBLASLt reads the same block scales, and needs their rows padded to 16 bytes. */
        matrix.scale_stride =
            format->block_cols == FFK_WHOLE ? 1 : bench_round_up(matrix.scale_cols, 4);
    }
    matrix.offset = align(start);
    matrix.scale_offset =
        align(matrix.offset + reference_bytes(format->weight_type, parts * rows * cols));
    matrix.end = matrix.scale_offset + (size_t)(parts * scales_per_part(&matrix)) * sizeof(float);
    return matrix;
}

void bench_matrix_fill_rows(const bench_matrix *matrix, int64_t rows, char *values, char *scales,
                            uint64_t seed) {
    const bench_format *format = matrix->format;
    float wanted = 1 / sqrtf((float)matrix->cols);
    float stored = format->block_rows ? format->deviation : wanted;
    reference_fill(values, format->weight_type, rows * matrix->cols, stored, seed);
    reference_fill_scales((float *)(void *)scales, matrix->parts * scales_per_part(matrix),
                          wanted / stored, ~seed);
}

void bench_matrix_fill(const bench_matrix *matrix, char *block, uint64_t seed) {
    bench_matrix_fill_rows(matrix, matrix->parts * matrix->rows, block + matrix->offset,
                           block + matrix->scale_offset, seed);
}

const ffk_weights *bench_matrix_describe(const bench_matrix *matrix, const char *block, int first,
                                         int parts, bench_weights *storage) {
    const bench_format *format = matrix->format;
    size_t skipped = reference_bytes(format->weight_type, first * matrix->rows * matrix->cols);
    size_t skipped_scales = (size_t)(first * scales_per_part(matrix)) * sizeof(float);
    storage->scales = (ffk_scales){
        FFK_SIZED(ffk_scales),
        .data = block + matrix->scale_offset + skipped_scales,
        .type = FFK_TYPE_F32,
        .rows = parts * matrix->scale_rows,
        .cols = matrix->scale_cols,
        .block_rows = format->block_rows,
        .block_cols = format->block_cols,
        .row_stride = matrix->scale_stride,
    };
    storage->weights = (ffk_weights){
        FFK_SIZED(ffk_weights),      .data = block + matrix->offset + skipped,
        .type = format->weight_type, .rows = parts * matrix->rows,
        .cols = matrix->cols,        .scales = format->block_rows ? &storage->scales : NULL,
    };
    return &storage->weights;
}
