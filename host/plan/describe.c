/* Plans as text. */
#include <stdio.h>

#include "host/plan/plan.h"

static int describe_matmul(const ffk_matmul_step *step, char *text, size_t size) {
    static const char *const loaders[] = {[FFK_LOADER_PLAIN] = "",
                                          [FFK_LOADER_NORMED] = " normed",
                                          [FFK_LOADER_SCALED] = " scaled",
                                          [FFK_LOADER_ROUNDING] = " rounding"};
    const ffk_config *config = &step->config;
    const char *type = ffk_type_describe(step->projection.weights[FFK_UP].type)->name;
    const char *gated = step->projection.epilogue.gated ? " gated" : "";
    switch (config->kernel) {
    case FFK_KERNEL_STREAMING:
        return snprintf(text, size,
                        "streaming %s%s%s (tokens %d, split %d, depth %d, ahead %d, cluster %d)",
                        type, gated, loaders[config->loader], config->token_tile, config->split,
                        config->depth, config->ahead, config->cluster);
    case FFK_KERNEL_CUBLASLT:
        return snprintf(text, size, "cublaslt %s%s (algorithm %d)", type,
                        config->decode_rows > 0 ? " decoded" : "", config->algorithm);
    case FFK_KERNEL_TILED:
        return snprintf(text, size, "tiled %s%s (tokens %d, rows %d, split %d, depth %d%s)", type,
                        gated, config->token_tile, config->row_tile, config->split, config->depth,
                        config->one_tile ? ", one tile" : "");
    case FFK_KERNEL_GENERIC:
        return snprintf(text, size, "generic %s%s", type, gated);
    case FFK_KERNEL_CPU:
        break;
    }
    return snprintf(text, size, "cpu %s%s", type, gated);
}

void ffk_plan_describe(const ffk_plan *plan, char *text, size_t size) {
    static const char *const names[] = {
        [FFK_STEP_PREPARE] = "prepare",   [FFK_STEP_DECODE] = "decode",
        [FFK_STEP_ACTIVATE] = "activate", [FFK_STEP_INT8_GEMV] = "int8_gemv",
        [FFK_STEP_ROUTE] = "route",       [FFK_STEP_SORT] = "sort",
        [FFK_STEP_COMBINE] = "combine",   [FFK_STEP_MOVE] = "move"};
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
