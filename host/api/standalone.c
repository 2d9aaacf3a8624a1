/* ffk_dequantize(), ffk_normalize() and ffk_quantize() need no operation. Each is one step. */
#include "host/api/overlap.h"
#include "host/api/sized.h"
#include "host/api/trace.h"
#include "host/streams/stream.h"
#include "host/weights/blueprint.h"

#include <inttypes.h>

/* `input` is the step's largest matrix, and `y` is what it writes. */
static ffk_status run_step(const ffk_stream *stream, const ffk_step *step, const char *name,
                           const ffk_matrix *input, const ffk_matrix *y) {
    if (y->rows == 0)
        return FFK_OK;
    FFK_TRACE_BEGIN(stream->context->trace_domain,
                    "%s %s[%" PRId64 ", %" PRId64 "] to %s[%" PRId64 ", %" PRId64 "]", name,
                    ffk_type_describe(input->type)->name, input->rows, input->cols,
                    ffk_type_describe(y->type)->name, y->rows, y->cols);
    const ffk_status status = ffk_stream_run(stream, step, 1);
    FFK_TRACE_END(stream->context->trace_domain);
    return status;
}

ffk_status ffk_dequantize(ffk_stream *stream, const ffk_weights *weights, const ffk_view *y) {
    FFK_TRY(ffk_require(stream, "stream"));
    const ffk_access access = ffk_access_in_place(stream->context);
    ffk_step step;
    step.kind = FFK_STEP_DECODE;
    ffk_decode_step *decode = &step.decode;
    *decode = (ffk_decode_step){0};
    ffk_weights checked;
    FFK_TRY(ffk_read_weights_in_place(weights, "weights", access, &checked, &decode->source));
    FFK_TRY(ffk_read_view(y, "y", FFK_TYPES_FLOAT, access, &decode->y));
    FFK_TRY(ffk_check_shape(&decode->y, "y", decode->source.rows, decode->source.cols));
    const ffk_region written = ffk_matrix_region(&decode->y, "y");
    FFK_TRY(ffk_check_apart_from_weights(&written, &decode->source));
    return run_step(stream, &step, "dequantize", &decode->source, &decode->y);
}

ffk_status ffk_normalize(ffk_stream *stream, const ffk_rms_norm *norm, const ffk_view *x,
                         const ffk_view *y) {
    FFK_TRY(ffk_require(stream, "stream"));
    const ffk_access access = ffk_access_in_place(stream->context);
    ffk_step step;
    step.kind = FFK_STEP_PREPARE;
    ffk_prepare_step *prepare = &step.prepare;
    *prepare = (ffk_prepare_step){0};
    ffk_input *input = &prepare->input;
    FFK_TRY(ffk_read_view(x, "x", FFK_TYPES_FLOAT, access, &input->x));
    FFK_TRY(ffk_read_norm(norm, input->x.cols, access, input));
    FFK_TRY(ffk_read_view(y, "y", FFK_TYPES_FLOAT, access, &prepare->y));
    FFK_TRY(ffk_check_shape(&prepare->y, "y", input->x.rows, input->x.cols));
    const ffk_region written = ffk_matrix_region(&prepare->y, "y");
    const ffk_region read[] = {ffk_matrix_region(&input->x, "x"),
                               ffk_vector_region(input->norm, input->x.cols, "norm.weight")};
    FFK_TRY(ffk_check_apart(&written, read, 2));
    return run_step(stream, &step, "normalize", &input->x, &prepare->y);
}

/* ---- Quantize -------------------------------------------------------------------------------- */

/* `given` is the caller's own struct, because a grid forgets the offsets of whole blocks. */
static ffk_status check_written_scales(const ffk_prepare_step *prepare, const ffk_scales *given) {
    const ffk_matrix *y = &prepare->y;
    const ffk_grid *grid = &y->scales;
    if (grid->type != FFK_TYPE_F32)
        return ffk_fail(FFK_ERROR_INVALID, "y.scales.type is %s; ffk_quantize() writes f32",
                        ffk_type_describe(grid->type)->name);
    if (given->row_offset != 0 || given->col_offset != 0)
        return ffk_fail(FFK_ERROR_INVALID,
                        "y.scales.row_offset and col_offset are %" PRId64 " and %" PRId64
                        "; both must be 0",
                        given->row_offset, given->col_offset);

    const bool is_static = prepare->input.quant_scale > 0;
    const int64_t group = prepare->input.quant_group;
    if (grid->block_rows != (is_static || y->rows <= 1 ? FFK_BLOCK_WHOLE : 1))
        return ffk_fail(FFK_ERROR_INVALID, "y.scales.block_rows is %" PRId64 "; it must be %s",
                        given->block_rows,
                        is_static ? "FFK_WHOLE under a static scale" : "1 without a static scale");
    if (grid->block_cols != group)
        return ffk_fail(FFK_ERROR_INVALID, "y.scales.block_cols is %" PRId64 "; it must be %s",
                        given->block_cols,
                        group == FFK_BLOCK_WHOLE ? "FFK_WHOLE" : "quantization.group_size");

    const int64_t rows = ffk_scale_rows(y);
    const int64_t cols = ffk_scale_cols(y);
    if (grid->row_stride <= (cols - 1) * grid->col_stride &&
        grid->col_stride <= (rows - 1) * grid->row_stride)
        return ffk_fail(FFK_ERROR_INVALID,
                        "y.scales.row_stride and col_stride are %" PRId64 " and %" PRId64
                        "; the rows of a grid that is written must not overlap",
                        grid->row_stride, grid->col_stride);
    return FFK_OK;
}

static ffk_status check_quantize_overlaps(const ffk_prepare_step *prepare) {
    const ffk_input *input = &prepare->input;
    const ffk_region regions[] = {
        ffk_scales_region(&prepare->y, "y.scales"), ffk_matrix_region(&prepare->y, "y"),
        ffk_matrix_region(&input->x, "x"),
        ffk_vector_region(input->smoothing, input->x.cols, "quantization.smoothing")};
    FFK_TRY(ffk_check_apart(&regions[0], &regions[1], 3));
    return ffk_check_apart(&regions[1], &regions[2], 2);
}

ffk_status ffk_quantize(ffk_stream *stream, const ffk_quantization *quantization, const ffk_view *x,
                        const ffk_view *y) {
    FFK_TRY(ffk_require(stream, "stream"));
    const ffk_access access = ffk_access_in_place(stream->context);
    ffk_step step;
    step.kind = FFK_STEP_PREPARE;
    ffk_prepare_step *prepare = &step.prepare;
    *prepare = (ffk_prepare_step){0};
    ffk_input *input = &prepare->input;
    FFK_TRY(ffk_read_view(x, "x", FFK_TYPES_FLOAT, access, &input->x));
    FFK_TRY(ffk_read_quantization(quantization, "quantization", input->x.cols, access, input));
    FFK_TRY(ffk_read_view(y, "y", FFK_TYPES_CODES, access, &prepare->y));
    FFK_TRY(ffk_check_shape(&prepare->y, "y", input->x.rows, input->x.cols));
    if (prepare->y.type != input->quant_type)
        return ffk_fail(FFK_ERROR_INVALID, "y.type is %s; it must be quantization.type, %s",
                        ffk_type_describe(prepare->y.type)->name,
                        ffk_type_describe(input->quant_type)->name);
    FFK_TRY(check_written_scales(prepare, y->scales));
    FFK_TRY(check_quantize_overlaps(prepare));
    return run_step(stream, &step, "quantize", &input->x, &prepare->y);
}
