/* The table of matmul kernels, as the planner sees them. core/kernels.h has their variants. */
#ifndef FFK_HOST_PLAN_KERNELS_H
#define FFK_HOST_PLAN_KERNELS_H

#include "host/plan/products.h"

enum {
    FFK_MAX_KERNEL_CONFIGS = 60
};

/* What a kernel is for. Of those in one role, a product gets the first that takes it. */
typedef enum ffk_role {
    FFK_ROLE_CPU,
    FFK_ROLE_FEW_TOKENS,
    FFK_ROLE_MANY_TOKENS,
    FFK_ROLE_LIBRARY,
    FFK_ROLE_ANYTHING,
    FFK_ROLE_COUNT
} ffk_role;

typedef struct ffk_kernel_row {
    const char *name;
    ffk_role role;
    /* Whether it can serve the product. If so, it can serve one with more tokens too. */
    bool (*takes)(const ffk_facts *facts, const ffk_projection *product, bool invariant);
    /* Writes up to `capacity` configs, best guess first, and returns how many: at least one. They
     * may repeat. If `invariant`, all of them, for any number of tokens, give the same bits. */
    int (*configs)(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                   ffk_config *configs, int capacity);
    /* Writes one or two configs, and returns how many. No config of any call with as many tokens,
     * or fewer, needs more scratch than both. */
    int (*hungriest)(const ffk_projection *product, ffk_config configs[2]);
    /* What follows its name and the type in a description, as by snprintf(). NULL: nothing. */
    int (*describe)(const ffk_config *config, bool gated, char *text, size_t size);
    /* For FFK_ROLE_FEW_TOKENS: the most tokens, of each expert, for which it is the best guess. */
    int64_t (*best_tokens)(const ffk_facts *facts, const ffk_projection *product);
    int32_t token_tile;   /* Where its configs do not say. */
    bool finds_own_tiles; /* From a few ids, with no sort. */
} ffk_kernel_row;

extern const ffk_kernel_row *const ffk_kernels[FFK_KERNEL_COUNT];

/* Each row stands in the file of its kernel. */
extern const ffk_kernel_row ffk_streaming_row, ffk_tiled_row, ffk_cublaslt_row,
    ffk_packed_streaming_row, ffk_packed_tiled_row, ffk_pipelined_row;

enum {
    /* Up to here cuBLASLt, and packing into scratch, are not worth their scratch. */
    FFK_DECODE_TOKENS = 16,
    FFK_BLOCK_RESERVED_BYTES = 1 << 10 /* Of shared memory, by CUDA. */
};

/* Whether the weights are more than the kernels on a file's layout can read. */
static inline bool ffk_needs_packing(const ffk_matrix *weights) {
    return ffk_is_grouped(weights->type) || ffk_has_extras(weights);
}

/* Whether shifts find a step's scale in the plane of a matrix, or it has no such plane. */
bool ffk_scales_hold_steps(const ffk_matrix *weights, int64_t step_cols);

/* Whether the tiled kernel can write the outputs as the next product rounds them. */
static inline bool ffk_tiled_rounds(const ffk_projection *product, const ffk_config *config) {
    const ffk_epilogue *epilogue = &product->epilogue;
    return config->kernel == FFK_KERNEL_TILED &&
           epilogue->rounding == product->weights[FFK_UP].type &&
           ffk_tiled_can_round(config->row_tile / ffk_matrix_count(product),
                               epilogue->rounding_scale > 0);
}

/* The sums that the pipelined kernel leaves in scratch. */
int64_t ffk_pipelined_parts_bytes(const ffk_projection *product, int32_t split);

/* The tiles that cover the batch, or on average the tokens of an expert that has any. */
double ffk_token_tiles(const ffk_projection *product, int32_t token_tile);

/* How many warps fit on a multiprocessor, whose quarters each have 512 registers for a lane. */
static inline int64_t ffk_warps_that_fit(int registers) {
    return INT64_C(4) * (512 / registers);
}

/* The shared memory that a block may have, if `resident` of them are to fit on a multiprocessor. */
static inline int64_t ffk_shared_bytes_each(const ffk_facts *facts, int resident) {
    return (facts->block_shared_bytes + FFK_BLOCK_RESERVED_BYTES) / resident -
           FFK_BLOCK_RESERVED_BYTES;
}

/* How many of the multiprocessors clusters of 1 to 8 blocks can use. */
double ffk_usable_processors(int64_t processors, int32_t cluster);

/* The cheapest configs so far, in order. */
typedef struct ffk_ranking {
    ffk_config *configs;
    double costs[FFK_MAX_KERNEL_CONFIGS];
    int count, capacity;
} ffk_ranking;

void ffk_ranking_enter(ffk_ranking *best, ffk_config config, double cost);

/* What memory can deliver in a cycle of the multiprocessors: 1750 bytes on an H100 SXM, to which
 * the estimates were fitted. */
static inline double ffk_bytes_a_cycle(const ffk_facts *facts) {
    return facts->clock_khz > 0 && facts->memory_mb_per_s > 0
               ? 1034.0 * facts->memory_mb_per_s / facts->clock_khz
               : 1750;
}

static inline double ffk_larger(double a, double b) {
    return a > b ? a : b;
}

#endif
