/* What the planner needs to know of experts on a CPU. */
#ifndef FFK_CPU_FALLBACK_EXPERTS_H
#define FFK_CPU_FALLBACK_EXPERTS_H

#include "core/step.h"

enum {
    FFK_CPU_EXPERT_TOKENS = 256
};

/* As ffk_cpu_matmul_scratch_bytes(), for a product with a work list. Of y it reads the shape. */
int64_t ffk_cpu_experts_scratch_bytes(const ffk_projection *projection, int32_t threads);

#endif
