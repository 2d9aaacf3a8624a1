#include "host/streams/staging.h"

#include "core/error.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

_Static_assert(FFK_MAX_MOVES == FFK_MAX_CALL_INPUTS + 1, "every input, and the scales of x");

enum {
    /* Up to here a kernel moves a view sooner than a DMA transfer starts. */
    KERNEL_BYTES = 512 << 10,
    /* The matmul kernels write 16 or 32 bytes at a time, which the bus is slow to take. */
    DIRECT_BYTES = 16 << 10,
    /* Past this, watching disturbs the writes by more than it saves. */
    WATCH_BYTES = 8 << 10,
    WATCH_NANOSECONDS = 100000
};

typedef struct arenas {
    ffk_arena device, bounce;
} arenas;

/* A copy is as badly aligned as its source, so that a call has the same plans staged or not. */
static void *take_like(ffk_arena *arena, const void *source, int64_t bytes) {
    const int64_t skew = (int64_t)((uintptr_t)source % 16);
    return ffk_advance(ffk_arena_take(arena, skew + bytes), skew);
}

static ffk_passage place(arenas *room, ffk_passage passage, bool pageable, bool is_output) {
    const int64_t bytes = passage.rows * passage.pitch;
    passage.by_kernel = bytes <= KERNEL_BYTES;
    passage.bounced = pageable && passage.by_kernel;
    passage.direct = is_output && bytes <= DIRECT_BYTES;
    if (passage.bounced)
        passage.bounce = take_like(&room->bounce, passage.host, bytes);
    if (!passage.direct)
        passage.device = take_like(&room->device, passage.host, bytes);
    return passage;
}

static ffk_passage place_view(arenas *room, ffk_matrix *matrix, bool pageable, bool is_output) {
    const int64_t bytes = ffk_bytes_of(matrix->type, matrix->cols);
    const ffk_passage passage =
        place(room,
              (ffk_passage){.host = matrix->data,
                            .host_pitch = matrix->row_bytes,
                            .pitch = bytes + (matrix->row_bytes - bytes) % 16,
                            .bytes = bytes,
                            .rows = matrix->rows},
              pageable, is_output);
    if (!passage.direct || passage.bounced) {
        matrix->data = passage.direct ? passage.bounce : passage.device;
        matrix->row_bytes = passage.pitch;
    }
    return passage;
}

/* The copy keeps the grid's strides. */
static ffk_passage place_scales(arenas *room, ffk_matrix *x, bool pageable) {
    const ffk_region region = ffk_scales_region(x, NULL);
    const ffk_passage passage = place(room,
                                      (ffk_passage){.host = x->scales.data,
                                                    .host_pitch = (int64_t)region.pitch,
                                                    .pitch = (int64_t)region.pitch,
                                                    .bytes = (int64_t)region.width,
                                                    .rows = (int64_t)region.rows},
                                      pageable, false);
    x->scales.data = passage.device;
    return passage;
}

static void lay_out(ffk_request *request, arenas room, ffk_staging *staging) {
    staging->input_count = 0;
    for (int i = 0; i < request->host_count; i++) {
        ffk_matrix *matrix = request->on_host[i].matrix;
        const bool pageable = request->on_host[i].pageable;
        if (matrix == &request->batch.y) {
            staging->output = place_view(&room, matrix, pageable, true);
            staging->has_output = true;
            staging->output_type = matrix->type;
            continue;
        }
        if (matrix->scales.type != FFK_TYPE_NONE)
            staging->inputs[staging->input_count++] = place_scales(&room, matrix, pageable);
        staging->inputs[staging->input_count++] = place_view(&room, matrix, pageable, false);
    }
    staging->device_bytes = room.device.used;
    staging->bounce_bytes = room.bounce.used;
}

/* The name of the first such view, or NULL. */
static const char *find_pageable(const ffk_request *request) {
    for (int i = 0; i < request->host_count; i++)
        if (request->on_host[i].pageable)
            return request->on_host[i].name;
    return NULL;
}

/* A run on the caller's workspace must not need the stream's memory once the call has returned. */
static bool is_staged(const ffk_request *request) {
    return request->host_count > 0 && (find_pageable(request) || !request->args.workspace);
}

void ffk_staging_pretend(ffk_request *request) {
    ffk_staging unused;
    if (is_staged(request))
        lay_out(request, (arenas){0}, &unused);
}

ffk_status ffk_staging_open(ffk_stream *stream, ffk_request *request, ffk_staging *staging) {
    staging->input_count = 0;
    staging->has_output = false;
    staging->waits = find_pageable(request) != NULL;
    if (!is_staged(request))
        return FFK_OK;
    bool capturing = false;
    if (staging->waits)
        FFK_TRY(ffk_stream_is_capturing(stream, &capturing));
    if (capturing)
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s is in pageable memory, which a capture cannot use; pin it",
                        find_pageable(request));
    ffk_scratch *staged = &stream->staged[staging->waits];
    const ffk_call given = request->batch;
    ffk_staging sizes;
    lay_out(request, (arenas){0}, &sizes);
    request->batch = given;
    /* Kernels can also use pinned memory where it is. */
    if (!ffk_stream_can_hold(stream, staged, (size_t)sizes.device_bytes))
        return FFK_OK;
    FFK_TRY(ffk_stream_reserve(stream, staged, (size_t)sizes.device_bytes));
    FFK_TRY(ffk_stream_reserve(stream, &stream->bounce, (size_t)sizes.bounce_bytes));
    lay_out(request, (arenas){{.base = staged->block.data}, {.base = stream->bounce.block.data}},
            staging);
    return FFK_OK;
}

/* ---- Watching. A small y arrives a microsecond before the stream is seen to end. ------------- */

/* A value of these bytes is a NaN that no kernel writes. If one did, it would only cost time. */
enum {
    UNWRITTEN = 0xFF
};

/* Whether the last value of y is the last thing that the plan does. Spare blocks of a work list,
 * and cuBLASLt's kernels, may go on using the workspace after it. */
static bool ends_with_y(const ffk_plan *plan) {
    const ffk_step *last = &plan->steps[plan->step_count - 1];
    return last->kind != FFK_STEP_MATMUL || (last->matmul.projection.experts == 0 &&
                                             last->matmul.config.kernel != FFK_KERNEL_CUBLASLT);
}

static bool can_watch(const ffk_staging *staging, const ffk_plan *plan) {
    const ffk_passage *y = &staging->output;
    return staging->has_output && ends_with_y(plan) && y->direct && y->bounced &&
           y->pitch == y->bytes && y->rows * y->bytes <= WATCH_BYTES &&
           ((uintptr_t)y->bounce | (uintptr_t)y->bytes) % sizeof(uint64_t) == 0;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Whether all of y arrives soon. Each value is written once, after its inputs were read. */
static bool watch(const ffk_staging *staging) {
    const int bits = 8 * (int)ffk_bytes_of(staging->output_type, 1);
    const uint64_t ones = UINT64_MAX / (UINT64_MAX >> (64 - bits)), tops = ones << (bits - 1);
    const volatile uint64_t *words = staging->output.bounce;
    const int64_t count = staging->output.rows * staging->output.bytes / (int64_t)sizeof *words;
    const int64_t deadline = nanoseconds() + WATCH_NANOSECONDS;
    for (int64_t i = 0; i < count;) {
        const uint64_t word = words[i];
        if (((~word - ones) & word & tops) == 0) /* No value of the word is all ones. */
            i++;
        else if (nanoseconds() > deadline)
            return false;
    }
    atomic_thread_fence(memory_order_acquire);
    return true;
}

/* ---- Moving ---------------------------------------------------------------------------------- */

static ffk_move reversed(ffk_move move) {
    return (ffk_move){(void *)move.from, move.to,    move.from_pitch,
                      move.to_pitch,     move.bytes, move.rows};
}

static ffk_move into_bounce(const ffk_passage *passage) {
    return (ffk_move){passage->bounce,     passage->host,  passage->pitch,
                      passage->host_pitch, passage->bytes, passage->rows};
}

static ffk_move onto_device(const ffk_passage *passage) {
    return (ffk_move){passage->device, passage->bounced ? passage->bounce : passage->host,
                      passage->pitch,  passage->bounced ? passage->pitch : passage->host_pitch,
                      passage->bytes,  passage->rows};
}

static void move_now(ffk_move move) {
    for (int64_t row = 0; row < move.rows; row++)
        memcpy(ffk_advance(move.to, row * move.to_pitch),
               ffk_advance(move.from, row * move.from_pitch), (size_t)move.bytes);
}

static ffk_status move_by_engine(const ffk_stream *stream, ffk_move move) {
    return ffk_stream_submit(stream, &(ffk_work){FFK_WORK_COPY, .copy = move});
}

ffk_status ffk_staging_send(const ffk_stream *stream, ffk_staging *staging, ffk_plan *plan) {
    const ffk_passage *y = &staging->output;
    staging->watched = can_watch(staging, plan);
    if (staging->watched)
        memset(y->bounce, UNWRITTEN, (size_t)(y->rows * y->pitch));
    if (staging->input_count == 0)
        return FFK_OK;

    ffk_move_step small = {0};
    for (const ffk_passage *input = staging->inputs; input < staging->inputs + staging->input_count;
         input++) {
        if (input->bounced)
            move_now(into_bounce(input));
        if (input->by_kernel)
            small.moves[small.count++] = onto_device(input);
        else
            FFK_TRY(move_by_engine(stream, onto_device(input)));
    }
    if (small.count > 0) {
        memmove(plan->steps + 1, plan->steps, (size_t)plan->step_count++ * sizeof *plan->steps);
        plan->steps[0].kind = FFK_STEP_MOVE;
        plan->steps[0].move = small;
    }
    return FFK_OK;
}

void ffk_staging_add_return(const ffk_staging *staging, ffk_plan *plan) {
    const ffk_passage *y = &staging->output;
    if (staging->has_output && y->by_kernel && !y->direct)
        plan->steps[plan->step_count++] =
            (ffk_step){FFK_STEP_MOVE, .move = {1, {reversed(onto_device(y))}}};
}

ffk_status ffk_staging_close(ffk_stream *stream, const ffk_staging *staging, ffk_status status) {
    const ffk_passage *y = &staging->output;
    if (status == FFK_OK && staging->has_output && !y->by_kernel)
        status = move_by_engine(stream, reversed(onto_device(y)));
    if (!staging->waits)
        return status;
    if (status == FFK_OK && staging->watched && watch(staging))
        ffk_stream_caught_up(stream);
    else /* Also after a failure, since the next call fills the pinned memory again at once. */
        FFK_TRY(ffk_stream_synchronize(stream));
    if (status == FFK_OK && staging->has_output && y->bounced)
        move_now(reversed(into_bounce(y)));
    return status;
}
