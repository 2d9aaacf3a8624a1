/* The tiles that this file may choose are those that cuda/tiled/ instantiates. */
#include "host/plan/tiled.h"

#include "host/matrix.h"
#include "host/plan/products.h"

enum {
    STAGE_COLS = 64,
    LEAST_SHARED_BYTES = 48 << 10 /* The smallest tile, three stages deep. */
};

/* The copy engine's limits. */
static bool takes_rows(const ffk_matrix *matrix) {
    return ffk_rows_aligned(matrix, 16) && matrix->row_bytes < INT64_C(1) << 40;
}

bool ffk_tiled_takes_weights(const ffk_facts *facts, const ffk_projection *product) {
    const ffk_type type = product->weights[FFK_UP].type;
    if (!facts->tiled || facts->block_shared_bytes < LEAST_SHARED_BYTES ||
        (type != FFK_TYPE_BF16 && type != FFK_TYPE_F16))
        return false;
    return takes_rows(&product->weights[FFK_UP]) &&
           (!product->epilogue.gated || takes_rows(&product->weights[FFK_GATE]));
}

static int64_t rank_stages(const ffk_projection *product, int32_t split) {
    return ffk_ceil_div(ffk_ceil_div(product->weights[FFK_UP].cols, STAGE_COLS), split);
}

static int64_t tile_count(const ffk_projection *product, const ffk_config *config) {
    const int64_t rows = product->weights[FFK_UP].rows * ffk_matrix_count(product);
    return ffk_ceil_div(rows, config->row_tile) *
           ffk_ceil_div(product->input.x.rows, config->token_tile);
}

/* Gives the ring what `shared_bytes` allow. False if that is too little, or a rank would be idle.
 */
static bool fit(const ffk_projection *product, int64_t shared_bytes, ffk_config *config) {
    const int64_t stage_bytes = (int64_t)(config->token_tile + config->row_tile) * STAGE_COLS * 2;
    config->depth = (int32_t)ffk_min((shared_bytes - 2048) / stage_bytes, FFK_TILED_MAX_DEPTH);
    return config->depth >= 3 && ffk_tiled_shared_bytes(config) <= shared_bytes &&
           rank_stages(product, config->split) * (config->split - 1) < rank_stages(product, 1);
}

/* In cycles, roughly: the slowest of the tensor cores, a block's intake from L2, and memory. */
static int64_t estimate(const ffk_facts *facts, const ffk_projection *product,
                        const ffk_config *config) {
    const int64_t tokens = config->token_tile, rows = config->row_tile;
    const int64_t blocks = tile_count(product, config) * config->split,
                  waves = ffk_ceil_div(blocks, facts->processors);
    const int64_t live = ffk_min(tokens, product->input.x.rows);
    const int64_t multiply = tokens * ffk_max(rows, 32 + rows / 2) / 64,
                  intake = (live + rows) * 128 / 40;
    const int64_t ending = config->split > 1 ? 1500 + tokens * rows / 8 : 500 + tokens * rows / 16;
    return waves * (rank_stages(product, config->split) * ffk_max(multiply, intake) + ending);
}

int ffk_tiled_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                      ffk_config *configs, int capacity) {
    const ffk_input *input = &product->input;
    const ffk_type type = product->weights[FFK_UP].type;
    const bool ready = ffk_input_is_plain(input) && input->x.type == type && takes_rows(&input->x);
    int64_t costs[FFK_MAX_TILED_CONFIGS];
    int count = 0;
    ffk_config config = {.kernel = FFK_KERNEL_TILED, .prepared = ready ? FFK_TYPE_NONE : type};
    for (config.token_tile = 64; config.token_tile <= (input->x.rows > 64 ? 128 : 64);
         config.token_tile *= 2)
        for (config.row_tile = 32; config.row_tile <= 256; config.row_tile *= 2)
            for (config.split = 1; config.split <= (invariant ? 1 : 4); config.split *= 2)
                for (int share = 1; share <= 2; share++) {
                    if (!fit(product, facts->block_shared_bytes / share - 512 * (share - 1),
                             &config))
                        continue;
                    const int64_t cost = estimate(facts, product, &config);
                    int at = count < capacity ? count++ : count;
                    for (; at > 0 && costs[at - 1] > cost; at--)
                        if (at < capacity)
                            costs[at] = costs[at - 1], configs[at] = configs[at - 1];
                    if (at < capacity)
                        costs[at] = cost, configs[at] = config;
                }
    return count;
}
