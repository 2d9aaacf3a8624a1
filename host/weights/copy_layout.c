#include "host/weights/copy_layout.h"

#include "cpu_fallback/scratch.h"
#include "host/api/extras.h"
#include "host/plan/packed.h"
#include "host/weights/group_order.h"

enum {
    ROW_ALIGNMENT = 16, /* Of the widest load. */
    MOST_PADDING = 20   /* As a divisor. */
};

typedef struct arena {
    void *base;
    int64_t used;
} arena;

/* Experts may all share their source, so their copies can exceed what any memory holds. */
static void *take(arena *space, int64_t count, int64_t bytes, int64_t alignment) {
    const int64_t start = ffk_round_up(space->used, alignment);
    space->used = start + count * ffk_min(bytes, 2 * FFK_MAX_BYTES / count);
    return ffk_advance(space->base, start);
}

int64_t ffk_padded_row_bytes(ffk_type type, int64_t cols) {
    return ffk_round_up(ffk_bytes_of(type, cols), ROW_ALIGNMENT);
}

/* Quantised weights are there to save memory, so their short rows go without padding. */
static int64_t copied_row_bytes(ffk_type type, int64_t cols) {
    const int64_t dense = ffk_bytes_of(type, cols), padded = ffk_padded_row_bytes(type, cols);
    return ffk_is_float(type) || padded - dense <= dense / MOST_PADDING ? padded : dense;
}

static bool is_little_more(int64_t packed_bytes, const ffk_matrix *matrix) {
    const int64_t bytes =
        matrix->rows * ffk_bytes_of(matrix->type, matrix->cols) +
        (ffk_slot_cols(matrix) > 0 ? ffk_scale_bytes(matrix) + ffk_zero_bytes(matrix) : 0);
    return packed_bytes - bytes <= bytes / MOST_PADDING;
}

/* e4m3 and int8 whose input is rounded too are multiplied in 8 bits, which wants the file's layout.
 */
bool ffk_is_worth_packing(const ffk_facts *facts, const ffk_matrix *matrix,
                          const ffk_input *input) {
    ffk_matrix dense = *matrix; /* As the copy has its scales. */
    dense.scales.row_stride = matrix->scales.type != FFK_TYPE_NONE ? ffk_scale_cols(matrix) : 0;
    dense.scales.col_stride = 1;
    const bool slotted = ffk_slot_cols(matrix) > 0;
    return facts->gpu && ffk_suits_packed_kernels(&dense) &&
           (input->quant_type == FFK_TYPE_NONE || ffk_is_block(matrix->type) || slotted) &&
           is_little_more(ffk_packed_size(matrix), matrix);
}

/* Gate and up are packed together or not at all, so that they are fused whenever borrowed ones
 * would be, and give the same bits. */
static bool cpu_packs(const ffk_projection *projection) {
    for (int side = 0; side < ffk_matrix_count(projection); side++) {
        const ffk_matrix *matrix = &projection->weights[side];
        const int64_t row_bytes = ffk_cpu_packed_row_bytes(matrix);
        if (row_bytes == 0 ||
            !is_little_more(ffk_round_up(matrix->rows, FFK_PACKED_ROWS) * row_bytes, matrix))
            return false;
    }
    return !projection->epilogue.gated || ffk_scales_are_alike(projection);
}

/* Its rows directly follow those of `before` if both have one type. */
static void place_matrix(arena *space, const ffk_facts *facts, ffk_projection *projection, int side,
                         ffk_type copy_type, ffk_type before, bool in_bands) {
    ffk_matrix *matrix = &projection->weights[side];
    if (matrix->type == FFK_TYPE_NONE)
        return;
    if (copy_type != FFK_TYPE_NONE && ffk_type_describe(matrix->type)->is_float)
        matrix->type = copy_type;
    if (in_bands) {
        *matrix = ffk_as_packed(matrix, NULL);
        matrix->row_bytes = ffk_cpu_packed_row_bytes(matrix);
    } else if (ffk_is_packed(matrix) || ffk_is_worth_packing(facts, matrix, &projection->input)) {
        *matrix = ffk_as_packed(matrix, NULL);
    } else {
        matrix->layout = FFK_LAYOUT_ROWS;
        matrix->row_bytes = copied_row_bytes(matrix->type, matrix->cols);
    }
    /* The GPU streams blocks only from the start of a sector. */
    const int64_t close = ffk_info_of(matrix->type)->is_block ? FFK_SECTOR_BYTES : ROW_ALIGNMENT;
    const int64_t bytes = ffk_stored_rows(matrix) * matrix->row_bytes,
                  stride = ffk_round_up(bytes, close);
    matrix->data = take(space, ffk_copies_of(projection), stride,
                        matrix->type == before ? close : FFK_ALIGNMENT);
    projection->banks[side] = (ffk_bank){.stride.weights = projection->experts > 1 ? stride : 0};
}

/* Room for `bytes` of each expert, which may be none. */
static void *take_plane(arena *space, const ffk_projection *projection, int64_t bytes,
                        int64_t *stride) {
    *stride = projection->experts > 1 ? bytes : 0;
    return bytes > 0 ? take(space, ffk_copies_of(projection), bytes, ROW_ALIGNMENT) : NULL;
}

/* Up's follow gate's as directly as their rows do. */
static void place_scales(arena *space, ffk_projection *projection, int side) {
    ffk_matrix *matrix = &projection->weights[side];
    if (matrix->scales.type == FFK_TYPE_NONE || ffk_holds_scales(matrix))
        return;
    matrix->scales.data = take_plane(space, projection, ffk_scale_bytes(matrix),
                                     &projection->banks[side].stride.scales);
    matrix->scales.row_stride = ffk_scale_cols(matrix);
    matrix->scales.col_stride = 1;
}

void ffk_close_up_zeros(ffk_matrix *matrix) {
    ffk_extras *extras = &matrix->extras;
    const int64_t size = ffk_bytes_of(ffk_zero_storage(matrix), 1);
    const bool by_cols = extras->zero_col_bytes > extras->zero_row_bytes;
    extras->zero_row_bytes = (int32_t)(by_cols ? size : size * ffk_scale_cols(matrix));
    extras->zero_col_bytes = (int32_t)(by_cols ? size * ffk_zero_rows(matrix) : size);
}

static void place_extras(arena *space, ffk_projection *projection, int side) {
    ffk_matrix *matrix = &projection->weights[side];
    ffk_extras *extras = &matrix->extras;
    ffk_offsets *stride = &projection->banks[side].stride;
    if (extras->has_zeros && !ffk_holds_scales(matrix)) {
        extras->zeros = take_plane(space, projection, ffk_zero_bytes(matrix), &stride->zeros);
        ffk_close_up_zeros(matrix);
    }
    extras->global_scale =
        take_plane(space, projection, ffk_global_scale_bytes(matrix), &stride->global_scale);
    extras->group_index =
        take_plane(space, projection, ffk_group_index_bytes(matrix), &stride->group_index);
}

/* Gate and up share an order that they have in common, by which the planner knows to fuse them. */
static void place_orders(arena *space, ffk_projection *projection) {
    const bool shared = ffk_orders_are_alike(projection);
    for (int side = FFK_UP; side <= FFK_GATE; side++)
        if (projection->orders[side].type != FFK_TYPE_NONE)
            projection->orders[side].data =
                shared && side == FFK_GATE ? projection->orders[FFK_UP].data
                                           : take(space, ffk_copies_of(projection),
                                                  ffk_order_bytes(projection, side), ROW_ALIGNMENT);
}

static void place_bias(arena *space, ffk_projection *projection, int side) {
    ffk_epilogue *epilogue = &projection->epilogue;
    if (epilogue->bias[side].type == FFK_TYPE_NONE)
        return;
    epilogue->bias_stride[side] =
        ffk_padded_row_bytes(epilogue->bias[side].type, projection->weights[side].rows);
    epilogue->bias[side].data =
        take(space, ffk_copies_of(projection), epilogue->bias_stride[side], FFK_ALIGNMENT);
}

static void place_vector(arena *space, ffk_vector *vector, int64_t length) {
    if (vector->type != FFK_TYPE_NONE)
        vector->data = take(space, 1, ffk_bytes_of(vector->type, length), FFK_ALIGNMENT);
}

size_t ffk_lay_out_copy(const ffk_facts *facts, const ffk_blueprint *blueprint, void *base,
                        ffk_layer *layer) {
    arena space = {base, 0};
    *layer = blueprint->layer;
    for (int i = 0; i < layer->projection_count; i++) {
        ffk_projection *projection = &layer->projections[i];
        const ffk_matrix *up = &projection->weights[FFK_UP];
        const bool in_bands = !facts->gpu && cpu_packs(projection);
        place_matrix(&space, facts, projection, FFK_GATE, blueprint->copy_type, FFK_TYPE_NONE,
                     in_bands);
        place_matrix(&space, facts, projection, FFK_UP, blueprint->copy_type,
                     projection->weights[FFK_GATE].type, in_bands);
        space.used += in_bands ? FFK_CPU_PACKED_SLACK : 0;
        place_scales(&space, projection, FFK_GATE);
        place_scales(&space, projection, FFK_UP);
        for (int side = 0; side < 2; side++) {
            place_extras(&space, projection, side);
            place_bias(&space, projection, side);
        }
        place_orders(&space, projection);
        place_vector(&space, &projection->input.norm, up->cols);
        place_vector(&space, &projection->input.smoothing, up->cols);
    }
    place_vector(&space, &layer->routing.bias, layer->projections[0].weights[FFK_UP].rows);
    return (size_t)space.used;
}
