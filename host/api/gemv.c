/* ffk_int8_gemv() and its tuning. */
#include "host/plan/gemv.h"
#include "host/api/overlap.h"
#include "host/api/sized.h"
#include "host/api/trace.h"
#include "host/api/view.h"
#include "host/streams/stream.h"
#include "host/tune/table.h"
#include "host/tune/tune.h"

#include <inttypes.h>

typedef struct gemv_call {
    ffk_int8_gemv_args args;
    ffk_layer layer;
    ffk_call call;
} gemv_call;

static ffk_status check_row_scales(const ffk_matrix *matrix, const char *name) {
    const ffk_grid *grid = &matrix->scales;
    if (grid->block_cols == FFK_BLOCK_WHOLE &&
        (grid->block_rows == 1 || grid->block_rows == FFK_BLOCK_WHOLE))
        return FFK_OK;
    return ffk_fail(FFK_ERROR_INVALID,
                    "%s.scales has blocks of %" PRId64 " x %" PRId64 "; ffk_int8_gemv() takes "
                    "block_rows of 1 or FFK_WHOLE, and block_cols of FFK_WHOLE",
                    name, ffk_min(grid->block_rows, matrix->rows),
                    ffk_min(grid->block_cols, matrix->cols));
}

static ffk_status read_gemv_weights(const ffk_weights *given, ffk_access access,
                                    ffk_matrix *matrix) {
    ffk_weights weights;
    FFK_TRY(ffk_read_weights_in_place(given, "weights", access, &weights, matrix));
    FFK_TRY(ffk_inside("weights", ffk_check_type(weights.type, FFK_TYPES_I8)));
    if (ffk_is_packed(matrix))
        return ffk_fail(FFK_ERROR_INVALID, "weights.layout is packed; ffk_int8_gemv() takes rows");
    if (weights.bias || weights.global_scale)
        return ffk_fail(FFK_ERROR_INVALID, "weights.%s is set; ffk_int8_gemv() takes none",
                        weights.bias ? "bias" : "global_scale");
    if (weights.cols > FFK_INT8_MAX_COLS)
        return ffk_fail(FFK_ERROR_INVALID,
                        "weights.cols is %" PRId64 "; the int32 sums could overflow above "
                        "FFK_INT8_MAX_COLS, %d",
                        weights.cols, FFK_INT8_MAX_COLS);
    return check_row_scales(matrix, "weights");
}

static ffk_status check_overlaps(const gemv_call *gemv) {
    const ffk_matrix *x = &gemv->call.x, *weights = &gemv->layer.projections[0].weights[FFK_UP];
    const ffk_region regions[] = {
        ffk_bytes_region(gemv->args.workspace, gemv->args.workspace_bytes, "workspace"),
        ffk_matrix_region(&gemv->call.y, "y"),
        ffk_matrix_region(x, "x"),
        ffk_scales_region(x, "x.scales"),
        ffk_matrix_region(weights, "weights"),
        ffk_scales_region(weights, "weights.scales")};
    FFK_TRY(ffk_check_apart(&regions[1], &regions[2], 4));
    return ffk_check_apart(&regions[0], &regions[1], 5);
}

/* If `unread`, only the weights need to be there. */
static ffk_status read_call(const ffk_stream *stream, const ffk_int8_gemv_args *given, bool unread,
                            gemv_call *gemv) {
    *gemv = (gemv_call){.layer.projection_count = 1};
    const ffk_int8_gemv_args *args = &gemv->args;
    ffk_matrix *weights = &gemv->layer.projections[0].weights[FFK_UP];
    ffk_matrix *x = &gemv->call.x, *y = &gemv->call.y;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_int8_gemv_args), given, "args", &gemv->args));
    gemv->layer.projections[0].constant_weights = args->constant_weights;
    ffk_access access = ffk_access_in_place(stream->context);
    FFK_TRY(read_gemv_weights(args->weights, access, weights));
    access.unread = unread;
    FFK_TRY(ffk_read_view(args->x, "x", FFK_TYPES_I8, access, x));
    FFK_TRY(ffk_check_shape(x, "x", x->rows, weights->cols));
    FFK_TRY(check_row_scales(x, "x"));
    FFK_TRY(ffk_read_view(args->y, "y", FFK_TYPES_FLOAT_OR_I32, access, y));
    FFK_TRY(ffk_check_shape(y, "y", x->rows, weights->rows));
    FFK_TRY(ffk_check_workspace(args->workspace, args->workspace_bytes, unread));
    return check_overlaps(gemv);
}

static ffk_subject subject_of(const ffk_context *context, const gemv_call *gemv) {
    static const ffk_planner planner = {ffk_gemv_list, ffk_gemv_build, .exact = true};
    const ffk_matrix *y = &gemv->call.y;
    ffk_subject subject = {"int8_gemv",  &planner,    context->facts,
                           &gemv->layer, &gemv->call, ffk_layer_key(&gemv->layer)};
    if (gemv->args.workspace_bytes < ffk_int8_gemv_workspace_bytes(y->rows, y->cols))
        subject.facts.cublaslt = false;
    return subject;
}

/* A tuned choice that uses cuBLASLt has opened it, so it can be captured. */
static ffk_status run(const ffk_stream *stream, const gemv_call *gemv) {
    const ffk_subject subject = subject_of(stream->context, gemv);
    const ffk_entry *tuned = ffk_table_find(stream->context, &subject);
    ffk_choice guess;
    ffk_plan plan;
    ffk_gemv_list(&subject.facts, &gemv->layer, &gemv->call, &guess, 1);
    ffk_gemv_build(&subject.facts, &gemv->layer, &gemv->call, tuned ? &tuned->choice : &guess,
                   gemv->args.workspace, &plan);
    return ffk_stream_run(stream, plan.steps, plan.step_count);
}

ffk_status ffk_int8_gemv(ffk_stream *stream, const ffk_int8_gemv_args *args) {
    gemv_call gemv;
    FFK_TRY(read_call(stream, args, false, &gemv));
    const ffk_matrix *y = &gemv.call.y;
    if (y->rows == 0)
        return FFK_OK;
    FFK_TRACE_BEGIN(stream->context->trace_domain,
                    "int8_gemv %s m=%" PRId64 " n=%" PRId64 " k=%" PRId64,
                    ffk_type_describe(y->type)->name, y->rows, y->cols, gemv.call.x.cols);
    const ffk_status status = run(stream, &gemv);
    FFK_TRACE_END(stream->context->trace_domain);
    return status;
}

ffk_status ffk_int8_gemv_tune(ffk_stream *stream, const ffk_int8_gemv_args *args,
                              ffk_tune_result *result) {
    gemv_call gemv;
    FFK_TRY(read_call(stream, args, true, &gemv));
    const ffk_subject subject = subject_of(stream->context, &gemv);
    return ffk_tune(stream, &subject, result);
}
