#include "reference/reference.h"

#include "reference/parallel.h"
#include "reference/status.h"
#include "reference/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static double or_default_real(float value, double fallback) {
    return value != 0 ? value : fallback;
}

static double view_value(const ffk_view *view, int64_t row, int64_t col) {
    return reference_value(view->data, view->type,
                           row * reference_or_default(view->row_stride, view->cols) + col);
}

/* Several running sums, because the compiler may not reorder one. */
static double dot(const double *a, const double *b, int64_t count) {
    enum {
        LANES = 8
    };
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

typedef struct projection {
    const ffk_weights *weights;
    const double *x;
    int64_t tokens;
    double *y, *decoded; /* One decoded row for each thread. */
} projection;

static void project_rows(void *user, int thread, int64_t begin, int64_t end) {
    const projection *job = user;
    const ffk_weights *weights = job->weights;
    double *decoded = job->decoded + thread * weights->cols;
    for (int64_t row = begin; row < end; row++) {
        reference_decode_row(weights, row, decoded);
        double bias = weights->bias ? view_value(weights->bias, 0, row) : 0;
        for (int64_t token = 0; token < job->tokens; token++)
            job->y[token * weights->rows + row] =
                dot(decoded, job->x + token * weights->cols, weights->cols) + bias;
    }
}

ffk_status reference_project(const ffk_weights *weights, const double *x, int64_t tokens,
                             double *y) {
    int threads = reference_threads_for(weights->rows * weights->cols);
    REFERENCE_TRY(reference_require_decoder(weights->type));
    if (weights->scales)
        REFERENCE_TRY(reference_require_decoder(weights->scales->type));
    projection job = {weights, x, tokens, y, reference_allocate(threads, weights->cols)};
    if (!job.decoded)
        return FFK_ERROR_OUT_OF_MEMORY;
    reference_parallel(threads, weights->rows, project_rows, &job);
    free(job.decoded);
    return FFK_OK;
}

void reference_read_token(const ffk_view *x, int64_t token, const ffk_rms_norm *norm,
                          double *values) {
    for (int64_t col = 0; col < x->cols; col++)
        values[col] = view_value(x, token, col);
    if (x->scales)
        reference_apply_scales(x->scales, token, x->cols, values);
    if (!norm)
        return;
    double mean_square = dot(values, values, x->cols) / (double)x->cols;
    double factor = 1 / sqrt(mean_square + or_default_real(norm->epsilon, 1e-6));
    for (int64_t col = 0; col < x->cols; col++)
        values[col] *= factor * (view_value(norm->weight, 0, col) + norm->weight_offset);
}

static double activate(ffk_activation activation, double v) {
    switch (activation) {
    case FFK_ACTIVATION_DEFAULT:
    case FFK_ACTIVATION_SILU:
        return v / (1 + exp(-v));
    case FFK_ACTIVATION_IDENTITY:
        return v;
    case FFK_ACTIVATION_GELU_TANH:
        return v / 2 * (1 + tanh(sqrt(2 / M_PI) * (v + 0.044715 * v * v * v)));
    case FFK_ACTIVATION_GELU_ERF:
        return v / 2 * erfc(-v / M_SQRT2);
    case FFK_ACTIVATION_RELU:
        return v < 0 ? 0 : v;
    case FFK_ACTIVATION_RELU_SQUARED:
        return v < 0 ? 0 : v * v;
    default:
        return NAN;
    }
}

static double activate_gated(const ffk_op_options *options, double gate, double up) {
    const bool silu = options->activation == FFK_ACTIVATION_SILU_CLAMPED;
    if (!silu && options->activation != FFK_ACTIVATION_SWIGLU_CLAMPED)
        return activate(options->activation, gate) * up;
    double limit = or_default_real(options->limit, 7);
    double g = gate > limit ? limit : gate;
    double u = up > limit ? limit : up < -limit ? -limit : up;
    if (silu)
        return u * activate(FFK_ACTIVATION_SILU, g);
    return (u + 1) * g / (1 + exp(-or_default_real(options->alpha, 1.702) * g));
}

static ffk_status evaluate(const ffk_ffn_desc *desc, const ffk_view *x, double *scratch,
                           double *y) {
    const ffk_op_options options = desc->options ? *desc->options : (ffk_op_options){0};
    int64_t tokens = x->rows, count = tokens * desc->up->rows;
    double *up = scratch, *gate = up + count, *input = gate + count;
    for (int64_t token = 0; token < tokens; token++)
        reference_read_token(x, token, options.norm, input + token * x->cols);
    REFERENCE_TRY(reference_project(desc->up, input, tokens, up));
    if (desc->gate)
        REFERENCE_TRY(reference_project(desc->gate, input, tokens, gate));
    for (int64_t i = 0; i < count; i++)
        up[i] = desc->gate ? activate_gated(&options, gate[i], up[i])
                           : activate(options.activation, up[i]);
    return reference_project(desc->down, up, tokens, y);
}

ffk_status reference_ffn(const ffk_ffn_desc *desc, const ffk_view *x, const ffk_view *residual,
                         double *y) {
    if (x->cols != desc->up->cols) {
        char message[96];
        snprintf(message, sizeof message, "x has %" PRId64 " columns; the layer needs %" PRId64,
                 x->cols, desc->up->cols);
        return ffk_set_last_error(FFK_ERROR_INVALID, message);
    }
    if (x->rows == 0)
        return FFK_OK;
    double *scratch = reference_allocate(x->rows, 2 * desc->up->rows + x->cols);
    if (!scratch)
        return FFK_ERROR_OUT_OF_MEMORY;
    ffk_status status = evaluate(desc, x, scratch, y);
    free(scratch);
    int64_t outputs = desc->down->rows;
    for (int64_t i = 0; residual && status == FFK_OK && i < x->rows * outputs; i++)
        y[i] += view_value(residual, i / outputs, i % outputs);
    return status;
}

double reference_error(const ffk_view *y, const double *expected) {
    double worst = 0;
    for (int64_t row = 0; row < y->rows; row++, expected += y->cols) {
        double squares = 0, size = dot(expected, expected, y->cols);
        for (int64_t col = 0; col < y->cols; col++) {
            double difference = view_value(y, row, col) - expected[col];
            squares += difference * difference;
        }
        worst = reference_worse(worst, sqrt(size == 0 ? squares : squares / size));
    }
    return worst;
}

ffk_status reference_ffn_error(const ffk_ffn_desc *desc, const ffk_view *x, const ffk_view *y,
                               double *error) {
    double *expected = reference_allocate(y->rows, y->cols);
    if (!expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    const ffk_status status = reference_ffn(desc, x, NULL, expected);
    if (status == FFK_OK)
        *error = reference_error(y, expected);
    free(expected);
    return status;
}
