#ifndef FFK_HOST_TUNE_TUNE_H
#define FFK_HOST_TUNE_TUNE_H

#include "host/tune/subject.h"

/* So that a bad struct is refused before anything changes. NULL is none. */
ffk_status ffk_check_tune_result(const ffk_tune_result *result);

/* Gives the context an entry for the subject at just its number of tokens, unless it has one or
 * there is nothing to choose. `result` is the caller's struct, or NULL. */
ffk_status ffk_tune(ffk_stream *stream, const ffk_subject *subject, ffk_tune_result *result);

#endif
