/* Which tiles of the pipelined kernel suit a product. It also serves experts in the file's layout,
 * which cuBLASLt cannot, and they are then packed into scratch a chunk at a time. */
#include <math.h>
#include <stdio.h>

#include "host/plan/packed.h"

enum {
    MOST_CONFIGS = 24,
    MOST_SPLIT = 16
};

static bool is_16_bit(const ffk_projection *product) {
    const ffk_type type = product->weights[FFK_UP].type;
    return type == FFK_TYPE_BF16 || type == FFK_TYPE_F16;
}

static bool fits(const ffk_facts *facts, int token_tile) {
    return ffk_pipelined_shared_bytes(token_tile) + 2 * FFK_RING_BARRIER_BYTES <=
           facts->block_shared_bytes;
}

/* Batch invariance would leave most of the card idle at one token, for want of split-K. */
static bool takes(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    if (!facts->gpu || facts->tiled || invariant || !fits(facts, 32) ||
        (product->experts == 0 && product->input.x.rows <= FFK_DECODE_TOKENS))
        return false;
    if (!is_16_bit(product))
        return ffk_product_suits_packed_kernels(product) &&
               (ffk_is_packed(&product->weights[FFK_UP]) ||
                (product->experts > 0 && ffk_tokens_each(product) > FFK_DECODE_TOKENS));
    for (int i = 0; i < ffk_matrix_count(product); i++) {
        const ffk_matrix *weights = &product->weights[i];
        if (weights->cols % 8 != 0 || !ffk_rows_aligned(weights, 16) ||
            product->banks[i].stride.weights % 16 != 0 ||
            weights->row_bytes != product->weights[FFK_UP].row_bytes)
            return false;
    }
    return true;
}

static ffk_config plain_config(const ffk_projection *product) {
    return (ffk_config){.kernel = FFK_KERNEL_PIPELINED,
                        .prepared =
                            is_16_bit(product) ? product->weights[FFK_UP].type : FFK_TYPE_BF16,
                        .token_tile = 32,
                        .split = 1,
                        .chunk = is_16_bit(product) ? 0 : ffk_packed_chunk(product)};
}

int64_t ffk_pipelined_parts_bytes(const ffk_projection *product, int32_t split) {
    const ffk_matrix *y = &product->epilogue.y;
    return split > 1 ? ffk_bytes_of(FFK_TYPE_F32, ffk_round_up(y->cols, 4)) * y->rows * split *
                           ffk_matrix_count(product)
                     : 0;
}

static int64_t resident_blocks(const ffk_facts *facts, int32_t token_tile, int64_t warps) {
    return ffk_max(ffk_min(ffk_warps_that_fit(ffk_pipelined_registers(token_tile)) / warps,
                           facts->processor_shared_bytes /
                               (ffk_pipelined_shared_bytes(token_tile) + FFK_BLOCK_RESERVED_BYTES)),
                   1);
}

/* For a step of the blocks that share a multiprocessor. Each quarter of it runs its warps one after
 * the other, and the more it has, the better they hide each other's loads. A lone block also leaves
 * it idle at every barrier. */
static double step_cycles(int64_t blocks, int64_t warps, double warp_cycles) {
    const double turns = (double)ffk_ceil_div(blocks * warps, 4);
    return blocks == 0 ? 0 : turns * warp_cycles * (blocks == 1 ? 1.08 : 1) + 670 / turns;
}

/* Cycles: the slower of memory and the busiest multiprocessor, and then L2 and split-K's sums. The
 * constants were fitted on an H100, with 228 KB of shared memory on a multiprocessor and with 100,
 * to experts and to layers from 2048 x 768 to 5120 x 13824. */
static double estimate(const ffk_facts *facts, const ffk_projection *product,
                       const ffk_config *config, double across) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const bool floats = is_16_bit(product);
    const int64_t warps = config->row_tile / FFK_PIPELINED_WARP_ROWS,
                  rows = weights->rows * ffk_matrix_count(product);
    const double matrices = (double)ffk_experts_hit(product),
                 live = (double)ffk_tokens_each(product) / across;
    const double load = matrices * across * config->split *
                        (double)ffk_ceil_div(rows, config->row_tile) / facts->processors;
    const double steps = (double)ffk_ceil_div(ffk_packed_steps(product), config->split);

    const int64_t share = (int64_t)ceil(load),
                  resident = resident_blocks(facts, config->token_tile, warps);
    const int64_t whole_rounds = share / resident;
    /* Decoding, products and copies of x. In the largest blocks, warps wait for each other. */
    const double work =
        ((floats ? 850 : 230) + 14 * config->token_tile + 2.2 * live / (double)warps) *
        (warps == FFK_PIPELINED_MAX_WARPS ? 1.1 : 1);
    const double own = steps * ((double)whole_rounds * step_cycles(resident, warps, work) +
                                step_cycles(share % resident, warps, work)) +
                       74 * live * (double)ffk_ceil_div(share, resident);

    const double row_bytes = (double)ffk_bytes_of(weights->type, weights->cols),
                 step_bytes = row_bytes / (double)ffk_packed_steps(product);
    /* The narrowest tile reads floats well below the rate of memory. */
    const double bytes =
        matrices * (double)rows * row_bytes * (floats && config->token_tile == 32 ? 1.3 : 1);
    const double l2 = load * steps * (config->row_tile * step_bytes / 120 + 1.9 * live);
    const double parts = (double)ffk_pipelined_parts_bytes(product, config->split);
    return ffk_larger(own, bytes / ffk_bytes_a_cycle(facts)) + l2 +
           (config->split > 1 ? 6000 + 2.7 * parts / ffk_bytes_a_cycle(facts) : 0);
}

static int list_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                        ffk_config *configs, int capacity) {
    (void)invariant;
    const ffk_input *input = &product->input;
    const int64_t most_split =
        product->experts > 0 ? 1 : ffk_min(ffk_max(ffk_packed_steps(product) / 2, 1), MOST_SPLIT);
    ffk_ranking best = {.configs = configs, .capacity = (int)ffk_min(capacity, MOST_CONFIGS)};
    ffk_config config = plain_config(product);
    if (ffk_input_is_plain(input) && input->x.type == config.prepared &&
        ffk_packed_takes_rows(&input->x))
        config.prepared = FFK_TYPE_NONE;
#define FFK_TOKEN_TILE(tokens) tokens,
    static const int32_t token_tiles[] = {FFK_PIPELINED_VARIANTS(FFK_TOKEN_TILE)};
#undef FFK_TOKEN_TILE
    for (size_t i = 0; i < sizeof token_tiles / sizeof *token_tiles && fits(facts, token_tiles[i]);
         i++) {
        if (i > 0 && product->epilogue.y.rows <= config.token_tile)
            break;
        config.token_tile = token_tiles[i];
        const double across = ffk_token_tiles(product, config.token_tile);
        for (int warps = 2; warps <= FFK_PIPELINED_MAX_WARPS; warps *= 2) {
            config.row_tile = warps * FFK_PIPELINED_WARP_ROWS;
            for (config.split = 1;
                 config.split <= most_split &&
                 ffk_pipelined_parts_bytes(product, config.split) <= FFK_PIPELINED_PARTS_BYTES;
                 config.split += 1 + config.split / 4)
                ffk_ranking_enter(&best, config, estimate(facts, product, &config, across));
        }
    }
    return best.count;
}

static int hungriest(const ffk_projection *product, ffk_config configs[2]) {
    configs[0] = plain_config(product);
    configs[0].split = product->experts > 0 ? 1 : MOST_SPLIT;
    return 1;
}

static int describe(const ffk_config *config, bool gated, char *text, size_t size) {
    return snprintf(text, size, "%s%s (tokens %d, rows %d, split %d)", gated ? " gated" : "",
                    config->chunk > 0 ? " staged" : "", config->token_tile, config->row_tile,
                    config->split);
}

const ffk_kernel_row ffk_pipelined_row = {.name = "pipelined",
                                          .role = FFK_ROLE_MANY_TOKENS,
                                          .takes = takes,
                                          .configs = list_configs,
                                          .hungriest = hungriest,
                                          .describe = describe};
