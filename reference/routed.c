#include "reference/reference.h"
#include "reference/status.h"
#include "reference/weights.h"

#include <math.h>
#include <string.h>

/* The most that a logit is moved, as a share of the token's typical logit. Rounding x to bf16 moves
 * the difference of two by about a tenth of this. */
#define LARGEST_NUDGE 0.02

static double sigmoid(double value) {
    return 1 / (1 + exp(-value));
}

static int32_t slots_of(const ffk_moe_desc *moe) {
    return moe->top_k ? moe->top_k : 1;
}

/* ---- Routing --------------------------------------------------------------------------------- */

/* Takes the best entry that is not yet `taken`. Ties go to the lower index, and NaN ranks last. */
static int32_t take_best(const double *ranks, bool *taken, int32_t count) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++)
        if (!taken[i] &&
            (taken[best] || ranks[i] > ranks[best] || (isnan(ranks[best]) && !isnan(ranks[i]))))
            best = i;
    taken[best] = true;
    return best;
}

/* Marks every expert outside the best groups as `taken`. */
static void drop_weak_groups(const ffk_routing *rule, const double *ranks, int32_t experts,
                             bool *taken) {
    const int32_t run = experts / rule->groups;
    double group_ranks[FFK_MAX_EXPERTS] = {0};
    bool kept[FFK_MAX_EXPERTS] = {false};
    for (int32_t group = 0, first = 0; group < rule->groups; group++, first += run)
        for (int i = 0; i < 2; i++)
            group_ranks[group] += ranks[first + take_best(ranks + first, taken + first, run)];
    for (int32_t i = 0; i < rule->top_groups; i++)
        take_best(group_ranks, kept, rule->groups);
    for (int32_t i = 0; i < experts; i++)
        taken[i] = !kept[i / run];
}

void reference_route(const ffk_routing *routing, const double *logits, int32_t experts,
                     int32_t top_k, int32_t *ids, double *weights) {
    const ffk_routing rule = routing ? *routing : (ffk_routing){0};
    double scores[FFK_MAX_EXPERTS] = {0}, ranks[FFK_MAX_EXPERTS] = {0};
    bool taken[FFK_MAX_EXPERTS] = {false};
    double top = -INFINITY, total = 0, chosen = 0;
    for (int32_t i = 0; i < experts; i++)
        top = fmax(top, logits[i]);
    for (int32_t i = 0; i < experts; i++)
        total += scores[i] = exp(logits[i] - top);
    for (int32_t i = 0; i < experts; i++) {
        scores[i] = rule.scoring == FFK_SCORING_SIGMOID ? sigmoid(logits[i])
                    : rule.scoring == FFK_SCORING_SQRT_SOFTPLUS
                        ? sqrt(fmax(logits[i], 0) + log1p(exp(-fabs(logits[i]))))
                        : scores[i] / total;
        const double bias = rule.bias ? reference_value(rule.bias->data, rule.bias->type, i) : 0;
        ranks[i] = rule.bias || rule.groups > 0 ? scores[i] + bias : logits[i];
    }
    if (rule.groups > 0)
        drop_weak_groups(&rule, ranks, experts, taken);
    for (int32_t slot = 0; slot < top_k; slot++) {
        ids[slot] = take_best(ranks, taken, experts);
        chosen += weights[slot] = scores[ids[slot]];
    }
    for (int32_t slot = 0; slot < top_k; slot++)
        weights[slot] *=
            (rule.scale != 0 ? rule.scale : 1) / (rule.renormalize ? chosen + 1e-20 : 1);
}

/* The router or the shared gate, after the norm. */
static ffk_status compute_logits(const ffk_moe_desc *moe, const ffk_weights *matrix,
                                 const ffk_view *x, double *logits) {
    double *inputs = reference_allocate(x->rows, x->cols);
    if (!inputs)
        return FFK_ERROR_OUT_OF_MEMORY;
    for (int64_t token = 0; token < x->rows; token++)
        reference_read_token(x, token, moe->options ? moe->options->norm : NULL,
                             inputs + token * x->cols);
    const ffk_status status = reference_project(matrix, inputs, x->rows, logits);
    free(inputs);
    return status;
}

/* What the router makes of each token. `logits` owns the memory of all three. */
typedef struct choices {
    double *logits, *weights;
    int32_t *ids;
} choices;

/* The caller frees chosen->logits, even after a failure. */
static ffk_status route_tokens(const ffk_moe_desc *moe, const ffk_view *x, choices *chosen) {
    const int64_t experts = moe->router->rows, slots = slots_of(moe);
    chosen->logits = reference_allocate(x->rows, experts + 2 * slots);
    if (!chosen->logits)
        return FFK_ERROR_OUT_OF_MEMORY;
    chosen->weights = chosen->logits + x->rows * experts;
    chosen->ids = (int32_t *)(void *)(chosen->weights + x->rows * slots);
    REFERENCE_TRY(compute_logits(moe, moe->router, x, chosen->logits));
    for (int64_t token = 0; token < x->rows; token++)
        reference_route(moe->routing, chosen->logits + token * experts, (int32_t)experts,
                        (int32_t)slots, chosen->ids + token * slots,
                        chosen->weights + token * slots);
    return FFK_OK;
}

ffk_status reference_idle_experts(const ffk_moe_desc *desc, const ffk_view *x, int32_t *idle) {
    choices chosen;
    bool hit[FFK_MAX_EXPERTS] = {false};
    const ffk_status status = route_tokens(desc, x, &chosen);
    for (int64_t i = 0; status == FFK_OK && i < x->rows * slots_of(desc); i++)
        hit[chosen.ids[i]] = true;
    *idle = 0;
    for (int32_t expert = 0; expert < desc->experts; expert++)
        *idle += !hit[desc->first_expert + expert];
    free(chosen.logits);
    return status;
}

/* ---- Experts --------------------------------------------------------------------------------- */

typedef struct mixing {
    const ffk_moe_desc *moe;
    const ffk_view *x;
    const int32_t *ids;
    const double *weights;
    double *y;
    double *terms;  /* [tokens, outputs] */
    double *shares; /* [tokens] */
    char *gathered; /* Rows of x. */
} mixing;

/* All of an expert's tokens go through it together, so that it is decoded once. */
static ffk_status add_expert(const mixing *job, int32_t expert) {
    const ffk_moe_desc *moe = job->moe;
    const int64_t slots = slots_of(moe), outputs = moe->down->rows;
    ffk_view taken = {FFK_SIZED(ffk_view), .data = job->gathered, .type = job->x->type,
                      .cols = job->x->cols};
    for (int64_t token = 0; token < job->x->rows; token++) {
        job->shares[token] = 0;
        for (int64_t at = token * slots; at < (token + 1) * slots; at++)
            if (job->ids[at] == moe->first_expert + expert)
                job->shares[token] += job->weights[at];
        if (job->shares[token] != 0)
            memcpy(reference_row_of(&taken, taken.rows++).data,
                   reference_row_of(job->x, token).data, reference_bytes(taken.type, taken.cols));
    }
    reference_expert gate, up, down;
    const ffk_ffn_desc ffn = {
        FFK_SIZED(ffk_ffn_desc), .gate = reference_pick_expert(moe->gate, expert, &gate),
        .up = reference_pick_expert(moe->up, expert, &up),
        .down = reference_pick_expert(moe->down, expert, &down), .options = moe->options};
    REFERENCE_TRY(reference_ffn(&ffn, &taken, NULL, job->terms));
    const double *term = job->terms;
    for (int64_t token = 0; token < job->x->rows; token++)
        for (int64_t i = 0; job->shares[token] != 0 && i < outputs; i++)
            job->y[token * outputs + i] += job->shares[token] * *term++;
    return FFK_OK;
}

static ffk_status mix(const mixing *job) {
    const ffk_moe_desc *moe = job->moe;
    const int64_t outputs = moe->down->rows, count = job->x->rows * outputs;
    memset(job->y, 0, (size_t)count * sizeof *job->y);
    if (moe->shared) {
        ffk_ffn_desc shared = *moe->shared;
        shared.options = shared.options ? shared.options : moe->options;
        REFERENCE_TRY(reference_ffn(&shared, job->x, NULL, job->y));
    }
    if (moe->shared_gate)
        REFERENCE_TRY(compute_logits(moe, moe->shared_gate, job->x, job->shares));
    for (int64_t i = 0; moe->shared_gate && i < count; i++)
        job->y[i] *= sigmoid(job->shares[i / outputs]);
    for (int32_t expert = 0; expert < moe->experts; expert++)
        REFERENCE_TRY(add_expert(job, expert));
    return FFK_OK;
}

ffk_status reference_moe(const ffk_moe_desc *desc, const ffk_view *x, const int32_t *ids,
                         const double *weights, double *y) {
    mixing job = {.moe = desc, .x = x, .ids = ids, .weights = weights, .y = y};
    job.terms = reference_allocate(x->rows, desc->down->rows + 1 + x->cols);
    if (!job.terms)
        return FFK_ERROR_OUT_OF_MEMORY;
    job.shares = job.terms + x->rows * desc->down->rows;
    job.gathered = (char *)(job.shares + x->rows);
    const ffk_status status = mix(&job);
    free(job.terms);
    return status;
}

/* ---- Errors ---------------------------------------------------------------------------------- */

static bool same_experts(const int32_t *a, const int32_t *b, int32_t slots) {
    bool in_a[FFK_MAX_EXPERTS] = {false};
    for (int32_t slot = 0; slot < slots; slot++)
        in_a[a[slot]] = true;
    for (int32_t slot = 0; slot < slots; slot++)
        if (!in_a[b[slot]])
            return false;
    return true;
}

/* Lowers one token's `error` to that against any other choice that nudging one logit gives. */
static ffk_status try_near_ties(const ffk_moe_desc *moe, const ffk_view *x, const ffk_view *y,
                                double *logits, const int32_t *usual_ids, double limit,
                                double *expected, double *error) {
    const int32_t experts = (int32_t)moe->router->rows, slots = slots_of(moe);
    int32_t ids[FFK_MAX_EXPERTS];
    double weights[FFK_MAX_EXPERTS], squares = 0;
    for (int32_t i = 0; i < experts; i++)
        squares += logits[i] * logits[i];
    const double nudge = fmin(2 * limit, LARGEST_NUDGE) * sqrt(squares / experts);
    for (int32_t i = 0; i < 2 * experts && *error > limit; i++) {
        const double logit = logits[i / 2];
        logits[i / 2] += i % 2 ? nudge : -nudge;
        reference_route(moe->routing, logits, experts, slots, ids, weights);
        logits[i / 2] = logit;
        if (same_experts(ids, usual_ids, slots))
            continue;
        REFERENCE_TRY(reference_moe(moe, x, ids, weights, expected));
        *error = fmin(*error, reference_error(y, expected));
    }
    return FFK_OK;
}

static ffk_status compare_tokens(const ffk_moe_desc *moe, const ffk_view *x, const ffk_view *y,
                                 const choices *chosen, double limit, double *expected,
                                 double *error) {
    REFERENCE_TRY(reference_moe(moe, x, chosen->ids, chosen->weights, expected));
    *error = 0;
    for (int64_t token = 0; token < x->rows; token++, expected += y->cols) {
        const ffk_view input = reference_row_of(x, token), output = reference_row_of(y, token);
        double one = reference_error(&output, expected);
        REFERENCE_TRY(try_near_ties(moe, &input, &output,
                                    chosen->logits + token * moe->router->rows,
                                    chosen->ids + token * slots_of(moe), limit, expected, &one));
        *error = reference_worse(*error, one);
    }
    return FFK_OK;
}

ffk_status reference_moe_error(const ffk_moe_desc *desc, const ffk_view *x, const ffk_view *y,
                               double limit, double *error) {
    double *expected = reference_allocate(y->rows, y->cols);
    if (!expected)
        return FFK_ERROR_OUT_OF_MEMORY;
    choices chosen;
    ffk_status status = route_tokens(desc, x, &chosen);
    if (status == FFK_OK)
        status = compare_tokens(desc, x, y, &chosen, limit, expected, error);
    free(chosen.logits);
    free(expected);
    return status;
}
