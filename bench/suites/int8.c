/* The SmoothQuant GEMV, in each scale mode and output type. Every answer must be exact. */
#include "bench/suites/suite.h"

#include "bench/harness/matrix.h"
#include "bench/harness/status.h"
#include "bench/peers/gpu/gemm.h"
#include "bench/peers/gpu/kernels.h"
#include "reference/reference.h"

typedef struct scale_mode {
    const char *name;
    bool per_channel, per_token;
} scale_mode;

/* The first of each is the one that every token count and mode runs. */
static const scale_mode scale_modes[] = {
    {"channel+token", true, true},
    {"channel", true, false},
    {"token", false, true},
    {"tensor", false, false},
};
static const ffk_type output_types[] = {FFK_TYPE_F16, FFK_TYPE_BF16, FFK_TYPE_F32, FFK_TYPE_I32};

typedef struct int8_bench {
    bench_rig *rig;
    bench_matrix matrix;
    bench_pool pool;
    char *block; /* The host's copy of the weights. */
    bench_mirror x, token_scales;
    void *y, *sums, *workspace;
    size_t workspace_bytes;
    bench_rows checked;
    double *exact_sums, *expected; /* [checked.count, rows] */

    /* Of the case in hand. */
    int64_t tokens;
    const scale_mode *scales;
    ffk_type output;
    const bench_gemm *gemm;
} int8_bench;

static bench_sum_scales scales_of(const int8_bench *self, const char *block, const char *tokens) {
    return (bench_sum_scales){
        .channel = (const float *)(const void *)(block + self->matrix.scale_offset),
        .token = (const float *)(const void *)tokens,
        .channel_stride = self->scales->per_channel,
        .token_stride = self->scales->per_token,
    };
}

static ffk_scales describe_scales(const float *data, bool per_row, int64_t rows) {
    return (ffk_scales){
        FFK_SIZED(ffk_scales),      .data = data, .type = FFK_TYPE_F32,
        .rows = per_row ? rows : 1, .cols = 1,    .block_rows = per_row ? 1 : FFK_WHOLE,
        .block_cols = FFK_WHOLE,
    };
}

/* Tunes the call if there is a place for the result, and otherwise makes it. */
static ffk_status run_or_tune(const int8_bench *self, int copy, ffk_tune_result *tuned) {
    const char *block = bench_pool_copy(&self->pool, copy);
    bench_sum_scales scales = scales_of(self, block, self->token_scales.device);
    bench_weights storage;
    const ffk_weights *weights = bench_matrix_describe(&self->matrix, block, 0, 1, &storage);
    storage.scales = describe_scales(scales.channel, self->scales->per_channel, weights->rows);
    ffk_scales x_scales = describe_scales(scales.token, self->scales->per_token, self->tokens);
    ffk_view x = bench_view(self->x.device, FFK_TYPE_I8, self->tokens, weights->cols);
    ffk_view y = bench_view(self->y, self->output, self->tokens, weights->rows);
    x.scales = &x_scales;
    ffk_int8_gemv_args args = {FFK_SIZED(ffk_int8_gemv_args),
                               .x = &x,
                               .weights = weights,
                               .y = &y,
                               .constant_weights = true,
                               .workspace = self->workspace,
                               .workspace_bytes = self->workspace_bytes};
    return tuned ? ffk_int8_gemv_tune(self->rig->stream, &args, tuned)
                 : ffk_int8_gemv(self->rig->stream, &args);
}

static ffk_status call_ffk(const void *self, int copy) {
    return run_or_tune(self, copy, NULL);
}

static void tune(const int8_bench *self, bench_trial *trial) {
    ffk_tune_result result = {FFK_SIZED(ffk_tune_result)};
    bench_trial_set_status(trial, run_or_tune(self, 0, &result));
    snprintf(trial->kernels, sizeof trial->kernels, "%s", result.kernels);
}

static ffk_status run_dp4a(const int8_bench *self, int copy, bool dependent) {
    const char *block = bench_pool_copy(&self->pool, copy);
    bench_dp4a args = {
        .tokens = self->tokens,
        .rows = self->matrix.rows,
        .cols = self->matrix.cols,
        .x = self->x.device,
        .weights = block,
        .scales = scales_of(self, block, self->token_scales.device),
        .y = self->y,
        .y_type = self->output,
    };
    return bench_gpu_dp4a(self->rig, &args, dependent);
}

static ffk_status call_dp4a(const void *self, int copy) {
    return run_dp4a(self, copy, false);
}

static ffk_status call_dependent_dp4a(const void *self, int copy) {
    return run_dp4a(self, copy, true);
}

static bench_operands operands_of(const int8_bench *self, int copy) {
    const char *block = bench_pool_copy(&self->pool, copy);
    return (bench_operands){.weights = block, .x = self->x.device, .y = self->sums};
}

/* cuBLASLt writes the sums of an int8 product as int32 or int8 only, so scaling is a launch. */
static ffk_status call_cublaslt(const void *user, int copy) {
    const int8_bench *self = user;
    bench_operands operands = operands_of(self, copy);
    BENCH_TRY(bench_gemm_run(self->rig, self->gemm, &operands));
    bench_glue glue = {
        .tokens = self->tokens,
        .cols = self->matrix.rows,
        .source = self->sums,
        .source_type = FFK_TYPE_I32,
        .scales = scales_of(self, operands.weights, self->token_scales.device),
        .target = self->y,
        .target_type = self->output,
    };
    return bench_gpu_glue(self->rig, &glue);
}

static ffk_status compute_sums(int8_bench *self) {
    int64_t cols = self->matrix.cols;
    size_t row_bytes = (size_t)self->checked.count * sizeof(double);
    double *x = bench_allocate(self->rig, FFK_MEMORY_HOST, row_bytes * (size_t)cols);
    self->exact_sums =
        bench_allocate(self->rig, FFK_MEMORY_HOST, row_bytes * (size_t)self->matrix.rows);
    self->expected =
        bench_allocate(self->rig, FFK_MEMORY_HOST, row_bytes * (size_t)self->matrix.rows);
    if (!x || !self->exact_sums || !self->expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < self->checked.count; i++)
        reference_read_values(self->x.host, FFK_TYPE_I8, self->checked.index[i] * cols, 1, cols,
                              x + i * cols);
    bench_weights storage;
    bench_matrix_describe(&self->matrix, self->block, 0, 1, &storage);
    storage.weights.scales = NULL;
    return reference_project(&storage.weights, x, self->checked.count, self->exact_sums);
}

static ffk_status set_up(int8_bench *self, bench_shape shape, const bench_counts *tokens) {
    bench_rig *rig = self->rig;
    const bench_format *format = bench_format_of(FFK_TYPE_I8, true);
    int64_t capacity = bench_round_up(tokens->values[tokens->count - 1], 32);
    self->matrix = bench_matrix_place(format, shape.first, shape.second, 1, 0);
    self->checked = bench_sample_rows(tokens);
    size_t bytes = self->matrix.end,
           y_bytes = reference_bytes(FFK_TYPE_I32, capacity * shape.first);
    BENCH_TRY(bench_pool_create(rig, bytes, bench_cold_copies(rig, bytes), &self->pool));
    BENCH_TRY(bench_mirror_create(rig, FFK_TYPE_I8, capacity * shape.second, format->deviation, 1,
                                  &self->x));
    /* Of either sign, and large enough that an int32 output keeps a few digits. */
    BENCH_TRY(bench_mirror_create(rig, FFK_TYPE_F32, capacity, 10, 2, &self->token_scales));
    self->block = bench_staging(rig, bytes);
    self->y = bench_allocate(rig, FFK_MEMORY_DEVICE, y_bytes);
    self->sums = bench_allocate(rig, FFK_MEMORY_DEVICE, y_bytes);
    self->workspace_bytes = ffk_int8_gemv_workspace_bytes(capacity, shape.first);
    self->workspace = bench_allocate(rig, FFK_MEMORY_DEVICE, self->workspace_bytes);
    if (!self->block || !self->y || !self->sums || !self->workspace)
        return FFK_ERROR_OUT_OF_MEMORY;
    bench_matrix_fill(&self->matrix, self->block, 3);
    BENCH_TRY(bench_pool_fill(rig, &self->pool, self->block));
    return compute_sums(self);
}

static bench_answer expect(int8_bench *self) {
    int64_t rows = self->matrix.rows;
    bench_sum_scales scales = scales_of(self, self->block, self->token_scales.host);
    for (int i = 0; i < self->checked.count; i++) {
        float token_scale = scales.token[self->checked.index[i] * scales.token_stride];
        for (int64_t row = 0; row < rows; row++) {
            float sum = (float)self->exact_sums[i * rows + row];
            float scaled = sum * scales.channel[row * scales.channel_stride];
            self->expected[i * rows + row] = reference_round(self->output, scaled * token_scale);
        }
    }
    return (bench_answer){bench_view(self->y, self->output, self->tokens, rows), &self->checked,
                          self->expected, 0};
}

static void add_cublaslt(int8_bench *self, bench_case *target, bench_answer answer) {
    bench_product product = {FFK_TYPE_I8, FFK_TYPE_I32, self->tokens, self->matrix.rows,
                             self->matrix.cols};
    bench_operands first = operands_of(self, 0);
    bench_trial *trial =
        bench_case_add(target, BENCH_PEER, "cublaslt", "",
                       (bench_work){call_cublaslt, self, self->pool.copies}, answer);
    bench_trial_set_status(
        trial, bench_gemm_choose(self->rig, &product, &first, &self->pool, &self->gemm));
    if (trial->status == FFK_OK)
        snprintf(trial->kernels, sizeof trial->kernels, "%s + scale", bench_gemm_name(self->gemm));
}

static ffk_status run_case(const bench_session *session, int8_bench *self, bench_mode mode) {
    bench_case result = {
        .suite = "int8",
        .op = "int8_gemv",
        .format = self->matrix.format->name,
        .shape = {self->matrix.rows, self->matrix.cols},
        .hidden = self->matrix.cols,
        .intermediate = self->matrix.rows,
        .tokens = self->tokens,
        .scales = self->scales->name,
        .output = ffk_type_describe(self->output)->name,
        .mode = mode,
        .pool = &self->pool,
    };
    bench_answer answer = expect(self);
    int copies = self->pool.copies;
    bool few_tokens = self->tokens <= BENCH_DP4A_MAX_TOKENS;
    bench_trial *ffk = NULL;
    if (bench_wants_impl(session, BENCH_IMPL_FFK))
        ffk = bench_case_add(&result, BENCH_MAIN, "ffk", "", (bench_work){call_ffk, self, copies},
                             answer);
    if (ffk && session->options->tune)
        tune(self, ffk);
    if (bench_wants_impl(session, BENCH_IMPL_DP4A) && few_tokens) {
        bench_case_add(&result, BENCH_PEER, "dp4a", "", (bench_work){call_dp4a, self, copies},
                       answer);
        if (self->rig->dependent_launch)
            bench_case_add(&result, BENCH_PEER, "dp4a", "dependent",
                           (bench_work){call_dependent_dp4a, self, copies}, answer);
    }
    if (bench_wants_impl(session, BENCH_IMPL_CUBLASLT))
        add_cublaslt(self, &result, answer);
    BENCH_TRY(bench_case_measure(self->rig, &result));
    return bench_report_case(session->report, &result);
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    bench_counts tokens = session->options->tokens;
    if (tokens.count == 0)
        tokens = (bench_counts){3, {1, 2, 4}};
    int8_bench self = {.rig = session->rig};
    BENCH_TRY(set_up(&self, shape, &tokens));
    for (bench_mode mode = BENCH_CHAINED; mode <= BENCH_ISOLATED; mode++) {
        for (int i = 0; bench_wants_mode(session, mode) && i < tokens.count; i++) {
            bool sweep = mode == BENCH_CHAINED && bench_wants_variants(session, i == 0);
            int pairs = sweep ? BENCH_COUNT(scale_modes) * BENCH_COUNT(output_types) : 1;
            for (int pair = 0; pair < pairs; pair++) {
                self.tokens = tokens.values[i];
                self.scales = &scale_modes[pair / BENCH_COUNT(output_types)];
                self.output = output_types[pair % BENCH_COUNT(output_types)];
                BENCH_TRY(run_case(session, &self, mode));
            }
        }
    }
    return FFK_OK;
}

const bench_suite bench_int8_suite = {
    .shapes = {4, {{2048, 2048}, {2048, 4096}, {4096, 2048}, {4096, 4096}}},
    .cpu_shapes = 4,
    .run = run_shape,
};
