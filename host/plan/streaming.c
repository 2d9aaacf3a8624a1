/* What the streaming kernel can do, and which of its variants suits a product. */
#include <stdio.h>

#include "host/plan/cublaslt.h"
#include "host/plan/kernels.h"

enum {
    SHARED_BYTES = 48 << 10, /* What a kernel has without asking. */
    /* The mean of the experts that are hit, up to which nothing beats streaming. */
    EXPERT_TOKENS = 6
};

static int step_cols(const ffk_matrix *weights) {
    return ffk_streaming_step_cols(weights->type);
}

/* The kernel has 16-byte loads, and 32-bit pitches. */
static bool takes_rows(const ffk_matrix *matrix) {
    return ffk_rows_aligned(matrix, 16) && matrix->row_bytes <= UINT32_MAX;
}

/* A step has one scale for each row, found by shifts that gate and up share. */
static bool takes_scales(const ffk_matrix *weights, const ffk_grid *first) {
    const ffk_grid *scales = &weights->scales;
    return scales->type == first->type && scales->row_stride == first->row_stride &&
           scales->col_stride == first->col_stride &&
           ffk_scales_hold_steps(weights, step_cols(weights));
}

static bool takes_matrix(const ffk_matrix *weights, const ffk_bank *bank,
                         const ffk_grid *first_scales) {
    const ffk_type_info *type = ffk_info_of(weights->type);
    if (ffk_needs_packing(weights) ||
        bank->stride.weights % (type->is_block ? FFK_SECTOR_BYTES : 16) != 0)
        return false;
    /* Whole sectors are read, so rows may start anywhere as long as the first starts one. */
    if (type->is_block)
        return (uintptr_t)weights->data % FFK_SECTOR_BYTES == 0 &&
               weights->row_bytes <= UINT32_MAX &&
               (type->block_bytes % 16 != 0 || takes_rows(weights));
    return weights->cols * type->block_bytes % 16 == 0 && takes_rows(weights) &&
           takes_scales(weights, first_scales);
}

static bool takes(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    (void)invariant;
    const ffk_input *input = &product->input;
    if (!facts->gpu || ffk_is_packed(&product->weights[FFK_UP]))
        return false;
    /* A prepare step writes each group on its own, and so cannot scale f16 across two of them. */
    if (product->weights[FFK_UP].type == FFK_TYPE_F16 && input->quant_type != FFK_TYPE_NONE &&
        input->quant_group % FFK_F16_GROUP != 0)
        return false;
    for (int i = 0; i < ffk_matrix_count(product); i++)
        if (!takes_matrix(&product->weights[i], &product->banks[i],
                          &product->weights[FFK_UP].scales))
            return false;
    return true;
}

/* ---- How x comes in ---------------------------------------------------------------------------
 */

/* 8-bit weights are decoded to whichever 16-bit type x has. */
static bool is_operand(ffk_type x, ffk_type weights) {
    if (ffk_info_of(weights)->is_float)
        return x == weights;
    return x == FFK_TYPE_BF16 || (x == FFK_TYPE_F16 && !ffk_is_block(weights));
}

static bool norm_is_cheap(const ffk_input *input) {
    return input->norm.type == input->x.type && (uintptr_t)input->norm.data % 16 == 0 &&
           (input->norm_offset == 0 || input->norm_offset == 1);
}

/* Whether int8 weights meet int8 activations with one scale for each token. */
static bool rounds_for_int8(const ffk_projection *product) {
    return product->weights[FFK_UP].type == FFK_TYPE_I8 &&
           product->input.quant_type == FFK_TYPE_I8 &&
           product->input.quant_group == FFK_BLOCK_WHOLE;
}

static bool can_round_on_the_way(const ffk_projection *product) {
    const ffk_input *input = &product->input;
    return product->experts == 0 && rounds_for_int8(product) && input->quant_scale == 0 &&
           input->x.type == FFK_TYPE_BF16 && input->norm.type == FFK_TYPE_NONE &&
           input->smoothing.type == FFK_TYPE_NONE && takes_rows(&input->x);
}

/* The config's loader and prepare step. */
static ffk_config take_input(const ffk_projection *product, bool may_norm) {
    const ffk_input *input = &product->input;
    const ffk_type weights = product->weights[FFK_UP].type, x = input->x.type;
    const bool normed = input->norm.type != FFK_TYPE_NONE;
    ffk_config config = {.kernel = FFK_KERNEL_STREAMING};
    if (takes_rows(&input->x) && input->quant_type == FFK_TYPE_NONE) {
        if (is_operand(x, weights) &&
            (!normed || (may_norm && norm_is_cheap(input) && !ffk_is_block(weights)))) {
            config.loader = normed ? FFK_LOADER_NORMED : FFK_LOADER_PLAIN;
            return config;
        }
        if (x == FFK_TYPE_I8 && weights == FFK_TYPE_I8 && !normed &&
            input->x.scales.block_cols == FFK_BLOCK_WHOLE)
            return config;
    }
    config.loader = weights == FFK_TYPE_F16 ? FFK_LOADER_SCALED : FFK_LOADER_PLAIN;
    config.prepared =
        ffk_info_of(weights)->is_float || rounds_for_int8(product) ? weights : FFK_TYPE_BF16;
    return config;
}

/* ---- The shape of the launch ------------------------------------------------------------------
 */

static ffk_streaming_variant variant_of(const ffk_projection *product, const ffk_config *config) {
    const ffk_type x = config->prepared != FFK_TYPE_NONE ? config->prepared : product->input.x.type;
    return (ffk_streaming_variant){
        product->weights[FFK_UP].type, x, config->loader, config->token_tile, config->depth,
        product->experts > 0};
}

static int32_t token_tile(const ffk_projection *product, int64_t tokens) {
    const ffk_config wide = {.token_tile = 16, .depth = 1};
    return tokens > 8 && ffk_streaming_has(variant_of(product, &wide)) ? 16 : 8;
}

static int32_t most_depth(const ffk_projection *product, const ffk_config *config) {
    ffk_streaming_variant deep = variant_of(product, config);
    deep.depth = 2;
    return ffk_streaming_has(deep) ? 2 : 1;
}

/* How many warps of the variant fit on a multiprocessor. */
static int64_t resident_warps(const ffk_projection *product, const ffk_config *config) {
    return ffk_warps_that_fit(ffk_streaming_registers(variant_of(product, config)));
}

static int64_t most_split(const ffk_facts *facts, const ffk_matrix *weights) {
    if (!ffk_is_block(weights->type))
        return FFK_STREAMING_MAX_WARPS;
    const int pitch = ffk_streaming_pitch(weights->type);
    return ffk_min(ffk_min(facts->block_shared_bytes, SHARED_BYTES) /
                       (FFK_STREAMING_ROWS * pitch + 64),
                   FFK_STREAMING_MAX_WARPS);
}

static int64_t step_count(const ffk_projection *product) {
    return ffk_ceil_div(product->weights[FFK_UP].cols, step_cols(&product->weights[FFK_UP]));
}

/* The fewest warps that need no more rounds than `most` do. It takes a warp to finish four tokens,
 * unless they are an expert's.
 */
static int32_t even_split(const ffk_facts *facts, const ffk_projection *product,
                          const ffk_config *config, int64_t most) {
    if (product->experts > 0 && most == 1)
        return 1;
    const int64_t group = FFK_STREAMING_WARP_GROUP,
                  least = product->experts > 0 ? group : config->token_tile / 4;
    const int64_t steps = ffk_ceil_div(step_count(product), ffk_max(config->cluster, 1));
    most =
        ffk_max(ffk_min(most, most_split(facts, &product->weights[FFK_UP])) / group * group, least);
    return (int32_t)ffk_max(ffk_round_up(ffk_ceil_div(steps, ffk_ceil_div(steps, most)), group),
                            least);
}

static int64_t row_tiles(const ffk_projection *product) {
    return ffk_ceil_div(product->weights[FFK_UP].rows * ffk_matrix_count(product),
                        FFK_STREAMING_ROWS);
}

static int64_t block_count(const ffk_projection *product, const ffk_config *config,
                           int64_t tokens) {
    return row_tiles(product) * ffk_experts_hit(product) * ffk_ceil_div(tokens, config->token_tile);
}

/* Only sums cross between the blocks of a cluster, not what a loader finds out about a token. */
static bool may_cluster(const ffk_facts *facts, const ffk_projection *product,
                        const ffk_config *config) {
    return facts->hopper && product->experts == 0 &&
           (config->loader == FFK_LOADER_PLAIN || config->loader == FFK_LOADER_SCALED) &&
           step_count(product) >= 32 && row_tiles(product) < INT64_C(3) * facts->processors;
}

/* With more blocks than fit at once, every warp should have two steps or more and all the same, and
 * the blocks should fill the registers. Those for 16 tokens take longest to finish, so stay small.
 */
static int64_t warps_for_many_blocks(const ffk_projection *product, const ffk_config *config) {
    const int64_t steps = step_count(product), resident = resident_warps(product, config);
    for (int64_t warps = resident / 2; warps > 4 && config->token_tile == 8; warps -= 2)
        if (steps % warps == 0 && steps >= 2 * warps && resident % warps <= 2)
            return warps;
    /* Too few steps for that: every block is resident at once, and has the least to add up. */
    return config->token_tile == 8 && resident <= 20 && steps < 12 ? 2 : 4;
}

/* Fitted on an H100. If all blocks can be resident at once, they are as large as that allows. */
static void guess_launch(const ffk_facts *facts, const ffk_projection *product, int64_t tokens,
                         ffk_config *config) {
    const ffk_type_info *type = ffk_info_of(product->weights[FFK_UP].type);
    config->token_tile = token_tile(product, tokens);
    config->depth = 1;
    const int64_t blocks = block_count(product, config, tokens), steps = step_count(product);
    int64_t rounds = ffk_ceil_div(blocks, facts->processors);
    const bool is_f32 = product->weights[FFK_UP].type == FFK_TYPE_F32;
    const bool is_lean = config->token_tile == 8 && config->loader == FFK_LOADER_PLAIN;
    if (is_f32 || (rounds == 1 && (is_lean || steps > FFK_STREAMING_MAX_WARPS)))
        config->depth = most_depth(product, config);
    /* Halved blocks spread better where the busiest multiprocessor has a third more than the mean.
     */
    if (may_cluster(facts, product, config) && (!is_f32 || rounds == 1) &&
        3 * rounds * facts->processors >= 4 * blocks) {
        config->cluster = 2;
        rounds = ffk_ceil_div(2 * blocks, facts->processors);
    }
    const int64_t most = resident_warps(product, config) / rounds;
    config->split =
        even_split(facts, product, config,
                   most >= 4                     ? most
                   : tokens > config->token_tile ? 4
                                                 : warps_for_many_blocks(product, config));
    if (rounds == 1 &&
        config->split == 6) /* Smaller blocks bunch up on the first free processors. */
        config->split = (int32_t)ffk_min(8, most_split(facts, &product->weights[FFK_UP]) / 2 * 2);
    /* These have the fewest bytes in flight for their registers. */
    config->ahead =
        most >= 4 && steps > 2 * (int64_t)config->split &&
        (is_f32 || (config->loader == FFK_LOADER_ROUNDING && steps > 4 * (int64_t)config->split) ||
         (config->token_tile == 16 && (type->needs_scales || config->loader == FFK_LOADER_SCALED)));
}

/* Fitted on an H100. Blocks that cannot all be resident give each warp about four steps, which
 * spreads the cost of its start and end, unless the card would then not be full. */
static int64_t warps_for_experts(const ffk_projection *product, int64_t blocks, int64_t room) {
    if (room >= 4 * blocks)
        return room / blocks;
    const bool few = 2 * blocks <= room && !ffk_is_block(product->weights[FFK_UP].type);
    const int64_t most =
        ffk_min(step_count(product) / (few ? 2 : 4), blocks > room ? 4 : FFK_STREAMING_MAX_WARPS);
    int64_t warps = 1;
    while (2 * warps <= most || 10 * warps * blocks < 7 * room)
        warps *= 2;
    return warps;
}

/* Float weights leave time to spare for the larger tile, which saves the busiest experts a pass. */
static void guess_expert_launch(const ffk_facts *facts, const ffk_projection *product,
                                int64_t tokens, ffk_config *config) {
    const bool is_float = ffk_info_of(product->weights[FFK_UP].type)->is_float;
    config->token_tile = token_tile(product, is_float ? 4 * tokens : tokens);
    config->depth = 1;
    const int64_t room = facts->processors * resident_warps(product, config);
    config->split =
        even_split(facts, product, config,
                   warps_for_experts(product, block_count(product, config, tokens), room));
}

/* Every variant and block size for the loader of `config`. */
static int list_launches(const ffk_facts *facts, const ffk_projection *product, ffk_config config,
                         ffk_config *configs, int capacity) {
    static const struct {
        int32_t cluster, warps;
    } blocks[] = {{0, 16}, {0, 14}, {0, 10}, {0, 8}, {0, 6}, {0, 4}, {0, 2},
                  {0, 1},  {2, 10}, {2, 8},  {2, 4}, {4, 6}, {4, 4}};
    const bool clusters = may_cluster(facts, product, &config);
    int count = 0;
    for (size_t i = 0; i < sizeof blocks / sizeof blocks[0] && (clusters || blocks[i].cluster == 0);
         i++) {
        config.cluster = blocks[i].cluster;
        if (blocks[i].warps == 1 && product->experts == 0)
            continue;
        for (config.depth = 1; config.depth <= most_depth(product, &config); config.depth++) {
            config.split = even_split(facts, product, &config, blocks[i].warps);
            const bool is_long =
                step_count(product) > (int64_t)config.split * config.depth &&
                (product->experts > 0 || !ffk_is_block(product->weights[FFK_UP].type));
            for (config.ahead = 0; config.ahead <= is_long && count < capacity; config.ahead++)
                configs[count++] = config;
        }
    }
    return count;
}

/* The ways in which x can come in, best first. A loader that works on x does so again in every
 * block, which beats a prepare step only if there are few blocks or the work is slight. */
static int list_forms(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                      ffk_config forms[2]) {
    const int64_t tokens = ffk_tokens_each(product),
                  blocks = block_count(product, &(ffk_config){.token_tile = 16}, tokens);
    const ffk_type weights = product->weights[FFK_UP].type;
    ffk_config fused = take_input(product, product->experts == 0);
    bool fused_first = blocks <= facts->processors;
    if (can_round_on_the_way(product)) {
        fused = (ffk_config){.kernel = FFK_KERNEL_STREAMING, .loader = FFK_LOADER_ROUNDING};
        fused_first |= tokens <= 8 && blocks <= INT64_C(4) * facts->processors;
    } else if (fused.loader != FFK_LOADER_NORMED ||
               invariant) { /* The two norms round differently. */
        forms[0] = fused;
        return 1;
    } else {
        fused_first |= ffk_info_of(weights)->is_float
                           ? tokens <= token_tile(product, tokens)
                           : tokens <= 8 && blocks <= INT64_C(2) * facts->processors;
    }
    forms[fused_first ? 0 : 1] = fused;
    forms[fused_first ? 1 : 0] = take_input(product, false);
    return 2;
}

static int list_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                        ffk_config *configs, int capacity) {
    const int64_t tokens = ffk_tokens_each(product);
    ffk_config forms[2];
    const int form_count = list_forms(facts, product, invariant, forms);
    int count = 0;
    for (int i = 0; i < form_count && count < capacity; i++) {
        (product->experts > 0 ? guess_expert_launch : guess_launch)(facts, product, tokens,
                                                                    &forms[i]);
        if (invariant) { /* A split that suits every token tile, and that no form of x sways. */
            forms[i].cluster = 0;
            const int64_t few_blocks =
                product->experts == 0 && row_tiles(product) <= INT64_C(2) * facts->processors;
            forms[i].split =
                even_split(facts, product, &(ffk_config){.token_tile = 16}, few_blocks ? 12 : 8);
        }
        configs[count++] = forms[i];
        if (!invariant && count < capacity)
            count += list_launches(facts, product, forms[i], configs + count, capacity - count);
    }
    /* How many tokens an expert gets is only a guess, so the other tile is worth timing too. */
    if (product->experts > 0 && !invariant && tokens > 1 && count < capacity) {
        forms[0].token_tile = token_tile(product, forms[0].token_tile == 8 ? 16 : 8);
        count += list_launches(facts, product, forms[0], configs + count, capacity - count);
    }
    return count;
}

/* It reads the weights again for every 16 tokens. Quantised ones have to be packed or decoded for
 * any other kernel, unless cuBLASLt multiplies in 8 bits. */
static int64_t best_tokens(const ffk_facts *facts, const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const ffk_type_info *type = ffk_info_of(weights->type);
    const bool small = weights->rows * weights->cols <= 1 << 22;
    ffk_config in_bytes;
    if (type->needs_scales && ffk_tiled_row.takes(facts, product, false))
        return product->experts > 0             ? EXPERT_TOKENS
               : small                          ? 32
               : weights->type == FFK_TYPE_E4M3 ? 8
                                                : FFK_DECODE_TOKENS;
    if (product->experts > 0)
        return type->is_float        ? (facts->tiled ? 1 : 3) * EXPERT_TOKENS
               : type->code_bits < 8 ? 24
                                     : 48;
    if (type->is_float)
        return small ? 32 : FFK_DECODE_TOKENS;
    if (ffk_cublaslt_byte_config(facts, product, &in_bytes))
        return small ? 96 : FFK_DECODE_TOKENS;
    if (small || !facts->tiled)
        return small ? 128 : 80;
    return type->is_block ? 32 : 64;
}

/* A short row of f16 with its scales can be larger than one of f32. */
static int hungriest(const ffk_projection *product, ffk_config configs[2]) {
    (void)product;
    configs[0] =
        (ffk_config){.kernel = FFK_KERNEL_STREAMING, .prepared = FFK_TYPE_F32, .token_tile = 8};
    configs[1] = configs[0];
    configs[1].prepared = FFK_TYPE_F16;
    configs[1].loader = FFK_LOADER_SCALED;
    return 2;
}

static int describe(const ffk_config *config, bool gated, char *text, size_t size) {
    static const char *const loaders[] = {[FFK_LOADER_PLAIN] = "",
                                          [FFK_LOADER_NORMED] = " normed",
                                          [FFK_LOADER_SCALED] = " scaled",
                                          [FFK_LOADER_ROUNDING] = " rounding"};
    return snprintf(text, size, "%s%s (tokens %d, split %d, depth %d, ahead %d, cluster %d)",
                    gated ? " gated" : "", loaders[config->loader], config->token_tile,
                    config->split, config->depth, config->ahead, config->cluster);
}

const ffk_kernel_row ffk_streaming_row = {.name = "streaming",
                                          .role = FFK_ROLE_FEW_TOKENS,
                                          .takes = takes,
                                          .configs = list_configs,
                                          .hungriest = hungriest,
                                          .describe = describe,
                                          .best_tokens = best_tokens,
                                          .finds_own_tiles = true};
