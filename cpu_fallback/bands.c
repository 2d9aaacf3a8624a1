/* Moves rows into bands, and reads them back for the products that take floats. */
#include "cpu_fallback/bands.h"

#include "cpu_fallback/product.h"
#include "cpu_fallback/scratch.h"

enum {
    WORD = 4,
    MOST_SEGMENT_BYTES = FFK_CPU_BLOCK_STEPS * FFK_CPU_MAX_GROUP_BYTES
};

_Static_assert(FFK_PACKED_ROWS % (2 * FFK_CPU_MAX_LANES) == 0, "tiles read whole pairs of bands");

static int64_t blocks_in(ffk_type type, int64_t cols) {
    const int groups = ffk_cpu_format_of(type)->groups;
    if (groups == 0) {
        FFK_UNREACHABLE(); /* Only the formats of group tiles are packed. */
    }
    return cols / FFK_GROUP / groups;
}

ffk_cpu_segment ffk_cpu_segment_at(const ffk_matrix *matrix, int64_t col) {
    const int64_t cols = ffk_cpu_cols_at(matrix, col);
    const bool apart = ffk_cpu_scales_apart(matrix->type);
    ffk_cpu_segment segment = {.runs = apart ? ffk_ceil_div(cols, ffk_cpu_run_cols(matrix)) : 0};
    const int64_t scale_bytes = apart ? ffk_bytes_of(matrix->scales.type, segment.runs) : 0;
    const int64_t zero_bytes = matrix->extras.has_zeros ? segment.runs : 0;
    segment.scales_at =
        ffk_round_up(blocks_in(matrix->type, cols) * ffk_cpu_block_pitch(matrix->type), WORD);
    segment.zeros_at = segment.scales_at + ffk_round_up(scale_bytes, WORD);
    segment.bytes = segment.zeros_at + ffk_round_up(zero_bytes, WORD);
    return segment;
}

/* The bytes of a row's segments before the block that starts at `col`. */
static int64_t bytes_before(const ffk_matrix *matrix, int64_t col) {
    return col / FFK_CPU_BLOCK_COLS * ffk_cpu_segment_at(matrix, 0).bytes;
}

int64_t ffk_cpu_packed_row_bytes(const ffk_matrix *matrix) {
    if (!ffk_cpu_takes_groups(matrix) || matrix->cols < FFK_CPU_LEAST_ROUNDED_COLS ||
        (ffk_cpu_scales_apart(matrix->type) && ffk_slot_cols(matrix) == 0)) {
        return 0;
    }
    const int64_t last = ffk_cpu_last_block(matrix);
    return bytes_before(matrix, last) + ffk_cpu_segment_at(matrix, last).bytes;
}

static int64_t band_rows(const ffk_cpu_kernels *kernels) {
    return ffk_max(kernels->lanes, 1);
}

/* The first word of a row's segment. The others follow a word of each row of the band later. */
static uint8_t *segment_of(const ffk_matrix *matrix, int64_t band, int64_t row, int64_t col) {
    return ffk_advance(ffk_cpu_row(matrix, row - row % band),
                       band * bytes_before(matrix, col) + row % band * WORD);
}

static void copy_runs(uint8_t *restrict to, int64_t to_pitch, const uint8_t *restrict from,
                      int64_t from_pitch, size_t bytes, int64_t runs) {
    for (int64_t i = 0; i < runs; i++) {
        memcpy(to + i * to_pitch, from + i * from_pitch, bytes);
    }
}

/* ---- Packing --------------------------------------------------------------------------------- */

static void gather_factors(const ffk_matrix *from, int64_t row, int64_t col,
                           ffk_cpu_segment segment, uint8_t *bytes) {
    const ffk_grid *grid = &from->scales;
    const int64_t size = ffk_bytes_of(grid->type, 1);
    const int64_t grid_row = ffk_cpu_grid_row(from, row);
    for (int64_t run = 0; run < segment.runs; run++) {
        const int64_t grid_col = ffk_group_of(from, col + run * ffk_cpu_run_cols(from));
        const int64_t index = grid_row * grid->row_stride + grid_col * grid->col_stride;
        memcpy(bytes + segment.scales_at + run * size, ffk_advance(grid->data, index * size),
               (size_t)size);
        if (from->extras.has_zeros) {
            bytes[segment.zeros_at + run] = (uint8_t)ffk_zero_point_at(from, grid_row, grid_col);
        }
    }
}

static void gather_segment(const ffk_matrix *from, int64_t row, int64_t col,
                           ffk_cpu_segment segment, uint8_t *bytes) {
    const int64_t cols = ffk_cpu_cols_at(from, col);
    const int64_t size = ffk_cpu_format_of(from->type)->bytes;
    const int64_t pitch = ffk_cpu_block_pitch(from->type);
    if (ffk_is_in_words(from)) {
        ffk_cpu_gather_codes(from, row, col, cols, bytes);
    } else {
        const int64_t runs = pitch == size ? 1 : blocks_in(from->type, cols);
        copy_runs(bytes, pitch, ffk_advance(ffk_cpu_row(from, row), ffk_bytes_of(from->type, col)),
                  size, (size_t)(ffk_bytes_of(from->type, cols) / runs), runs);
    }
    if (segment.runs > 0) {
        gather_factors(from, row, col, segment, bytes);
    }
}

typedef struct pack_job {
    const ffk_pack_step *step;
    int64_t band;
} pack_job;

/* The rows of an item share cache lines, so they take each block together. Padding is zeros. */
static void pack_rows(const void *argument, int64_t item, int32_t slot) {
    (void)slot;
    const pack_job *job = argument;
    const ffk_matrix *to = &job->step->to;
    for (int64_t col = 0; col < to->cols; col += FFK_CPU_BLOCK_COLS) {
        const ffk_cpu_segment segment = ffk_cpu_segment_at(to, col);
        for (int64_t row = item * FFK_PACKED_ROWS; row < (item + 1) * FFK_PACKED_ROWS; row++) {
            uint8_t bytes[MOST_SEGMENT_BYTES] = {0};
            if (row < to->rows) {
                gather_segment(&job->step->from, row, col, segment, bytes);
            }
            copy_runs(segment_of(to, job->band, row, col), job->band * WORD, bytes, WORD, WORD,
                      segment.bytes / WORD);
        }
    }
}

void ffk_cpu_pack_bands(const ffk_cpu *cpu, const ffk_pack_step *step) {
    const ffk_matrix *to = &step->to;
    ffk_cpu_pool_run(cpu->pool,
                     &(ffk_cpu_job){pack_rows, &(pack_job){step, band_rows(cpu->kernels)},
                                    ffk_ceil_div(to->rows, FFK_PACKED_ROWS), to->rows * to->cols});
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* The segment is read as a matrix of one row. */
void ffk_cpu_read_band(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                       int64_t col, float *values) {
    const ffk_cpu_segment segment = ffk_cpu_segment_at(matrix, col);
    const int64_t band = band_rows(kernels);
    _Alignas(FFK_CPU_CACHE_LINE) uint8_t bytes[MOST_SEGMENT_BYTES];
    copy_runs(bytes, WORD, segment_of(matrix, band, row, col), band * WORD, WORD,
              segment.bytes / WORD);
    ffk_matrix piece = {bytes, matrix->type, .rows = 1, .cols = ffk_cpu_cols_at(matrix, col),
                        .extras = {.zeros = bytes + segment.zeros_at,
                                   .global_scale = matrix->extras.global_scale,
                                   .zero_col_bytes = 1,
                                   .has_zeros = matrix->extras.has_zeros,
                                   .zero_form = FFK_ZEROS_BYTES,
                                   .global_power = matrix->extras.global_power}};
    if (segment.runs > 0) {
        piece.scales = (ffk_grid){bytes + segment.scales_at, matrix->scales.type, .block_rows = 1,
                                  .block_cols = ffk_cpu_run_cols(matrix), .col_stride = 1};
    }
    const int64_t size = ffk_cpu_format_of(piece.type)->bytes;
    const int64_t pitch = ffk_cpu_block_pitch(piece.type);
    for (int64_t i = 1; pitch != size && i < blocks_in(piece.type, piece.cols); i++) {
        memmove(bytes + i * size, bytes + i * pitch, (size_t)size);
    }
    ffk_cpu_read(kernels, &piece, 0, 0, piece.cols, values);
}
