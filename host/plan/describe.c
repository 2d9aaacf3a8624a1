/* Plans as text. */
#include <stdio.h>

#include "host/plan/kernels.h"

static int describe_matmul(const ffk_matmul_step *step, char *text, size_t size) {
    const ffk_kernel_row *kernel = ffk_kernels[step->config.kernel];
    const bool gated = step->projection.epilogue.gated;
    char details[128] = "";
    if (kernel->describe)
        kernel->describe(&step->config, gated, details, sizeof details);
    return snprintf(text, size, "%s %s%s", kernel->name,
                    ffk_info_of(step->projection.weights[FFK_UP].type)->name,
                    !kernel->describe && gated ? " gated" : details);
}

void ffk_plan_describe(const ffk_plan *plan, char *text, size_t size) {
    static const char *const names[] = {
        [FFK_STEP_PREPARE] = "prepare",   [FFK_STEP_DECODE] = "decode",
        [FFK_STEP_ACTIVATE] = "activate", [FFK_STEP_INT8_GEMV] = "int8_gemv",
        [FFK_STEP_ROUTE] = "route",       [FFK_STEP_SORT] = "sort",
        [FFK_STEP_COMBINE] = "combine",   [FFK_STEP_MOVE] = "move",
        [FFK_STEP_PACK] = "pack",         [FFK_STEP_REORDER] = "reorder",
        [FFK_STEP_PERMUTE] = "permute"};
    size_t used = 0;
    text[0] = '\0';
    for (int i = 0; i < plan->step_count && used < size; i++) {
        const ffk_step *step = &plan->steps[i];
        used += (size_t)snprintf(text + used, size - used, "%s%s", i > 0 ? " + " : "",
                                 step->kind == FFK_STEP_MATMUL ? "" : names[step->kind]);
        if (step->kind == FFK_STEP_MATMUL && used < size)
            used += (size_t)describe_matmul(&step->matmul, text + used, size - used);
    }
}
