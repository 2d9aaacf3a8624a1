/* Which tiles of the tiled kernel suit a product. */
#include <stdio.h>

#include "host/plan/kernels.h"

enum {
    MOST_CONFIGS = 20,
    LEAST_SHARED_BYTES = 48 << 10 /* The smallest tile, three stages deep. */
};

static bool takes_rows(const ffk_matrix *matrix) {
    return ffk_rows_aligned(matrix, 16) && ffk_tma_takes_pitch(matrix->row_bytes);
}

static bool is_bytes(const ffk_projection *product) {
    return ffk_info_of(product->weights[FFK_UP].type)->needs_scales;
}

/* Only e4m3 is scaled stage by stage. */
static bool takes_group(ffk_type type, int64_t group, int64_t offset) {
    return group == FFK_BLOCK_WHOLE ||
           (type == FFK_TYPE_E4M3 && group == FFK_FP8_BLOCK && offset == 0);
}

static bool takes_x(const ffk_projection *product) {
    const ffk_input *input = &product->input;
    const ffk_grid *scales = &input->x.scales;
    if (input->x.type != product->weights[FFK_UP].type || !takes_rows(&input->x) ||
        (product->experts > 0 && input->x.row_bytes > UINT32_MAX))
        return false;
    if (!is_bytes(product))
        return ffk_input_is_plain(input);
    return input->norm.type == FFK_TYPE_NONE && scales->type == FFK_TYPE_F32 &&
           (scales->block_rows == 1 || scales->block_rows == FFK_BLOCK_WHOLE) &&
           takes_group(input->x.type, scales->block_cols, scales->col_offset) &&
           ffk_scales_hold_steps(&input->x, FFK_FP8_BLOCK);
}

/* x must have the weights' type, or be rounded to it. A block of scales holds half a tile. */
static bool takes_bytes(const ffk_projection *product) {
    const ffk_input *input = &product->input;
    const ffk_type type = product->weights[FFK_UP].type;
    if ((type != FFK_TYPE_E4M3 && type != FFK_TYPE_I8) ||
        !(input->quant_type == type ? takes_group(type, input->quant_group, 0) : takes_x(product)))
        return false;
    for (int i = 0; i < ffk_matrix_count(product); i++) {
        const ffk_matrix *weights = &product->weights[i];
        const ffk_grid *scales = &weights->scales;
        if (ffk_is_packed(weights) || ffk_needs_packing(weights) || weights->cols % 16 != 0 ||
            (type == FFK_TYPE_I8 && weights->cols > FFK_INT8_MAX_COLS) ||
            !ffk_scales_hold_steps(weights, FFK_FP8_BLOCK) ||
            !takes_group(type, scales->block_cols, scales->col_offset) ||
            (scales->block_cols != FFK_BLOCK_WHOLE &&
             (scales->block_rows | scales->row_offset) % FFK_FP8_BLOCK != 0))
            return false;
    }
    return true;
}

static bool takes(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    const ffk_type type = product->weights[FFK_UP].type;
    if (!facts->tiled || facts->block_shared_bytes < LEAST_SHARED_BYTES ||
        (type != FFK_TYPE_BF16 && type != FFK_TYPE_F16 && !takes_bytes(product)))
        return false;
    /* In 8 bits it can beat streaming at any size, by saving the step between the products. */
    if (!invariant && product->experts == 0 && !is_bytes(product) &&
        product->input.x.rows <= FFK_DECODE_TOKENS)
        return false;
    if (product->experts > 0 &&
        product->weights[FFK_UP].cols % 8 != 0) /* x is gathered in pieces. */
        return false;
    for (int i = 0; i < ffk_matrix_count(product); i++) {
        const ffk_bank *bank = &product->banks[i];
        if (!takes_rows(&product->weights[i]) || bank->scattered ||
            !ffk_tma_takes_pitch(bank->stride.weights))
            return false;
    }
    return true;
}

static int64_t rank_stages(const ffk_projection *product, int32_t split) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const int64_t stage_bytes = INT64_C(2) * FFK_SWIZZLE_COLS;
    return ffk_ceil_div(ffk_bytes_of(weights->type, weights->cols), stage_bytes * split);
}

/* An expert that gets more than half a tile leaves, on average, half of its last one empty. */
static int64_t token_tiles(const ffk_projection *product, const ffk_config *config) {
    const int64_t tokens = product->epilogue.y.rows, hit = ffk_experts_hit(product);
    return product->experts == 0 ? ffk_ceil_div(tokens, config->token_tile)
                                 : ffk_max(hit, tokens / config->token_tile + hit / 2);
}

static int64_t tile_count(const ffk_projection *product, const ffk_config *config) {
    const int64_t rows = product->weights[FFK_UP].rows * ffk_matrix_count(product);
    return ffk_ceil_div(rows, config->row_tile) * token_tiles(product, config);
}

/* Gives the ring what `shared_bytes` allow. False if that is too little, or a rank would be idle.
 */
static bool fit(const ffk_projection *product, int64_t shared_bytes, ffk_config *config) {
    const ffk_type type = product->weights[FFK_UP].type;
    const int64_t stage_bytes = ffk_tiled_stage_bytes(config->token_tile, config->row_tile) +
                                ffk_tiled_scale_bytes(type, config->token_tile);
    const int64_t room = shared_bytes - 2 * FFK_RING_BARRIER_BYTES -
                         ffk_tiled_box_bytes(config->token_tile, config->row_tile);
    config->depth = (int32_t)ffk_min(room / stage_bytes, FFK_RING_MAX_DEPTH);
    return config->depth >= 3 && ffk_tiled_shared_bytes(type, config) <= shared_bytes &&
           rank_stages(product, config->split) * (config->split - 1) < rank_stages(product, 1);
}

/* Cycles: the slowest of the blocks' own work, memory and L2, and a little of the others. The
 * constants were fitted to an H100 on layers from 2048 x 768 to 4096 x 14336. */
static double estimate(const ffk_facts *facts, const ffk_projection *product,
                       const ffk_config *config) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const int64_t tokens = product->epilogue.y.rows,
                  blocks = tile_count(product, config) * config->split;
    const bool leaves_room =
        ffk_tiled_shared_bytes(weights->type, config) <= ffk_shared_bytes_each(facts, 2);
    const int64_t at_once = (int64_t)ffk_usable_processors(
        facts->processors, leaves_room && config->split <= 4 ? 1 : config->split);
    const double live = (double)ffk_ceil_div(tokens, token_tiles(product, config));
    const double rows = config->row_tile, stages = (double)rank_stages(product, config->split);

    /* A warpgroup that an expert leaves without tokens rests. */
    const double multiplied = product->experts > 0 ? ffk_larger(live, 64) : config->token_tile;
    /* Scaling e4m3's products slows the tensor cores, and a lone warpgroup also waits for them. */
    const double scaling = ffk_larger(120 + multiplied * rows / 27, 3.8 * rows - 100);
    /* In int8 the square tile waits for shared memory. */
    const double whole = multiplied == 128 && rows == 128 ? 560 : 270;
    const double least = weights->type == FFK_TYPE_E4M3 ? scaling : is_bytes(product) ? whole : 170;
    const double stage = ffk_larger(ffk_larger(multiplied * rows / 32, (live + 1.2 * rows) * 1.5),
                                    ffk_larger(least, 1900.0 / config->depth));
    const double ending = config->split > 1 ? 900 + live * rows * 0.45 : live * rows * 0.18;
    const double own = (double)ffk_ceil_div(blocks, at_once) * (stages * stage + ending);
    /* In 8 bits, no other tile keeps memory as busy as this one. */
    const bool busiest = is_bytes(product) && product->experts == 0 && config->token_tile == 64 &&
                         config->row_tile == 64;
    /* The widest has so few stages on their way that it takes most multiprocessors to do so. */
    const double idle = is_bytes(product) && config->row_tile == 256
                            ? ffk_larger(0.8 * facts->processors / (double)blocks, 1)
                            : 1;
    const double memory = (double)(weights->rows * ffk_bytes_of(weights->type, weights->cols)) *
                              (double)(ffk_matrix_count(product) * ffk_experts_hit(product)) /
                              ffk_bytes_a_cycle(facts) * (busiest ? 0.95 : idle) +
                          ending * 0.55;
    /* Few blocks read the same expert at once, so L2 cannot serve them together. */
    const double l2_rate = product->experts > 0 ? 3500 : 7500;
    const double l2 = (double)blocks * stages *
                          (live + rows / (double)ffk_max(config->cluster, 1)) * 128 / l2_rate +
                      ending * 0.55;
    /* A tile that cannot round its outputs leaves that to a prepare step. */
    const double rounding =
        product->epilogue.rounding == weights->type && !ffk_tiled_rounds(product, config)
            ? (double)(tokens * weights->rows) / 600
            : 0;
    /* Blocks that leave room for another may find it taken by their own kind. */
    return ffk_larger(own, ffk_larger(memory, l2)) + 0.12 * (own + l2) + rounding +
           (leaves_room ? 100 : 0);
}

/* An expert's tiles differ in length, so blocks that go on from tile to tile drift apart, and no
 * longer meet each other's weights in L2. Blocks of one tile start in order, but with an empty
 * ring. */
static void enter_for_experts(ffk_ranking *best, const ffk_projection *product, ffk_config config,
                              double cost) {
    const bool drifts =
        ffk_tokens_each(product) > config.token_tile / 4 && rank_stages(product, 1) >= 24;
    config.one_tile = drifts;
    ffk_ranking_enter(best, config, cost);
    config.one_tile = !drifts;
    ffk_ranking_enter(best, config, cost * 1.1);
}

/* Multicast pays where every block has several tiles of many tokens. */
static void enter_dense(ffk_ranking *best, const ffk_facts *facts, const ffk_projection *product,
                        ffk_config config) {
    ffk_ranking_enter(best, config, estimate(facts, product, &config));
    config.cluster = 2;
    if (config.split == 1 && config.token_tile == 128 && config.row_tile >= 128 &&
        product->epilogue.y.rows > config.token_tile)
        ffk_ranking_enter(best, config,
                          estimate(facts, product, &config) *
                              (token_tiles(product, &config) % 2 == 0 ? 1 : 1.1));
}

/* If `invariant`, none splits k. */
static int list_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                        ffk_config *configs, int capacity) {
    const ffk_type type = product->weights[FFK_UP].type;
    const bool listed = product->experts > 0;
    const int most_split = invariant || listed ? 1 : is_bytes(product) ? 8 : 4;
    ffk_ranking best = {.configs = configs, .capacity = (int)ffk_min(capacity, MOST_CONFIGS)};
    ffk_config config = {.kernel = FFK_KERNEL_TILED,
                         .prepared = takes_x(product) ? FFK_TYPE_NONE : type};
#define FFK_TILE(tokens, rows) {tokens, rows},
    static const int32_t tiles[][2] = {FFK_TILED_VARIANTS(FFK_TILE)};
#undef FFK_TILE
    for (size_t i = 0; i < sizeof tiles / sizeof *tiles; i++) {
        config.token_tile = tiles[i][0];
        config.row_tile = tiles[i][1];
        if (config.token_tile > tiles[0][0] && product->epilogue.y.rows <= tiles[0][0])
            break;
        for (config.split = 1; config.split <= most_split;
             config.split = config.split / 2 * 2 + 2) {
            const bool twice = !is_bytes(product) ||
                               ffk_tiled_fits_twice(type, config.token_tile, config.row_tile);
            for (int share = 1; share <= 1 + twice; share++) {
                if (!fit(product, ffk_shared_bytes_each(facts, share), &config))
                    continue;
                if (listed)
                    enter_for_experts(&best, product, config, estimate(facts, product, &config));
                else
                    enter_dense(&best, facts, product, config);
            }
        }
    }
    return best.count;
}

static int hungriest(const ffk_projection *product, ffk_config configs[2]) {
    configs[0] = (ffk_config){
        .kernel = FFK_KERNEL_TILED, .prepared = product->weights[FFK_UP].type, .token_tile = 64};
    return 1;
}

static int describe(const ffk_config *config, bool gated, char *text, size_t size) {
    return snprintf(text, size, "%s (tokens %d, rows %d, split %d, depth %d%s%s)",
                    gated ? " gated" : "", config->token_tile, config->row_tile, config->split,
                    config->depth, config->one_tile ? ", one tile" : "",
                    config->cluster ? ", multicast" : "");
}

const ffk_kernel_row ffk_tiled_row = {.name = "tiled",
                                      .role = FFK_ROLE_MANY_TOKENS,
                                      .takes = takes,
                                      .configs = list_configs,
                                      .hungriest = hungriest,
                                      .describe = describe};
