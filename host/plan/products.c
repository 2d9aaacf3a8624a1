#include "host/plan/products.h"

#include "core/matrix.h"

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

/* In which a GPU's activations wait for these weights. f16 ones deserve more than bf16's 8 bits,
 * and f16 itself could overflow. */
static ffk_type intermediate_type(ffk_type weights) {
    return weights == FFK_TYPE_F16 || weights == FFK_TYPE_F32 ? FFK_TYPE_F32 : FFK_TYPE_BF16;
}

ffk_call ffk_typical_call(const ffk_layer *layer, int64_t tokens) {
    const ffk_matrix *first = &layer->projections[0].weights[FFK_UP];
    const ffk_matrix *last = &layer->projections[layer->projection_count - 1].weights[FFK_UP];
    ffk_arena nowhere = {0};
    const int64_t slots = ffk_max(layer->top_k, 1);
    ffk_call call = {.x = ffk_arena_matrix(&nowhere, FFK_TYPE_F32, tokens * slots, first->cols),
                     .y = ffk_arena_matrix(&nowhere, FFK_TYPE_F32, tokens, last->rows)};
    if (layer->projections[0].experts > 0) {
        call.ids = ffk_arena_matrix(&nowhere, FFK_TYPE_I32, tokens, slots);
        call.weights = ffk_arena_matrix(&nowhere, FFK_TYPE_F32, tokens, slots);
    }
    return call;
}

bool ffk_fusable(const ffk_projection *projection) {
    const ffk_matrix *up = &projection->weights[FFK_UP], *gate = &projection->weights[FFK_GATE];
    if (!projection->epilogue.gated)
        return true;
    if (up->layout != gate->layout || !ffk_orders_are_alike(projection) ||
        (ffk_is_packed(up) && !ffk_scales_are_alike(projection)))
        return false;
    return up->type == gate->type && up->scales.block_rows == gate->scales.block_rows &&
           up->scales.block_cols == gate->scales.block_cols &&
           up->scales.row_offset == gate->scales.row_offset &&
           up->scales.col_offset == gate->scales.col_offset;
}

/* Turns the first product into two plain ones, and moves its epilogue to the join. Biases stay,
 * because the join does not know a row's expert. */
static void unfuse(ffk_products *products, int64_t rows, ffk_arena *arena) {
    products->items[1] = products->items[0];
    products->join = (ffk_activate_step){.epilogue = products->items[0].epilogue};
    for (int i = FFK_UP; i <= FFK_GATE; i++) {
        ffk_projection *product = &products->items[i];
        products->join.sums[i] =
            ffk_arena_matrix(arena, FFK_TYPE_F32, rows, product->weights[i].rows);
        product->weights[FFK_UP] = product->weights[i];
        product->banks[FFK_UP] = product->banks[i];
        product->orders[FFK_UP] = product->orders[i];
        product->orders[FFK_GATE] = (ffk_vector){0};
        product->weights[FFK_GATE] = (ffk_matrix){0};
        product->banks[FFK_GATE] = (ffk_bank){0};
        product->epilogue = (ffk_epilogue){.bias[FFK_UP] = product->epilogue.bias[i],
                                           .bias_stride[FFK_UP] = product->epilogue.bias_stride[i],
                                           .activation = FFK_ACTIVATION_IDENTITY,
                                           .y = products->join.sums[i]};
        products->join.epilogue.bias[i] = (ffk_vector){0};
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

    const int64_t rows = ffk_call_pairs(call);
    const ffk_matrix *last_weights =
        &layer->projections[layer->projection_count - 1].weights[FFK_UP];
    products->count = 1;
    products->unfused = !ffk_fusable(first);
    if (layer->projection_count == 2) {
        const ffk_type type = facts->gpu ? intermediate_type(last_weights->type) : FFK_TYPE_F32;
        const ffk_input *next = &layer->projections[1].input;
        first->epilogue.y = ffk_arena_matrix(arena, type, rows, last_weights->cols);
        if (next->smoothing.type == FFK_TYPE_NONE &&
            (next->quant_scale > 0 || next->quant_group == FFK_FP8_BLOCK)) {
            first->epilogue.rounding = next->quant_type;
            first->epilogue.rounding_scale = next->quant_scale;
        }
    }
    if (products->unfused)
        unfuse(products, rows, arena);

    ffk_epilogue *ending = products->unfused ? &products->join.epilogue : &first->epilogue;
    if (layer->projection_count == 2) {
        ffk_projection *last = &products->items[products->count++];
        *last = layer->projections[1];
        last->input.x = ending->y;
        ending = &last->epilogue;
    }
    products->early_mark = arena->used;
    if (ffk_call_sums(call)) {
        /* Each pair's output is no coarser than the sum will be. */
        const bool narrow = facts->gpu && call->y.type == FFK_TYPE_BF16;
        ending->y =
            ffk_arena_matrix(arena, narrow ? FFK_TYPE_BF16 : FFK_TYPE_F32, rows, call->y.cols);
    } else {
        ending->residual = call->residual;
        ending->y = call->y;
    }
}
