/* The views of one call. */
#ifndef FFK_HOST_PLAN_CALL_H
#define FFK_HOST_PLAN_CALL_H

#include "core/matrix.h"

typedef struct ffk_call {
    ffk_matrix x, residual, y;
    /* For experts, as in ffk_args. */
    ffk_matrix ids, weights, map, counts;
    int64_t first_row;              /* Of this chunk, among the rows that `counts` groups. */
    ffk_matrix shared, shared_gate; /* What the other parts of a moe have worked out. */
} ffk_call;

/* Grouped rows count as tokens. */
static inline int64_t ffk_call_tokens(const ffk_call *call) {
    return call->ids.type != FFK_TYPE_NONE ? call->ids.rows : call->x.rows;
}

static inline int64_t ffk_call_pairs(const ffk_call *call) {
    return call->ids.type != FFK_TYPE_NONE ? call->ids.rows * call->ids.cols : call->x.rows;
}

static inline bool ffk_call_sums(const ffk_call *call) {
    return call->weights.type != FFK_TYPE_NONE;
}

/* `tokens` tokens from `first` on. The call has at least one. */
static inline ffk_call ffk_slice_call(const ffk_call *call, int64_t first, int64_t tokens) {
    ffk_call slice = *call;
    ffk_matrix *const by_token[] = {&slice.x,       &slice.residual, &slice.y,          &slice.ids,
                                    &slice.weights, &slice.shared,   &slice.shared_gate};
    for (size_t i = 0; i < sizeof by_token / sizeof *by_token; i++) {
        const int64_t each = by_token[i]->rows / ffk_call_tokens(call);
        *by_token[i] = ffk_slice_rows(by_token[i], first * each, tokens * each);
    }
    slice.first_row += first;
    return slice;
}

#endif
