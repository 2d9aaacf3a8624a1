/* The heats time each listed choice briefly. Each changes one product of the best guess, so they
 * rank every product's configs. The final times the combined winners with more care. */
#include "host/tune/search.h"

#include "core/error.h"
#include "host/api/view.h"
#include "host/plan/kernels.h"
#include "host/tune/trial.h"

#include <math.h>
#include <string.h>

#define HEAT_US 800.0
#define FINAL_US 3000.0
/* A smaller gain over the best guess is as likely noise. */
#define LEAST_GAIN 0.005

/* What one multiprocessor cannot exceed in a microsecond, at 2 GHz. The generic kernel loads and
 * decodes its operands one by one, and the streaming kernel reads the weights for each tile of
 * tokens, at best from the L2 cache. */
#define GENERIC_PRODUCTS_PER_US 32e3
#define STREAMING_BYTES_PER_US 64e3

enum {
    MAX_FINALISTS = 5
};

typedef struct field {
    const ffk_choice *choices;
    double *us; /* Infinite for a choice that is out of the race. */
    int count;
} field;

/* ---- The heats ------------------------------------------------------------------------------- */

static double least_us(const ffk_facts *facts, const ffk_projection *product,
                       const ffk_config *config) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const int64_t tokens = product->epilogue.y.rows;
    const double rows = (double)(weights->rows * ffk_matrix_count(product)) / facts->processors;
    if (config->kernel == FFK_KERNEL_GENERIC)
        return rows * (double)weights->cols * (double)tokens / GENERIC_PRODUCTS_PER_US;
    if (ffk_kernels[config->kernel]->role != FFK_ROLE_FEW_TOKENS || config->token_tile == 0)
        return 0;
    return rows * (double)ffk_bytes_of(weights->type, weights->cols) *
           (double)ffk_ceil_div(tokens, config->token_tile) / STREAMING_BYTES_PER_US;
}

/* Whether a product that the choice changes would alone take longer than the whole of `rival_us`.
 */
static bool is_hopeless(const ffk_subject *subject, const ffk_choice *guess,
                        const ffk_choice *choice, double rival_us) {
    ffk_arena nowhere = {0};
    ffk_products products;
    ffk_products_of(&subject->facts, subject->layer, subject->call, &nowhere, &products);
    for (int i = 0; i < products.count; i++)
        if (!ffk_same_config(&choice->configs[i], &guess->configs[i]) &&
            least_us(&subject->facts, &products.items[i], &choice->configs[i]) > rival_us)
            return true;
    return false;
}

/* The rival is the best guess: a gain on one product counts even if another product gains more. */
static ffk_status run_heats(ffk_rig *rig, const field *heats, ffk_outcome *outcome) {
    double rival_us = INFINITY;
    for (int i = 0; i < heats->count; i++) {
        heats->us[i] = INFINITY;
        if (is_hopeless(rig->subject, &heats->choices[0], &heats->choices[i], rival_us))
            continue;
        FFK_TRY(
            ffk_rig_time(rig, &heats->choices[i], (ffk_effort){HEAT_US, rival_us}, &heats->us[i]));
        outcome->timed += isfinite(heats->us[i]) ? 1 : 0;
        outcome->rejected += isfinite(heats->us[i]) ? 0 : 1;
        if (isinf(rival_us))
            rival_us = heats->us[i];
    }
    return FFK_OK;
}

/* ---- The final ------------------------------------------------------------------------------- */

typedef enum family {
    ANY_KERNEL,
    OWN_KERNELS,
    CUBLASLT_ONLY
} family;

/* The fastest config of the family for each product, or else the best guess's. Returns whether the
 * family served every product. */
static bool combine(const field *heats, family kernels, ffk_choice *combined) {
    const ffk_choice *guess = &heats->choices[0];
    bool complete = true;
    *combined = *guess;
    for (int product = 0; product < FFK_MAX_PRODUCTS; product++) {
        if (guess->configs[product].kernel == FFK_KERNEL_CPU) /* There is no such product. */
            continue;
        double best_us = INFINITY;
        for (int i = 0; i < heats->count; i++) {
            const ffk_config *config = &heats->choices[i].configs[product];
            const bool is_cublaslt = config->kernel == FFK_KERNEL_CUBLASLT;
            if ((i == 0 || !ffk_same_config(config, &guess->configs[product])) &&
                (kernels == ANY_KERNEL || is_cublaslt == (kernels == CUBLASLT_ONLY)) &&
                heats->us[i] < best_us) {
                best_us = heats->us[i];
                combined->configs[product] = *config;
            }
        }
        complete &= isfinite(best_us) != 0;
    }
    return complete;
}

static int find(const ffk_choice *choices, int count, const ffk_choice *choice) {
    int i = 0;
    while (i < count && memcmp(&choices[i], choice, sizeof *choice) != 0)
        i++;
    return i;
}

/* The place of the fastest choice that is not among `excluded`, or -1. */
static int fastest(const field *race, const ffk_choice *excluded, int excluded_count) {
    int best = -1;
    for (int i = 0; i < race->count; i++)
        if (isfinite(race->us[i]) && (best < 0 || race->us[i] < race->us[best]) &&
            find(excluded, excluded_count, &race->choices[i]) == excluded_count)
            best = i;
    return best;
}

static int enter(ffk_choice *finalists, int *count, const ffk_choice *choice) {
    const int place = find(finalists, *count, choice);
    if (place == *count)
        finalists[(*count)++] = *choice;
    return place;
}

/* There and back, so that a clock that drifts favours nobody. */
static ffk_status time_finalists(ffk_rig *rig, const field *final) {
    for (int turn = 0; turn < 2 * final->count; turn++) {
        const int i = turn < final->count ? turn : 2 * final->count - 1 - turn;
        double us = 0;
        FFK_TRY(ffk_rig_time(rig, &final->choices[i], (ffk_effort){FINAL_US, INFINITY}, &us));
        final->us[i] += us / 2;
    }
    return FFK_OK;
}

static double time_at(const field *race, int place) {
    return place >= 0 && isfinite(race->us[place]) ? race->us[place] : 0;
}

/* Families race as wholes too, because kernels of one hand over to each other faster. */
static ffk_status run_final(ffk_rig *rig, const field *heats, ffk_outcome *outcome) {
    ffk_choice finalists[MAX_FINALISTS] = {heats->choices[0]}, combined;
    double us[MAX_FINALISTS] = {0};
    field final = {finalists, us, 1};
    combine(heats, ANY_KERNEL, &combined);
    enter(finalists, &final.count, &combined);
    if (combine(heats, OWN_KERNELS, &combined))
        enter(finalists, &final.count, &combined);
    const int cublaslt =
        combine(heats, CUBLASLT_ONLY, &combined) ? enter(finalists, &final.count, &combined) : -1;
    const int outsider = fastest(heats, finalists, final.count);
    if (outsider >= 0)
        enter(finalists, &final.count, &heats->choices[outsider]);
    FFK_TRY(time_finalists(rig, &final));

    int winner = fastest(&final, NULL, 0);
    if (winner < 0)
        return ffk_fail(FFK_ERROR_DEVICE, "no plan of the %s gave the right answer",
                        rig->subject->name);
    if (us[winner] > us[0] * (1 - LEAST_GAIN))
        winner = 0;
    outcome->choice = finalists[winner];
    outcome->times = (ffk_times){.best = us[winner],
                                 .runner_up = time_at(&final, fastest(&final, &outcome->choice, 1)),
                                 .guess = time_at(&final, 0),
                                 .cublaslt = time_at(&final, cublaslt)};
    return FFK_OK;
}

ffk_status ffk_search(const ffk_context *context, const ffk_subject *subject,
                      const ffk_choice *choices, int count, ffk_outcome *outcome) {
    double us[FFK_MAX_CHOICES];
    const field heats = {choices, us, count};
    ffk_rig rig;
    *outcome = (ffk_outcome){0};
    ffk_status status = ffk_rig_open(context, subject, &rig);
    if (status == FFK_OK)
        status = run_heats(&rig, &heats, outcome);
    if (status == FFK_OK)
        status = run_final(&rig, &heats, outcome);
    ffk_rig_close(&rig);
    return status;
}
