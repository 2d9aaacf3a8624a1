/* The steps that experts add to a plan: the sort before their products, and the sum after them. */
#ifndef FFK_HOST_PLAN_EXPERTS_H
#define FFK_HOST_PLAN_EXPERTS_H

#include "host/plan/builder.h"

/* Writes each product's work list, and adds the step that fills them unless a few pairs need none.
 */
void ffk_add_sort(ffk_builder *builder, const ffk_layer *layer, const ffk_call *call,
                  const ffk_config *configs, ffk_work_list *lists);

/* `pairs` holds the output of each. */
void ffk_add_combine(ffk_builder *builder, const ffk_layer *layer, const ffk_call *call,
                     const ffk_matrix *pairs);

#endif
