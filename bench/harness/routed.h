/* Seeded tokens for a mixture of experts, with their routing and their right answers.
 *
 * A token's first values are also its logits, and the router is the matrix that picks them out. So
 * a call that is given ids, one that is given logits and one that routes for itself all hit the
 * same experts, exactly, and their times differ only by the routing. */
#ifndef FFK_BENCH_HARNESS_ROUTED_H
#define FFK_BENCH_HARNESS_ROUTED_H

#include "bench/harness/experts.h"
#include "bench/harness/measure.h"

typedef struct bench_routed {
    const bench_experts *experts;
    int top_k;
    int64_t rows, stride;         /* Of x. A row holds a token and its logits, which overlap. */
    bench_mirror x, ids, weights; /* The last two are [rows, top_k] of i32 and of f32. */
    bench_rows checked;
    double *expected;
} bench_routed;

/* For calls of each of these token counts. The memory is the rig's. */
ffk_status bench_routed_create(const bench_experts *experts, int top_k, bench_routing routing,
                               const bench_counts *tokens, bench_routed *self);

/* The router, in the rig's memory. It exists only if there are no more experts than inputs. */
ffk_status bench_router_create(const bench_experts *experts, ffk_weights *router);

/* The inputs of one call, on the device. */
typedef struct bench_batch {
    ffk_view x, logits, ids, weights;
} bench_batch;

/* Each call has other tokens. Call 0 has the first, whose answers are known. */
bench_batch bench_routed_batch(const bench_routed *self, int64_t tokens, int call);

/* How many different experts that call hits. */
int bench_routed_hits(const bench_routed *self, int64_t tokens, int call);

#endif
