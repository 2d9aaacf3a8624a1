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

/* Zero points are in words, as compressed-tensors has them. */
static int64_t zero_words_per_part(const bench_matrix *matrix) {
    if (!matrix->format->zero_points)
        return 0;
    const int64_t each = 32 / ffk_type_describe(matrix->format->weight_type)->code_bits;
    return blocks(matrix->scale_rows, each) * matrix->scale_cols;
}

static size_t scale_bytes(const bench_matrix *matrix, int parts) {
    const bench_format *format = matrix->format;
    return format->block_rows ? reference_bytes(format->scale_type, parts * scales_per_part(matrix))
                              : 0;
}

bench_matrix bench_matrix_place(const bench_format *format, int64_t rows, int64_t cols, int parts,
                                size_t start) {
    bench_matrix matrix = {.format = format, .rows = rows, .cols = cols, .parts = parts};
    if (format->block_rows) {
        matrix.scale_rows = blocks(rows, format->block_rows);
        matrix.scale_cols = blocks(cols, format->block_cols);
        /* cuBLASLt reads the same block scales, and needs their rows padded to 16 bytes. */
        matrix.scale_stride = bench_round_up(matrix.scale_cols, format->block_rows > 1 ? 4 : 1);
    }
    matrix.offset = align(start);
    matrix.scale_offset =
        align(matrix.offset + reference_bytes(format->weight_type, parts * rows * cols));
    matrix.zeros_after = (size_t)bench_round_up((int64_t)scale_bytes(&matrix, parts), 4);
    matrix.globals_after =
        matrix.zeros_after + reference_bytes(FFK_TYPE_I32, parts * zero_words_per_part(&matrix));
    matrix.end = matrix.scale_offset + matrix.globals_after +
                 (format->global_scale ? reference_bytes(FFK_TYPE_F32, parts) : 0);
    return matrix;
}

/* All that comes after the values. Together the scales multiply them by about `mean`. */
static void fill_scales(const bench_matrix *matrix, char *scales, float mean, uint64_t seed) {
    const bench_format *format = matrix->format;
    const int64_t count = matrix->parts * scales_per_part(matrix);
    if (format->global_scale) {
        const float in_range = 128; /* It is there to keep e4m3 scales near their largest. */
        reference_fill_scales((float *)(void *)(scales + matrix->globals_after), matrix->parts,
                              mean / in_range, seed + 1);
        mean = in_range;
    }
    if (format->zero_points) {
        const int64_t bits = 8 * (int64_t)(matrix->globals_after - matrix->zeros_after);
        reference_fill(scales + matrix->zeros_after, format->weight_type,
                       bits / ffk_type_describe(format->weight_type)->code_bits, 1, seed + 2);
    }
    if (format->scale_type == FFK_TYPE_F32) {
        reference_fill_scales((float *)(void *)scales, count, mean, seed);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        reference_store(scales, format->scale_type, i,
                        mean * (0.5f + (float)reference_uniform(seed, i)));
}

void bench_matrix_fill_rows(const bench_matrix *matrix, int64_t rows, char *values, char *scales,
                            uint64_t seed) {
    const bench_format *format = matrix->format;
    float wanted = 1 / sqrtf((float)matrix->cols);
    float stored = format->block_rows ? format->deviation : wanted;
    reference_fill(values, format->weight_type, rows * matrix->cols, stored, seed);
    fill_scales(matrix, scales, wanted / stored, ~seed);
}

void bench_matrix_fill(const bench_matrix *matrix, char *block, uint64_t seed) {
    bench_matrix_fill_rows(matrix, matrix->parts * matrix->rows, block + matrix->offset,
                           block + matrix->scale_offset, seed);
}

void bench_matrix_describe_apart(const bench_matrix *matrix, const char *values, const char *scales,
                                 int first, int parts, bench_weights *storage) {
    const bench_format *format = matrix->format;
    storage->scales = (ffk_scales){
        FFK_SIZED(ffk_scales),
        .data = scales + scale_bytes(matrix, first),
        .type = format->scale_type,
        .rows = parts * matrix->scale_rows,
        .cols = matrix->scale_cols,
        .block_rows = format->block_rows,
        .block_cols = format->block_cols,
        .row_stride = matrix->scale_stride,
    };
    storage->zero_points = (ffk_zero_points){
        FFK_SIZED(ffk_zero_points),
        .data = scales + matrix->zeros_after +
                reference_bytes(FFK_TYPE_I32, first * zero_words_per_part(matrix)),
        .form = FFK_ZEROS_WORDS,
    };
    const size_t global =
        matrix->globals_after + reference_bytes(FFK_TYPE_F32, format->global_scale ? first : 0);
    storage->global_scale = bench_view((char *)scales + global, FFK_TYPE_F32, 1, 1);
    storage->weights = (ffk_weights){
        FFK_SIZED(ffk_weights),
        .data = values,
        .type = format->weight_type,
        .rows = parts * matrix->rows,
        .cols = matrix->cols,
        .scales = format->block_rows ? &storage->scales : NULL,
        .zero_points = format->zero_points ? &storage->zero_points : NULL,
        .global_scale = format->global_scale ? &storage->global_scale : NULL,
    };
}

const ffk_weights *bench_matrix_describe(const bench_matrix *matrix, const char *block, int first,
                                         int parts, bench_weights *storage) {
    size_t skipped =
        reference_bytes(matrix->format->weight_type, first * matrix->rows * matrix->cols);
    bench_matrix_describe_apart(matrix, block + matrix->offset + skipped,
                                block + matrix->scale_offset, first, parts, storage);
    return &storage->weights;
}

void bench_matrix_repeat(const bench_matrix *matrix, int experts, int parts,
                         bench_weights *storage) {
    storage->scales.expert_stride = parts * scales_per_part(matrix);
    storage->zero_points.expert_stride = parts * zero_words_per_part(matrix);
    storage->global_scale.rows = experts;
    storage->global_scale.row_stride = parts;
}
