/* What happens to the sums of a product. */
#ifndef FFK_CPU_FALLBACK_EPILOGUE_H
#define FFK_CPU_FALLBACK_EPILOGUE_H

#include "cpu_fallback/kernels.h"

/* The most outputs of a token that are finished at once. */
enum {
    FFK_CPU_STRIP = 64
};

typedef struct ffk_cpu_strip {
    float sums[2][FFK_CPU_STRIP]; /* Indexed by FFK_UP and FFK_GATE. */
} ffk_cpu_strip;

static inline int ffk_cpu_matrix_count(const ffk_epilogue *epilogue) {
    return epilogue->gated ? 2 : 1;
}

/* Writes `count` outputs of y from (token, col) on. The strip is overwritten. */
void ffk_cpu_finish(const ffk_cpu_kernels *kernels, const ffk_epilogue *epilogue, int64_t token,
                    int64_t col, int64_t count, ffk_cpu_strip *strip);

#endif
