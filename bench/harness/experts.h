/* Many seeded SwiGLU experts for the price of one.
 *
 * The host makes one tall matrix for gate and up and one for down, and expert e is the window that
 * starts at row e of each. So every expert gives another answer, though the host makes and sends
 * little more than one of them. Scales are small, so each expert has its own. */
#ifndef FFK_BENCH_HARNESS_EXPERTS_H
#define FFK_BENCH_HARNESS_EXPERTS_H

#include "bench/harness/matrix.h"
#include "bench/harness/options.h"
#include "bench/harness/runner.h"

typedef struct bench_expert_matrix {
    bench_matrix stacked; /* Where every expert's parts and scales are in the device's block. */
    int parts;            /* Of one expert. */
    char *rows, *scales;  /* On the host. */
} bench_expert_matrix;

typedef struct bench_experts {
    bench_rig *rig;
    const bench_format *format;
    int64_t hidden, intermediate;
    int count;
    bench_expert_matrix gate_up, down;
    bench_pool block;    /* One copy, with the experts stacked as a checkpoint has them. */
    size_t expert_bytes; /* Of one, with its scales. */
    ffk_quantization quantization;
    ffk_op_options options;
} bench_experts;

/* The memory is the rig's. It must not move afterwards. */
ffk_status bench_experts_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                                int count, bench_experts *self);

/* Refuses more experts than can each be an operation. */
ffk_status bench_check_separate_experts(const char *suite, int count);

/* Adds an FFN for each expert, with copied weights. */
ffk_status bench_experts_add_ffns(const bench_experts *self, int64_t max_tokens, bench_ops *ops);

/* Adds a mixture of them all, with copied weights. Its router, which may be NULL, is a softmax
 * over the chosen logits. */
ffk_status bench_experts_add_moe(const bench_experts *self, int top_k, const ffk_weights *router,
                                 int64_t max_tokens, bench_ops *ops);

extern const ffk_routing bench_softmax_of_chosen;

/* One expert's answers in float64, for dense tokens in host memory. */
ffk_status bench_experts_reference(const bench_experts *self, int expert, void *x, int64_t tokens,
                                   double *y);

/* The mixture's answers, as from reference_moe(). */
ffk_status bench_experts_mixed_reference(const bench_experts *self, int top_k, const ffk_view *x,
                                         const int32_t *ids, const double *weights, double *y);

double bench_experts_tolerance(const bench_experts *self);

#endif
