/* The matmul and int8 GEMV steps: turn x into an operand, then share out the rows of the weights.
 * No sum is split between threads, so results do not depend on how many there are. */
#include "cpu_fallback/product.h"
#include "cpu_fallback/rows.h"
#include "cpu_fallback/scratch.h"

enum {
    LEAST_SHARE_ROWS = 8,
    /* From here on a transposed panel pays for itself. Set on Zen 5, in bf16, f32, e4m3 and Q4_K.
     */
    LEAST_WIDE_TOKENS = 48,
    /* Tokens are shared out too if rows are few, but in parts that are still worth a panel. */
    LEAST_PART_TOKENS = 64
};

/* An item is a run of rows for one part of the tokens. */
typedef struct matmul_job {
    ffk_cpu_share whole;
    int64_t threads;
    int64_t unit_rows; /* Runs are whole numbers of these. */
    int64_t parts, part_tokens;
    const ffk_matrix *codes; /* x for the int8 product. If it is NULL, the rest is set. */
    void (*multiply)(const ffk_cpu_product *product);
    const ffk_cpu_packed *packed;
    void *scratch; /* Of the first thread. */
} matmul_job;

static int64_t totals_bytes(int64_t tokens) {
    return 2 * tokens * FFK_CPU_STRIP * (int64_t)sizeof(double);
}

static int64_t bytes_per_thread(int64_t tokens) {
    const int64_t panels = tokens >= LEAST_WIDE_TOKENS ? FFK_CPU_PANEL_WORDS * sizeof(float) : 0;
    return totals_bytes(tokens) + panels;
}

/* The packed operand, and then each thread's own. An int8 operand fits in the first. */
size_t ffk_cpu_matmul_scratch_bytes(const ffk_projection *projection, int64_t tokens,
                                    int32_t threads) {
    return (size_t)(ffk_cpu_packed_bytes(tokens, projection->weights[FFK_UP].cols) +
                    threads * bytes_per_thread(tokens));
}

/* ---- One share ------------------------------------------------------------------------------- */

static void finish_totals(const ffk_cpu_share *share, const double *totals) {
    ffk_cpu_strip strip;
    for (int64_t token = 0; token < share->tokens; token++) {
        for (int m = 0; m < ffk_cpu_matrix_count(share->epilogue); m++) {
            share->kernels->narrow(totals + (m * share->tokens + token) * FFK_CPU_STRIP,
                                   share->rows, strip.sums[m]);
        }
        ffk_cpu_finish(share->kernels, share->epilogue, share->first_token + token,
                       share->first_row, share->rows, &strip);
    }
}

/* Applied to the totals, a global scale costs next to nothing and adds no rounding to f32. */
static void scale_totals(const ffk_matrix *weights, int64_t count, double *totals) {
    if (weights->extras.global_power == 0) {
        return;
    }
    const double global = *(const float *)weights->extras.global_scale;
    const double factor = weights->extras.global_power > 0 ? global : 1 / global;
    for (int64_t i = 0; i < count; i++) {
        totals[i] *= factor;
    }
}

static void run_share(const matmul_job *job, const ffk_cpu_share *share, int32_t slot) {
    const int matrices = ffk_cpu_matrix_count(share->epilogue);
    const int64_t matrix_totals = share->tokens * FFK_CPU_STRIP;
    double *totals = ffk_advance(job->scratch, slot * bytes_per_thread(job->whole.tokens));
    memset(totals, 0, (size_t)(matrices * matrix_totals) * sizeof *totals);
    const int64_t end = share->first_row + share->rows;
    const void *below = end < job->whole.rows ? ffk_cpu_row(share->weights, end) : NULL;
    for (int m = 0; m < matrices; m++) {
        ffk_matrix unscaled = share->weights[m];
        unscaled.extras.global_power = 0;
        job->multiply(&(ffk_cpu_product){
            .share = share,
            .weights = &unscaled,
            .x = job->packed,
            .totals = totals + m * matrix_totals,
            .panels = ffk_advance(totals, totals_bytes(job->whole.tokens)),
            .next =
                m + 1 < matrices ? ffk_cpu_row(&share->weights[m + 1], share->first_row) : below,
        });
        scale_totals(&share->weights[m], matrix_totals, totals + m * matrix_totals);
    }
    finish_totals(share, totals);
}

/* ---- Sharing out ----------------------------------------------------------------------------- */

/* Long runs keep a thread's prefetches ahead of it, and short ones let all threads end together. So
 * each round of runs, one for every thread, takes two thirds of the rows that are left. */
static int64_t run_rows(const matmul_job *job, int64_t first_row) {
    const int64_t left = job->whole.rows - first_row;
    const int64_t rows = job->threads == 1 ? left : ffk_ceil_div(2 * left, 3 * job->threads);
    return ffk_round_up(rows, job->unit_rows);
}

static int64_t count_runs(const matmul_job *job) {
    int64_t runs = 0;
    int64_t row = 0;
    do {
        const int64_t rows = run_rows(job, row);
        const int64_t round = ffk_min(job->threads, ffk_ceil_div(job->whole.rows - row, rows));
        runs += round;
        row += round * rows;
    } while (row < job->whole.rows);
    return runs;
}

static void run_item(const void *argument, int64_t item, int32_t slot) {
    const matmul_job *job = argument;
    const int64_t run = item / job->parts;
    int64_t row = 0;
    for (int64_t round = 0; round < run / job->threads; round++) {
        row += job->threads * run_rows(job, row);
    }
    const int64_t rows = run_rows(job, row);
    row += run % job->threads * rows;

    ffk_cpu_share share = job->whole;
    share.first_token = item % job->parts * job->part_tokens;
    share.tokens = ffk_min(job->part_tokens, job->whole.tokens - share.first_token);
    for (const int64_t end = ffk_min(row + rows, job->whole.rows); row < end; row += share.rows) {
        share.first_row = row;
        share.rows = ffk_min(FFK_CPU_STRIP, end - row);
        if (job->codes) {
            ffk_cpu_int8_product(&share, job->codes);
        } else {
            run_share(job, &share, slot);
        }
    }
}

static void run_job(const ffk_cpu *cpu, const ffk_matrix *weights, const ffk_epilogue *epilogue,
                    matmul_job job) {
    const int64_t tokens = epilogue->y.rows;
    job.whole = (ffk_cpu_share){cpu->kernels, weights, epilogue, 0, weights->rows, 0, tokens};
    job.threads = ffk_cpu_pool_threads(cpu->pool);
    job.unit_rows = ffk_max(job.unit_rows, LEAST_SHARE_ROWS);
    const int64_t runs = count_runs(&job);
    const int64_t wanted = job.threads == 1 ? 1 : ffk_ceil_div(2 * job.threads, runs);
    job.part_tokens = ffk_max(ffk_ceil_div(tokens, wanted), LEAST_PART_TOKENS);
    job.parts = ffk_ceil_div(tokens, job.part_tokens);
    /* Only small counts matter to the pool, so they are capped to keep the product in range. */
    const int64_t passes = ffk_min(tokens, 256) * ffk_cpu_matrix_count(epilogue);
    const int64_t values = ffk_min(weights->rows * weights->cols, INT64_C(1) << 40) * passes;
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){run_item, &job, runs * job.parts, values});
}

/* ---- Choosing the product -------------------------------------------------------------------- */

static bool is_int8_by_row(const ffk_matrix *matrix) {
    return matrix->type == FFK_TYPE_I8 && matrix->scales.block_cols == FFK_BLOCK_WHOLE &&
           matrix->cols <= FFK_INT8_MAX_COLS;
}

/* The inputs that share a scale once the input is int8. 0 if it never is, or if its first scale
 * block is cut within a group. */
static int64_t int8_span(const ffk_input *input) {
    if (input->quant_type != FFK_TYPE_NONE) {
        const int64_t group =
            input->quant_group < input->x.cols ? input->quant_group : FFK_BLOCK_WHOLE;
        return input->quant_type == FFK_TYPE_I8 ? group : 0;
    }
    const bool as_it_stands = input->x.type == FFK_TYPE_I8 && input->norm.type == FFK_TYPE_NONE;
    return as_it_stands && input->x.scales.col_offset % FFK_GROUP == 0 ? input->x.scales.block_cols
                                                                       : 0;
}

/* The input as int8 with a scale for each token. If that takes rounding, it goes to `scratch`. */
static ffk_matrix int8_operand(const ffk_cpu *cpu, const ffk_input *input, void *scratch) {
    if (input->quant_type == FFK_TYPE_NONE) {
        return input->x;
    }
    const int64_t row_bytes = ffk_round_up(input->x.cols, FFK_CPU_CACHE_LINE);
    const ffk_matrix codes = {
        .data = scratch,
        .type = FFK_TYPE_I8,
        .rows = input->x.rows,
        .cols = input->x.cols,
        .row_bytes = row_bytes,
        .scales = {.data = ffk_advance(scratch, input->x.rows * row_bytes),
                   .type = FFK_TYPE_F32,
                   .block_rows = 1,
                   .block_cols = FFK_BLOCK_WHOLE,
                   .row_stride = 1,
                   .col_stride = 1},
    };
    ffk_cpu_prepare(cpu, &(ffk_prepare_step){.input = *input, .y = codes});
    return codes;
}

static bool sums_whole_rows_in_int32(const ffk_projection *projection) {
    for (int m = 0; m < ffk_cpu_matrix_count(&projection->epilogue); m++) {
        if (!is_int8_by_row(&projection->weights[m])) {
            return false;
        }
    }
    return int8_span(&projection->input) == FFK_BLOCK_WHOLE;
}

/* It does not depend on the tokens, or their bits would depend on the batch. */
static ffk_cpu_packed choose_operand(const ffk_cpu_kernels *kernels,
                                     const ffk_projection *projection, void *scratch) {
    const ffk_matrix *weights = &projection->weights[FFK_UP];
    ffk_cpu_packed packed = {scratch, FFK_TYPE_F32, weights->type,
                             .tokens = projection->input.x.rows, .cols = weights->cols};
    bool takes_groups = kernels->group_tile != NULL;
    for (int m = 0; m < ffk_cpu_matrix_count(&projection->epilogue); m++) {
        takes_groups &= ffk_cpu_takes_groups(&projection->weights[m]);
    }
    const int64_t span = int8_span(&projection->input);
    const bool may_round = weights->cols >= FFK_CPU_LEAST_ROUNDED_COLS;
    packed.keeps_codes = takes_groups && span > 0 && span % FFK_GROUP == 0;
    if (packed.keeps_codes || (takes_groups && may_round)) {
        packed.type = FFK_TYPE_NONE;
        packed.activated = projection->epilogue.gated ||
                           projection->epilogue.activation != FFK_ACTIVATION_IDENTITY;
        packed.wide = !packed.keeps_codes || kernels->needs_wide(weights->type);
    } else if (kernels->pairs_bf16 && weights->type == FFK_TYPE_BF16 && may_round) {
        packed.type = FFK_TYPE_BF16;
    }
    return packed;
}

void ffk_cpu_matmul(const ffk_cpu *cpu, const ffk_matmul_step *step) {
    const ffk_cpu_kernels *kernels = cpu->kernels;
    const ffk_projection *projection = &step->projection;
    const ffk_matrix *x = &projection->input.x;
    if (sums_whole_rows_in_int32(projection)) {
        const ffk_matrix codes = int8_operand(cpu, &projection->input, step->scratch);
        run_job(cpu, projection->weights, &projection->epilogue, (matmul_job){.codes = &codes});
        return;
    }
    const ffk_cpu_packed packed = choose_operand(kernels, projection, step->scratch);
    matmul_job job = {
        .multiply = ffk_cpu_float_product,
        .packed = &packed,
        .scratch = ffk_advance(step->scratch, ffk_cpu_packed_bytes(x->rows, x->cols)),
    };
    if (packed.type == FFK_TYPE_NONE) {
        job.multiply = ffk_cpu_group_product;
        job.unit_rows = 2 * kernels->lanes;
    } else if (kernels->wide_tile && x->rows >= LEAST_WIDE_TOKENS) {
        job.multiply = ffk_cpu_wide_product;
        job.unit_rows = kernels->wide_rows;
    }
    ffk_cpu_pack(cpu, &projection->input, &packed);
    run_job(cpu, projection->weights, &projection->epilogue, job);
}

void ffk_cpu_int8_gemv(const ffk_cpu *cpu, const ffk_int8_gemv_step *step) {
    const ffk_epilogue epilogue = {.activation = FFK_ACTIVATION_IDENTITY, .y = step->y};
    run_job(cpu, &step->weights, &epilogue, (matmul_job){.codes = &step->x});
}
