#include "host/plan/kernels.h"

#include <math.h>

#include "cpu_fallback/scratch.h"

static bool takes_on_cpu(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    (void)product, (void)invariant;
    return !facts->gpu;
}

static int cpu_hungriest(const ffk_projection *product, ffk_config configs[2]) {
    (void)product;
    configs[0] = (ffk_config){.kernel = FFK_KERNEL_CPU};
    return 1;
}

static int cpu_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                       ffk_config *configs, int capacity) {
    (void)facts, (void)product, (void)invariant, (void)capacity;
    configs[0] = (ffk_config){.kernel = FFK_KERNEL_CPU};
    return 1;
}

static const ffk_kernel_row cpu_row = {.name = "cpu",
                                       .role = FFK_ROLE_CPU,
                                       .takes = takes_on_cpu,
                                       .configs = cpu_configs,
                                       .hungriest = cpu_hungriest,
                                       .token_tile = FFK_CPU_EXPERT_TOKENS};

static bool takes_on_gpu(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    return !takes_on_cpu(facts, product, invariant);
}

static int generic_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                           ffk_config *configs, int capacity) {
    (void)facts, (void)invariant, (void)capacity;
    const ffk_input *input = &product->input;
    /* It reads x's own scales, but a permute step would part them from their columns. */
    const bool plain =
        product->orders[FFK_UP].type != FFK_TYPE_NONE
            ? ffk_input_is_plain(input)
            : input->norm.type == FFK_TYPE_NONE && input->quant_type == FFK_TYPE_NONE;
    configs[0] = (ffk_config){.kernel = FFK_KERNEL_GENERIC,
                              .prepared = plain ? FFK_TYPE_NONE : FFK_TYPE_F32};
    return 1;
}

static int generic_hungriest(const ffk_projection *product, ffk_config configs[2]) {
    (void)product;
    configs[0] = (ffk_config){.kernel = FFK_KERNEL_GENERIC, .prepared = FFK_TYPE_F32};
    return 1;
}

static const ffk_kernel_row generic_row = {.name = "generic",
                                           .role = FFK_ROLE_ANYTHING,
                                           .takes = takes_on_gpu,
                                           .configs = generic_configs,
                                           .hungriest = generic_hungriest,
                                           .token_tile = FFK_GENERIC_TOKENS,
                                           .finds_own_tiles = true};

const ffk_kernel_row *const ffk_kernels[FFK_KERNEL_COUNT] = {
    [FFK_KERNEL_CPU] = &cpu_row,
    [FFK_KERNEL_GENERIC] = &generic_row,
    [FFK_KERNEL_STREAMING] = &ffk_streaming_row,
    [FFK_KERNEL_TILED] = &ffk_tiled_row,
    [FFK_KERNEL_CUBLASLT] = &ffk_cublaslt_row,
    [FFK_KERNEL_PACKED_STREAMING] = &ffk_packed_streaming_row,
    [FFK_KERNEL_PACKED_TILED] = &ffk_packed_tiled_row,
    [FFK_KERNEL_PIPELINED] = &ffk_pipelined_row,
};

static bool takes_block(int64_t block, int64_t stride) {
    const int64_t limit = INT64_C(1) << 29;
    return block == FFK_BLOCK_WHOLE ||
           ((block & (block - 1)) == 0 && block <= limit && stride <= limit);
}

bool ffk_scales_hold_steps(const ffk_matrix *weights, int64_t step_cols) {
    const ffk_grid *scales = &weights->scales;
    return scales->type == FFK_TYPE_NONE ||
           (takes_block(scales->block_rows, scales->row_stride) &&
            takes_block(scales->block_cols, scales->col_stride) &&
            (scales->block_cols | scales->col_offset) % step_cols == 0);
}

/* An expert's tokens scatter about their mean as a Poisson variable's do. */
double ffk_token_tiles(const ffk_projection *product, int32_t token_tile) {
    static const double quantiles[] = {-1.4, -0.7, -0.2, 0.2, 0.7, 1.4};
    if (product->experts == 0)
        return (double)ffk_ceil_div(ffk_tokens_each(product), token_tile);
    const double mean = (double)ffk_tokens_each(product), deviation = sqrt(mean);
    double sum = 0;
    for (size_t i = 0; i < sizeof quantiles / sizeof *quantiles; i++)
        sum += ffk_larger(ceil((mean + quantiles[i] * deviation) / token_tile), 1);
    return sum * sizeof *quantiles / sizeof quantiles;
}

/* A cluster must fit in one group of multiprocessors, so larger ones leave some idle. These are
 * what each size uses of an H100's 132. */
double ffk_usable_processors(int64_t processors, int32_t cluster) {
    static const double used[] = {132, 132, 117, 120, 110, 102, 105, 120};
    return (double)processors * used[cluster - 1] / used[0];
}

void ffk_ranking_enter(ffk_ranking *best, ffk_config config, double cost) {
    int at = best->count < best->capacity ? best->count++ : best->count;
    for (; at > 0 && best->costs[at - 1] > cost; at--)
        if (at < best->capacity)
            best->costs[at] = best->costs[at - 1], best->configs[at] = best->configs[at - 1];
    if (at < best->capacity)
        best->costs[at] = cost, best->configs[at] = config;
}
