/* ffk_packed_bytes(), ffk_pack(), ffk_unpack() and ffk_unpack_scales(). */
#include "host/api/overlap.h"
#include "host/api/trace.h"
#include "host/streams/stream.h"
#include "host/weights/bank.h"

#include <inttypes.h>

/* The caller's weights, and the same in the other layout. */
typedef struct request {
    ffk_matrix from, to;
    ffk_bank_source source;
    int32_t count;
    int64_t each_bytes; /* Of one matrix in the other layout. */
} request;

static ffk_status read_request(const ffk_weights *given, int32_t experts, ffk_access access,
                               ffk_layout target, request *job) {
    ffk_weights weights;
    *job = (request){.count = experts > 0 ? experts : 1};
    FFK_TRY(ffk_check_range(experts, "experts", 0, FFK_MAX_EXPERTS));
    FFK_TRY(experts > 0 ? ffk_read_bank(given, "weights", experts, access, &weights, &job->from,
                                        &job->source)
                        : ffk_read_weights(given, "weights", access, &weights, &job->from));
    FFK_TRY(ffk_inside("weights", ffk_check_packable(&job->from, access)));
    job->to = job->from;
    job->to.layout = FFK_LAYOUT_ROWS;
    job->to.row_bytes = ffk_bytes_of(weights.type, weights.cols);
    if (target == FFK_LAYOUT_PACKED)
        job->to = ffk_as_packed(&job->to, NULL);
    job->each_bytes = ffk_stored_rows(&job->to) * job->to.row_bytes;
    if (job->each_bytes > FFK_MAX_BYTES / job->count)
        return ffk_fail(FFK_ERROR_INVALID,
                        "experts is %d; so many matrices of %" PRId64
                        " bytes overflow the address space",
                        (int)experts, job->each_bytes);
    return FFK_OK;
}

ffk_status ffk_packed_bytes(const ffk_context *context, const ffk_weights *weights, int32_t experts,
                            size_t *bytes) {
    request job;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(bytes, "bytes"));
    const ffk_access access = {.pageable = true, .packed = context->facts.gpu, .unread = true};
    FFK_TRY(read_request(weights, experts, access, FFK_LAYOUT_PACKED, &job));
    *bytes = (size_t)(job.count * job.each_bytes);
    return FFK_OK;
}

static ffk_status check_apart(const request *job, ffk_region written) {
    for (int32_t expert = 0; expert < job->count; expert++) {
        const ffk_matrix own =
            ffk_shift_matrix(&job->from, ffk_source_offsets(&job->source, expert));
        FFK_TRY(ffk_check_apart_from_weights(&written, &own));
    }
    return FFK_OK;
}

static ffk_status check_target(const request *job, const void *data, const char *name,
                               size_t bytes) {
    const size_t needed = (size_t)(job->count * job->each_bytes);
    FFK_TRY(ffk_require(data, name));
    if (job->from.layout == job->to.layout)
        return ffk_fail(FFK_ERROR_INVALID, "weights.layout is %s already",
                        ffk_is_packed(&job->to) ? "packed" : "rows");
    if (ffk_is_in_words(&job->from) && !ffk_is_packed(&job->to))
        return ffk_fail(FFK_ERROR_INVALID,
                        "weights.layout is not packed, so there is nothing to unpack");
    if (ffk_is_packed(&job->to) && (uintptr_t)data % FFK_PACKED_ALIGNMENT != 0)
        return ffk_fail(FFK_ERROR_INVALID, "%s is %p; it must be aligned to %d bytes", name, data,
                        FFK_PACKED_ALIGNMENT);
    if (bytes < needed)
        return ffk_fail(FFK_ERROR_INVALID, "bytes is %zu; these weights need %zu", bytes, needed);
    return check_apart(job, ffk_bytes_region(data, needed, name));
}

/* Stacked experts take one launch. Separate ones take one each, which needs no table on the device.
 * `pack` has the first target and the strides to the others. */
static ffk_status queue_steps(const ffk_stream *stream, const request *job, ffk_pack_step pack) {
    const ffk_bank_source *source = &job->source;
    const ffk_bank targets = {.stride = pack.to_stride};
    const bool apart =
        source->weights.pointers || source->scales.pointers || source->zeros.pointers;
    pack.count = apart ? 1 : job->count;
    if (!apart)
        pack.from_bank.stride = ffk_source_offsets(source, 1);
    for (int32_t first = 0; first < job->count; first += pack.count) {
        ffk_step step = {.kind = FFK_STEP_PACK, .pack = pack};
        step.pack.from = ffk_shift_matrix(&job->from, ffk_source_offsets(source, first));
        step.pack.to = ffk_shift_matrix(&pack.to, ffk_expert_offsets(&targets, first));
        FFK_TRY(ffk_stream_run(stream, &step, 1));
    }
    return FFK_OK;
}

static ffk_status queue_traced(const ffk_stream *stream, const request *job, ffk_pack_step pack) {
    FFK_TRACE_BEGIN(stream->context->trace_domain, "%s %s[%" PRId64 ", %" PRId64 "]",
                    ffk_is_packed(&pack.to) ? "pack" : "unpack", ffk_info_of(job->from.type)->name,
                    job->from.rows, job->from.cols);
    const ffk_status status = queue_steps(stream, job, pack);
    FFK_TRACE_END(stream->context->trace_domain);
    return status;
}

static ffk_status convert(ffk_stream *stream, const ffk_weights *weights, int32_t experts,
                          ffk_layout target, void *data, size_t bytes) {
    request job;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(read_request(weights, experts, ffk_access_in_place(stream->context), target, &job));
    FFK_TRY(check_target(&job, data, target == FFK_LAYOUT_PACKED ? "packed" : "rows", bytes));
    job.to.data = data;
    return queue_traced(stream, &job,
                        (ffk_pack_step){.to = job.to, .to_stride.weights = job.each_bytes});
}

ffk_status ffk_pack(ffk_stream *stream, const ffk_weights *weights, int32_t experts, void *packed,
                    size_t bytes) {
    return convert(stream, weights, experts, FFK_LAYOUT_PACKED, packed, bytes);
}

ffk_status ffk_unpack(ffk_stream *stream, const ffk_weights *weights, int32_t experts, void *rows,
                      size_t bytes) {
    return convert(stream, weights, experts, FFK_LAYOUT_ROWS, rows, bytes);
}

ffk_status ffk_unpack_scales(ffk_stream *stream, const ffk_weights *weights, int32_t experts,
                             void *scales, void *zero_points) {
    request job;
    FFK_TRY(ffk_require(stream, "stream"));
    FFK_TRY(read_request(weights, experts, ffk_access_in_place(stream->context), FFK_LAYOUT_ROWS,
                         &job));
    if (!ffk_holds_scales(&job.from))
        return ffk_fail(FFK_ERROR_INVALID, "weights hold no scales; only packed u4, u8, e2m1 and "
                                           "MXFP8 do");
    const ffk_type_info *type = ffk_info_of(job.from.scales.type);
    const bool has_zeros = job.from.extras.has_zeros;
    FFK_TRY(ffk_require(scales, "scales"));
    if ((uintptr_t)scales % (uintptr_t)type->alignment != 0)
        return ffk_fail(FFK_ERROR_INVALID, "scales is %p; %s must be aligned to %d bytes", scales,
                        type->name, (int)type->alignment);
    if (has_zeros)
        FFK_TRY(ffk_require(zero_points, "zero_points"));

    const int64_t bytes = ffk_scale_bytes(&job.from);
    ffk_pack_step pack = {
        .to = job.to,
        .to_stride = {.scales = bytes, .zeros = has_zeros ? bytes / type->block_bytes : 0},
        .scales_only = true};
    pack.to.scales.data = scales;
    pack.to.scales.row_stride = ffk_scale_cols(&job.from);
    pack.to.extras.zeros = zero_points;
    const ffk_region written[] = {
        ffk_bytes_region(scales, (size_t)(job.count * bytes), "scales"),
        ffk_bytes_region(zero_points, (size_t)(job.count * pack.to_stride.zeros), "zero_points")};
    FFK_TRY(check_apart(&job, written[0]));
    FFK_TRY(check_apart(&job, written[1]));
    FFK_TRY(ffk_check_apart(&written[0], &written[1], 1));
    return queue_traced(stream, &job, pack);
}
