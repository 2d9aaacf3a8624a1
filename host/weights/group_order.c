#include "host/weights/group_order.h"

#include "core/error.h"
#include "host/weights/copy_layout.h"

#include <string.h>

static ffk_matrix with_plain_groups(const ffk_matrix *matrix) {
    ffk_matrix plain = *matrix;
    const int32_t groups = matrix->extras.groups;
    plain.scales.block_cols = groups > 1 ? matrix->cols / groups : FFK_BLOCK_WHOLE;
    plain.extras.groups = 0;
    plain.extras.group_index = NULL;
    return plain;
}

static bool may_sort(const ffk_facts *facts, const ffk_projection *projection, int side) {
    const ffk_matrix *matrix = &projection->weights[side];
    if (matrix->extras.groups == 0 || matrix->cols % matrix->extras.groups != 0)
        return false;
    const ffk_matrix plain = with_plain_groups(matrix);
    return ffk_is_worth_packing(facts, &plain, &projection->input);
}

void ffk_assume_even_groups(const ffk_facts *facts, ffk_layer *layer) {
    for (int i = 0; i < 2 * layer->projection_count; i++) {
        ffk_projection *projection = &layer->projections[i / 2];
        if (may_sort(facts, projection, i % 2)) {
            projection->weights[i % 2] = with_plain_groups(&projection->weights[i % 2]);
            projection->orders[i % 2].type = FFK_TYPE_I32;
        }
    }
}

/* Replaces one expert's index by its order. `scratch` has room for two rows. False unless all
 * groups have one size. */
static bool sort_row(int32_t *row, int32_t cols, int32_t groups, int32_t *scratch) {
    const int32_t size = cols / groups;
    int32_t *index = scratch, *filled = scratch + cols;
    memcpy(index, row, (size_t)cols * sizeof *row);
    memset(filled, 0, (size_t)groups * sizeof *filled);
    for (int32_t col = 0; col < cols; col++) {
        const int32_t group = index[col];
        if (group < 0 || group >= groups || filled[group] == size)
            return false;
        row[group * size + filled[group]++] = col;
    }
    return true;
}

static bool is_ascending(const int32_t *rows, int64_t count, int64_t cols) {
    for (int64_t i = 0; i < count; i++)
        if (rows[i] != i % cols)
            return false;
    return true;
}

/* `rows` has room for every expert's, and for two more. */
static ffk_status sort_matrix(ffk_stream *stream, ffk_projection *projection, int side,
                              const ffk_origin *origin, int32_t *rows) {
    const ffk_context *context = stream->context;
    ffk_matrix *matrix = &projection->weights[side];
    const int64_t count = ffk_copies_of(projection) * matrix->cols;
    const size_t bytes = (size_t)matrix->cols * sizeof *rows;
    FFK_TRY(context->backend->copy(
        context->device, stream->queue, rows, bytes, matrix->extras.group_index,
        (size_t)origin->experts.group_index_stride, bytes, (size_t)ffk_copies_of(projection)));
    FFK_TRY(ffk_stream_synchronize(stream));
    for (int32_t *row = rows; row < rows + count; row += matrix->cols)
        if (!sort_row(row, (int32_t)matrix->cols, matrix->extras.groups, rows + count))
            return FFK_OK;
    *matrix = with_plain_groups(matrix);
    if (is_ascending(rows, count, matrix->cols)) /* As GPTQ writes it without desc_act. */
        return FFK_OK;
    const ffk_vector *up = &projection->orders[FFK_UP];
    const bool as_up = side == FFK_GATE && up->type != FFK_TYPE_NONE &&
                       memcmp(up->data, rows, (size_t)count * sizeof *rows) == 0;
    projection->orders[side] = as_up ? *up : (ffk_vector){rows, FFK_TYPE_I32};
    return FFK_OK;
}

ffk_status ffk_sort_groups(ffk_stream *stream, ffk_blueprint *blueprint, ffk_block *block) {
    ffk_layer *layer = &blueprint->layer;
    int64_t starts[5] = {0};
    for (int i = 0; i < 4; i++) {
        const ffk_projection *projection = &layer->projections[i / 2];
        starts[i + 1] = starts[i];
        if (may_sort(&stream->context->facts, projection, i % 2))
            starts[i + 1] += (ffk_copies_of(projection) + 2) * projection->weights[i % 2].cols;
    }
    *block = (ffk_block){0};
    FFK_TRY(ffk_block_allocate(stream->context, FFK_MEMORY_HOST,
                               (size_t)starts[4] * sizeof(int32_t), NULL, "sorting a group index",
                               block));
    for (int i = 0; i < 4; i++)
        if (starts[i + 1] > starts[i])
            FFK_TRY(sort_matrix(stream, &layer->projections[i / 2], i % 2,
                                &blueprint->origins[i / 2][i % 2],
                                (int32_t *)block->data + starts[i]));
    return FFK_OK;
}
