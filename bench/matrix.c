#include "matrix.h"

#include "status.h"
#include "values.h"

#include <inttypes.h>
#include <math.h>

#define INT8_CHANNELS .block_rows = 1, .block_cols = FFK_WHOLE, .deviation = 36
#define INT8_GROUPS .rounds_activations = true, .group_size = 32

const bench_format bench_formats[BENCH_FORMAT_COUNT] = {
    [BENCH_BF16] = {"bf16", FFK_TYPE_BF16, FFK_TYPE_BF16, true, .targets = {{16, 1.08, 2}}},
    [BENCH_F16] = {"f16", FFK_TYPE_F16, FFK_TYPE_F16, true, .targets = {{16, 1.08, 2}}},
    [BENCH_F32] = {"f32", FFK_TYPE_F32, FFK_TYPE_F32, true, .targets = {{4, 1.08, 2}}},
    [BENCH_FP8] = {"fp8", FFK_TYPE_E4M3, FFK_TYPE_BF16, true, .targets = {{16, 1.12, 3}},
                   .block_rows = 128, .block_cols = 128, .deviation = 120},
    [BENCH_W8A16] = {"w8a16", FFK_TYPE_I8, FFK_TYPE_BF16, true, INT8_CHANNELS},
    [BENCH_W8A8] = {"w8a8", FFK_TYPE_I8, FFK_TYPE_BF16, true, .targets = {{16, 1.12, 3}},
                    INT8_CHANNELS, .rounds_activations = true},
    [BENCH_Q4_0] = {"q4_0", FFK_TYPE_Q4_0, FFK_TYPE_BF16, true,
                    .targets = {{8, 1.25, 3}, {32, 2, 3}}},
    [BENCH_Q8_0] = {"q8_0", FFK_TYPE_Q8_0, FFK_TYPE_BF16, true,
                    .targets = {{8, 1.25, 3}, {32, 2, 3}}},
    [BENCH_Q4_1] = {"q4_1", FFK_TYPE_Q4_1, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_Q5_0] = {"q5_0", FFK_TYPE_Q5_0, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_Q5_1] = {"q5_1", FFK_TYPE_Q5_1, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_Q4_K] = {"q4_k", FFK_TYPE_Q4_K, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_Q5_K] = {"q5_k", FFK_TYPE_Q5_K, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_Q6_K] = {"q6_k", FFK_TYPE_Q6_K, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_MXFP4] = {"mxfp4", FFK_TYPE_MXFP4, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}}},
    [BENCH_FP8_A8] = {"fp8_a8", FFK_TYPE_E4M3, FFK_TYPE_BF16, false, .block_rows = 128,
                      .block_cols = 128, .deviation = 120, .rounds_activations = true,
                      .group_size = 128},
    [BENCH_Q4_0_A8] = {"q4_0_a8", FFK_TYPE_Q4_0, FFK_TYPE_BF16, false,
                       .targets = {{8, 1.25, 3}, {32, 2, 3}}, INT8_GROUPS},
    [BENCH_Q8_0_A8] = {"q8_0_a8", FFK_TYPE_Q8_0, FFK_TYPE_BF16, false,
                       .targets = {{8, 1.25, 3}, {32, 2, 3}}, INT8_GROUPS},
    [BENCH_Q4_K_A8] = {"q4_k_a8", FFK_TYPE_Q4_K, FFK_TYPE_BF16, false, .targets = {{8, 1.5, 3}},
                       INT8_GROUPS},
};

static bool fits(const bench_format *format, int64_t cols) {
    return cols % ffk_type_describe(format->weight_type)->block_values == 0;
}

bool bench_wants_format(unsigned named, bench_format_id id, int64_t cols) {
    if (named)
        return named >> id & 1;
    return bench_formats[id].by_default && fits(&bench_formats[id], cols);
}

ffk_status bench_check_width(const bench_format *format, int64_t cols) {
    if (!fits(format, cols))
        return bench_fail(FFK_ERROR_INVALID,
                          "--shapes has a width of %" PRId64 "; %s needs a multiple of %" PRId32,
                          cols, format->name, ffk_type_describe(format->weight_type)->block_values);
    return FFK_OK;
}

double bench_tolerance(const bench_format *format, int64_t hidden, int64_t intermediate,
                       bool rounds_activations) {
    /* The reference does not round. e4m3 costs 2.7% at each of gate, up and down, or 5% in all, and
     * int8 with one scale for a token's long-tailed intermediate costs up to about as much. With
     * a scale for every 32 values it costs about 1%. */
    double rounded = format->group_size == 32 ? 2e-2 : 1e-1;
    double wide = rounds_activations ? rounded : format->x_type == FFK_TYPE_F32 ? 1e-5 : 1e-2;
    /* Short rows cancel by chance, which a relative error magnifies. */
    return hidden >= 768 && intermediate >= 768 ? wide : 3 * wide;
}

ffk_quantization bench_quantization(const bench_format *format) {
    return (ffk_quantization){FFK_SIZED(ffk_quantization),
                              .type = format->weight_type == FFK_TYPE_E4M3 ? FFK_TYPE_E4M3
                                                                           : FFK_TYPE_I8,
                              .group_size = format->group_size};
}

double bench_target_from_floor(const bench_format *format, int64_t tokens, double floor_us) {
    for (size_t i = 0; i < sizeof format->targets / sizeof *format->targets; i++)
        if (tokens <= format->targets[i].tokens)
            return format->targets[i].factor * floor_us + format->targets[i].extra_us;
    return 0;
}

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
        align(matrix.offset + bench_bytes(format->weight_type, parts * rows * cols));
    matrix.end = matrix.scale_offset + (size_t)(parts * scales_per_part(&matrix)) * sizeof(float);
    return matrix;
}

void bench_matrix_fill_rows(const bench_matrix *matrix, int64_t rows, char *values, char *scales,
                            uint64_t seed) {
    const bench_format *format = matrix->format;
    float wanted = 1 / sqrtf((float)matrix->cols);
    float stored = format->block_rows ? format->deviation : wanted;
    ffk_bench_fill(values, format->weight_type, rows * matrix->cols, stored, seed);
    bench_fill_scales((float *)(void *)scales, matrix->parts * scales_per_part(matrix),
                      wanted / stored, ~seed);
}

void bench_matrix_fill(const bench_matrix *matrix, char *block, uint64_t seed) {
    bench_matrix_fill_rows(matrix, matrix->parts * matrix->rows, block + matrix->offset,
                           block + matrix->scale_offset, seed);
}

const ffk_weights *bench_matrix_describe(const bench_matrix *matrix, const char *block, int first,
                                         int parts, bench_weights *storage) {
    const bench_format *format = matrix->format;
    size_t skipped = bench_bytes(format->weight_type, first * matrix->rows * matrix->cols);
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
