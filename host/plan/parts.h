/* An operation as the layers that it runs one after another. Only a moe has more than one. */
#ifndef FFK_HOST_PLAN_PARTS_H
#define FFK_HOST_PLAN_PARTS_H

#include "host/plan/products.h"

/* In the order in which they run. */
enum {
    FFK_ROUTER_PART,
    FFK_SHARED_GATE_PART,
    FFK_SHARED_PART,
    FFK_MAIN_PART,
    FFK_MAX_PARTS
};

/* NULL for a part that is absent. */
typedef struct ffk_parts {
    const ffk_layer *layers[FFK_MAX_PARTS];
} ffk_parts;

static inline bool ffk_parts_are_one(const ffk_parts *parts) {
    return !parts->layers[FFK_ROUTER_PART] && !parts->layers[FFK_SHARED_PART];
}

/* The call of each part that is present. What passes between them is taken from `arena`. */
void ffk_parts_calls(const ffk_parts *parts, const ffk_call *call, ffk_arena *arena,
                     ffk_call calls[FFK_MAX_PARTS]);

/* These are plan.h's functions for all parts together. */
int64_t ffk_parts_chunk_tokens(const ffk_facts *facts, const ffk_parts *parts, int64_t tokens);
void ffk_parts_build(const ffk_facts *facts, const ffk_parts *parts, const ffk_call *call,
                     const ffk_choice choices[FFK_MAX_PARTS], void *workspace, ffk_plan *plan);
size_t ffk_parts_workspace_bound(const ffk_facts *facts, const ffk_parts *parts, int64_t tokens);
bool ffk_parts_may_use_cublaslt(const ffk_facts *facts, const ffk_parts *parts, int64_t tokens);

#endif
