/* A token is read again for each pass over it, a block at a time, so no pass needs scratch. */
#include "cpu_fallback/input.h"

#include "cpu_fallback/rows.h"

#include <float.h>

/* Exactly one destination is set. */
typedef struct input_job {
    const ffk_cpu_kernels *kernels;
    const ffk_input *input;
    const ffk_cpu_packed *packed;
    const ffk_matrix *quantized;
} input_job;

typedef struct input_token {
    const input_job *job;
    int64_t row;
    float norm_factor;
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

static float group_scale(const input_token *token, int64_t first, int64_t end) {
    const ffk_input *input = token->job->input;
    if (input->quant_scale > 0.0F) {
        return input->quant_scale;
    }
    /* As integers magnitudes keep their order, and NaN is the largest instead of being lost. */
    int32_t largest = 0;
    float values[FFK_CPU_BLOCK_COLS];
    for (int64_t col = first; col < end; col += piece_cols(col, end)) {
        const int64_t count = piece_cols(col, end);
        read_piece(token, col, count, values);
        for (int64_t i = 0; i < count; i++) {
            const int32_t magnitude = (int32_t)(ffk_bits_of(values[i]) & FFK_F32_MAGNITUDE);
            largest = magnitude > largest ? magnitude : largest;
        }
    }
    if ((uint32_t)largest >= FFK_F32_INFINITY) {
        return NAN;
    }
    const float top = input->quant_type == FFK_TYPE_I8 ? 127.0F : 448.0F;
    return fmaxf(ffk_float_of((uint32_t)largest) / top, FLT_MIN);
}

static void round_piece(const input_token *token, int64_t col, int64_t count, float scale) {
    const input_job *job = token->job;
    const float inverse = 1.0F / scale;
    float values[FFK_CPU_BLOCK_COLS];
    read_piece(token, col, count, values);
    for (int64_t i = 0; i < count; i++) {
        values[i] = isnan(scale) ? 0.0F : values[i] * inverse;
    }
    if (job->quantized) {
        ffk_cpu_write(job->kernels, job->quantized, token->row, col, count, values);
        return;
    }
    uint8_t codes[FFK_CPU_BLOCK_COLS];
    job->kernels->encode(job->input->quant_type, codes, 0, count, values);
    job->kernels->decode(job->input->quant_type, codes, 0, count, scale,
                         ffk_cpu_packed_at(job->packed, token->row, col));
}

static void store_scale(const ffk_grid *scales, int64_t row, int64_t col, float scale) {
    /* Where all tokens share a scale, only the first writes it. */
    if (row == 0 || scales->block_rows != FFK_BLOCK_WHOLE) {
        float *data = scales->data;
        data[ffk_cpu_scale_row(scales, row) + ffk_cpu_scale_col(scales, col)] = scale;
    }
}

static void round_token(const input_token *token) {
    const input_job *job = token->job;
    const int64_t cols = job->input->x.cols;
    const int64_t group = ffk_min(job->input->quant_group, cols);
    for (int64_t first = 0; first < cols; first += group) {
        const int64_t end = ffk_min(first + group, cols);
        const float scale = group_scale(token, first, end);
        for (int64_t col = first; col < end; col += piece_cols(col, end)) {
            round_piece(token, col, piece_cols(col, end), scale);
        }
        if (job->quantized) {
            store_scale(&job->quantized->scales, token->row, first, scale);
        }
    }
}

static void process_token(const void *argument, int64_t row, int32_t slot) {
    (void)slot;
    const input_job *job = argument;
    const int64_t cols = job->input->x.cols;
    const bool has_norm = job->input->norm.type != FFK_TYPE_NONE;
    const input_token token = {job, row, has_norm ? norm_factor(job, row) : 1.0F};
    if (job->input->quant_type != FFK_TYPE_NONE) {
        round_token(&token);
    } else {
        for (int64_t col = 0; col < cols; col += FFK_CPU_BLOCK_COLS) {
            read_piece(&token, col, piece_cols(col, cols),
                       ffk_cpu_packed_at(job->packed, row, col));
        }
    }
    if (job->packed) {
        for (int64_t col = cols; col % FFK_CPU_STEP_COLS != 0; col++) {
            *ffk_cpu_packed_at(job->packed, row, col) = 0.0F;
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
    process_tokens(cpu, &(input_job){cpu->kernels, &step->input, .quantized = &step->y});
}
