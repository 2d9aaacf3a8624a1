#include "cli/quantize/rounding.h"

#include "cli/quantize/staging.h"
#include "cli/session.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define E4M3_LARGEST 448.0f

ffk_weights cli_as_weights(const ffk_view *view) {
    return (ffk_weights){FFK_SIZED(ffk_weights), .data = view->data, .memory = view->memory,
                         .type = view->type,     .rows = view->rows, .cols = view->cols};
}

ffk_status cli_load_band(ffk_stream *stream, const ffk_weights *weights, int64_t first_row,
                         ffk_view *band) {
    CLI_TRY(cli_staging_poll());
    int64_t stride = weights->row_stride ? weights->row_stride : weights->cols;
    ffk_weights part = *weights;
    part.data = (const char *)weights->data +
                first_row * stride * ffk_type_describe(weights->type)->block_bytes;
    part.rows =
        weights->rows - first_row < CLI_BAND_ROWS ? weights->rows - first_row : CLI_BAND_ROWS;
    part.bias = NULL;
    band->rows = part.rows;
    return ffk_dequantize(stream, &part, band);
}

ffk_status cli_column_peaks(ffk_stream *stream, const ffk_weights *weights, float *peaks) {
    ffk_view band;
    ffk_status status = cli_matrix_create(FFK_TYPE_F32, CLI_BAND_ROWS, weights->cols, &band);
    for (int64_t first = 0; status == FFK_OK && first < weights->rows; first += CLI_BAND_ROWS) {
        status = cli_load_band(stream, weights, first, &band);
        const float *row = band.data;
        for (int64_t r = 0; status == FFK_OK && r < band.rows; r++, row += band.cols)
            for (int64_t c = 0; c < band.cols; c++)
                peaks[c] = fabsf(row[c]) > peaks[c] || isnan(row[c]) ? fabsf(row[c]) : peaks[c];
    }
    free(band.data);
    return status;
}

static ffk_status smooth_band(const cli_rounding_source *source, int64_t first_row,
                              const ffk_view *band) {
    float *row = band->data;
    for (int64_t r = first_row; r < first_row + band->rows; r++, row += band->cols) {
        bool divided = source->row_divisors && r >= source->first_divided_row;
        float factor = divided ? 1 / source->row_divisors[r - source->first_divided_row] : 1;
        int not_finite = 0;
        for (int64_t c = 0; c < band->cols; c++) {
            row[c] *= source->column_factors ? factor * source->column_factors[c] : factor;
            not_finite |= !(fabsf(row[c]) <= FLT_MAX);
        }
        if (not_finite)
            return CLI_FAIL(FFK_ERROR_INVALID, "tensor '%s' holds NaN or infinity in row %" PRId64,
                            source->name, r);
    }
    return FFK_OK;
}

static float block_peak(const ffk_view *block) {
    float peak = 0;
    const float *row = block->data;
    for (int64_t r = 0; r < block->rows; r++, row += block->row_stride)
        for (int64_t c = 0; c < block->cols; c++)
            peak = fabsf(row[c]) > peak ? fabsf(row[c]) : peak;
    return peak;
}

/* ffk_quantize() finds scales for single rows only, so each block gets its own as a static one. */
static ffk_status round_blocks(ffk_stream *stream, int64_t block_cols, const ffk_view *band,
                               const ffk_view *codes, float *scales) {
    for (int64_t first = 0; first < band->cols; first += block_cols) {
        const ffk_scales scale = {FFK_SIZED(ffk_scales),
                                  .data = scales + first / block_cols,
                                  .type = FFK_TYPE_F32,
                                  .rows = 1,
                                  .cols = 1,
                                  .block_rows = FFK_WHOLE,
                                  .block_cols = FFK_WHOLE};
        ffk_view x = *band, y = *codes;
        x.data = (float *)band->data + first;
        y.data = (char *)codes->data + first;
        x.cols = y.cols = band->cols - first < block_cols ? band->cols - first : block_cols;
        x.row_stride = y.row_stride = band->cols;
        y.scales = &scale;
        const ffk_quantization how = {FFK_SIZED(ffk_quantization), .type = codes->type,
                                      .static_scale =
                                          fmaxf(block_peak(&x) / E4M3_LARGEST, FLT_MIN)};
        CLI_TRY(ffk_quantize(stream, &how, &x, &y));
    }
    return FFK_OK;
}

static ffk_status round_band(ffk_stream *stream, const cli_scheme *scheme, int64_t first_row,
                             const ffk_view *band, const cli_rounded *rounded) {
    ffk_scales scales;
    cli_rounded_rows(scheme, rounded, first_row, band->rows, &scales);
    ffk_view codes = rounded->codes;
    codes.data = (char *)codes.data + first_row * codes.cols;
    codes.rows = band->rows;
    codes.scales = &scales;
    if (scheme->block_rows > 1)
        return round_blocks(stream, scheme->block_cols, band, &codes, (float *)scales.data);
    const ffk_quantization how = {FFK_SIZED(ffk_quantization), .type = scheme->type};
    return ffk_quantize(stream, &how, band, &codes);
}

static ffk_status round_bands(ffk_stream *stream, const cli_scheme *scheme,
                              const cli_rounding_source *source, ffk_view *band,
                              const cli_rounded *rounded) {
    for (int64_t first = 0; first < source->weights.rows; first += CLI_BAND_ROWS) {
        CLI_TRY(cli_load_band(stream, &source->weights, first, band));
        CLI_TRY(smooth_band(source, first, band));
        CLI_TRY(round_band(stream, scheme, first, band, rounded));
    }
    return FFK_OK;
}

ffk_status cli_round_weights(ffk_stream *stream, const cli_scheme *scheme,
                             const cli_rounding_source *source, cli_rounded *rounded) {
    int64_t rows = source->weights.rows, cols = source->weights.cols, grid[2];
    cli_scheme_grid(scheme, rows, cols, grid);
    CLI_TRY(cli_matrix_create(scheme->type, rows, cols, &rounded->codes));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, grid[0], grid[1], &rounded->scales));
    ffk_view band;
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, CLI_BAND_ROWS, cols, &band));
    ffk_status status = round_bands(stream, scheme, source, &band, rounded);
    free(band.data);
    return status;
}

ffk_weights cli_rounded_rows(const cli_scheme *scheme, const cli_rounded *rounded,
                             int64_t first_row, int64_t rows, ffk_scales *scales) {
    int64_t offset = first_row % scheme->block_rows, grid[2];
    cli_scheme_grid(scheme, offset + rows, rounded->codes.cols, grid);
    *scales = (ffk_scales){
        FFK_SIZED(ffk_scales),
        .data = (const float *)rounded->scales.data + first_row / scheme->block_rows * grid[1],
        .type = FFK_TYPE_F32,
        .rows = grid[0],
        .cols = grid[1],
        .block_rows = scheme->block_rows,
        .block_cols = scheme->block_cols,
        .row_offset = offset,
    };
    ffk_weights weights = cli_as_weights(&rounded->codes);
    weights.data = (const char *)weights.data + first_row * weights.cols;
    weights.rows = rows;
    weights.scales = scales;
    return weights;
}
