#include "cli/quantize/smoothing.h"

#include "cli/quantize/rounding.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A channel that was nearly silent in calibration may not be in use, so its gain is bounded. The
 * bound also keeps f16 activations in range. */
#define LARGEST_FACTOR 64.0f

/* Bounds the memory for down's inputs, however long the calibration is. */
enum {
    CHUNK_TOKENS = 512
};

/* On entry `factors` holds the activations' peaks. Scaling all factors alike changes no rounding,
 * so they are centred on 1, where folding them loses least. */
static void balance(float *factors, const float *weight_peaks, int64_t count, float alpha) {
    double log_sum = 0;
    int64_t live = 0;
    for (int64_t c = 0; c < count; c++) {
        bool usable = isnormal(factors[c]) && isnormal(weight_peaks[c]);
        factors[c] = usable ? alpha * logf(factors[c]) - (1 - alpha) * logf(weight_peaks[c]) : NAN;
        log_sum += usable ? factors[c] : 0;
        live += usable;
    }
    float centre = live ? (float)(log_sum / (double)live) : 0;
    for (int64_t c = 0; c < count; c++) {
        float factor = isnan(factors[c]) ? 1 : expf(factors[c] - centre);
        factors[c] = fminf(fmaxf(factor, 1 / LARGEST_FACTOR), LARGEST_FACTOR);
    }
}

/* Turns the activations' peaks in `factors` into factors for these weights. `second` may be NULL.
 */
static ffk_status balance_against(const cli_smoothing_request *request, const ffk_weights *first,
                                  const ffk_weights *second, const ffk_view *factors) {
    ffk_view peaks;
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, 1, factors->cols, &peaks));
    ffk_status status = cli_column_peaks(request->cpu->stream, first, peaks.data);
    if (status == FFK_OK && second)
        status = cli_column_peaks(request->cpu->stream, second, peaks.data);
    if (status == FFK_OK)
        balance(factors->data, peaks.data, factors->cols, request->alpha);
    free(peaks.data);
    return status;
}

/* Makes `folded` such that folded + offset = (vector + offset) / factors. The stored type rounds
 * it, coarsely where Gemma's offset of 1 cancels, so each factor is then set to the one that was
 * really applied. That makes the fold exact. */
static ffk_status fold(ffk_stream *stream, const ffk_view *vector, double offset, float *factors,
                       ffk_view *folded) {
    ffk_view exact;
    CLI_TRY(cli_matrix_create(vector->type, 1, vector->cols, folded));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, 1, vector->cols, &exact));
    for (int64_t c = 0; c < vector->cols; c++) {
        double before = reference_value(vector->data, vector->type, c) + offset;
        ((float *)exact.data)[c] = (float)(before / factors[c] - offset);
    }
    const ffk_weights unrounded = cli_as_weights(&exact);
    ffk_status status = ffk_dequantize(stream, &unrounded, folded);
    free(exact.data);
    CLI_TRY(status);

    size_t size = (size_t)ffk_type_describe(vector->type)->block_bytes;
    for (int64_t c = 0; c < vector->cols; c++) {
        double before = reference_value(vector->data, vector->type, c) + offset;
        double after = reference_value(folded->data, folded->type, c) + offset;
        if (isnormal((float)(before / after))) {
            factors[c] = (float)(before / after);
        } else if (before != 0) {
            /* The type cannot hold the result, so this channel stays as it was. */
            factors[c] = 1;
            memcpy((char *)folded->data + (size_t)c * size,
                   (const char *)vector->data + (size_t)c * size, size);
        }
    }
    return FFK_OK;
}

static ffk_status smooth_input(const cli_smoothing_request *request, cli_smoothing *smoothing) {
    ffk_view *factors = &smoothing->input_factors;
    const ffk_weights x = cli_as_weights(request->x);
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, 1, x.cols, factors));
    CLI_TRY(cli_column_peaks(request->cpu->stream, &x, factors->data));
    CLI_TRY(balance_against(request, request->ffn->up, request->ffn->gate, factors));
    return fold(request->cpu->stream, request->norm->weight, request->norm->weight_offset,
                factors->data, &smoothing->norm_weight);
}

static ffk_status scan_intermediate(const cli_smoothing_request *request, const ffk_op *first_half,
                                    ffk_view *chunk, float *peaks) {
    ffk_view x = *request->x;
    for (int64_t first = 0; first < request->x->rows; first += CHUNK_TOKENS) {
        int64_t left = request->x->rows - first;
        x.rows = chunk->rows = left < CHUNK_TOKENS ? left : CHUNK_TOKENS;
        CLI_TRY(cli_session_apply(request->device, first_half, &x, chunk, NULL));
        const ffk_weights values = cli_as_weights(chunk);
        CLI_TRY(cli_column_peaks(request->cpu->stream, &values, peaks));
        x.data = (char *)x.data + cli_matrix_bytes(&x);
    }
    return FFK_OK;
}

static ffk_status find_intermediate_peaks(const cli_smoothing_request *request, float *peaks) {
    const ffk_ffn_desc *ffn = request->ffn;
    const ffk_linear_desc desc = {FFK_SIZED(ffk_linear_desc), .gate = ffn->gate, .up = ffn->up,
                                  .options = ffn->options};
    ffk_op *first_half = NULL;
    CLI_TRY(ffk_linear_create(request->device->stream, &desc, &first_half));
    ffk_view chunk;
    ffk_status status = cli_matrix_create(FFK_TYPE_F32, CHUNK_TOKENS, ffn->up->rows, &chunk);
    if (status == FFK_OK)
        status = scan_intermediate(request, first_half, &chunk, peaks);
    free(chunk.data);
    ffk_op_destroy(first_half);
    return status;
}

static ffk_status smooth_intermediate(const cli_smoothing_request *request,
                                      cli_smoothing *smoothing) {
    const ffk_weights *up = request->ffn->up;
    ffk_view *factors = &smoothing->intermediate_factors;
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, 1, up->rows, factors));
    CLI_TRY(find_intermediate_peaks(request, factors->data));
    CLI_TRY(balance_against(request, request->ffn->down, NULL, factors));
    return up->bias ? fold(request->cpu->stream, up->bias, 0, factors->data, &smoothing->up_bias)
                    : FFK_OK;
}

ffk_status cli_smoothing_find(const cli_smoothing_request *request, cli_smoothing *smoothing) {
    if (request->norm)
        CLI_TRY(smooth_input(request, smoothing));
    /* Only then is down's input proportional to up's output. */
    const ffk_activation activation = request->ffn->options->activation;
    bool linear_in_up = request->ffn->gate && activation != FFK_ACTIVATION_SWIGLU_CLAMPED &&
                        activation != FFK_ACTIVATION_SILU_CLAMPED;
    return request->rescale_up && linear_in_up ? smooth_intermediate(request, smoothing) : FFK_OK;
}

void cli_smoothing_release(cli_smoothing *smoothing) {
    free(smoothing->input_factors.data);
    free(smoothing->norm_weight.data);
    free(smoothing->intermediate_factors.data);
    free(smoothing->up_bias.data);
}
