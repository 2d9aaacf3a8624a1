/* A call that has more than one way to run, and the key under which the best way is kept. */
#ifndef FFK_HOST_TUNE_SUBJECT_H
#define FFK_HOST_TUNE_SUBJECT_H

#include "host/plan/plan.h"

/* The planner of one kind of operation. */
typedef struct ffk_planner {
    __typeof__(ffk_plan_list) *list;
    __typeof__(ffk_plan_build) *build;
    bool exact; /* Every choice gives the same bits. */
} ffk_planner;

typedef struct ffk_subject {
    const char *name; /* Of the operation. */
    const ffk_planner *planner;
    ffk_facts facts;
    const ffk_layer *layer;
    const ffk_call *call; /* One chunk. */
    uint64_t layer_key;
} ffk_subject;

/* Hashes of all that a planner may look at, but for the card and the number of tokens. Of pointers
 * that is their alignment up to 16 bytes, or a sector for weights, and whether up directly follows
 * gate. A stored choice is checked once for each key, so calls with one key must have one list. */
uint64_t ffk_layer_key(const ffk_layer *layer);
uint64_t ffk_subject_key(const ffk_subject *subject);

/* Whether the planner lists each of the choice's configs for its product, when the call has
 * `tokens` tokens. */
bool ffk_subject_lists(const ffk_subject *subject, int64_t tokens, const ffk_choice *choice);

bool ffk_same_config(const ffk_config *a, const ffk_config *b);

#endif
