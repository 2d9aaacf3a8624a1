#include "host/weights/scale_range.h"

#include "core/error.h"
#include "core/numbers.h"
#include "host/weights/copy_layout.h"

#include <math.h>

enum {
    BYTES_AT_ONCE = 1 << 20
};

/* All scales of a matrix, of every expert, as `count` runs of `bytes`. */
typedef struct runs {
    const void *first;
    int64_t pitch, bytes, count;
} runs;

static runs runs_of(const ffk_matrix *matrix, int64_t copies) {
    if (!ffk_holds_scales(matrix)) {
        const int64_t bytes = ffk_bytes_of(FFK_TYPE_BF16, ffk_scale_cols(matrix));
        return (runs){matrix->scales.data, bytes, bytes, copies * ffk_scale_rows(matrix)};
    }
    const int64_t pitch = ffk_window_bytes(matrix);
    return (runs){ffk_advance(matrix->data, ffk_packed_code_bytes(matrix->type)), pitch,
                  ffk_slots_of(matrix).zeros_at, copies * (ffk_packed_size(matrix) / pitch)};
}

/* A scale that is not finite spoils its outputs on any kernel, as it should. */
static ffk_status check_scales(const uint16_t *scales, int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (fabsf(ffk_from_bf16(scales[i])) >= 0x1p24f && isfinite(ffk_from_bf16(scales[i])))
            return ffk_fail(
                FFK_ERROR_UNSUPPORTED,
                "%s.scales has %g; on a GPU, bf16 scales of u4 and u8 must be below 2^24", name,
                (double)ffk_from_bf16(scales[i]));
    return FFK_OK;
}

static ffk_status check_runs(ffk_stream *stream, runs all, ffk_block room, const char *name) {
    const ffk_context *context = stream->context;
    const int64_t at_once = (int64_t)room.bytes / all.bytes;
    for (int64_t first = 0; first < all.count; first += at_once) {
        const int64_t count = ffk_min(at_once, all.count - first);
        FFK_TRY(context->backend->copy(context->device, stream->queue, room.data, (size_t)all.bytes,
                                       ffk_advance(all.first, first * all.pitch), (size_t)all.pitch,
                                       (size_t)all.bytes, (size_t)count));
        FFK_TRY(ffk_stream_synchronize(stream));
        FFK_TRY(check_scales(room.data, count * all.bytes / 2, name));
    }
    return FFK_OK;
}

ffk_status ffk_check_scale_range(ffk_stream *stream, const ffk_layer *copy) {
    const ffk_context *context = stream->context;
    for (int i = 0; i < 2 * copy->projection_count && context->facts.gpu; i++) {
        const ffk_projection *projection = &copy->projections[i / 2];
        const ffk_matrix *matrix = &projection->weights[i % 2];
        if (!ffk_has_zero_point(matrix->type) || matrix->scales.type != FFK_TYPE_BF16)
            continue;
        const runs all = runs_of(matrix, ffk_copies_of(projection));
        const char *name = i / 2 == 1 ? "down" : i % 2 == FFK_GATE ? "gate" : "up";
        ffk_block room;
        FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_HOST,
                                   (size_t)ffk_max(all.bytes, BYTES_AT_ONCE), NULL,
                                   "checking scales", &room));
        const ffk_status status = check_runs(stream, all, room, name);
        ffk_block_release(context, room);
        FFK_TRY(status);
    }
    return FFK_OK;
}
