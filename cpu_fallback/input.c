/* A token is read again for each pass over it, a piece at a time, so no pass needs scratch. */
#include "cpu_fallback/input.h"

#include "cpu_fallback/rows.h"

#include <float.h>

/* Exactly one destination is set. */
typedef struct input_job {
    const ffk_cpu_kernels *kernels;
    const ffk_input *input;
    const ffk_cpu_packed *packed;
    const ffk_matrix *y;
} input_job;

typedef struct input_token {
    const input_job *job;
    int64_t row;
    float norm_factor;
    float scale; /* Of the group that is being rounded. */
} input_token;

/* Pieces never cross a block of the packed operand. */
static int64_t piece_cols(int64_t col, int64_t end) {
    return ffk_min(FFK_CPU_BLOCK_COLS - col % FFK_CPU_BLOCK_COLS, end - col);
}

/* In double, where the square of no f32 overflows or vanishes. */
static float norm_factor(const input_job *job, int64_t row) {
    const ffk_matrix *x = &job->input->x;
    float values[FFK_CPU_BLOCK_COLS];
    double sums[4] = {0};
    for (int64_t col = 0; col < x->cols; col += FFK_CPU_BLOCK_COLS) {
        const int64_t count = piece_cols(col, x->cols);
        ffk_cpu_read(job->kernels, x, row, col, count, values);
        memset(values + count, 0, (size_t)(ffk_round_up(count, 4) - count) * sizeof *values);
        for (int64_t i = 0; i < count; i += 4) {
            for (int lane = 0; lane < 4; lane++) {
                sums[lane] += (double)values[i + lane] * values[i + lane];
            }
        }
    }
    const double mean = (sums[0] + sums[1] + sums[2] + sums[3]) / (double)x->cols;
    return (float)(1.0 / sqrt(mean + job->input->norm_epsilon));
}

/* The values after their own scales, the norm and smoothing. */
static void read_piece(const input_token *token, int64_t col, int64_t count, float *values) {
    const ffk_cpu_kernels *kernels = token->job->kernels;
    const ffk_input *input = token->job->input;
    float factors[FFK_CPU_BLOCK_COLS];
    ffk_cpu_read(kernels, &input->x, token->row, col, count, values);
    if (input->norm.type != FFK_TYPE_NONE) {
        kernels->decode(input->norm.type, input->norm.data, col, count, 1.0F, factors);
        for (int64_t i = 0; i < count; i++) {
            values[i] = values[i] * token->norm_factor * (factors[i] + input->norm_offset);
        }
    }
    if (input->smoothing.type != FFK_TYPE_NONE) {
        kernels->decode(input->smoothing.type, input->smoothing.data, col, count, 1.0F, factors);
        for (int64_t i = 0; i < count; i++) {
            values[i] /= factors[i];
        }
    }
}

/* `values` are the first `count` of the group, which starts at `first`. */
static float group_scale(const input_token *token, int64_t first, const float *values,
                         int64_t count) {
    const ffk_cpu_kernels *kernels = token->job->kernels;
    const ffk_input *input = token->job->input;
    if (input->quant_scale > 0.0F) {
        return input->quant_scale;
    }
    const int64_t end = ffk_min(first + input->quant_group, input->x.cols);
    int64_t largest = kernels->largest(values, count);
    for (int64_t col = first + count; col < end; col += piece_cols(col, end)) {
        float more[FFK_CPU_BLOCK_COLS];
        read_piece(token, col, piece_cols(col, end), more);
        largest = ffk_max(largest, kernels->largest(more, piece_cols(col, end)));
    }
    if (largest >= FFK_F32_INFINITY) {
        return NAN;
    }
    const float top = input->quant_type == FFK_TYPE_I8 ? 127.0F : 448.0F;
    const float scale = ffk_float_of((uint32_t)largest) / top;
    return scale > FLT_MIN ? scale : FLT_MIN;
}

static void store_scale(const ffk_grid *scales, int64_t row, int64_t col, float scale) {
    /* Where all tokens share a scale, only the first writes it. */
    if (row == 0 || scales->block_rows != FFK_BLOCK_WHOLE) {
        float *data = scales->data;
        data[ffk_cpu_scale_row(scales, row) + ffk_cpu_scale_col(scales, col)] = scale;
    }
}

/* A piece of a token, cut into runs that share a scale. */
typedef struct scaled_runs {
    int count;
    int16_t ends[FFK_CPU_BLOCK_COLS];
    float scales[FFK_CPU_BLOCK_COLS];
} scaled_runs;

/* Leaves the values divided by their scales, and not yet rounded. */
static void scale_piece(input_token *token, int64_t col, int64_t count, float *values,
                        scaled_runs *runs) {
    const input_job *job = token->job;
    const int64_t group = job->input->quant_group;
    runs->count = 0;
    for (int64_t done = 0, behind = col % group; done < count; behind = 0) {
        const int64_t length = ffk_min(group - behind, count - done);
        float *run = values + done;
        if (behind == 0) {
            token->scale = group_scale(token, col + done, run, length);
        }
        if (behind == 0 && job->y) {
            store_scale(&job->y->scales, token->row, col + done, token->scale);
        }
        if (isnan(token->scale)) {
            memset(run, 0, (size_t)length * sizeof *run);
        } else {
            job->kernels->decode(FFK_TYPE_F32, run, 0, length, 1.0F / token->scale, run);
        }
        done += length;
        runs->ends[runs->count] = (int16_t)done;
        runs->scales[runs->count++] = token->scale;
    }
}

static void pack_values(const input_token *token, int64_t col, int64_t count, float *values) {
    const ffk_cpu_packed *packed = token->job->packed;
    if (packed->type == FFK_TYPE_NONE) {
        token->job->kernels->round_groups(packed->weights_type, packed->activated, values,
                                          count / FFK_GROUP,
                                          ffk_cpu_packed_at(packed, token->row, col),
                                          ffk_cpu_outliers_at(packed, token->row, col));
        return;
    }
    const int64_t padded = ffk_round_up(count, ffk_cpu_step_cols(packed));
    const int64_t within = col % ffk_cpu_block_cols(packed);
    memset(values + count, 0, (size_t)(padded - count) * sizeof *values);
    token->job->kernels->encode(packed->type, ffk_cpu_packed_at(packed, token->row, col - within),
                                within, padded, values);
}

static void pack_codes(const input_token *token, int64_t col, int64_t count, const int8_t *codes,
                       const float *scales) {
    const ffk_cpu_packed *packed = token->job->packed;
    token->job->kernels->fill_groups(packed->weights_type, codes, scales, count / FFK_GROUP,
                                     ffk_cpu_packed_at(packed, token->row, col));
}

static void round_piece(input_token *token, int64_t col, int64_t count, float *values) {
    const input_job *job = token->job;
    const ffk_type type = job->input->quant_type;
    scaled_runs runs;
    scale_piece(token, col, count, values, &runs);
    if (job->y) {
        ffk_cpu_write(job->kernels, job->y, token->row, col, count, values);
        return;
    }
    int8_t codes[FFK_CPU_BLOCK_COLS];
    job->kernels->encode(type, codes, 0, count, values);
    if (job->packed->keeps_codes) {
        float scales[FFK_CPU_BLOCK_STEPS];
        for (int run = 0, group = 0; run < runs.count; run++) {
            for (; group < runs.ends[run] / FFK_GROUP; group++) {
                scales[group] = runs.scales[run];
            }
        }
        pack_codes(token, col, count, codes, scales);
        return;
    }
    for (int run = 0, start = 0; run < runs.count; start = runs.ends[run++]) {
        job->kernels->decode(type, codes, start, runs.ends[run] - start, runs.scales[run],
                             values + start);
    }
    pack_values(token, col, count, values);
}

static void regroup_piece(const input_token *token, int64_t col, int64_t count) {
    const ffk_matrix *x = &token->job->input->x;
    const int8_t *codes = ffk_cpu_row(x, token->row);
    const int64_t scale_row = ffk_cpu_scale_row(&x->scales, token->row);
    float scales[FFK_CPU_BLOCK_STEPS];
    for (int64_t at = 0; at < count; at += FFK_GROUP) {
        scales[at / FFK_GROUP] = ffk_value_at(x->scales.type, x->scales.data,
                                              scale_row + ffk_cpu_scale_col(&x->scales, col + at));
    }
    pack_codes(token, col, count, codes + col, scales);
}

static void process_token(const void *argument, int64_t row, int32_t slot) {
    (void)slot;
    const input_job *job = argument;
    const int64_t cols = job->input->x.cols;
    const bool has_norm = job->input->norm.type != FFK_TYPE_NONE;
    input_token token = {job, row, .norm_factor = has_norm ? norm_factor(job, row) : 1.0F};
    _Alignas(FFK_CPU_CACHE_LINE) float values[FFK_CPU_BLOCK_COLS];
    for (int64_t col = 0; col < cols; col += FFK_CPU_BLOCK_COLS) {
        const int64_t count = piece_cols(col, cols);
        if (job->input->quant_type != FFK_TYPE_NONE) {
            read_piece(&token, col, count, values);
            round_piece(&token, col, count, values);
        } else if (job->y) {
            read_piece(&token, col, count, values);
            ffk_cpu_write(job->kernels, job->y, row, col, count, values);
        } else if (job->packed->keeps_codes) {
            regroup_piece(&token, col, count);
        } else {
            read_piece(&token, col, count, values);
            pack_values(&token, col, count, values);
        }
    }
}

static void process_tokens(const ffk_cpu *cpu, const input_job *job) {
    const ffk_matrix *x = &job->input->x;
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){process_token, job, x->rows, x->rows * x->cols});
}

void ffk_cpu_pack(const ffk_cpu *cpu, const ffk_input *input, const ffk_cpu_packed *packed) {
    process_tokens(cpu, &(input_job){cpu->kernels, input, .packed = packed});
}

void ffk_cpu_prepare(const ffk_cpu *cpu, const ffk_prepare_step *step) {
    process_tokens(cpu, &(input_job){cpu->kernels, &step->input, .y = &step->y});
}
