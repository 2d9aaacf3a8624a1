/* The decode and reorder steps: dequantisation, and the conversions of a copy. */
#include "cpu_fallback/rows.h"
#include "cpu_fallback/steps.h"

/* Rows of y in an item, and the side of the squares that are transposed within the L1 cache. */
enum {
    SIDE = 32
};

typedef struct decode_job {
    const ffk_cpu_kernels *kernels;
    const ffk_decode_step *step;
} decode_job;

static void decode_rows(const void *argument, int64_t item, int32_t slot) {
    (void)slot;
    const decode_job *job = argument;
    const ffk_matrix *y = &job->step->y;
    float values[FFK_CPU_BLOCK_COLS];
    for (int64_t row = item * SIDE; row < ffk_min((item + 1) * SIDE, y->rows); row++) {
        for (int64_t col = 0; col < y->cols; col += FFK_CPU_BLOCK_COLS) {
            const int64_t count = ffk_cpu_cols_at(y, col);
            ffk_cpu_read(job->kernels, &job->step->source, row, col, count, values);
            ffk_cpu_write(job->kernels, y, row, col, count, values);
        }
    }
}

static void transpose_rows(const void *argument, int64_t item, int32_t slot) {
    (void)slot;
    const decode_job *job = argument;
    const ffk_matrix *y = &job->step->y;
    const int64_t row = item * SIDE;
    const int64_t rows = ffk_min(SIDE, y->rows - row);
    float square[SIDE][SIDE];
    float values[SIDE];
    for (int64_t col = 0; col < y->cols; col += SIDE) {
        const int64_t cols = ffk_min(SIDE, y->cols - col);
        for (int64_t c = 0; c < cols; c++) {
            ffk_cpu_read(job->kernels, &job->step->source, col + c, row, rows, square[c]);
        }
        for (int64_t r = 0; r < rows; r++) {
            for (int64_t c = 0; c < cols; c++) {
                values[c] = square[c][r];
            }
            ffk_cpu_write(job->kernels, y, row + r, col, cols, values);
        }
    }
}

void ffk_cpu_decode(const ffk_cpu *cpu, const ffk_decode_step *step) {
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){
                                    .run = step->transposed ? transpose_rows : decode_rows,
                                    .argument = &(decode_job){cpu->kernels, step},
                                    .items = ffk_ceil_div(step->y.rows, SIDE),
                                    .values = step->y.rows * step->y.cols,
                                });
}

/* The rows of an item share the cache lines of the source, so they take each piece together. */
static void reorder_rows(const void *argument, int64_t item, int32_t slot) {
    (void)slot;
    const ffk_reorder_step *step = argument;
    const ffk_matrix *to = &step->to;
    for (int64_t col = 0; col < to->cols; col += FFK_CPU_BLOCK_COLS) {
        const int64_t count = ffk_cpu_cols_at(to, col);
        for (int64_t row = item * SIDE; row < ffk_min((item + 1) * SIDE, to->rows); row++) {
            ffk_cpu_gather_codes(&step->from, row, col, count,
                                 ffk_advance(ffk_cpu_row(to, row), ffk_bytes_of(to->type, col)));
        }
    }
}

void ffk_cpu_reorder(const ffk_cpu *cpu, const ffk_reorder_step *step) {
    ffk_cpu_pool_run(cpu->pool,
                     &(ffk_cpu_job){reorder_rows, step, ffk_ceil_div(step->to.rows, SIDE),
                                    step->to.rows * step->to.cols});
}
