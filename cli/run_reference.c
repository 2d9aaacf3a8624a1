#include "cli/run_reference.h"

#include "bench/reference.h"
#include "cli/session.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The most that a logit is moved, as a share of the token's typical logit. Rounding x to bf16 moves
 * the difference of two by about a tenth of this. */
#define LARGEST_NUDGE 0.02

/* For some tokens, one dense row each. All arrays are in one allocation, which `logits` owns. */
typedef struct routed {
    const ffk_moe_desc *moe;
    double *logits, *weights; /* Of every expert. One that is not chosen has a weight of 0. */
    double *shared_logits;
    double *answers, *inputs, *terms;
    double *ranks, *group_ranks, *other_weights; /* For one token. */
    char *gathered;                              /* Rows of x. */
} routed;

static ffk_status allocate(const ffk_moe_desc *moe, const ffk_view *x, routed *work) {
    const size_t tokens = (size_t)x->rows, experts = (size_t)moe->experts;
    const size_t inputs = (size_t)x->cols, outputs = (size_t)moe->down->rows;
    *work = (routed){.moe = moe};
    work->logits =
        calloc(tokens * (2 * (experts + inputs + outputs) + 1) + 3 * experts, sizeof *work->logits);
    if (!work->logits)
        return CLI_OUT_OF_MEMORY();
    work->weights = work->logits + tokens * experts;
    work->shared_logits = work->weights + tokens * experts;
    work->answers = work->shared_logits + tokens;
    work->inputs = work->answers + tokens * outputs;
    work->terms = work->inputs + tokens * inputs;
    work->ranks = work->terms + tokens * outputs;
    work->group_ranks = work->ranks + experts;
    work->other_weights = work->group_ranks + experts;
    work->gathered = (char *)(work->other_weights + experts);
    return FFK_OK;
}

static ffk_view row_of(const ffk_view *matrix, int64_t row) {
    ffk_view view = *matrix;
    view.rows = 1;
    view.data = (char *)view.data + (size_t)row * cli_matrix_bytes(&view);
    return view;
}

/* ---- Routing --------------------------------------------------------------------------------- */

static double sigmoid(double value) {
    return 1 / (1 + exp(-value));
}

static double root_mean_square(const double *values, int64_t count, double epsilon) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += values[i] * values[i];
    return sqrt(squares / (double)count + epsilon);
}

static void read_token(const ffk_view *x, int64_t token, const ffk_rms_norm *norm, double *values) {
    for (int64_t i = 0; i < x->cols; i++)
        values[i] = ffk_bench_value(x->data, x->type, token * x->cols + i);
    const double size = norm ? root_mean_square(values, x->cols, norm->epsilon) : 1;
    for (int64_t i = 0; norm && i < x->cols; i++)
        values[i] *=
            (ffk_bench_value(norm->weight->data, norm->weight->type, i) + norm->weight_offset) /
            size;
}

static int32_t largest(const double *values, int32_t count) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

static void drop_weak_groups(const routed *work) {
    const ffk_routing *rule = work->moe->routing;
    const int32_t run = work->moe->experts / rule->groups;
    for (int32_t group = 0; group < rule->groups; group++) {
        double *ranks = work->ranks + (ptrdiff_t)group * run;
        const int32_t best = largest(ranks, run);
        const double top = ranks[best];
        ranks[best] = -INFINITY;
        work->group_ranks[group] = top + ranks[largest(ranks, run)];
        ranks[best] = top;
    }
    for (int32_t i = 0; i < rule->top_groups; i++)
        work->group_ranks[largest(work->group_ranks, rule->groups)] = -INFINITY;
    for (int32_t i = 0; i < work->moe->experts; i++)
        if (work->group_ranks[i / run] != -INFINITY)
            work->ranks[i] = -INFINITY;
}

static void route(const routed *work, const double *logits, double *weights) {
    const ffk_routing *rule = work->moe->routing;
    const int32_t experts = work->moe->experts;
    const double top = logits[largest(logits, experts)];
    double total = 0, chosen = 0;
    for (int32_t i = 0; i < experts; i++)
        total += exp(logits[i] - top);
    for (int32_t i = 0; i < experts; i++) {
        weights[i] = rule->scoring == FFK_SCORING_SIGMOID ? sigmoid(logits[i])
                                                          : exp(logits[i] - top) / total;
        work->ranks[i] =
            weights[i] + (rule->bias ? ffk_bench_value(rule->bias->data, rule->bias->type, i) : 0);
    }
    if (rule->groups > 0)
        drop_weak_groups(work);
    /* A chosen expert's rank becomes -DBL_MAX: below all that remain, and not a dropped one's. */
    for (int32_t slot = 0; slot < work->moe->top_k; slot++) {
        const int32_t best = largest(work->ranks, experts);
        chosen += weights[best];
        work->ranks[best] = -DBL_MAX;
    }
    const double factor = rule->scale / (rule->renormalize ? chosen + 1e-20 : 1);
    for (int32_t i = 0; i < experts; i++)
        weights[i] *= work->ranks[i] == -DBL_MAX ? factor : 0;
}

static ffk_status route_all(const routed *work, const ffk_view *x) {
    const ffk_moe_desc *moe = work->moe;
    for (int64_t token = 0; token < x->rows; token++)
        read_token(x, token, moe->options->norm, work->inputs + token * x->cols);
    CLI_TRY(bench_project(moe->router, work->inputs, x->rows, work->logits));
    for (int64_t at = 0; at < x->rows * moe->experts; at += moe->experts)
        route(work, work->logits + at, work->weights + at);
    return FFK_OK;
}

ffk_status cli_reference_idle_experts(const ffk_moe_desc *moe, const ffk_view *x, int32_t *idle) {
    routed work;
    CLI_TRY(allocate(moe, x, &work));
    const ffk_status status = route_all(&work, x);
    *idle = 0;
    for (int32_t expert = 0; expert < moe->experts; expert++) {
        int64_t token = 0;
        while (token < x->rows && work.weights[token * moe->experts + expert] == 0)
            token++;
        *idle += token == x->rows;
    }
    free(work.logits);
    return status;
}

/* ---- Experts --------------------------------------------------------------------------------- */

typedef struct expert_matrix {
    ffk_weights weights;
    ffk_scales scales;
    ffk_view bias;
} expert_matrix;

static void *advance(const void *data, ffk_type type, int64_t values) {
    const ffk_type_info *info = ffk_type_describe(type);
    return (char *)data + values / info->block_values * info->block_bytes;
}

static const ffk_weights *pick_expert(const ffk_weights *all, int32_t expert, expert_matrix *one) {
    if (!all)
        return NULL;
    one->weights = *all;
    one->weights.data = all->expert_data
                            ? all->expert_data[expert]
                            : advance(all->data, all->type, expert * all->expert_stride);
    if (all->scales) {
        const ffk_scales *scales = all->scales;
        one->weights.scales = &one->scales;
        one->scales = *scales;
        one->scales.data = scales->expert_data ? scales->expert_data[expert]
                                               : advance(scales->data, scales->type,
                                                         expert * scales->expert_stride);
    }
    if (all->bias) {
        one->weights.bias = &one->bias;
        one->bias = *all->bias;
        one->bias.data = advance(all->bias->data, all->bias->type, expert * all->bias->row_stride);
    }
    return &one->weights;
}

/* All of an expert's tokens go through it together, so that it is decoded once. */
static ffk_status add_expert(const routed *work, int32_t expert, const ffk_view *x,
                             const double *weights, double *answers) {
    const ffk_moe_desc *moe = work->moe;
    ffk_view taken = *x;
    taken.data = work->gathered;
    taken.rows = 0;
    for (int64_t token = 0; token < x->rows; token++) {
        const ffk_view row = row_of(x, token);
        if (weights[token * moe->experts + expert] != 0)
            memcpy(row_of(&taken, taken.rows++).data, row.data, cli_matrix_bytes(&row));
    }
    expert_matrix gate, up, down;
    const ffk_ffn_desc ffn = {
        FFK_SIZED(ffk_ffn_desc), .gate = pick_expert(moe->gate, expert, &gate),
        .up = pick_expert(moe->up, expert, &up), .down = pick_expert(moe->down, expert, &down),
        .options = moe->options};
    CLI_TRY(ffk_bench_reference(&ffn, &taken, NULL, work->terms));
    const double *term = work->terms;
    for (int64_t token = 0; token < x->rows; token++) {
        const double weight = weights[token * moe->experts + expert];
        for (int64_t i = 0; weight != 0 && i < moe->down->rows; i++)
            answers[token * moe->down->rows + i] += weight * *term++;
    }
    return FFK_OK;
}

/* `x` and `weights` start at the token `first`. */
static ffk_status evaluate(const routed *work, int64_t first, const ffk_view *x,
                           const double *weights) {
    const ffk_moe_desc *moe = work->moe;
    const int64_t outputs = moe->down->rows;
    double *answers = work->answers + first * outputs;
    memset(answers, 0, (size_t)(x->rows * outputs) * sizeof *answers);
    if (moe->shared)
        CLI_TRY(ffk_bench_reference(moe->shared, x, NULL, answers));
    for (int64_t i = 0; moe->shared_gate && i < x->rows * outputs; i++)
        answers[i] *= sigmoid(work->shared_logits[first + i / outputs]);
    for (int32_t expert = 0; expert < moe->experts; expert++)
        CLI_TRY(add_expert(work, expert, x, weights, answers));
    return FFK_OK;
}

/* ---- Errors ---------------------------------------------------------------------------------- */

static bool same_choice(const double *a, const double *b, int32_t experts) {
    for (int32_t i = 0; i < experts; i++)
        if ((a[i] != 0) != (b[i] != 0))
            return false;
    return true;
}

static ffk_status token_error(const routed *work, int64_t token, const ffk_view *x,
                              const ffk_view *y, double limit, double *error) {
    const int32_t experts = work->moe->experts;
    const ffk_view input = row_of(x, token), output = row_of(y, token);
    const double *answer = work->answers + token * y->cols;
    double *logits = work->logits + token * experts;
    const double nudge = fmin(2 * limit, LARGEST_NUDGE) * root_mean_square(logits, experts, 0);
    *error = ffk_bench_error(&output, answer);
    for (int32_t i = 0; i < 2 * experts && *error > limit; i++) {
        const double logit = logits[i / 2];
        logits[i / 2] += i % 2 ? nudge : -nudge;
        route(work, logits, work->other_weights);
        logits[i / 2] = logit;
        if (same_choice(work->other_weights, work->weights + token * experts, experts))
            continue;
        CLI_TRY(evaluate(work, token, &input, work->other_weights));
        *error = fmin(*error, ffk_bench_error(&output, answer));
    }
    return FFK_OK;
}

static ffk_status routed_error(const routed *work, const ffk_view *x, const ffk_view *y,
                               double limit, double *error) {
    const ffk_moe_desc *moe = work->moe;
    CLI_TRY(route_all(work, x));
    if (moe->shared_gate)
        CLI_TRY(bench_project(moe->shared_gate, work->inputs, x->rows, work->shared_logits));
    CLI_TRY(evaluate(work, 0, x, work->weights));
    *error = 0;
    for (int64_t token = 0; token < x->rows; token++) {
        double one = 0;
        CLI_TRY(token_error(work, token, x, y, limit, &one));
        *error = bench_worse(*error, one);
    }
    return FFK_OK;
}

static ffk_status dense_error(const ffk_ffn_desc *ffn, const ffk_view *x, const ffk_view *y,
                              double *error) {
    double *answers = calloc((size_t)(y->rows * y->cols) + 1, sizeof *answers);
    if (!answers)
        return CLI_OUT_OF_MEMORY();
    const ffk_status status = ffk_bench_reference(ffn, x, NULL, answers);
    if (status == FFK_OK)
        *error = ffk_bench_error(y, answers);
    free(answers);
    return status;
}

ffk_status cli_reference_error(const ffk_layer_desc *desc, const ffk_view *x, const ffk_view *y,
                               double limit, double *error) {
    if (desc->ffn)
        return dense_error(desc->ffn, x, y, error);
    routed work;
    CLI_TRY(allocate(desc->moe, x, &work));
    const ffk_status status = routed_error(&work, x, y, limit, error);
    free(work.logits);
    return status;
}
