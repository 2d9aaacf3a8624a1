#include "host/tune/probe.h"

#include "core/error.h"
#include "core/numbers.h"
#include "host/api/view.h"

#include <math.h>
#include <string.h>

enum {
    PERIOD = 7, /* Shares no factor with any tile, so a row in the wrong place shows. */
    CHECKED_ROWS = 16,
    LEAST_STAGING_BYTES = 1 << 16
};

static int64_t row_width(const ffk_matrix *matrix) {
    return ffk_bytes_of(matrix->type, matrix->cols);
}

static int64_t span(const ffk_matrix *matrix) {
    return (matrix->rows - 1) * matrix->row_bytes + row_width(matrix);
}

static ffk_status copy_rows(const ffk_probe *probe, void *to, int64_t to_pitch, const void *from,
                            int64_t from_pitch, int64_t bytes, int64_t rows) {
    const ffk_context *context = probe->stream->context;
    return context->backend->copy(context->device, probe->stream->queue, to, (size_t)to_pitch, from,
                                  (size_t)from_pitch, (size_t)bytes, (size_t)rows);
}

static ffk_status wait_for(const ffk_probe *probe) {
    const ffk_context *context = probe->stream->context;
    return context->backend->queue_synchronize(context->device, probe->stream->queue);
}

/* Repeats the first `filled` bytes up to `bytes`, on the device. */
static ffk_status repeat(const ffk_probe *probe, void *data, int64_t filled, int64_t bytes) {
    for (; filled < bytes; filled *= 2) {
        const int64_t more = ffk_min(filled, bytes - filled);
        FFK_TRY(copy_rows(probe, ffk_advance(data, filled), more, data, more, more, 1));
    }
    return FFK_OK;
}

/* Repeats the start of the staging memory, which is free again on return. */
static ffk_status spread(const ffk_probe *probe, void *data, int64_t bytes) {
    const int64_t first = ffk_min(bytes, LEAST_STAGING_BYTES);
    if (bytes == 0)
        return FFK_OK;
    FFK_TRY(copy_rows(probe, data, first, probe->staging.data, first, first, 1));
    FFK_TRY(repeat(probe, data, first, bytes));
    return wait_for(probe);
}

/* ---- Inputs ---------------------------------------------------------------------------------- */

static uint64_t advance(uint64_t *state) {
    return *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
}

/* Stores 2^exponent, with a sign and a mantissa from `noise`. An int8 takes the noise alone. */
static void store_value(void *to, ffk_type type, int exponent, uint32_t noise) {
    static const struct {
        int mantissa_bits, bias;
    } formats[] = {[FFK_TYPE_F32] = {23, 127},
                   [FFK_TYPE_F16] = {10, 15},
                   [FFK_TYPE_BF16] = {7, 127},
                   [FFK_TYPE_E4M3] = {3, 7},
                   [FFK_TYPE_UE8M0] = {0, 127}};
    const int bytes = (int)ffk_bytes_of(type, 1), mantissa_bits = formats[type].mantissa_bits;
    const uint32_t mask = (1u << (8 * bytes - 1)) | ((1u << mantissa_bits) - 1);
    uint32_t bits = noise;
    if (type != FFK_TYPE_I8)
        bits = (noise & mask) | (uint32_t)(formats[type].bias + exponent) << mantissa_bits;
    memcpy(to, &bits, (size_t)bytes);
}

/* Moves `*data` to new memory of the same alignment. */
static ffk_status mirror(const ffk_probe *probe, int64_t bytes, void **data, ffk_block *block) {
    const int64_t offset = (int64_t)((uintptr_t)*data % FFK_ALIGNMENT);
    FFK_TRY(ffk_block_allocate(probe->stream->context, FFK_MEMORY_DEVICE, (size_t)(offset + bytes),
                               probe->stream->queue, "activations to tune on", block));
    *data = ffk_advance(block->data, offset);
    return FFK_OK;
}

/* Values are below 2^(top + 1). */
static ffk_status seed_matrix(const ffk_probe *probe, int top, ffk_matrix *matrix,
                              ffk_block *block) {
    const int64_t rows = ffk_min(matrix->rows, PERIOD), size = ffk_bytes_of(matrix->type, 1);
    uint64_t state = (uint64_t)top;
    for (int64_t i = 0; i < rows * matrix->cols; i++) {
        advance(&state);
        store_value(ffk_advance(probe->staging.data, i * size), matrix->type,
                    top - (int)(state >> 30 & 3), (uint32_t)(state >> 32));
    }
    FFK_TRY(mirror(probe, span(matrix), &matrix->data, block));
    FFK_TRY(copy_rows(probe, matrix->data, matrix->row_bytes, probe->staging.data,
                      row_width(matrix), row_width(matrix), rows));
    FFK_TRY(repeat(probe, matrix->data, PERIOD * matrix->row_bytes, span(matrix)));
    return wait_for(probe);
}

/* All the same, so that tokens still repeat, and such that x comes out near 1. */
static ffk_status seed_scales(const ffk_probe *probe, ffk_matrix *x, ffk_block *block) {
    ffk_grid *grid = &x->scales;
    const int64_t size = ffk_bytes_of(grid->type, 1);
    const int64_t last =
        (ffk_scale_rows(x) - 1) * grid->row_stride + (ffk_scale_cols(x) - 1) * grid->col_stride;
    for (int64_t at = 0; at < LEAST_STAGING_BYTES; at += size)
        store_value(ffk_advance(probe->staging.data, at), grid->type,
                    x->type == FFK_TYPE_I8 ? -6 : -1, 0);
    FFK_TRY(mirror(probe, (last + 1) * size, &grid->data, block));
    return spread(probe, grid->data, (last + 1) * size);
}

/* Each call's ids, or its counts, follow those of the next. */
static ffk_status seed_experts(ffk_probe *probe, const ffk_layer *layer) {
    const ffk_context *context = probe->stream->context;
    ffk_call *call = &probe->call;
    const bool grouped = call->counts.type != FFK_TYPE_NONE;
    ffk_matrix *target = grouped ? &call->counts : &call->ids;
    const int64_t each = target->rows * target->cols, pairs = ffk_call_pairs(call);
    const int64_t bytes = ffk_bytes_of(FFK_TYPE_I32, probe->call_count * each);
    call->map = call->shared = call->shared_gate = (ffk_matrix){0};
    *target = (ffk_matrix){.type = FFK_TYPE_I32,
                           .rows = target->rows,
                           .cols = target->cols,
                           .row_bytes = ffk_bytes_of(FFK_TYPE_I32, target->cols)};
    FFK_TRY(mirror(probe, bytes, &target->data, &probe->ids));
    ffk_block block;
    FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_HOST, (size_t)bytes, NULL, "ids to tune on",
                               &block));
    uint32_t *values = memset(block.data, 0, block.bytes);
    uint64_t state = 0;
    for (int64_t i = 0; i < probe->call_count * pairs; i++) {
        const uint32_t expert =
            (uint32_t)(advance(&state) >> 32) % (uint32_t)layer->projections[0].experts;
        if (grouped)
            values[i / pairs * each + expert]++;
        else
            values[i] = (uint32_t)layer->first_expert + expert;
    }
    const ffk_status copied = copy_rows(probe, target->data, bytes, values, bytes, bytes, 1);
    const ffk_status ended = wait_for(probe);
    ffk_block_release(context, block);
    FFK_TRY(copied != FFK_OK ? copied : ended);
    return ffk_call_sums(call) ? seed_matrix(probe, -2, &call->weights, &probe->weights) : FFK_OK;
}

ffk_status ffk_probe_create(const ffk_stream *stream, const ffk_call *like, const ffk_layer *layer,
                            int call_count, ffk_probe *probe) {
    *probe = (ffk_probe){.stream = stream, .call = *like, .call_count = call_count};
    ffk_call *call = &probe->call;
    const int64_t widest =
        ffk_bytes_of(FFK_TYPE_F32, ffk_max(ffk_max(call->x.cols, call->y.cols), call->ids.cols));
    FFK_TRY(ffk_block_allocate(stream->context, FFK_MEMORY_HOST,
                               (size_t)ffk_max(CHECKED_ROWS * widest, LEAST_STAGING_BYTES), NULL,
                               "activations to tune on", &probe->staging));
    FFK_TRY(ffk_block_allocate(stream->context, FFK_MEMORY_HOST,
                               (size_t)(CHECKED_ROWS * row_width(&call->y)), NULL,
                               "the answer to tune against", &probe->expected));
    FFK_TRY(seed_matrix(probe, 0, &call->x, &probe->x));
    if (call->x.scales.type != FFK_TYPE_NONE)
        FFK_TRY(seed_scales(probe, &call->x, &probe->x_scales));
    if (call->residual.type != FFK_TYPE_NONE) /* Small, or it could hide a wrong product. */
        FFK_TRY(seed_matrix(probe, -6, &call->residual, &probe->residual));
    if (layer->top_k > 0)
        FFK_TRY(seed_experts(probe, layer));
    return mirror(probe, span(&call->y), &call->y.data, &probe->y);
}

void ffk_probe_destroy(const ffk_probe *probe) {
    const ffk_block blocks[] = {probe->x,   probe->x_scales, probe->residual, probe->y,
                                probe->ids, probe->weights,  probe->staging,  probe->expected};
    for (size_t i = 0; probe->stream && i < sizeof blocks / sizeof *blocks; i++)
        ffk_block_release(probe->stream->context, blocks[i]);
}

ffk_call ffk_probe_call(const ffk_probe *probe, int index) {
    ffk_call call = probe->call;
    ffk_matrix *own = call.counts.type != FFK_TYPE_NONE ? &call.counts : &call.ids;
    own->data =
        ffk_advance(own->data, (probe->call_count - 1 - index) * own->rows * own->row_bytes);
    return call;
}

ffk_call ffk_probe_head(const ffk_probe *probe) {
    const int64_t tokens = ffk_call_tokens(&probe->call);
    return ffk_slice_call(&probe->call, 0, probe->ids.data ? tokens : ffk_min(tokens, PERIOD));
}

/* ---- Answers --------------------------------------------------------------------------------- */

ffk_status ffk_probe_spoil(const ffk_probe *probe, void *workspace, size_t bytes) {
    memset(probe->staging.data, 0xFF, LEAST_STAGING_BYTES);
    FFK_TRY(spread(probe, workspace, (int64_t)bytes));
    return spread(probe, probe->call.y.data, span(&probe->call.y));
}

typedef struct sample {
    int64_t first, step, count;
} sample;

/* An odd step meets every place in a tile. The last row is always among those checked. */
static sample checked_rows(const ffk_matrix *y) {
    const int64_t step = ffk_ceil_div(y->rows, CHECKED_ROWS) | 1;
    return (sample){(y->rows - 1) % step, step, (y->rows - 1) / step + 1};
}

ffk_status ffk_probe_expect(const ffk_probe *probe) {
    const ffk_matrix head = ffk_probe_head(probe).y;
    const sample rows = checked_rows(&probe->call.y);
    const int64_t width = row_width(&head);
    for (int64_t i = 0; i < rows.count; i++) {
        const int64_t row = (rows.first + i * rows.step) % head.rows;
        FFK_TRY(copy_rows(probe, ffk_advance(probe->expected.data, i * width), width,
                          ffk_advance(head.data, row * head.row_bytes), width, width, 1));
    }
    return wait_for(probe);
}

static double mean_square_of_a_row(const ffk_probe *probe) {
    const ffk_matrix *y = &probe->call.y;
    const int64_t count = checked_rows(y).count;
    double sum = 0;
    for (int64_t i = 0; i < count * y->cols; i++) {
        const double value = ffk_value_at(y->type, probe->expected.data, i);
        sum += value * value;
    }
    return sum / (double)count;
}

static double square_error(const void *got, const void *want, const ffk_matrix *y) {
    double sum = 0;
    for (int64_t i = 0; i < y->cols; i++) {
        const double error = (double)ffk_value_at(y->type, got, i) - ffk_value_at(y->type, want, i);
        sum += error * error;
    }
    return sum;
}

ffk_status ffk_probe_check(const ffk_probe *probe, double tolerance, bool *right) {
    const ffk_matrix *y = &probe->call.y;
    const sample rows = checked_rows(y);
    const int64_t width = row_width(y);
    FFK_TRY(copy_rows(probe, probe->staging.data, width,
                      ffk_advance(y->data, rows.first * y->row_bytes), rows.step * y->row_bytes,
                      width, rows.count));
    FFK_TRY(wait_for(probe));

    const double limit = tolerance > 0 ? tolerance * tolerance * mean_square_of_a_row(probe) : 0;
    if (!isfinite(limit))
        return ffk_fail(FFK_ERROR_INVALID,
                        "the weights give NaN or infinity in %s on inputs near 1, so no plan's "
                        "answer can be checked; tune on the real weights",
                        ffk_type_describe(y->type)->name);
    *right = true;
    for (int64_t i = 0; i < rows.count && *right; i++) {
        const void *got = ffk_advance(probe->staging.data, i * width);
        const void *want = ffk_advance(probe->expected.data, i * width);
        *right = tolerance > 0 ? square_error(got, want, y) <= limit
                               : memcmp(got, want, (size_t)width) == 0;
    }
    return FFK_OK;
}
