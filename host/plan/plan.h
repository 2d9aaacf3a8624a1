/* The planner: pure functions from a layer, a call and a device's facts to steps. */
#ifndef FFK_HOST_PLAN_PLAN_H
#define FFK_HOST_PLAN_PLAN_H

#include "core/backend.h"
#include "host/plan/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What an operation holds: one projection or two. Their x, residual and y are left absent. */
typedef struct ffk_layer {
    int projection_count;
    ffk_projection projections[2];
    bool batch_invariant;
    int32_t top_k, first_expert; /* If the projections have experts. */
    ffk_route_rule routing;      /* If it is a router. */
} ffk_layer;

enum {
    FFK_MAX_CHOICES = 192,
    FFK_MAX_STEPS = 32
};

/* A kernel for each product. A choice that is valid for a call is valid for fewer tokens too. */
typedef struct ffk_choice {
    ffk_config configs[FFK_MAX_PRODUCTS];
} ffk_choice;

typedef struct ffk_plan {
    int step_count;
    size_t workspace_bytes;
    ffk_step steps[FFK_MAX_STEPS];
} ffk_plan;

/* The most tokens that run at once. */
int64_t ffk_plan_chunk_limit(const ffk_facts *facts, const ffk_layer *layer);

/* How many of `tokens` tokens, at least one, run at once. A call below is one such chunk. */
int64_t ffk_plan_chunk_tokens(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens);

/* Writes the first `capacity` valid choices, best guess first, and returns how many it wrote: at
 * least one. A capacity of 1 is cheap enough for every run. To keep cuBLASLt out, pass facts that
 * do not allow it. */
int ffk_plan_list(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                  ffk_choice *choices, int capacity);

/* Spells a choice out, with its scratch in `workspace`, which may be NULL to learn the size. */
void ffk_plan_build(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                    const ffk_choice *choice, void *workspace, ffk_plan *plan);

/* Enough workspace for every choice of every call with at most `tokens` tokens. */
size_t ffk_plan_workspace_bound(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens);

/* Whether any choice of any call with at most `tokens` tokens may use cuBLASLt. */
bool ffk_plan_may_use_cublaslt(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens);

/* FFK_SUPPORT_GENERIC or FFK_SUPPORT_FAST, at a few tokens. */
ffk_support ffk_plan_support(const ffk_facts *facts, const ffk_layer *layer);

/* The steps for people to read, cut to fit `size` bytes. */
void ffk_plan_describe(const ffk_plan *plan, char *text, size_t size);

static inline bool ffk_choice_uses_cublaslt(const ffk_choice *choice) {
    for (int i = 0; i < FFK_MAX_PRODUCTS; i++)
        if (choice->configs[i].kernel == FFK_KERNEL_CUBLASLT)
            return true;
    return false;
}

/* Whether each of the choice's steps is one launch of ffk's own. */
static inline bool ffk_choice_is_plain(const ffk_choice *choice) {
    for (int i = 0; i < FFK_MAX_PRODUCTS; i++)
        if (choice->configs[i].chunk > 0)
            return false;
    return !ffk_choice_uses_cublaslt(choice);
}

#ifdef __cplusplus
}
#endif

#endif
