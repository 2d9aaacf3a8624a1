#include "checkpoint/weights/bind.h"

#include "checkpoint/weights/companions.h"
#include "checkpoint/weights/planes.h"
#include "checkpoint/weights/split_blocks.h"

/* The weights of one call, and which of their planes is meant. */
typedef struct job {
    ffk_stored_weight *weights;
    int64_t experts, count; /* `count` is at least 1. */
    ffk_copies *copies;
    ffk_plane plane;
} job;

/* ---- Planes ---------------------------------------------------------------------------------- */

/* Where a plane of each matrix ended up. Strides count the values of its tensor. */
typedef struct location {
    const void *data;
    const void *const *expert_data;
    int64_t row_stride, expert_stride;
} location;

static const ffk_stored_tensor *entry_of(const job *work, int64_t i) {
    return ffk_plane_tensor(&work->weights[i], work->plane);
}

static ffk_piece piece_of(const job *work, int64_t i) {
    return ffk_plane_piece(&work->weights[i], work->plane);
}

/* Experts share one row stride, so if one must be copied, none can keep its gaps. */
static bool all_usable(const job *work) {
    bool usable = work->weights->layout != FFK_LAYOUT_SPLIT_BLOCKS;
    for (int64_t i = 0; i < work->count && usable; i++)
        usable = ffk_piece_is_usable(entry_of(work, i), piece_of(work, i));
    return usable;
}

static ffk_status locate_one(const job *work, int64_t i, bool in_place, const void **data) {
    const ffk_stored_tensor *entry = entry_of(work, i);
    if (work->weights->layout == FFK_LAYOUT_SPLIT_BLOCKS)
        return ffk_split_blocks_join(&work->weights[i], piece_of(work, i), work->copies, data);
    if (!in_place)
        return ffk_piece_dense(entry, piece_of(work, i), work->copies, data);
    *data = entry->data + ffk_dtype_bytes(&entry->dtype, piece_of(work, i).first);
    return FFK_OK;
}

static ffk_status locate(const job *work, location *found) {
    const bool in_place = all_usable(work);
    const ffk_piece first = piece_of(work, 0);
    *found = (location){.row_stride = in_place ? first.row_stride : first.cols};
    if (work->copies->dry) {
        found->expert_stride = work->experts > 0 ? first.rows * found->row_stride : 0;
        return FFK_OK;
    }
    if (work->experts == 0)
        return locate_one(work, 0, in_place, &found->data);
    if (in_place && work->weights->stacked) {
        found->expert_stride =
            work->count > 1 ? piece_of(work, 1).first - first.first : first.rows * first.row_stride;
        return locate_one(work, 0, true, &found->data);
    }
    void *memory = NULL;
    FFK_PASS(ffk_copies_allocate(work->copies, entry_of(work, 0),
                                 work->count * (int64_t)sizeof(void *), &memory));
    const void **table = (const void **)memory;
    found->expert_data = table;
    for (int64_t i = 0; i < work->count; i++)
        FFK_PASS(locate_one(work, i, in_place, &table[i]));
    return FFK_OK;
}

static int64_t offset_in_block(int64_t index, int64_t block) {
    return block == FFK_WHOLE ? 0 : index % block;
}

static ffk_status bind_scales(job work, ffk_scales *scales) {
    const ffk_stored_weight *weight = work.weights;
    const ffk_scheme *scheme = &weight->scheme;
    const bool transposed = ffk_planes_are_transposed(weight);
    location found;
    work.plane = FFK_PLANE_SCALES;
    FFK_PASS(locate(&work, &found));
    const ffk_piece grid = piece_of(&work, 0);
    *scales = (ffk_scales){
        FFK_SIZED(ffk_scales),
        .data = found.data,
        .type = ffk_weight_scale_type(weight),
        .rows = transposed ? grid.cols : grid.rows,
        .cols = transposed ? grid.rows : grid.cols,
        .block_rows = scheme->block_rows,
        .block_cols = scheme->block_cols,
        .row_stride = transposed ? 1 : found.row_stride,
        .col_stride = transposed ? found.row_stride : 1,
        .row_offset = offset_in_block(weight->first_row, scheme->block_rows),
        .col_offset = weight->index ? 0 : offset_in_block(weight->first_col, scheme->block_cols),
        .expert_stride = found.expert_stride,
        .expert_data = found.expert_data};
    return FFK_OK;
}

static ffk_status bind_zeros(job work, ffk_zero_points *zeros) {
    const ffk_stored_weight *weight = work.weights;
    const bool transposed = ffk_planes_are_transposed(weight);
    location found;
    work.plane = FFK_PLANE_ZEROS;
    FFK_PASS(locate(&work, &found));
    *zeros = (ffk_zero_points){FFK_SIZED(ffk_zero_points),
                               .data = found.data,
                               .form = weight->scheme.zero_form,
                               .row_stride = transposed ? 1 : found.row_stride,
                               .col_stride = transposed ? found.row_stride : 1,
                               .expert_stride = found.expert_stride,
                               .expert_data = found.expert_data,
                               .row_offset = weight->first_row % ffk_codes_per_value(weight)};
    return FFK_OK;
}

/* ---- Vectors --------------------------------------------------------------------------------- */

typedef const ffk_stored_tensor *vector_getter(const ffk_stored_weight *weight);

static const ffk_stored_tensor *bias_of(const ffk_stored_weight *weight) {
    return weight->bias;
}

static const ffk_stored_tensor *index_of(const ffk_stored_weight *weight) {
    return weight->index;
}

/* A row for each matrix. `piece` is what they would be in a stack. */
static ffk_status bind_rows(const job *work, vector_getter *get, ffk_piece piece, ffk_view *view) {
    const ffk_stored_tensor *first = get(work->weights);
    if (work->weights->stacked || work->count == 1)
        return ffk_piece_view(first, piece, work->copies, view);

    /* ffk.h has no tables of these, so those of separate experts are gathered. */
    *view = (ffk_view){FFK_SIZED(ffk_view), .memory = FFK_MEMORY_HOST, .type = first->dtype.type,
                       .rows = work->count, .cols = piece.cols,        .row_stride = piece.cols};
    if (work->copies->dry)
        return FFK_OK;
    const int64_t row_bytes = ffk_dtype_bytes(&first->dtype, piece.cols);
    const ffk_piece key = {piece.first, work->count, piece.cols, 0, 0};
    FFK_PASS(ffk_copies_allocate(work->copies, first, work->count * row_bytes, &view->data));
    piece.rows = 1;
    for (int64_t i = 0; i < work->count; i++)
        ffk_piece_gather(get(&work->weights[i]), piece, (char *)view->data + i * row_bytes);
    ffk_copies_keep(work->copies, first, key, (const void **)&view->data);
    return FFK_OK;
}

static ffk_status bind_global(const job *work, ffk_view *view) {
    const ffk_stored_weight *first = work->weights;
    *view = (ffk_view){FFK_SIZED(ffk_view),
                       .memory = FFK_MEMORY_HOST,
                       .type = FFK_TYPE_F32,
                       .rows = work->count,
                       .cols = 1,
                       .row_stride = 1};
    if (work->copies->dry)
        return FFK_OK;
    FFK_PASS(ffk_copies_allocate(work->copies, first->global, work->count * (int64_t)sizeof(float),
                                 &view->data));
    for (int64_t i = 0; i < work->count; i++) {
        const ffk_stored_tensor *global = work->weights[i].global;
        const int64_t size = global->dtype.bits / 8;
        const int64_t at = global->bytes > size ? work->weights[i].expert * size : 0;
        ((float *)view->data)[i] = ffk_dtype_read_float(&global->dtype, global->data + at);
    }
    ffk_copies_keep(work->copies, first->global, (ffk_piece){first->expert, work->count, 1, 0, 0},
                    (const void **)&view->data);
    return FFK_OK;
}

/* ---- What can be dropped --------------------------------------------------------------------- */

static int32_t word_at(const ffk_stored_tensor *tensor, int64_t index) {
    int32_t word;
    memcpy(&word, tensor->data + index * (int64_t)sizeof word, sizeof word);
    return word;
}

/* Clears `in_order` if any input is in another group than its place implies. */
static ffk_status check_index(const ffk_stored_weight *weight, bool *in_order) {
    const int64_t size =
        weight->scheme.block_cols == FFK_WHOLE ? weight->stored_cols : weight->scheme.block_cols;
    const int64_t last = (weight->stored_cols - 1) / size;
    for (int64_t col = weight->first_col; col < weight->first_col + weight->cols; col++) {
        const int32_t group = word_at(weight->index, weight->expert * weight->stored_cols + col);
        if (group < 0 || group > last)
            return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight->index,
                                     "puts input %" PRId64
                                     " in group %d, but the groups are 0 to %" PRId64,
                                     col, (int)group, last);
        *in_order &= group == col / size;
    }
    return FFK_OK;
}

/* GPTQ stores the zero points of a symmetric scheme too. */
static bool has_middle_zeros(const ffk_stored_weight *weight) {
    const uint32_t ones = weight->type == FFK_TYPE_U4 ? 0x11111111U : 0x01010101U;
    const uint32_t middle =
        (weight->type == FFK_TYPE_U4 ? 8U : 128U) - (weight->scheme.zero_form == FFK_ZEROS_GPTQ_V1);
    const ffk_piece piece = ffk_plane_piece(weight, FFK_PLANE_ZEROS);
    for (int64_t row = 0; row < piece.rows; row++)
        for (int64_t col = 0; col < piece.cols; col++)
            if ((uint32_t)word_at(weight->zeros, piece.first + row * piece.row_stride + col) !=
                middle * ones)
                return false;
    return true;
}

static ffk_status drop_defaults(const job *work) {
    const int64_t examined = work->copies->dry ? 1 : work->count;
    bool in_order = true, middle = work->weights->zeros != NULL;
    for (int64_t i = 0; i < examined && work->weights->index; i++)
        FFK_PASS(check_index(&work->weights[i], &in_order));
    for (int64_t i = 0; i < work->count && in_order; i++)
        work->weights[i].index = NULL;
    for (int64_t i = 0; i < examined && middle; i++)
        middle = has_middle_zeros(&work->weights[i]);
    for (int64_t i = 0; i < work->count && middle; i++)
        work->weights[i].zeros = NULL;
    return FFK_OK;
}

/* ---- Weights --------------------------------------------------------------------------------- */

static ffk_status bind_companions(const job *work, ffk_bound_weight *bound) {
    const ffk_stored_weight *first = work->weights;
    const ffk_piece outputs = {first->expert * first->stored_rows + first->first_row, work->count,
                               first->rows, first->stored_rows, first->row_step};
    const ffk_piece inputs = {first->expert * first->stored_cols + first->first_col, work->count,
                              first->cols, first->stored_cols, 1};
    if (bound->weights.scales)
        FFK_PASS(bind_scales(*work, &bound->scales));
    if (first->zeros)
        FFK_PASS(bind_zeros(*work, &bound->zero_points));
    if (first->global)
        FFK_PASS(bind_global(work, &bound->global_scale));
    if (first->index)
        FFK_PASS(bind_rows(work, index_of, inputs, &bound->group_index));
    return first->bias ? bind_rows(work, bias_of, outputs, &bound->bias) : FFK_OK;
}

ffk_status ffk_weight_bind(ffk_stored_weight *weights, int64_t experts, ffk_copies *copies,
                           ffk_bound_weight *bound) {
    const job work = {weights, experts, experts > 0 ? experts : 1, copies, FFK_PLANE_CODES};
    const int64_t codes = ffk_codes_per_value(weights);
    location found;
    FFK_PASS(drop_defaults(&work));
    FFK_PASS(locate(&work, &found));
    bound->weights =
        (ffk_weights){FFK_SIZED(ffk_weights),
                      .data = found.data,
                      .memory = FFK_MEMORY_HOST,
                      .type = weights->type,
                      .rows = weights->rows,
                      .cols = weights->cols,
                      .row_stride = found.row_stride * codes,
                      .scales = ffk_plane_tensor(weights, FFK_PLANE_SCALES) ? &bound->scales : NULL,
                      .bias = weights->bias ? &bound->bias : NULL,
                      .transposed = weights->layout == FFK_LAYOUT_TRANSPOSED,
                      .expert_stride = found.expert_stride * codes,
                      .expert_data = found.expert_data,
                      .layout = weights->scheme.layout,
                      .zero_points = weights->zeros ? &bound->zero_points : NULL,
                      .global_scale = weights->global ? &bound->global_scale : NULL,
                      .global_scale_divides = weights->scheme.global == FFK_GLOBAL_DIVIDES,
                      .group_index = weights->index ? &bound->group_index : NULL};
    return bind_companions(&work, bound);
}
