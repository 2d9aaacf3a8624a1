/* Finds the fastest choice for a call. */
#ifndef FFK_HOST_TUNE_SEARCH_H
#define FFK_HOST_TUNE_SEARCH_H

#include "host/api/context.h"
#include "host/tune/entry.h"
#include "host/tune/subject.h"

typedef struct ffk_outcome {
    ffk_choice choice;
    ffk_times times;
    int32_t timed, rejected;
} ffk_outcome;

/* `choices` is the planner's whole list for the subject. */
ffk_status ffk_search(const ffk_context *context, const ffk_subject *subject,
                      const ffk_choice *choices, int count, ffk_outcome *outcome);

#endif
