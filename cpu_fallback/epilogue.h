/* What happens to the sums of a product. */
#ifndef FFK_CPU_FALLBACK_EPILOGUE_H
#define FFK_CPU_FALLBACK_EPILOGUE_H

#include "cpu_fallback/kernels.h"

static inline int ffk_cpu_matrix_count(const ffk_epilogue *epilogue) {
    return epilogue->gated ? 2 : 1;
}

/* Writes `count` outputs of y from (token, col) on. The strip is overwritten. */
void ffk_cpu_finish(const ffk_cpu_kernels *kernels, const ffk_epilogue *epilogue, int64_t token,
                    int64_t col, int64_t count, ffk_cpu_strip *strip);

#endif
