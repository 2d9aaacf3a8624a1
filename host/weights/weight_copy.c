#include "host/weights/weight_copy.h"

#include "core/error.h"
#include "host/api/extras.h"
#include "host/plan/products.h"
#include "host/weights/copy_layout.h"
#include "host/weights/group_order.h"
#include "host/weights/scale_range.h"

enum {
    STAGING_BYTES = 16 << 20
};

typedef struct copier {
    ffk_stream *stream;
    /* The stream's order lets every piece reuse these. The second is for scales on their way into a
     * packed matrix. */
    ffk_block staging, planes;
} copier;

static ffk_status copy_runs(const copier *job, void *to, int64_t to_pitch, const void *from,
                            int64_t from_pitch, int64_t bytes, int64_t runs) {
    const ffk_context *context = job->stream->context;
    return context->backend->copy(context->device, job->stream->queue, to, (size_t)to_pitch, from,
                                  (size_t)from_pitch, (size_t)bytes, (size_t)runs);
}

static ffk_status copy_rows(const copier *job, const ffk_matrix *to, const ffk_matrix *from) {
    return copy_runs(job, to->data, to->row_bytes, from->data, from->row_bytes,
                     ffk_stored_width(from), ffk_stored_rows(from));
}

static ffk_status copy_vector(const copier *job, ffk_vector to, ffk_vector from, int64_t length) {
    if (from.type == FFK_TYPE_NONE)
        return FFK_OK;
    const int64_t bytes = ffk_bytes_of(from.type, length);
    return copy_runs(job, (void *)to.data, bytes, from.data, bytes, bytes, 1);
}

static ffk_status copy_bias(const copier *job, const ffk_projection *to, const ffk_projection *from,
                            int side) {
    const ffk_vector bias = from->epilogue.bias[side];
    if (bias.type == FFK_TYPE_NONE)
        return FFK_OK;
    return copy_runs(job, (void *)to->epilogue.bias[side].data, to->epilogue.bias_stride[side],
                     bias.data, from->epilogue.bias_stride[side],
                     ffk_bytes_of(bias.type, to->weights[side].rows), ffk_copies_of(to));
}

/* A grid in memory. Its pitches lead to the next row and to the next column, in bytes. */
typedef struct strided {
    void *data;
    int64_t pitch[2];
} strided;

static ffk_status copy_grid(const copier *job, strided to, strided from, int64_t rows, int64_t cols,
                            int64_t size) {
    const int64_t count[2] = {rows, cols};
    for (int inner = 1; inner >= 0; inner--) {
        const int64_t run = count[inner] * size;
        if (from.pitch[inner] == size && to.pitch[inner] == size && from.pitch[!inner] >= run &&
            to.pitch[!inner] >= run)
            return copy_runs(job, to.data, to.pitch[!inner], from.data, from.pitch[!inner], run,
                             count[!inner]);
    }
    /* A strided copy gathers one row or one column, so take whichever are fewer. */
    const int outer = cols < rows;
    for (int64_t i = 0; i < count[outer]; i++)
        FFK_TRY(copy_runs(job, ffk_advance(to.data, i * to.pitch[outer]), to.pitch[!outer],
                          ffk_advance(from.data, i * from.pitch[outer]), from.pitch[!outer], size,
                          count[!outer]));
    return FFK_OK;
}

static strided scales_of(const ffk_matrix *matrix) {
    const ffk_grid *grid = &matrix->scales;
    return (strided){
        grid->data,
        {ffk_bytes_of(grid->type, grid->row_stride), ffk_bytes_of(grid->type, grid->col_stride)}};
}

static strided zeros_of(const ffk_matrix *matrix) {
    const ffk_extras *extras = &matrix->extras;
    return (strided){extras->zeros, {extras->zero_row_bytes, extras->zero_col_bytes}};
}

static ffk_status copy_bytes(const copier *job, void *to, const void *from, int64_t bytes) {
    return bytes > 0 ? copy_runs(job, to, bytes, from, bytes, bytes, 1) : FFK_OK;
}

static ffk_status copy_zeros(const copier *job, const ffk_matrix *to, const ffk_matrix *from) {
    if (!from->extras.has_zeros)
        return FFK_OK;
    return copy_grid(job, zeros_of(to), zeros_of(from), ffk_zero_rows(from), ffk_scale_cols(from),
                     ffk_bytes_of(ffk_zero_storage(from), 1));
}

static ffk_status copy_extras(const copier *job, const ffk_matrix *to, const ffk_matrix *from) {
    FFK_TRY(copy_bytes(job, to->extras.global_scale, from->extras.global_scale,
                       ffk_global_scale_bytes(from)));
    return copy_bytes(job, to->extras.group_index, from->extras.group_index,
                      ffk_group_index_bytes(from));
}

static ffk_status decode(const copier *job, const ffk_matrix *to, const ffk_matrix *stored,
                         bool transposed) {
    const ffk_step step = {.kind = FFK_STEP_DECODE, .decode = {*stored, transposed, *to}};
    return ffk_stream_run(job->stream, &step, 1);
}

/* Of a matrix without scales. */
static ffk_matrix tile_of(const ffk_matrix *matrix, int64_t row, int64_t col, int64_t rows,
                          int64_t cols) {
    ffk_matrix tile = ffk_slice_rows(matrix, row, ffk_min(rows, matrix->rows - row));
    tile.data = ffk_advance(tile.data, ffk_bytes_of(tile.type, col));
    tile.cols = ffk_min(cols, matrix->cols - col);
    return tile;
}

static ffk_status decode_in_pieces(const copier *job, const ffk_matrix *to,
                                   const ffk_matrix *stored, bool transposed) {
    const int64_t room = (int64_t)job->staging.bytes;
    const int64_t cols = ffk_min(stored->cols, room / ffk_bytes_of(stored->type, 1));
    const int64_t pitch = ffk_padded_row_bytes(stored->type, cols);
    const int64_t rows = room / pitch;
    for (int64_t row = 0; row < stored->rows; row += rows) {
        for (int64_t col = 0; col < stored->cols; col += cols) {
            const ffk_matrix piece = tile_of(stored, row, col, rows, cols);
            /* NOLINTBEGIN(readability-suspicious-call-argument): that is the transposition. */
            const ffk_matrix target =
                transposed ? tile_of(to, col, row, cols, rows) : tile_of(to, row, col, rows, cols);
            /* NOLINTEND(readability-suspicious-call-argument) */
            ffk_matrix staged = piece;
            staged.data = job->staging.data;
            staged.row_bytes = pitch;
            FFK_TRY(copy_rows(job, &staged, &piece));
            FFK_TRY(decode(job, &target, &staged, transposed));
        }
    }
    return FFK_OK;
}

/* Moves the codes to the layout of `to`: the packed one, or rows. */
static ffk_status rearrange(const copier *job, const ffk_matrix *to, const ffk_matrix *stored,
                            const int32_t *order) {
    const ffk_step step =
        ffk_is_packed(to)
            ? (ffk_step){.kind = FFK_STEP_PACK,
                         .pack = {.from = *stored, .to = *to, .count = 1, .order = order}}
            : (ffk_step){.kind = FFK_STEP_REORDER, .reorder = {*stored, *to}};
    return ffk_stream_run(job->stream, &step, 1);
}

/* The staging memory holds all the rows, or at least a band of them. */
static ffk_status rearrange_in_pieces(const copier *job, const ffk_matrix *to,
                                      const ffk_matrix *stored, const int32_t *order) {
    const int64_t pitch = ffk_padded_row_bytes(stored->type, stored->cols);
    const int64_t fit = (int64_t)job->staging.bytes / pitch;
    const int64_t rows = fit >= stored->rows ? fit : fit / FFK_PACKED_ROWS * FFK_PACKED_ROWS;
    for (int64_t row = 0; row < stored->rows; row += rows) {
        const ffk_matrix piece = ffk_slice_rows(stored, row, ffk_min(rows, stored->rows - row));
        const ffk_matrix target = ffk_slice_rows(to, row, piece.rows);
        ffk_matrix staged = piece;
        staged.data = job->staging.data;
        staged.row_bytes = ffk_is_in_words(&piece) ? ffk_stored_width(&piece) : pitch;
        FFK_TRY(copy_rows(job, &staged, &piece));
        FFK_TRY(rearrange(job, &target, &staged, order));
    }
    return FFK_OK;
}

/* One matrix on its way: as it lies in the caller's memory, and where it goes. */
typedef struct transfer {
    ffk_matrix stored, to;
    const int32_t *order; /* In the copy, or NULL. */
    bool transposed, decoded, rearranged;
    bool unreachable; /* The device's kernels cannot read it where it is. */
} transfer;

static transfer plan_transfer(const ffk_context *context, const ffk_blueprint *blueprint,
                              const ffk_layer *layer, int index, int side, int64_t expert) {
    const ffk_origin origin = blueprint->origins[index][side];
    const ffk_projection *to = &layer->projections[index];
    transfer move = {
        .stored = ffk_shift_matrix(&blueprint->layer.projections[index].weights[side],
                                   ffk_source_offsets(&origin.experts, expert)),
        .to = ffk_shift_matrix(&to->weights[side], ffk_expert_offsets(&to->banks[side], expert)),
        .transposed = origin.transposed,
        .unreachable = context->facts.gpu && origin.memory == FFK_MEMORY_HOST};
    if (origin.transposed) {
        move.stored.rows = move.to.cols;
        move.stored.cols = move.to.rows;
    }
    move.order = ffk_advance(to->orders[side].data, expert * ffk_order_bytes(to, side));
    move.decoded = origin.transposed || move.stored.type != move.to.type;
    move.rearranged = move.stored.layout != move.to.layout;
    return move;
}

/* GPTQ and AWQ store a scale for every output by columns, which a strided copy would move two bytes
 * at a time. So such scales are transposed as a matrix of floats. Others get an absent matrix. */
static transfer plan_scale_transfer(const transfer *move) {
    const ffk_grid *grid = &move->stored.scales;
    if (!ffk_is_in_words(&move->stored) || ffk_holds_scales(&move->to) ||
        !ffk_is_float(grid->type) || grid->row_stride != 1 ||
        grid->col_stride < ffk_scale_rows(&move->to))
        return (transfer){0};
    const int64_t rows = ffk_scale_rows(&move->to), cols = ffk_scale_cols(&move->to);
    return (transfer){.stored = {grid->data, grid->type, .rows = cols, .cols = rows,
                                 .row_bytes = ffk_bytes_of(grid->type, grid->col_stride)},
                      .to = {move->to.scales.data, grid->type, .rows = rows, .cols = cols,
                             .row_bytes = ffk_bytes_of(grid->type, cols)},
                      .transposed = true,
                      .decoded = true,
                      .unreachable = move->unreachable};
}

static int64_t staging_bytes_of(const transfer *move) {
    if (!move->unreachable || !(move->decoded || move->rearranged))
        return 0;
    const int64_t pitch = ffk_padded_row_bytes(move->stored.type, move->stored.cols);
    const int64_t most = ffk_max(STAGING_BYTES, move->rearranged ? FFK_PACKED_ROWS * pitch : 0);
    return ffk_min(move->stored.rows * pitch, most);
}

/* Whether the pack kernel needs scales that it cannot read where they are. */
static bool stages_planes(const transfer *move) {
    return move->unreachable && move->rearranged && ffk_holds_scales(&move->to);
}

static int64_t staged_scale_bytes(const ffk_matrix *stored) {
    return ffk_round_up(ffk_scale_bytes(stored), FFK_ALIGNMENT);
}

static ffk_status allocate_staging(copier *job, const ffk_blueprint *blueprint,
                                   const ffk_layer *layer) {
    const ffk_context *context = job->stream->context;
    const char *purpose = "converting weights";
    int64_t values = 0, planes = 0;
    for (int i = 0; i < layer->projection_count; i++) {
        for (int side = 0; side < 2; side++) {
            const transfer move = plan_transfer(context, blueprint, layer, i, side, 0);
            const transfer scales = plan_scale_transfer(&move);
            values = ffk_max(values, ffk_max(staging_bytes_of(&move), staging_bytes_of(&scales)));
            if (stages_planes(&move))
                planes = ffk_max(planes,
                                 staged_scale_bytes(&move.stored) + ffk_zero_bytes(&move.stored));
        }
    }
    FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_DEVICE, (size_t)values, job->stream->queue,
                               purpose, &job->staging));
    return ffk_block_allocate(context, FFK_MEMORY_DEVICE, (size_t)planes, job->stream->queue,
                              purpose, &job->planes);
}

/* Copies the scales and zero points to the device, by rows or by columns as they are, and points
 * the matrix there. */
static ffk_status stage_planes(const copier *job, ffk_matrix *stored) {
    const ffk_matrix source = *stored;
    const int64_t rows = ffk_scale_rows(stored), cols = ffk_scale_cols(stored);
    ffk_grid *grid = &stored->scales;
    const bool by_cols = grid->col_stride > grid->row_stride;
    grid->data = job->planes.data;
    grid->row_stride = by_cols ? 1 : cols;
    grid->col_stride = by_cols ? rows : 1;
    stored->extras.zeros = ffk_advance(grid->data, staged_scale_bytes(stored));
    ffk_close_up_zeros(stored);
    FFK_TRY(copy_grid(job, scales_of(stored), scales_of(&source), rows, cols,
                      ffk_bytes_of(grid->type, 1)));
    return copy_zeros(job, stored, &source);
}

static ffk_status copy_values(const copier *job, const transfer *move) {
    ffk_matrix stored = move->stored;
    if (move->decoded)
        return (move->unreachable ? decode_in_pieces : decode)(job, &move->to, &stored,
                                                               move->transposed);
    if (!move->rearranged)
        return copy_rows(job, &move->to, &stored);
    if (stages_planes(move))
        FFK_TRY(stage_planes(job, &stored));
    return (move->unreachable ? rearrange_in_pieces : rearrange)(job, &move->to, &stored,
                                                                 move->order);
}

static ffk_status copy_scales(const copier *job, const transfer *move) {
    const ffk_matrix *to = &move->to;
    if (to->scales.type == FFK_TYPE_NONE)
        return FFK_OK;
    const transfer as_matrix = plan_scale_transfer(move);
    if (as_matrix.stored.type != FFK_TYPE_NONE)
        return copy_values(job, &as_matrix);
    return copy_grid(job, scales_of(to), scales_of(&move->stored), ffk_scale_rows(to),
                     ffk_scale_cols(to), ffk_bytes_of(to->scales.type, 1));
}

static ffk_status copy_matrix(const copier *job, const transfer *move) {
    if (move->stored.type == FFK_TYPE_NONE)
        return FFK_OK;
    FFK_TRY(copy_values(job, move));
    if (!ffk_holds_scales(&move->to)) {
        FFK_TRY(copy_scales(job, move));
        FFK_TRY(copy_zeros(job, &move->to, &move->stored));
    }
    return copy_extras(job, &move->to, &move->stored);
}

static ffk_status queue_copies(const copier *job, const ffk_blueprint *blueprint,
                               const ffk_layer *layer) {
    for (int i = 0; i < layer->projection_count; i++) {
        const ffk_projection *from = &blueprint->layer.projections[i];
        const ffk_projection *to = &layer->projections[i];
        const ffk_matrix *up = &to->weights[FFK_UP];
        for (int side = 0; side < 2; side++) {
            FFK_TRY(copy_vector(job, to->orders[side], from->orders[side],
                                ffk_copies_of(to) * up->cols));
            for (int64_t expert = 0; expert < ffk_copies_of(to); expert++) {
                const transfer move =
                    plan_transfer(job->stream->context, blueprint, layer, i, side, expert);
                FFK_TRY(copy_matrix(job, &move));
            }
            FFK_TRY(copy_bias(job, to, from, side));
        }
        FFK_TRY(copy_vector(job, to->input.norm, from->input.norm, up->cols));
        FFK_TRY(copy_vector(job, to->input.smoothing, from->input.smoothing, up->cols));
    }
    return copy_vector(job, layer->routing.bias, blueprint->layer.routing.bias,
                       layer->projections[0].weights[FFK_UP].rows);
}

static ffk_status fill(ffk_stream *stream, const ffk_blueprint *blueprint, const ffk_layer *layer) {
    const ffk_context *context = stream->context;
    copier job = {.stream = stream};
    ffk_status queued = allocate_staging(&job, blueprint, layer);
    if (queued == FFK_OK)
        queued = queue_copies(&job, blueprint, layer);
    /* Also after a failure: earlier copies may still be using memory that is about to go. */
    const ffk_status ended = ffk_stream_synchronize(stream);
    ffk_block_release(context, job.staging);
    ffk_block_release(context, job.planes);
    FFK_TRY(ended != FFK_OK ? ended : queued);
    return ffk_check_scale_range(stream, layer);
}

static ffk_status allocate_and_fill(ffk_stream *stream, const ffk_blueprint *blueprint,
                                    ffk_layer *layer, ffk_block *block) {
    FFK_TRY(ffk_block_allocate(stream->context, FFK_MEMORY_DEVICE,
                               ffk_lay_out_copy(&stream->context->facts, blueprint, NULL, layer),
                               stream->queue, "the copy of the weights", block));
    ffk_lay_out_copy(&stream->context->facts, blueprint, block->data, layer);
    const ffk_status status = fill(stream, blueprint, layer);
    if (status != FFK_OK)
        ffk_block_release(stream->context, *block);
    return status;
}

ffk_status ffk_copy_layer(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_layer *layer,
                          ffk_block *block) {
    ffk_blueprint sorted = *blueprint;
    ffk_block orders;
    FFK_TRY(ffk_stream_refuse_capture(
        stream, "weights cannot be copied during capture, so borrow them or create the op first"));
    ffk_status status = ffk_sort_groups(stream, &sorted, &orders);
    if (status == FFK_OK)
        status = allocate_and_fill(stream, &sorted, layer, block);
    ffk_block_release(stream->context, orders);
    return status;
}

ffk_status ffk_make_tables(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_layer *layer,
                           ffk_block blocks[2]) {
    const ffk_context *context = stream->context;
    const int64_t experts = layer->projections[0].experts;
    const size_t bytes = (size_t)(4 * experts) * sizeof(ffk_offsets);
    const char *purpose = "a table of experts";
    bool needed = false;
    for (int i = 0; i < 4; i++)
        needed |= layer->projections[i / 2].banks[i % 2].scattered;
    if (!needed)
        return FFK_OK;
    FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_HOST, bytes, NULL, purpose, &blocks[0]));
    ffk_offsets *tables = blocks[0].data;
    for (int64_t i = 0; i < 4 * experts; i++)
        tables[i] = ffk_source_offsets(
            &blueprint->origins[i / experts / 2][i / experts % 2].experts, i % experts);
    if (context->facts.gpu) {
        FFK_TRY(ffk_stream_refuse_capture(
            stream,
            "experts at uneven distances need a table on the device, so create the op first"));
        FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_DEVICE, bytes, stream->queue, purpose,
                                   &blocks[1]));
        FFK_TRY(ffk_copy(stream, blocks[1].data, tables, bytes));
        FFK_TRY(ffk_stream_synchronize(stream));
        tables = blocks[1].data;
    }
    for (int i = 0; i < 4; i++)
        layer->projections[i / 2].banks[i % 2].table = tables + i * experts;
    return FFK_OK;
}
