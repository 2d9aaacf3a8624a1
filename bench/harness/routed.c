#include "bench/harness/routed.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

#include <math.h>
#include <string.h>

enum {
    SPARE_ROWS = 255, /* Beyond the largest batch, so that calls can start at different rows. */
    X_SEED = 1,
    RANK_SEED = 5,
    NOISE_SEED = 6
};

/* It keeps logits about as small as the other inputs. It also evens out the weights, so that a
 * wrong expert in a token's last slot is far beyond the tolerance. The choice is the same. */
static const double logit_scale = 0.25;

/* The logarithm of each expert's share, up to a constant that centres it. */
static void draw_popularity(bench_routing routing, int count, double *popularity) {
    int32_t order[FFK_MAX_EXPERTS];
    reference_shuffle(RANK_SEED, count, order);
    for (int rank = 0; rank < count; rank++)
        popularity[order[rank]] = routing == BENCH_ZIPF ? log(count / (rank + 1.0)) - 1 : 0;
}

static int32_t *ids_of(const bench_routed *self, int64_t row) {
    return (int32_t *)(void *)self->ids.host + row * self->top_k;
}

static float *weights_of(const bench_routed *self, int64_t row) {
    return (float *)(void *)self->weights.host + row * self->top_k;
}

/* The k largest of log(share) + Gumbel noise are a draw without replacement by those shares. */
static void route(const bench_routed *self, bench_routing routing) {
    const int count = self->experts->count;
    const ffk_type type = self->experts->format->x_type;
    double popularity[FFK_MAX_EXPERTS] = {0}, logits[FFK_MAX_EXPERTS] = {0};
    double weights[FFK_MAX_EXPERTS];
    draw_popularity(routing, count, popularity);
    for (int64_t row = 0; row < self->rows; row++) {
        for (int expert = 0; expert < count; expert++) {
            int64_t at = row * self->stride + expert;
            double noise = -log(-log(reference_uniform(NOISE_SEED, at)));
            float logit = (float)(logit_scale * (popularity[expert] + noise));
            reference_store(self->x.host, type, at, logit);
            logits[expert] = reference_round(type, logit);
        }
        reference_route(&bench_softmax_of_chosen, logits, count, self->top_k, ids_of(self, row),
                        weights);
        for (int slot = 0; slot < self->top_k; slot++)
            weights_of(self, row)[slot] = (float)weights[slot];
    }
}

static ffk_status compute_answers(bench_routed *self) {
    const bench_experts *experts = self->experts;
    bench_rig *rig = experts->rig;
    const bench_rows *rows = &self->checked;
    const ffk_type type = experts->format->x_type;
    const size_t slot_bytes = reference_bytes(FFK_TYPE_I32, self->top_k);
    const int64_t slots = (int64_t)rows->count * self->top_k;
    ffk_view x = bench_view(NULL, type, rows->count, experts->hidden);
    x.row_stride = self->stride;
    x.data = bench_gather_rows(rig, rows, self->x.host, reference_bytes(type, self->stride));
    const void *ids = bench_gather_rows(rig, rows, self->ids.host, slot_bytes);
    const void *weights = bench_gather_rows(rig, rows, self->weights.host, slot_bytes);
    double *wide_weights = bench_allocate(rig, FFK_MEMORY_HOST, (size_t)slots * sizeof(double));
    self->expected =
        bench_allocate(rig, FFK_MEMORY_HOST, (size_t)(x.rows * x.cols) * sizeof(double));
    if (!x.data || !ids || !weights || !wide_weights || !self->expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    reference_read_values(weights, FFK_TYPE_F32, 0, 1, slots, wide_weights);
    return bench_experts_mixed_reference(experts, self->top_k, &x, ids, wide_weights,
                                         self->expected);
}

ffk_status bench_routed_create(const bench_experts *experts, int top_k, bench_routing routing,
                               const bench_counts *tokens, bench_routed *self) {
    bench_rig *rig = experts->rig;
    const ffk_type type = experts->format->x_type;
    *self = (bench_routed){
        .experts = experts,
        .top_k = top_k,
        .rows = tokens->values[tokens->count - 1] + SPARE_ROWS,
        .stride = experts->hidden > experts->count ? experts->hidden : experts->count,
        .checked = bench_sample_rows(tokens),
    };
    size_t slot_bytes = reference_bytes(FFK_TYPE_I32, self->rows * top_k);
    BENCH_TRY(
        bench_mirror_allocate(rig, reference_bytes(type, self->rows * self->stride), &self->x));
    BENCH_TRY(bench_mirror_allocate(rig, slot_bytes, &self->ids));
    BENCH_TRY(bench_mirror_allocate(rig, slot_bytes, &self->weights));
    reference_fill(self->x.host, type, self->rows * self->stride, 1, X_SEED);
    route(self, routing);
    BENCH_TRY(bench_mirror_send(rig, &self->x));
    BENCH_TRY(bench_mirror_send(rig, &self->ids));
    BENCH_TRY(bench_mirror_send(rig, &self->weights));
    return compute_answers(self);
}

ffk_status bench_router_create(const bench_experts *experts, ffk_weights *router) {
    const ffk_type type = experts->format->x_type;
    bench_mirror matrix;
    BENCH_TRY(bench_mirror_allocate(
        experts->rig, reference_bytes(type, experts->count * experts->hidden), &matrix));
    memset(matrix.host, 0, matrix.bytes);
    for (int64_t expert = 0; expert < experts->count; expert++)
        reference_store(matrix.host, type, expert * experts->hidden + expert, 1);
    *router = (ffk_weights){FFK_SIZED(ffk_weights), .data = matrix.device, .type = type,
                            .rows = experts->count, .cols = experts->hidden};
    return bench_mirror_send(experts->rig, &matrix);
}

static int64_t first_row(const bench_routed *self, int64_t tokens, int call) {
    return call * tokens % (self->rows - tokens + 1);
}

static ffk_view window(const bench_mirror *table, ffk_type type, int64_t stride, int64_t first,
                       int64_t rows, int64_t cols) {
    ffk_view view =
        bench_view(table->device + reference_bytes(type, first * stride), type, rows, cols);
    view.row_stride = stride;
    return view;
}

bench_batch bench_routed_batch(const bench_routed *self, int64_t tokens, int call) {
    const bench_experts *experts = self->experts;
    const ffk_type type = experts->format->x_type;
    const int64_t first = first_row(self, tokens, call);
    return (bench_batch){
        .x = window(&self->x, type, self->stride, first, tokens, experts->hidden),
        .logits = window(&self->x, type, self->stride, first, tokens, experts->count),
        .ids = window(&self->ids, FFK_TYPE_I32, self->top_k, first, tokens, self->top_k),
        .weights = window(&self->weights, FFK_TYPE_F32, self->top_k, first, tokens, self->top_k),
    };
}

int bench_routed_hits(const bench_routed *self, int64_t tokens, int call) {
    const int32_t *ids = ids_of(self, first_row(self, tokens, call));
    bool hit[FFK_MAX_EXPERTS] = {false};
    int hits = 0;
    for (int64_t i = 0; i < tokens * self->top_k; i++) {
        hits += !hit[ids[i]];
        hit[ids[i]] = true;
    }
    return hits;
}
