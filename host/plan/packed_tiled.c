/* Which tiles of the packed tiled kernel suit a product. It also serves large batches on weights in
 * the file's layout, which are then packed into scratch a chunk at a time. */
#include <math.h>
#include <stdio.h>

#include "host/plan/packed.h"

enum {
    LEAST_SHARED_BYTES = 48 << 10, /* The smallest tile, three stages deep, in any format. */
    CHUNK_BYTES = 128 << 20,
    WIDEST_ROWS = 256,
    MOST_CONFIGS = 32
};

/* Batch invariance would have even one token pay for packing. */
static bool takes(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    return facts->tiled && facts->block_shared_bytes >= LEAST_SHARED_BYTES &&
           ffk_product_suits_packed_kernels(product) &&
           (ffk_is_packed(&product->weights[FFK_UP]) ||
            (!invariant && ffk_tokens_each(product) > FFK_DECODE_TOKENS));
}

int32_t ffk_packed_chunk(const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    if (ffk_is_packed(weights))
        return 0;
    const bool dense = product->experts == 0;
    const int64_t count = dense ? ffk_ceil_div(weights->rows, WIDEST_ROWS) : product->experts;
    const int64_t each =
        dense ? WIDEST_ROWS * ffk_as_packed(weights, NULL).row_bytes : ffk_packed_size(weights);
    const int64_t most = ffk_max(CHUNK_BYTES / ffk_matrix_count(product) / each, 1);
    const int64_t even = ffk_ceil_div(count, ffk_ceil_div(count, most));
    return (int32_t)(dense ? ffk_min(even * WIDEST_ROWS, weights->rows) : even);
}

/* What the estimate needs to know of a product. */
typedef struct workload {
    int32_t window_bytes;
    bool listed;
    int64_t processors, rows, steps, tokens, matrices;
    double memory_cycles, decoding_cycles;
} workload;

/* For a warpgroup's step. Narrow codes take longer than their bytes suggest, unless they are
 * integers of 4 bits. */
static double decoding_cycles(const ffk_matrix *weights) {
    const ffk_code code = ffk_info_of(weights->type)->code;
    const int bits = ffk_code_bits(weights->type);
    if (code == FFK_CODE_TABLE)
        return 280;
    return bits < 4 || (bits == 4 && code == FFK_CODE_FLOAT) ? 230
                                                             : 0.074 * ffk_window_bytes(weights);
}

/* Gives the rings what `shared_bytes` allow. x comes from L2 and needs few stages, so the weights
 * get the rest, up to all that a block will read. */
static bool fit(const workload *work, int64_t shared_bytes, int64_t block_steps,
                ffk_config *config) {
    const int64_t room = shared_bytes - FFK_SWIZZLE_BYTES - 2 * FFK_RING_BARRIER_BYTES;
    const int64_t x = ffk_packed_tiled_x_stage_bytes(config->token_tile);
    const int64_t weights =
        ffk_packed_tiled_weight_stage_bytes(work->window_bytes, config->row_tile);
    const int64_t x_depth = ffk_min((room - 3 * weights) / x,
                                    config->token_tile <= 16 || config->token_tile > 128 ? 6 : 4);
    const int64_t depth = ffk_min((room - x_depth * x) / weights, FFK_RING_MAX_DEPTH);
    config->x_depth = (int32_t)x_depth;
    config->depth = (int32_t)ffk_min(depth, block_steps);
    return x_depth >= 3 &&
           ffk_packed_tiled_shared_bytes(work->window_bytes, config) <= shared_bytes;
}

/* Cycles: the slower of memory and the busiest multiprocessor, and a little for L2. The constants
 * were fitted on an H100, to layers from 2048 x 768 to 3584 x 18944 at up to 1024 tokens. */
static double estimate(const workload *work, const ffk_config *config, double blocks, double live) {
    const double groups = config->row_tile / (double)FFK_WARPGROUP_ROWS;
    const double steps = (double)ffk_ceil_div(work->steps, config->split);
    const double load = blocks / ffk_usable_processors(work->processors, config->split);
    const double share = work->listed ? load + 0.5 : ceil(load);
    const double rounds =
        work->listed ? ffk_larger(share / config->resident, 1) : ceil(share / config->resident);
    const double window = work->window_bytes;
    const double block_step = groups * hypot(3.1 * config->token_tile, work->decoding_cycles);
    const double step = share * block_step + rounds * 300;
    const double ending = 220 + live * 26 + (config->split > 1 ? 1300 + live * groups * 16 : 0);
    const double own = steps * step + rounds * ending;
    const double unevenness = share * (double)work->processors / blocks - 1;
    /* However few blocks are left for the last round, it takes as long as one of them. */
    const double with_tail = work->listed
                                 ? 0
                                 : work->memory_cycles * (rounds - 1) * config->resident / load +
                                       steps * (block_step + 300);
    const double memory =
        ffk_larger(work->memory_cycles * (1 + 0.046 * unevenness), with_tail) + ending;
    const double l2 = blocks * steps * (live * 2 * FFK_PACKED_COLS + groups * 2 * window) / 43000;
    /* With room to spare, blocks pile up where the previous kernel ends first. A lone block keeps
     * the next kernel out until it has ended. */
    const bool piles = config->resident > ceil(share);
    const bool lone = config->resident == 1 && config->split == 1 && config->token_tile <= 64;
    return (ffk_larger(own, memory) + 0.042 * own + l2) * (piles ? 1.21 : lone ? 1.06 : 1);
}

/* Enters every split and number of resident blocks for one tile. */
static void enter_tile(ffk_ranking *best, const ffk_facts *facts, const workload *work,
                       ffk_config config, double across, int32_t only_split) {
    const ffk_packed_tiled_variant variant = ffk_packed_tiled_variant_for(config.token_tile);
    const int most_resident = (int)ffk_warps_that_fit(variant.registers) /
                              ffk_packed_tiled_warps(variant, config.row_tile / FFK_WARPGROUP_ROWS);
    const double tiles =
        across * (double)(work->matrices * ffk_ceil_div(work->rows, config.row_tile));
    for (config.split = 1; config.split <= FFK_PACKED_TILED_MAX_SPLIT; config.split++) {
        const double blocks = tiles * config.split,
                     slots = (double)work->processors * most_resident;
        if (only_split ? config.split != only_split
                       : config.split > 1 &&
                             (blocks > 2 * slots || work->steps < INT64_C(2) * config.split))
            continue;
        config.one_tile = config.split > 1;
        for (config.resident = 1; config.resident <= most_resident; config.resident++) {
            const bool goes_on =
                !config.one_tile &&
                (work->listed || blocks > (double)work->processors * config.resident);
            if (fit(work, ffk_shared_bytes_each(facts, config.resident),
                    goes_on ? FFK_RING_MAX_DEPTH : ffk_ceil_div(work->steps, config.split),
                    &config))
                ffk_ranking_enter(best, config,
                                  estimate(work, &config, blocks, (double)work->tokens / across));
        }
    }
}

/* A split that depends on the weights alone: two ways, where one token would leave half the card
 * idle. */
static int32_t invariant_split(const workload *work) {
    return !work->listed && work->steps >= 32 &&
                   work->rows <= work->processors * FFK_WARPGROUP_ROWS / 2
               ? 2
               : 1;
}

static int list_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                        ffk_config *configs, int capacity) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    workload work = {.window_bytes = ffk_window_bytes(weights),
                     .decoding_cycles = decoding_cycles(weights),
                     .listed = product->experts > 0,
                     .processors = facts->processors,
                     .rows = weights->rows * ffk_matrix_count(product),
                     .steps = ffk_packed_steps(product),
                     .tokens = ffk_tokens_each(product),
                     .matrices = ffk_experts_hit(product)};
    work.memory_cycles = (double)work.matrices * (double)work.rows *
                         (double)ffk_as_packed(weights, NULL).row_bytes / ffk_bytes_a_cycle(facts);
    ffk_ranking best = {.configs = configs, .capacity = (int)ffk_min(capacity, MOST_CONFIGS)};
    ffk_config config = {.kernel = FFK_KERNEL_PACKED_TILED,
                         .prepared =
                             ffk_packed_x_is_ready(&product->input) ? FFK_TYPE_NONE : FFK_TYPE_BF16,
                         .chunk = ffk_packed_chunk(product)};
    /* From the widest tile that is of use, down to half of it; or further, if none of those fit. */
    const int32_t widest =
        ffk_packed_tiled_variant_for(work.listed ? 2 * work.tokens : work.tokens).token_tile;
#define FFK_TOKEN_TILE(tokens, ...) tokens,
    static const int32_t token_tiles[] = {FFK_PACKED_TILED_VARIANTS(FFK_TOKEN_TILE)};
#undef FFK_TOKEN_TILE
    for (int i = sizeof token_tiles / sizeof *token_tiles - 1; i >= 0; i--) {
        config.token_tile = token_tiles[i];
        if (config.token_tile > widest)
            continue;
        if (best.count > 0 && (work.listed ? 3 : 2) * config.token_tile < widest)
            break;
        const double across = ffk_token_tiles(product, config.token_tile);
        const int most_groups = ffk_packed_tiled_variant_for(config.token_tile).most_warpgroups;
        for (int groups = 1; groups <= most_groups; groups++) {
            config.row_tile = groups * FFK_WARPGROUP_ROWS;
            enter_tile(&best, facts, &work, config, across,
                       invariant ? invariant_split(&work) : work.listed);
        }
    }
    return best.count;
}

static int hungriest(const ffk_projection *product, ffk_config configs[2]) {
    configs[0] = (ffk_config){.kernel = FFK_KERNEL_PACKED_TILED,
                              .prepared = FFK_TYPE_BF16,
                              .token_tile = ffk_packed_tiled_variant_for(1).token_tile,
                              .chunk = ffk_packed_chunk(product)};
    return 1;
}

static int describe(const ffk_config *config, bool gated, char *text, size_t size) {
    return snprintf(text, size, "%s%s (tokens %d, rows %d, split %d, depth %d and %d, resident %d)",
                    gated ? " gated" : "", config->chunk > 0 ? " staged" : "", config->token_tile,
                    config->row_tile, config->split, config->depth, config->x_depth,
                    config->resident);
}

const ffk_kernel_row ffk_packed_tiled_row = {.name = "packed tiled",
                                             .role = FFK_ROLE_MANY_TOKENS,
                                             .takes = takes,
                                             .configs = list_configs,
                                             .hungriest = hungriest,
                                             .describe = describe};
