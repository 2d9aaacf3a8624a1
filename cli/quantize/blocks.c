#include "cli/quantize/blocks.h"

#include "cli/quantize/rounding.h"
#include "cli/session.h"

#include <math.h>
#include <stdlib.h>

/* The least number that rounds to infinity in f16. */
#define F16_OVERFLOW 65520.0f

static float q8_0_scale(float peak) {
    return fabsf(peak) / 127;
}

static void q8_0_encode(const float *scaled, int count, uint8_t *codes) {
    for (int i = 0; i < count; i++)
        codes[i] = (uint8_t)(int)roundf(scaled[i]);
}

/* The codes run from -8 to 7, so the peak takes the longer side. */
static float q4_0_scale(float peak) {
    return peak / -8;
}

static int nibble(float scaled) {
    const int code = (int)(scaled + 8.5f);
    return code < 15 ? code : 15;
}

static void q4_0_encode(const float *scaled, int count, uint8_t *codes) {
    for (int i = 0; i < count / 2; i++)
        codes[i] = (uint8_t)(nibble(scaled[i]) | nibble(scaled[i + count / 2]) << 4);
}

static const cli_block_format formats[] = {
    {FFK_TYPE_Q8_0, "ggml's 8-bit blocks", 7, q8_0_scale, q8_0_encode},
    {FFK_TYPE_Q4_0, "ggml's 4-bit blocks", 2, q4_0_scale, q4_0_encode},
};

const cli_block_format *cli_block_format_at(int index) {
    return (size_t)index < sizeof formats / sizeof formats[0] ? &formats[index] : NULL;
}

/* Scales `values` in place and returns the scale. If that does not fit f16 there are no codes. */
static float round_block(const cli_block_format *format, float *values, uint8_t *codes) {
    const int count = ffk_type_describe(format->type)->block_values;
    float peak = 0;
    for (int i = 0; i < count; i++)
        if (fabsf(values[i]) > fabsf(peak) || isnan(values[i]))
            peak = values[i];
    const float scale = format->scale(peak);
    if (!(fabsf(scale) < F16_OVERFLOW))
        return scale;
    /* A scale without a finite inverse is 0 in f16. */
    const float inverse = isfinite(1 / scale) ? 1 / scale : 0;
    for (int i = 0; i < count; i++)
        values[i] *= inverse;
    format->encode(values, count, codes);
    return scale;
}

/* Room for one band. Its blocks are the rows of `blocks`, of which f16 column 0 is the scale. */
typedef struct band {
    ffk_view values, scales, blocks;
} band;

static ffk_status round_band(const cli_block_job *job, const cli_block_format *format,
                             int64_t first_row, band *room) {
    const ffk_type_info *type = ffk_type_describe(format->type);
    const int64_t per_row = room->values.cols / type->block_values;
    room->scales.rows = room->blocks.rows = room->values.rows * per_row;
    float *scales = room->scales.data;
    for (int64_t i = 0; i < room->scales.rows; i++) {
        scales[i] =
            round_block(format, (float *)room->values.data + i * type->block_values,
                        (uint8_t *)room->blocks.data + i * type->block_bytes + sizeof(uint16_t));
        if (!(fabsf(scales[i]) < F16_OVERFLOW))
            return CLI_FAIL(FFK_ERROR_INVALID, "tensor '%s' holds %s in row %" PRId64, job->source,
                            isfinite(scales[i]) ? "a value too large for an f16 scale"
                                                : "NaN or infinity",
                            first_row + i / per_row);
    }
    const ffk_weights wide = cli_as_weights(&room->scales);
    ffk_view narrow = room->blocks;
    narrow.row_stride = narrow.cols;
    narrow.cols = 1;
    return ffk_dequantize(job->stream, &wide, &narrow);
}

static ffk_status append_view(const cli_block_job *job, const ffk_view *view) {
    return ffk_writer_write(job->writer, job->target, view->data, cli_matrix_bytes(view));
}

static ffk_status append_bands(const cli_block_job *job, const cli_block_format *format,
                               band *room) {
    const ffk_type_info *type = ffk_type_describe(format->type);
    const int64_t cols = job->weights->cols, blocks = CLI_BAND_ROWS * (cols / type->block_values);
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, CLI_BAND_ROWS, cols, &room->values));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F32, blocks, 1, &room->scales));
    CLI_TRY(cli_matrix_create(FFK_TYPE_F16, blocks, type->block_bytes / 2, &room->blocks));
    for (int64_t first = 0; first < job->weights->rows; first += CLI_BAND_ROWS) {
        CLI_TRY(cli_load_band(job->stream, job->weights, first, &room->values));
        CLI_TRY(round_band(job, format, first, room));
        CLI_TRY(append_view(job, &room->blocks));
    }
    return FFK_OK;
}

ffk_status cli_append_blocks(const cli_block_job *job, const cli_block_format *format) {
    band room = {0};
    ffk_status status = append_bands(job, format, &room);
    free(room.values.data);
    free(room.scales.data);
    free(room.blocks.data);
    return status;
}

ffk_status cli_append_floats(const cli_block_job *job, ffk_type type) {
    ffk_view values;
    ffk_status status = cli_matrix_create(type, CLI_BAND_ROWS, job->weights->cols, &values);
    for (int64_t first = 0; status == FFK_OK && first < job->weights->rows;
         first += CLI_BAND_ROWS) {
        status = cli_load_band(job->stream, job->weights, first, &values);
        if (status == FFK_OK)
            status = append_view(job, &values);
    }
    free(values.data);
    return status;
}
