/* What the host needs to know of the CPU kernels. It is the one header that host/ includes. */
#ifndef FFK_CPU_FALLBACK_SCRATCH_H
#define FFK_CPU_FALLBACK_SCRATCH_H

#include "core/step.h"

enum {
    FFK_CPU_EXPERT_TOKENS = 256, /* The most rows in a tile of a work list. */
    FFK_CPU_PACKED_SLACK = 4     /* Kernels may load, and ignore, bytes after packed weights. */
};

/* A row's share of the weights once they are packed, or 0 if they cannot be or would not gain. */
int64_t ffk_cpu_packed_row_bytes(const ffk_matrix *matrix);

/* The scratch of a matmul step. It depends only on the weights' shape and type, the input's options
 * and the two counts, and never shrinks as tokens grow. */
size_t ffk_cpu_matmul_scratch_bytes(const ffk_projection *projection, int64_t tokens,
                                    int32_t threads);

/* The same for a product with a work list. It also depends on the shape of y. */
int64_t ffk_cpu_experts_scratch_bytes(const ffk_projection *projection, int32_t threads);

#endif
