/* A plan while its steps are being added. */
#ifndef FFK_HOST_PLAN_BUILDER_H
#define FFK_HOST_PLAN_BUILDER_H

#include "host/plan/products.h"

typedef struct ffk_builder {
    ffk_plan *plan;
    ffk_arena arena;
} ffk_builder;

static inline ffk_step *ffk_add_step(ffk_builder *builder, ffk_step_kind kind) {
    ffk_step *step = &builder->plan->steps[builder->plan->step_count++];
    step->kind = kind;
    return step;
}

static inline ffk_matmul_step *ffk_add_matmul(ffk_builder *builder, const ffk_projection *product,
                                              const ffk_config *config, int64_t scratch_bytes) {
    ffk_matmul_step *step = &ffk_add_step(builder, FFK_STEP_MATMUL)->matmul;
    step->projection = *product;
    step->config = *config;
    step->scratch = ffk_arena_take(&builder->arena, scratch_bytes);
    step->scratch_bytes = (size_t)scratch_bytes;
    step->staged = NULL;
    return step;
}

/* Adds a layer's steps, as ffk_plan_build() would, and gives their scratch back to the arena. */
void ffk_add_layer(ffk_builder *builder, const ffk_facts *facts, const ffk_layer *layer,
                   const ffk_call *call, const ffk_choice *choice);

#endif
