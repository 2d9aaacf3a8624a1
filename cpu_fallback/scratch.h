/* What the planner needs to know of the CPU kernels. */
#ifndef FFK_CPU_FALLBACK_SCRATCH_H
#define FFK_CPU_FALLBACK_SCRATCH_H

#include "core/step.h"

/* The scratch of a matmul step. A pure function of the weights' shape and type, the input's options
 * and the two counts: it reads no pointer and nothing of x or y. It never shrinks as tokens grow.
 */
size_t ffk_cpu_matmul_scratch_bytes(const ffk_projection *projection, int64_t tokens,
                                    int32_t threads);

#endif
