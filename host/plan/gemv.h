/* Plans for ffk_int8_gemv(), whose weights are the one projection of a layer. The functions are as
 * ffk_plan_list() and ffk_plan_build(). */
#ifndef FFK_HOST_PLAN_GEMV_H
#define FFK_HOST_PLAN_GEMV_H

#include "host/plan/plan.h"

int ffk_gemv_list(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                  ffk_choice *choices, int capacity);

void ffk_gemv_build(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                    const ffk_choice *choice, void *workspace, ffk_plan *plan);

#endif
