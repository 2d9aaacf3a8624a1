/* The matmul and int8 GEMV steps: turn x into an operand, then share out the rows of the weights.
 * No sum is split between threads, so results do not depend on how many there are. */
#include "cpu_fallback/product.h"
#include "cpu_fallback/scratch.h"

enum {
    LEAST_SHARE_ROWS = 8,
    /* Threads run at different speeds, and the last share to finish holds up the rest. */
    SHARES_PER_THREAD = 6
};

/* Exactly one of the operands is set. */
typedef struct matmul_job {
    ffk_cpu_share whole;
    int64_t share_rows;
    const ffk_matrix *codes;
    const ffk_cpu_group *groups;
    const ffk_cpu_packed *packed;
    double *totals;
} matmul_job;

static int64_t totals_per_thread(int64_t tokens) {
    return 2 * tokens * FFK_CPU_STRIP;
}

/* The packed operand, and then each thread's totals. An int8 operand fits in the first. */
size_t ffk_cpu_matmul_scratch_bytes(const ffk_projection *projection, int64_t tokens,
                                    int32_t threads) {
    return (size_t)ffk_cpu_packed_bytes(tokens, projection->weights[FFK_UP].cols) +
           (size_t)(threads * totals_per_thread(tokens)) * sizeof(double);
}

static void run_share(const void *argument, int64_t item, int32_t slot) {
    const matmul_job *job = argument;
    ffk_cpu_share share = job->whole;
    share.first_row = item * job->share_rows;
    share.rows = ffk_min(job->share_rows, job->whole.rows - share.first_row);
    if (job->codes) {
        ffk_cpu_int8_product(&share, job->codes);
        return;
    }
    double *totals = job->totals + slot * totals_per_thread(share.epilogue->y.rows);
    if (job->groups) {
        ffk_cpu_group_product(&share, job->groups, totals);
    } else {
        ffk_cpu_float_product(&share, job->packed, totals);
    }
}

static void run_shares(const ffk_cpu *cpu, const ffk_matrix *weights, const ffk_epilogue *epilogue,
                       matmul_job job) {
    const int64_t rows = weights->rows;
    const int64_t threads = ffk_cpu_pool_threads(cpu->pool);
    const int64_t even = ffk_ceil_div(rows, threads * SHARES_PER_THREAD);
    job.whole = (ffk_cpu_share){cpu->kernels, weights, epilogue, 0, rows};
    const int64_t least = ffk_max(LEAST_SHARE_ROWS, job.groups ? cpu->kernels->group_rows : 0);
    job.share_rows = ffk_min(ffk_round_up(even, least), FFK_CPU_STRIP);
    /* Only small counts matter to the pool, so they are capped to keep the product in range. */
    const int64_t passes = ffk_min(epilogue->y.rows, 256) * ffk_cpu_matrix_count(epilogue);
    const int64_t values = ffk_min(rows * weights->cols, INT64_C(1) << 40) * passes;
    ffk_cpu_pool_run(cpu->pool,
                     &(ffk_cpu_job){run_share, &job, ffk_ceil_div(rows, job.share_rows), values});
}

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

/* The input as int8. If that takes rounding, the codes and their scales go to `scratch`. */
static ffk_matrix int8_operand(const ffk_cpu *cpu, const ffk_input *input, void *scratch) {
    if (input->quant_type == FFK_TYPE_NONE) {
        return input->x;
    }
    const int64_t row_bytes = ffk_round_up(input->x.cols, 64);
    const int64_t span = int8_span(input);
    const ffk_matrix codes = {
        .data = scratch,
        .type = FFK_TYPE_I8,
        .rows = input->x.rows,
        .cols = input->x.cols,
        .row_bytes = row_bytes,
        .scales = {.data = ffk_advance(scratch, input->x.rows * row_bytes),
                   .type = FFK_TYPE_F32,
                   .block_rows = 1,
                   .block_cols = span,
                   .row_stride = ffk_ceil_div(input->x.cols, span),
                   .col_stride = 1},
    };
    ffk_cpu_prepare(cpu, &(ffk_prepare_step){*input, codes});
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

static bool sums_groups_in_int32(const ffk_cpu *cpu, const ffk_projection *projection) {
    const int64_t span = int8_span(&projection->input);
    return span > 0 && span % FFK_GROUP == 0 &&
           ffk_cpu_has_group_product(cpu->kernels, projection->weights[FFK_UP].type);
}

void ffk_cpu_matmul(const ffk_cpu *cpu, const ffk_matmul_step *step) {
    const ffk_projection *projection = &step->projection;
    const ffk_input *input = &projection->input;
    const ffk_cpu_packed packed = {step->scratch, input->x.rows, input->x.cols};
    matmul_job job = {
        .totals = ffk_advance(step->scratch, ffk_cpu_packed_bytes(packed.tokens, packed.cols))};
    ffk_matrix codes;
    if (sums_whole_rows_in_int32(projection)) {
        codes = int8_operand(cpu, input, step->scratch);
        job.codes = &codes;
    } else if (sums_groups_in_int32(cpu, projection)) {
        /* Of the 128 bytes that a group has as floats, it takes 40 and its codes at most 68. */
        ffk_cpu_group *groups = step->scratch;
        const int64_t bytes = packed.tokens * (packed.cols / FFK_GROUP) * (int64_t)sizeof *groups;
        codes = int8_operand(cpu, input, ffk_advance(groups, bytes));
        ffk_cpu_regroup(cpu, &codes, groups);
        job.groups = groups;
    } else {
        ffk_cpu_pack(cpu, input, &packed);
        job.packed = &packed;
    }
    run_shares(cpu, projection->weights, &projection->epilogue, job);
}

void ffk_cpu_int8_gemv(const ffk_cpu *cpu, const ffk_int8_gemv_step *step) {
    const ffk_epilogue epilogue = {.activation = FFK_ACTIVATION_IDENTITY, .y = step->y};
    run_shares(cpu, &step->weights, &epilogue, (matmul_job){.codes = &step->x});
}
