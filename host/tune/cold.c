#include "host/tune/cold.h"

#include "core/error.h"
#include "host/api/overlap.h"
#include "host/api/view.h"
#include "host/plan/kernels.h"

enum {
    CACHE_FILLS = 8,
    /* Each copy is a call to record. Only layers under about 1 MB stay partly warm for it. */
    MOST_COPIES = 128,
    MOST_EXPERT_CALLS = 32,
    MOST_PIECES = 4 * FFK_PLANE_COUNT
};

/* A plane of a matrix: where it is, and the pointer of the layer that leads there. */
typedef struct piece {
    ffk_region region;
    void **pointer;
} piece;

static int list_pieces(ffk_layer *layer, piece *pieces) {
    int count = 0;
    for (int i = 0; i < layer->projection_count; i++) {
        ffk_matrix *weights = layer->projections[i].weights;
        for (ffk_plane plane = 0; plane < FFK_PLANE_COUNT; plane++) {
            for (int side = FFK_GATE; side >= FFK_UP; side--) {
                ffk_matrix *matrix = &weights[side];
                void **const pointers[FFK_PLANE_COUNT] = {
                    &matrix->data, &matrix->scales.data, &matrix->extras.zeros,
                    &matrix->extras.global_scale, &matrix->extras.group_index};
                const ffk_region region = ffk_plane_region(matrix, plane, NULL);
                if (region.rows > 0)
                    pieces[count++] = (piece){region, pointers[plane]};
            }
        }
    }
    return count;
}

/* Points the pieces into `base`, and returns the bytes that they take. Each keeps its alignment,
 * and directly follows the one before if and only if it did. */
static int64_t move_pieces(const piece *pieces, int count, void *base) {
    int64_t used = 0;
    uintptr_t end = 0;
    for (int i = 0; i < count; i++) {
        const ffk_region *region = &pieces[i].region;
        if (region->start != end)
            used = ffk_round_up(used + 1, FFK_ALIGNMENT) + (int64_t)(region->start % FFK_ALIGNMENT);
        *pieces[i].pointer = ffk_advance(base, used);
        used += (int64_t)(region->rows * region->pitch);
        end = region->start + region->rows * region->pitch;
    }
    return ffk_round_up(used, FFK_ALIGNMENT);
}

static int64_t dense_bytes(const ffk_matrix *matrix) {
    return matrix->rows * ffk_bytes_of(matrix->type, matrix->cols);
}

static void *copy_at(const ffk_cold *cold, int index) {
    return ffk_advance(cold->block.data, (index - 1) * cold->stride);
}

ffk_status ffk_cold_create(const ffk_stream *stream, const ffk_layer *layer, const ffk_call *call,
                           ffk_cold *cold) {
    const ffk_context *context = stream->context;
    ffk_layer moved = *layer;
    piece pieces[MOST_PIECES];
    const int count = list_pieces(&moved, pieces);
    *cold = (ffk_cold){.layer = layer, .stride = move_pieces(pieces, count, NULL)};

    /* The activations of a long batch push weights out of the cache too. */
    int64_t traffic = dense_bytes(&call->x) + dense_bytes(&call->y);
    for (int i = 0; i < count; i++)
        traffic += (int64_t)(pieces[i].region.rows * pieces[i].region.width);
    const int64_t wanted = CACHE_FILLS * context->info.cache_bytes;
    const int64_t experts = layer->projections[0].experts;
    if (experts > 0) {
        traffic *= ffk_min(ffk_call_pairs(call), experts);
        /* Where a plan may mix kinds of kernel, one call's last can slow the next call's first. */
        const int64_t least = ffk_call_pairs(call) <= FFK_DECODE_TOKENS * experts ? 4 : 1;
        cold->count =
            (int)ffk_max(ffk_min(ffk_ceil_div(wanted, traffic), MOST_EXPERT_CALLS), least);
        return FFK_OK;
    }
    /* Gaps between rows take room in a copy as well, and may be huge. */
    const int64_t most = ffk_min(MOST_COPIES, 1 + 4 * wanted / ffk_max(cold->stride, 1));
    cold->count = (int)ffk_max(ffk_min(ffk_ceil_div(wanted, traffic), most), 1);
    FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_DEVICE,
                               (size_t)((cold->count - 1) * cold->stride), stream->queue,
                               "copies of the weights to tune on", &cold->block));

    for (int index = 1; index < cold->count; index++) {
        move_pieces(pieces, count, copy_at(cold, index));
        for (const piece *at = pieces; at < pieces + count; at++) {
            const ffk_region *from = &at->region;
            FFK_TRY(context->backend->copy(context->device, stream->queue, *at->pointer,
                                           from->pitch, ffk_advance(NULL, (int64_t)from->start),
                                           from->pitch, from->width, from->rows));
        }
    }
    return FFK_OK;
}

ffk_layer ffk_cold_layer(const ffk_cold *cold, int index) {
    ffk_layer layer = *cold->layer;
    piece pieces[MOST_PIECES];
    if (index > 0 && cold->block.data)
        move_pieces(pieces, list_pieces(&layer, pieces), copy_at(cold, index));
    return layer;
}
