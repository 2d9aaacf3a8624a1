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
} ffk_products;

/* What passes from one product to the next is taken from `arena`. */
void ffk_products_of(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                     ffk_arena *arena, ffk_products *products);

/* A call of `tokens` tokens on dense, aligned f32, for questions that concern only the layer. */
ffk_call ffk_typical_call(const ffk_layer *layer, int64_t tokens);

/* The type in which activations wait in memory for weights of type `weights`, on a GPU. */
ffk_type ffk_staging_type(ffk_type weights);

/* Whether x is the operand as it stands. */
static inline bool ffk_input_is_plain(const ffk_input *input) {
    return input->x.scales.type == FFK_TYPE_NONE && input->norm.type == FFK_TYPE_NONE &&
           input->quant_type == FFK_TYPE_NONE;
}

static inline int ffk_matrix_count(const ffk_projection *projection) {
    return projection->epilogue.gated ? 2 : 1;
}

#endif
