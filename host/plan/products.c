#include "host/plan/products.h"

#include "host/matrix.h"

void *ffk_arena_take(ffk_arena *arena, int64_t bytes) {
    void *piece = ffk_advance(arena->base, arena->used);
    arena->used += ffk_round_up(bytes, 256);
    arena->peak = ffk_max(arena->peak, arena->used);
    return piece;
}

ffk_matrix ffk_arena_matrix(ffk_arena *arena, ffk_type type, int64_t rows, int64_t cols) {
    const int64_t row_bytes = ffk_round_up(ffk_bytes_of(type, cols), 16);
    return (ffk_matrix){.data = ffk_arena_take(arena, rows * row_bytes),
                        .type = type,
                        .rows = rows,
                        .cols = cols,
                        .row_bytes = row_bytes};
}

/* f16 weights deserve more than bf16's 8 bits, and f16 itself could overflow. */
ffk_type ffk_staging_type(ffk_type weights) {
    return weights == FFK_TYPE_F16 || weights == FFK_TYPE_F32 ? FFK_TYPE_F32 : FFK_TYPE_BF16;
}

ffk_call ffk_typical_call(const ffk_layer *layer, int64_t tokens) {
    const ffk_matrix *first = &layer->projections[0].weights[FFK_UP];
    const ffk_matrix *last = &layer->projections[layer->projection_count - 1].weights[FFK_UP];
    ffk_arena nowhere = {0};
    return (ffk_call){.x = ffk_arena_matrix(&nowhere, FFK_TYPE_F32, tokens, first->cols),
                      .y = ffk_arena_matrix(&nowhere, FFK_TYPE_F32, tokens, last->rows)};
}

static bool fusable(const ffk_projection *projection) {
    const ffk_matrix *up = &projection->weights[FFK_UP], *gate = &projection->weights[FFK_GATE];
    if (!projection->epilogue.gated)
        return true;
    return up->type == gate->type && up->scales.block_rows == gate->scales.block_rows &&
           up->scales.block_cols == gate->scales.block_cols &&
           up->scales.row_offset == gate->scales.row_offset &&
           up->scales.col_offset == gate->scales.col_offset;
}

/* Turns the first product into two plain ones, and moves its epilogue to the join. */
static void unfuse(ffk_products *products, ffk_arena *arena) {
    products->items[1] = products->items[0];
    products->join = (ffk_activate_step){.epilogue = products->items[0].epilogue};
    const ffk_matrix *y = &products->join.epilogue.y;
    for (int i = FFK_UP; i <= FFK_GATE; i++) {
        ffk_projection *product = &products->items[i];
        products->join.sums[i] = ffk_arena_matrix(arena, FFK_TYPE_F32, y->rows, y->cols);
        if (i == FFK_GATE)
            product->weights[FFK_UP] = product->weights[FFK_GATE];
        product->weights[FFK_GATE] = (ffk_matrix){0};
        product->epilogue =
            (ffk_epilogue){.activation = FFK_ACTIVATION_IDENTITY, .y = products->join.sums[i]};
    }
    products->count = 2;
}

void ffk_products_of(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                     ffk_arena *arena, ffk_products *products) {
    ffk_projection *first = &products->items[0];
    *first = layer->projections[0];
    first->input.x = call->x;
    if (call->x.scales.type != FFK_TYPE_NONE) { /* The caller has smoothed and rounded it. */
        first->input.quant_type = FFK_TYPE_NONE;
        first->input.smoothing = (ffk_vector){0};
    }

    ffk_matrix intermediate = {0};
    if (layer->projection_count == 1) {
        first->epilogue.residual = call->residual;
        first->epilogue.y = call->y;
    } else {
        const ffk_matrix *down = &layer->projections[1].weights[FFK_UP];
        const ffk_type type = facts->gpu ? ffk_staging_type(down->type) : FFK_TYPE_F32;
        intermediate = ffk_arena_matrix(arena, type, call->x.rows, down->cols);
        first->epilogue.y = intermediate;
    }

    products->count = 1;
    products->unfused = !fusable(first);
    if (products->unfused)
        unfuse(products, arena);

    if (layer->projection_count == 2) {
        ffk_projection *last = &products->items[products->count++];
        *last = layer->projections[1];
        last->input.x = intermediate;
        last->epilogue.residual = call->residual;
        last->epilogue.y = call->y;
    }
}
