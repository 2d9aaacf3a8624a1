/* FP8 and block formats to bf16, beside a copy that reads and writes as many bytes in all. */
#include "bench/suites/suite.h"

#include "bench/harness/gpu/gpu.h"
#include "bench/harness/matrix.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

typedef struct dequant_bench {
    bench_rig *rig;
    bench_matrix matrix;
    bench_pool weights, outputs;
    bench_rows checked;
    bench_answer answer;
    bench_pool sources, destinations; /* Of the copy. */
    bench_answer copy_answer;
} dequant_bench;

static ffk_status call_ffk(const void *user, int copy) {
    const dequant_bench *self = user;
    bench_weights storage;
    const ffk_weights *weights =
        bench_matrix_describe(&self->matrix, bench_pool_copy(&self->weights, copy), 0, 1, &storage);
    ffk_view y = self->answer.y;
    y.data = bench_pool_copy(&self->outputs, copy);
    return ffk_dequantize(self->rig->stream, weights, &y);
}

static ffk_status call_memcpy(const void *user, int copy) {
    const dequant_bench *self = user;
    return ffk_copy(self->rig->stream, bench_pool_copy(&self->destinations, copy),
                    bench_pool_copy(&self->sources, copy), self->sources.bytes);
}

static ffk_status call_copy_kernel(const void *user, int copy) {
    const dequant_bench *self = user;
    return bench_gpu_copy(self->rig, bench_pool_copy(&self->destinations, copy),
                          bench_pool_copy(&self->sources, copy), self->sources.bytes);
}

static ffk_status set_up_dequant(dequant_bench *self, const bench_format *format, int64_t rows,
                                 int64_t cols) {
    bench_rig *rig = self->rig;
    self->matrix = bench_matrix_place(format, rows, cols, 1, 0);
    self->checked = bench_sample_rows(&(bench_counts){2, {(rows + 2) / 3, rows}});
    int copies = bench_cold_copies(rig, self->matrix.end);
    BENCH_TRY(bench_pool_create(rig, self->matrix.end, copies, &self->weights));
    BENCH_TRY(bench_pool_create_random(rig, reference_bytes(FFK_TYPE_BF16, rows * cols), copies,
                                       &self->outputs));
    char *block = bench_staging(rig, self->matrix.end);
    double *expected =
        bench_allocate(rig, FFK_MEMORY_HOST, (size_t)(self->checked.count * cols) * sizeof(double));
    if (!block || !expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    bench_matrix_fill(&self->matrix, block, 1);

    bench_weights storage;
    const ffk_weights *weights = bench_matrix_describe(&self->matrix, block, 0, 1, &storage);
    for (int i = 0; i < self->checked.count; i++)
        reference_decode_row(weights, self->checked.index[i], expected + i * cols);
    for (int64_t i = 0; i < self->checked.count * cols; i++)
        expected[i] = reference_round(FFK_TYPE_BF16, (float)expected[i]);
    self->answer = (bench_answer){bench_view(self->outputs.data, FFK_TYPE_BF16, rows, cols),
                                  &self->checked, expected, 0};
    return bench_pool_fill(rig, &self->weights, block);
}

/* The copy is checked on its last values. */
static ffk_status set_up_copy(dequant_bench *self) {
    enum {
        CHECKED = 128
    };
    static const bench_rows first_row = {.count = 1};
    bench_rig *rig = self->rig;
    uint16_t tail[CHECKED];
    size_t bytes = (size_t)bench_round_up((int64_t)(self->weights.bytes + self->outputs.bytes) / 2,
                                          sizeof tail);
    BENCH_TRY(bench_pool_create_random(rig, bytes, self->weights.copies, &self->sources));
    BENCH_TRY(bench_pool_create_random(rig, bytes, self->weights.copies, &self->destinations));
    BENCH_TRY(bench_copy(rig, tail, self->sources.data + bytes - sizeof tail, sizeof tail));
    double *expected = bench_allocate(rig, FFK_MEMORY_HOST, CHECKED * sizeof(double));
    if (!expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    reference_read_values(tail, FFK_TYPE_BF16, 0, 1, CHECKED, expected);
    self->copy_answer = (bench_answer){
        bench_view(self->destinations.data + bytes - sizeof tail, FFK_TYPE_BF16, 1, CHECKED),
        &first_row, expected, 0};
    return FFK_OK;
}

static ffk_status run_case(const bench_session *session, dequant_bench *self, bench_mode mode) {
    bench_case result = {
        .suite = "dequant",
        .op = "dequantize",
        .format = self->matrix.format->name,
        .shape = {self->matrix.rows, self->matrix.cols},
        .hidden = self->matrix.cols,
        .intermediate = self->matrix.rows,
        .output = "bf16",
        .mode = mode,
        .pool = &self->weights,
    };
    int copies = self->weights.copies;
    if (bench_wants_impl(session, BENCH_IMPL_FFK))
        bench_case_add(&result, BENCH_MAIN, "ffk", "", (bench_work){call_ffk, self, copies},
                       self->answer);
    if (bench_wants_impl(session, BENCH_IMPL_COPY)) {
        bench_case_add(&result, BENCH_YARDSTICK, "copy", "",
                       (bench_work){call_memcpy, self, copies}, self->copy_answer);
        if (self->rig->gpu)
            bench_case_add(&result, BENCH_YARDSTICK, "copy", "kernel",
                           (bench_work){call_copy_kernel, self, copies}, self->copy_answer);
    }
    BENCH_TRY(bench_case_measure(self->rig, &result));
    return bench_report_case(session->report, &result);
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    dequant_bench self = {.rig = session->rig};
    BENCH_TRY(set_up_dequant(&self, format, shape.first, shape.second));
    if (bench_wants_impl(session, BENCH_IMPL_COPY))
        BENCH_TRY(set_up_copy(&self));
    for (bench_mode mode = BENCH_CHAINED; mode <= BENCH_ISOLATED; mode++)
        if (bench_wants_mode(session, mode))
            BENCH_TRY(run_case(session, &self, mode));
    return FFK_OK;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    const bench_format *format = NULL;
    for (int i = 0; (format = bench_format_at(i)); i++) {
        const bool suits = bench_is_quantized(format) && format->weight_type != FFK_TYPE_I8 &&
                           !format->rounds_activations;
        if (!suits || !bench_wants_format(session, (bench_usual){{NULL}}, i) ||
            !bench_format_fits(format, shape.second))
            continue;
        BENCH_TRY(run_format(session, format, shape));
        bench_release_all(session->rig);
    }
    return FFK_OK;
}

const bench_suite bench_dequant_suite = {
    .shapes = {2, {{2048, 7168}, {18432, 7168}}},
    .cpu_shapes = 1,
    .run = run_shape,
};
