/* ffk_moe_route(), a token at a time. */
#include "cpu_fallback/rows.h"
#include "cpu_fallback/steps.h"

/* Keys order as their floats do, with NaN below all of them, and OUT below NaN. */
enum {
    OUT = 0,
    NAN_KEY = 1
};
#define SIGN UINT32_C(0x80000000)

static uint32_t key_of(float value) {
    const uint32_t bits = ffk_bits_of(value + 0.0F); /* -0 ties with 0. */
    return isnan(value) ? NAN_KEY : bits ^ (bits >= SIGN ? UINT32_MAX : SIGN);
}

static float value_of(uint32_t key) {
    return ffk_float_of(key ^ (key >= SIGN ? SIGN : UINT32_MAX));
}

/* The first of the largest keys. */
static int32_t best_of(const uint32_t *keys, int32_t count) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++)
        best = keys[i] > keys[best] ? i : best;
    return best;
}

/* Of the scorings that need no other logit. */
static float own_score(ffk_scoring scoring, float logit) {
    if (scoring == FFK_SCORING_SIGMOID)
        return 1.0F / (1.0F + expf(-logit));
    return sqrtf(fmaxf(logit, 0.0F) + log1pf(expf(-fabsf(logit))));
}

static void score(const ffk_route_step *step, int64_t token, uint32_t *keys, float *scores) {
    const ffk_route_rule *rule = &step->rule;
    const int32_t experts = (int32_t)step->logits.cols;
    const bool softmax = rule->scoring == FFK_SCORING_SOFTMAX;
    float top = -INFINITY;
    for (int32_t e = 0; e < experts; e++) {
        scores[e] = ffk_value_at(step->logits.type, ffk_cpu_row(&step->logits, token), e);
        keys[e] = key_of(scores[e]);
        top = fmaxf(top, scores[e]);
    }
    double sum = 0;
    for (int32_t e = 0; e < experts; e++) {
        scores[e] = softmax ? expf(scores[e] - top) : own_score(rule->scoring, scores[e]);
        sum += scores[e];
    }
    for (int32_t e = 0; e < experts; e++) {
        scores[e] /= softmax ? (float)sum : 1.0F;
        if (rule->bias.type != FFK_TYPE_NONE)
            keys[e] = key_of(scores[e] + ffk_value_at(rule->bias.type, rule->bias.data, e));
        else if (rule->groups > 0)
            keys[e] = key_of(scores[e]);
    }
}

static void drop_groups(const ffk_route_rule *rule, int32_t experts, uint32_t *keys) {
    const int32_t size = experts / rule->groups;
    uint32_t losers[FFK_MAX_EXPERTS / 2];
    for (int32_t group = 0; group < rule->groups; group++) {
        uint32_t best = OUT, second = OUT;
        for (int32_t e = group * size; e < (group + 1) * size; e++) {
            second = (uint32_t)ffk_max(second, ffk_min(best, keys[e]));
            best = (uint32_t)ffk_max(best, keys[e]);
        }
        losers[group] = key_of(value_of(best) + value_of(second));
    }
    for (int32_t kept = 0; kept < rule->top_groups; kept++)
        losers[best_of(losers, rule->groups)] = OUT;
    for (int32_t e = 0; e < experts; e++)
        keys[e] = losers[e / size] == OUT ? keys[e] : OUT;
}

static void route_token(const void *argument, int64_t token, int32_t thread) {
    (void)thread;
    const ffk_route_step *step = argument;
    const ffk_route_rule *rule = &step->rule;
    const int32_t experts = (int32_t)step->logits.cols;
    uint32_t keys[FFK_MAX_EXPERTS];
    float scores[FFK_MAX_EXPERTS];
    uint16_t chosen[FFK_MAX_EXPERTS];
    /* Validation rules this out, but the static analyzer cannot tell. */
    if (experts < 1 || rule->groups > experts)
        return;
    score(step, token, keys, scores);
    if (rule->groups > 0)
        drop_groups(rule, experts, keys);
    double sum = 0;
    for (int64_t slot = 0; slot < step->ids.cols; slot++) {
        chosen[slot] = (uint16_t)best_of(keys, experts);
        keys[chosen[slot]] = OUT;
        sum += scores[chosen[slot]];
    }
    const float divisor = rule->renormalize ? (float)sum + 1e-20F : 1.0F;
    void *ids = ffk_cpu_row(&step->ids, token);
    for (int64_t slot = 0; slot < step->ids.cols; slot++) {
        if (step->ids.type == FFK_TYPE_I32)
            ((int32_t *)ids)[slot] = chosen[slot];
        else
            ((int64_t *)ids)[slot] = chosen[slot];
        ffk_set_value_at(step->weights.type, ffk_cpu_row(&step->weights, token), slot,
                         scores[chosen[slot]] / divisor * rule->scale);
    }
}

void ffk_cpu_route(const ffk_cpu *cpu, const ffk_route_step *step) {
    const ffk_matrix *logits = &step->logits;
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){route_token, step, logits->rows,
                                               logits->rows * logits->cols * step->ids.cols});
}
