#include "host/api/args.h"

#include "host/api/sized.h"
#include "host/api/view.h"

#include <inttypes.h>

typedef struct reader {
    const ffk_op *op;
    ffk_access access;
    ffk_request *request;
} reader;

static ffk_status read_view(const reader *job, const ffk_view *given, const char *name,
                            ffk_type_set types, ffk_matrix *matrix) {
    ffk_request *request = job->request;
    FFK_TRY(ffk_read_view(given, name, types, job->access, matrix));
    if (given->memory != FFK_MEMORY_DEVICE && job->op->context->facts.gpu) {
        request->on_host[request->host_count].matrix = matrix;
        request->on_host[request->host_count].name = name;
        request->on_host[request->host_count++].pageable = given->memory == FFK_MEMORY_HOST;
    }
    return FFK_OK;
}

static ffk_status refuse_if_set(const void *view, const char *name, const char *reason) {
    return view ? ffk_fail(FFK_ERROR_INVALID, "%s is set, but %s", name, reason) : FFK_OK;
}

/* ---- Experts --------------------------------------------------------------------------------- */

static ffk_status read_counts(const reader *job) {
    const ffk_args *args = &job->request->args;
    ffk_matrix *counts = &job->request->batch.counts;
    const char *reason = "so is expert_counts, whose rows are grouped already";
    FFK_TRY(refuse_if_set(args->expert_ids, "expert_ids", reason));
    FFK_TRY(refuse_if_set(args->expert_weights, "expert_weights", reason));
    FFK_TRY(refuse_if_set(args->expert_map, "expert_map", reason));
    FFK_TRY(read_view(job, args->expert_counts, "expert_counts", FFK_TYPES_INDICES, counts));
    return ffk_check_shape(counts, "expert_counts", 1, job->op->info.experts);
}

static ffk_status read_ids(const reader *job) {
    const ffk_args *args = &job->request->args;
    ffk_call *batch = &job->request->batch;
    const ffk_matrix *ids = &batch->ids;
    FFK_TRY(read_view(job, args->expert_ids, "expert_ids", FFK_TYPES_INDICES, &batch->ids));
    if (ids->cols > job->op->info.top_k)
        return ffk_fail(FFK_ERROR_INVALID,
                        "expert_ids has %" PRId64 " columns; it must have at most the operation's "
                        "top_k, %" PRId32,
                        ids->cols, job->op->info.top_k);
    if (batch->x.rows != ids->rows && batch->x.rows != ids->rows * ids->cols)
        return ffk_fail(FFK_ERROR_INVALID,
                        "x has %" PRId64 " rows; expert_ids of [%" PRId64 ", %" PRId64
                        "] needs one for each token or for each id",
                        batch->x.rows, ids->rows, ids->cols);
    if (!args->expert_weights)
        return FFK_OK;
    FFK_TRY(
        read_view(job, args->expert_weights, "expert_weights", FFK_TYPES_FLOAT, &batch->weights));
    return ffk_check_shape(&batch->weights, "expert_weights", ids->rows, ids->cols);
}

/* An x that comes rounded was smoothed for the experts, which the other parts cannot undo. */
static ffk_status check_smoothing(const ffk_request *request) {
    if (request->batch.x.scales.type == FFK_TYPE_NONE || ffk_parts_are_one(&request->parts))
        return FFK_OK;
    for (int part = 0; part < FFK_MAX_PARTS; part++) {
        const ffk_layer *layer = request->parts.layers[part];
        if (layer && layer->projections[0].input.smoothing.type != FFK_TYPE_NONE)
            return ffk_fail(
                FFK_ERROR_INVALID,
                "x is %s, and so already smoothed; with quantize_input.smoothing, a router or a "
                "shared expert needs x of a float type",
                ffk_info_of(request->batch.x.type)->name);
    }
    return FFK_OK;
}

static ffk_status read_experts(const reader *job) {
    ffk_request *request = job->request;
    const ffk_args *args = &request->args;
    const ffk_layer **parts = request->parts.layers;
    ffk_call *batch = &request->batch;
    if (args->expert_counts)
        return read_counts(job);
    if (args->expert_map) {
        FFK_TRY(read_view(job, args->expert_map, "expert_map", FFK_TYPES_INDICES, &batch->map));
        FFK_TRY(ffk_check_shape(&batch->map, "expert_map", 1, batch->map.cols));
    }
    if (args->expert_ids) {
        FFK_TRY(read_ids(job));
    } else {
        FFK_TRY(refuse_if_set(args->expert_weights, "expert_weights", "expert_ids is NULL"));
        parts[FFK_ROUTER_PART] = ffk_op_layer(job->op, FFK_ROUTER_PART);
        if (!parts[FFK_ROUTER_PART])
            return ffk_fail(FFK_ERROR_INVALID,
                            "expert_ids and expert_counts are NULL; an operation "
                            "with experts and no router needs one of them");
    }
    if (args->expert_ids && !args->expert_weights)
        return FFK_OK;
    parts[FFK_SHARED_PART] = ffk_op_layer(job->op, FFK_SHARED_PART);
    parts[FFK_SHARED_GATE_PART] = ffk_op_layer(job->op, FFK_SHARED_GATE_PART);
    FFK_TRY(check_smoothing(request));
    if (parts[FFK_SHARED_PART] && batch->x.rows != ffk_call_tokens(batch))
        return ffk_fail(FFK_ERROR_INVALID,
                        "x has a row for each id, but the shared expert needs one for each token");
    return FFK_OK;
}

static ffk_status refuse_experts(const ffk_args *args) {
    const char *reason = "the operation has no experts";
    FFK_TRY(refuse_if_set(args->expert_ids, "expert_ids", reason));
    FFK_TRY(refuse_if_set(args->expert_weights, "expert_weights", reason));
    FFK_TRY(refuse_if_set(args->expert_map, "expert_map", reason));
    return refuse_if_set(args->expert_counts, "expert_counts", reason);
}

/* ---- All calls ------------------------------------------------------------------------------- */

static bool is_unsummed(const ffk_args *args) {
    return args->expert_counts || (args->expert_ids && !args->expert_weights);
}

static ffk_status read_views(const reader *job) {
    const ffk_op_info *info = &job->op->info;
    const ffk_args *args = &job->request->args;
    ffk_call *batch = &job->request->batch;
    FFK_TRY(read_view(job, args->x, "x", FFK_TYPES_FLOAT_OR_CODES, &batch->x));
    FFK_TRY(ffk_check_shape(&batch->x, "x", batch->x.rows, info->inputs));
    FFK_TRY(info->experts > 0 ? read_experts(job) : refuse_experts(args));
    const int64_t rows = is_unsummed(args) ? ffk_call_pairs(batch) : ffk_call_tokens(batch);
    if (is_unsummed(args))
        FFK_TRY(refuse_if_set(args->residual, "residual", "the experts' rows are not summed"));
    if (args->residual) {
        FFK_TRY(read_view(job, args->residual, "residual", FFK_TYPES_FLOAT, &batch->residual));
        FFK_TRY(ffk_check_shape(&batch->residual, "residual", rows, info->outputs));
    }
    FFK_TRY(read_view(job, args->y, "y", FFK_TYPES_FLOAT, &batch->y));
    return ffk_check_shape(&batch->y, "y", rows, info->outputs);
}

static ffk_status check_outside_op(const ffk_region *written, const ffk_op *op) {
    for (int part = 0; part < FFK_MAIN_PART; part++) {
        const ffk_status status =
            op->parts[part] ? ffk_check_outside(written, &op->parts[part]->footprint) : FFK_OK;
        if (status != FFK_OK)
            return ffk_fail(status, "in the %s: %s", ffk_op_part_name(op, part), ffk_last_error());
    }
    return ffk_check_outside(written, &op->parts[FFK_MAIN_PART]->footprint);
}

static ffk_status check_overlaps(const ffk_op *op, const ffk_request *request) {
    const ffk_args *args = &request->args;
    const ffk_call *batch = &request->batch;
    ffk_region regions[FFK_MAX_CALL_INPUTS + 2];
    const ffk_region *y = &regions[0];
    int count = 0;
    regions[count++] = ffk_matrix_region(&batch->y, "y");
    /* An ffn has read all of a token's x before it writes any of its y. A linear has not. */
    if (op->info.intermediate == 0 || is_unsummed(args) || !ffk_same_matrix(&batch->y, &batch->x))
        regions[count++] = ffk_matrix_region(&batch->x, "x");
    if (!ffk_same_matrix(&batch->y, &batch->residual))
        regions[count++] = ffk_matrix_region(&batch->residual, "residual");
    regions[count++] = ffk_scales_region(&batch->x, "x.scales");
    if (op->info.experts > 0) {
        regions[count++] = ffk_matrix_region(&batch->ids, "expert_ids");
        regions[count++] = ffk_matrix_region(&batch->weights, "expert_weights");
        regions[count++] = ffk_matrix_region(&batch->map, "expert_map");
        regions[count++] = ffk_matrix_region(&batch->counts, "expert_counts");
    }
    FFK_TRY(ffk_check_apart(y, regions + 1, count - 1));
    FFK_TRY(check_outside_op(y, op));
    if (!args->workspace)
        return FFK_OK;
    const ffk_region workspace =
        ffk_bytes_region(args->workspace, args->workspace_bytes, "workspace");
    FFK_TRY(ffk_check_apart(&workspace, regions, count));
    return check_outside_op(&workspace, op);
}

ffk_status ffk_read_args(const ffk_op *op, const ffk_args *given, bool unread,
                         ffk_request *request) {
    const ffk_args *args = &request->args;
    FFK_TRY(ffk_sized_read(FFK_SIZED_TYPE(ffk_args), given, "args", &request->args));
    if (args->plan < 0)
        return ffk_fail(FFK_ERROR_INVALID, "plan is %" PRId32 "; it must not be negative",
                        args->plan);
    request->batch = (ffk_call){0};
    request->parts = (ffk_parts){.layers[FFK_MAIN_PART] = ffk_op_layer(op, FFK_MAIN_PART)};
    request->host_count = 0;
    FFK_TRY(read_views(&(reader){op, {.pageable = true, .unread = unread}, request}));
    FFK_TRY(ffk_check_workspace(args->workspace, args->workspace_bytes, unread));
    return check_overlaps(op, request);
}
