#include "host/weight_copy.h"

#include "host/error.h"

enum {
    ROW_ALIGNMENT = 16, /* Of the widest load. */
    STAGING_BYTES = 16 << 20
};

/* ---- Where things go ------------------------------------------------------------------------- */

typedef struct arena {
    void *base;
    int64_t used;
} arena;

static void *take(arena *space, int64_t bytes, int64_t alignment) {
    const int64_t start = ffk_round_up(space->used, alignment);
    space->used = start + bytes;
    return ffk_advance(space->base, start);
}

static int64_t padded_row_bytes(ffk_type type, int64_t cols) {
    return ffk_round_up(ffk_bytes_of(type, cols), ROW_ALIGNMENT);
}

/* Its rows directly follow those of `before` if both have one type. */
static void place_matrix(arena *space, ffk_matrix *matrix, ffk_type copy_type, ffk_type before) {
    if (matrix->type == FFK_TYPE_NONE)
        return;
    if (copy_type != FFK_TYPE_NONE && ffk_type_describe(matrix->type)->is_float)
        matrix->type = copy_type;
    matrix->row_bytes = padded_row_bytes(matrix->type, matrix->cols);
    /* The GPU streams blocks only from the start of a sector. */
    const int64_t close =
        ffk_info_of(matrix->type)->block_values > 1 ? FFK_SECTOR_BYTES : ROW_ALIGNMENT;
    matrix->data = take(space, matrix->rows * matrix->row_bytes,
                        matrix->type == before ? close : FFK_ALIGNMENT);
}

/* Up's follow gate's as directly as their rows do. */
static void place_scales(arena *space, ffk_matrix *matrix) {
    if (matrix->scales.type == FFK_TYPE_NONE)
        return;
    matrix->scales.data = take(space, ffk_scale_bytes(matrix), ROW_ALIGNMENT);
    matrix->scales.row_stride = ffk_scale_cols(matrix);
    matrix->scales.col_stride = 1;
}

static void place_vector(arena *space, ffk_vector *vector, int64_t length) {
    if (vector->type != FFK_TYPE_NONE)
        vector->data = take(space, ffk_bytes_of(vector->type, length), FFK_ALIGNMENT);
}

size_t ffk_lay_out_copy(const ffk_blueprint *blueprint, void *base, ffk_layer *layer) {
    arena space = {base, 0};
    *layer = blueprint->layer;
    for (int i = 0; i < layer->projection_count; i++) {
        ffk_projection *projection = &layer->projections[i];
        ffk_matrix *gate = &projection->weights[FFK_GATE];
        ffk_matrix *up = &projection->weights[FFK_UP];
        place_matrix(&space, gate, blueprint->copy_type, FFK_TYPE_NONE);
        place_matrix(&space, up, blueprint->copy_type, gate->type);
        place_scales(&space, gate);
        place_scales(&space, up);
        for (int side = 0; side < 2; side++)
            place_vector(&space, &projection->epilogue.bias[side], up->rows);
        place_vector(&space, &projection->input.norm, up->cols);
        place_vector(&space, &projection->input.smoothing, up->cols);
    }
    return (size_t)space.used;
}

/* ---- Moving them ----------------------------------------------------------------------------- */

typedef struct copier {
    ffk_stream *stream;
    ffk_block staging; /* The stream's order lets every piece reuse it. */
} copier;

static ffk_status copy_runs(const copier *job, void *to, int64_t to_pitch, const void *from,
                            int64_t from_pitch, int64_t bytes, int64_t runs) {
    const ffk_context *context = job->stream->context;
    return context->backend->copy(context->device, job->stream->queue, to, (size_t)to_pitch, from,
                                  (size_t)from_pitch, (size_t)bytes, (size_t)runs);
}

static ffk_status copy_rows(const copier *job, const ffk_matrix *to, const ffk_matrix *from) {
    return copy_runs(job, to->data, to->row_bytes, from->data, from->row_bytes,
                     ffk_bytes_of(from->type, from->cols), from->rows);
}

static ffk_status copy_vector(const copier *job, ffk_vector to, ffk_vector from, int64_t length) {
    if (from.type == FFK_TYPE_NONE)
        return FFK_OK;
    const int64_t bytes = ffk_bytes_of(from.type, length);
    return copy_runs(job, (void *)to.data, bytes, from.data, bytes, bytes, 1);
}

static ffk_status copy_scales(const copier *job, const ffk_matrix *to, const ffk_matrix *from) {
    const ffk_grid *grid = &from->scales;
    if (grid->type == FFK_TYPE_NONE)
        return FFK_OK;
    const int64_t rows = ffk_scale_rows(from);
    const int64_t cols = ffk_scale_cols(from);
    const int64_t size = ffk_bytes_of(grid->type, 1);
    const int64_t to_pitch[2] = {cols * size, size};
    const int64_t from_pitch[2] = {grid->row_stride * size, grid->col_stride * size};
    if (grid->col_stride == 1 && grid->row_stride >= cols)
        return copy_runs(job, to->scales.data, to_pitch[0], grid->data, from_pitch[0], cols * size,
                         rows);

    /* A strided copy gathers one row or one column, so take whichever are fewer. */
    const int outer = cols < rows;
    for (int64_t i = 0; i < ffk_min(rows, cols); i++)
        FFK_TRY(copy_runs(job, ffk_advance(to->scales.data, i * to_pitch[outer]), to_pitch[!outer],
                          ffk_advance(grid->data, i * from_pitch[outer]), from_pitch[!outer], size,
                          ffk_max(rows, cols)));
    return FFK_OK;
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
    const int64_t pitch = padded_row_bytes(stored->type, cols);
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

/* One matrix on its way: as it lies in the caller's memory, and where it goes. */
typedef struct transfer {
    ffk_matrix stored;
    const ffk_matrix *to;
    bool transposed, decoded, staged;
} transfer;

static transfer plan_transfer(const ffk_context *context, const ffk_blueprint *blueprint,
                              const ffk_layer *layer, int index, int side) {
    const ffk_origin origin = blueprint->origins[index][side];
    transfer move = {.stored = blueprint->layer.projections[index].weights[side],
                     .to = &layer->projections[index].weights[side],
                     .transposed = origin.transposed};
    if (origin.transposed) {
        move.stored.rows = move.to->cols;
        move.stored.cols = move.to->rows;
    }
    move.decoded = origin.transposed || move.stored.type != move.to->type;
    move.staged = move.decoded && context->facts.gpu && origin.memory == FFK_MEMORY_HOST;
    return move;
}

static size_t staging_bytes(const ffk_context *context, const ffk_blueprint *blueprint,
                            const ffk_layer *layer) {
    int64_t largest = 0;
    for (int i = 0; i < layer->projection_count; i++) {
        for (int side = 0; side < 2; side++) {
            const transfer move = plan_transfer(context, blueprint, layer, i, side);
            if (move.staged)
                largest = ffk_max(largest, move.stored.rows * padded_row_bytes(move.stored.type,
                                                                               move.stored.cols));
        }
    }
    return (size_t)ffk_min(largest, STAGING_BYTES);
}

static ffk_status copy_matrix(const copier *job, const transfer *move) {
    if (move->stored.type == FFK_TYPE_NONE)
        return FFK_OK;
    if (move->staged)
        return decode_in_pieces(job, move->to, &move->stored, move->transposed);
    if (move->decoded)
        return decode(job, move->to, &move->stored, move->transposed);
    FFK_TRY(copy_rows(job, move->to, &move->stored));
    return copy_scales(job, move->to, &move->stored);
}

static ffk_status queue_copies(const copier *job, const ffk_blueprint *blueprint,
                               const ffk_layer *layer) {
    for (int i = 0; i < layer->projection_count; i++) {
        const ffk_projection *from = &blueprint->layer.projections[i];
        const ffk_projection *to = &layer->projections[i];
        const ffk_matrix *up = &to->weights[FFK_UP];
        for (int side = 0; side < 2; side++) {
            const transfer move = plan_transfer(job->stream->context, blueprint, layer, i, side);
            FFK_TRY(copy_matrix(job, &move));
            FFK_TRY(copy_vector(job, to->epilogue.bias[side], from->epilogue.bias[side], up->rows));
        }
        FFK_TRY(copy_vector(job, to->input.norm, from->input.norm, up->cols));
        FFK_TRY(copy_vector(job, to->input.smoothing, from->input.smoothing, up->cols));
    }
    return FFK_OK;
}

static ffk_status fill(ffk_stream *stream, const ffk_blueprint *blueprint, const ffk_layer *layer) {
    const ffk_context *context = stream->context;
    copier job = {.stream = stream};
    FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_DEVICE, staging_bytes(context, blueprint, layer),
                               stream->queue, "converting weights", &job.staging));
    const ffk_status queued = queue_copies(&job, blueprint, layer);
    /* Also after a failure: earlier copies may still be using memory that is about to go. */
    const ffk_status ended = ffk_stream_synchronize(stream);
    ffk_block_release(context, job.staging);
    return ended != FFK_OK ? ended : queued;
}

ffk_status ffk_copy_layer(ffk_stream *stream, const ffk_blueprint *blueprint, ffk_layer *layer,
                          ffk_block *block) {
    FFK_TRY(ffk_stream_refuse_capture(
        stream, "weights cannot be copied during capture, so borrow them or create the op first"));
    FFK_TRY(ffk_block_allocate(stream->context, FFK_MEMORY_DEVICE,
                               ffk_lay_out_copy(blueprint, NULL, layer), stream->queue,
                               "the copy of the weights", block));
    ffk_lay_out_copy(blueprint, block->data, layer);
    const ffk_status status = fill(stream, blueprint, layer);
    if (status != FFK_OK)
        ffk_block_release(stream->context, *block);
    return status;
}
