/* A call as the matrix products that it consists of, before any kernel is chosen. */
#ifndef FFK_HOST_PLAN_PRODUCTS_H
#define FFK_HOST_PLAN_PRODUCTS_H

#include "host/plan/plan.h"

/* Hands out pieces of a workspace, which may be NULL when only its size is wanted. */
typedef struct ffk_arena {
    void *base;
    int64_t used, peak;
} ffk_arena;

void *ffk_arena_take(ffk_arena *arena, int64_t bytes);

/* A matrix without scales whose rows start at multiples of 16 bytes. */
ffk_matrix ffk_arena_matrix(ffk_arena *arena, ffk_type type, int64_t rows, int64_t cols);

typedef struct ffk_products {
    int count;
    ffk_projection items[FFK_MAX_PRODUCTS];
    bool unfused; /* The first two are up and gate, and `join` comes after them. */
    ffk_activate_step join;
    /* What the arena holds from here on is written last, so earlier products may use its room. */
    int64_t early_mark;
} ffk_products;

/* Whether gate and up can be one product. */
bool ffk_fusable(const ffk_projection *projection);

/* What passes from one product to the next is taken from `arena`. */
void ffk_products_of(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                     ffk_arena *arena, ffk_products *products);

/* A call of `tokens` tokens on dense, aligned f32, for questions that concern only the layer. With
 * experts it takes the form that needs the most scratch. */
ffk_call ffk_typical_call(const ffk_layer *layer, int64_t tokens);

/* Whether x is the operand as it stands. */
static inline bool ffk_input_is_plain(const ffk_input *input) {
    return input->x.scales.type == FFK_TYPE_NONE && input->norm.type == FFK_TYPE_NONE &&
           input->quant_type == FFK_TYPE_NONE;
}

/* How many matrices of the product's shape a call is likely to meet, if tokens choose at random. */
static inline int64_t ffk_experts_hit(const ffk_projection *product) {
    const int64_t pairs = product->epilogue.y.rows, experts = product->experts;
    if (experts == 0)
        return 1;
    /* Within 8% of experts * (1 - exp(-pairs / experts)). */
    return ffk_min(ffk_ceil_div(2 * pairs * experts, 2 * experts + pairs), experts);
}

/* The tokens that each of them is likely to get. */
static inline int64_t ffk_tokens_each(const ffk_projection *product) {
    return product->experts == 0 ? product->input.x.rows
                                 : ffk_ceil_div(product->epilogue.y.rows, ffk_experts_hit(product));
}

/* Whether one walk along a row finds the scales of both gate and up. */
static inline bool ffk_scales_are_alike(const ffk_projection *projection) {
    const ffk_matrix *up = &projection->weights[FFK_UP], *gate = &projection->weights[FFK_GATE];
    return up->scales.type == gate->scales.type &&
           up->scales.col_stride == gate->scales.col_stride &&
           up->extras.has_zeros == gate->extras.has_zeros;
}

static inline bool ffk_orders_are_alike(const ffk_projection *projection) {
    const ffk_vector *orders = projection->orders;
    return orders[FFK_UP].type == orders[FFK_GATE].type &&
           orders[FFK_UP].data == orders[FFK_GATE].data;
}

static inline int ffk_matrix_count(const ffk_projection *projection) {
    return projection->epilogue.gated ? 2 : 1;
}

#endif
