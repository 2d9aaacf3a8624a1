#include "checkpoint/weights/bind.h"

#include "checkpoint/weights/split_blocks.h"

/* The weights of one call, and which of their tensors is meant. */
typedef struct job {
    const ffk_stored_weight *weights;
    int64_t experts, count; /* `count` is at least 1. */
    ffk_copies *copies;
    bool scales;
} job;

/* Where the matrices, or their grids, ended up. */
typedef struct location {
    const void *data;
    const void *const *expert_data;
    int64_t row_stride, expert_stride;
} location;

static const ffk_stored_tensor *entry_of(const job *work, int64_t i) {
    return work->scales ? work->weights[i].scale : work->weights[i].tensor;
}

static ffk_piece piece_of(const job *work, int64_t i) {
    const ffk_stored_weight *weight = &work->weights[i];
    if (work->scales)
        return ffk_weight_grid(weight);
    const int64_t start = weight->expert * weight->stored_rows * weight->stored_cols;
    if (weight->layout == FFK_LAYOUT_TRANSPOSED)
        return (ffk_piece){start + weight->first_col * weight->stored_rows + weight->first_row,
                           weight->cols, weight->rows, weight->stored_rows, weight->row_step};
    return (ffk_piece){start + weight->first_row * weight->stored_cols + weight->first_col,
                       weight->rows, weight->cols, weight->stored_cols * weight->row_step, 1};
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
    const ffk_piece grid = ffk_weight_grid(weight);
    location found;
    work.scales = true;
    FFK_PASS(locate(&work, &found));
    *scales = (ffk_scales){FFK_SIZED(ffk_scales),
                           .data = found.data,
                           .type = weight->scale->dtype.type,
                           .rows = grid.rows,
                           .cols = grid.cols,
                           .block_rows = scheme->block_rows,
                           .block_cols = scheme->block_cols,
                           .row_stride = found.row_stride,
                           .col_stride = 1,
                           .row_offset = offset_in_block(weight->first_row, scheme->block_rows),
                           .col_offset = offset_in_block(weight->first_col, scheme->block_cols),
                           .expert_stride = found.expert_stride,
                           .expert_data = found.expert_data};
    return FFK_OK;
}

static ffk_status bind_bias(const job *work, ffk_view *bias) {
    const ffk_stored_weight *weight = work->weights;
    ffk_piece piece = {weight->expert * weight->stored_rows + weight->first_row, work->count,
                       weight->rows, weight->stored_rows, weight->row_step};
    if (weight->stacked || work->count == 1)
        return ffk_piece_view(weight->bias, piece, work->copies, bias);

    /* ffk.h has no table of biases, so those of separate experts are gathered. */
    if (work->copies->lasting)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight->bias,
                                 "must be joined to the other experts' biases, so options.storage "
                                 "must be %s",
                                 "FFK_STORAGE_COPY");
    const int64_t row_bytes = ffk_dtype_bytes(&weight->bias->dtype, weight->rows);
    *bias =
        (ffk_view){FFK_SIZED(ffk_view), .memory = FFK_MEMORY_HOST, .type = weight->bias->dtype.type,
                   .rows = work->count, .cols = weight->rows,      .row_stride = weight->rows};
    FFK_PASS(ffk_copies_allocate(work->copies, weight->bias, work->count * row_bytes, &bias->data));
    piece.rows = 1;
    for (int64_t i = 0; i < work->count; i++)
        ffk_piece_gather(weight[i].bias, piece, (char *)bias->data + i * row_bytes);
    return FFK_OK;
}

ffk_status ffk_weight_bind(const ffk_stored_weight *weights, int64_t experts, ffk_copies *copies,
                           ffk_bound_weight *bound) {
    const bool transposed = weights->layout == FFK_LAYOUT_TRANSPOSED;
    if (copies->lasting && weights->layout != FFK_LAYOUT_PLAIN)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weights->tensor,
                                 "is stored %s, so options.storage must be FFK_STORAGE_COPY",
                                 transposed ? "transposed" : "in another nibble order than ggml's");
    const job work = {weights, experts, experts > 0 ? experts : 1, copies, false};
    location found;
    FFK_PASS(locate(&work, &found));
    bound->weights = (ffk_weights){FFK_SIZED(ffk_weights),
                                   .data = found.data,
                                   .memory = FFK_MEMORY_HOST,
                                   .type = weights->type,
                                   .rows = weights->rows,
                                   .cols = weights->cols,
                                   .row_stride = found.row_stride,
                                   .scales = ffk_weight_has_grid(weights) ? &bound->scales : NULL,
                                   .bias = weights->bias ? &bound->bias : NULL,
                                   .transposed = transposed,
                                   .expert_stride = found.expert_stride,
                                   .expert_data = found.expert_data};
    if (bound->weights.scales)
        FFK_PASS(bind_scales(work, &bound->scales));
    return weights->bias ? bind_bias(&work, &bound->bias) : FFK_OK;
}

ffk_status ffk_checkpoint_get_weights(const ffk_checkpoint *checkpoint, const char *name,
                                      ffk_weights *weights, ffk_scales *scales) {
    FFK_NEED(checkpoint);
    FFK_NEED(name);
    FFK_PASS(ffk_check_struct_size(FFK_SIZES_OF(ffk_weights), weights, "weights"));
    const ffk_stored_tensor *tensor = NULL;
    ffk_stored_weight weight;
    ffk_bound_weight bound;
    FFK_PASS(ffk_tensor_require(checkpoint, &tensor, "%s", name));
    FFK_PASS(ffk_weight_resolve(checkpoint, tensor, FFK_NOT_STACKED, false, &weight));
    FFK_PASS(ffk_weight_bind(&weight, 0, &(ffk_copies){.lasting = true}, &bound));
    if (weight.scale) {
        FFK_PASS(ffk_return_struct(FFK_SIZES_OF(ffk_scales), &bound.scales, "scales", scales));
        bound.weights.scales = scales;
    }
    return ffk_return_struct(FFK_SIZES_OF(ffk_weights), &bound.weights, "weights", weights);
}
