/* Which variant and block of the packed streaming kernel suit a product. */
#include <stdio.h>

#include "host/plan/packed.h"

static bool takes(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    (void)invariant;
    return facts->gpu && ffk_is_packed(&product->weights[FFK_UP]) &&
           ffk_product_suits_packed_kernels(product);
}

static int64_t weight_count(const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    return weights->rows * weights->cols * ffk_matrix_count(product);
}

/* Against the pipelined kernel. That needs split-K, which costs it a launch, unless there are rows
 * for every multiprocessor. */
static int64_t best_tokens_without_wgmma(const ffk_facts *facts, const ffk_projection *product) {
    if (product->experts > 0)
        return 10;
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const bool fills = weights->rows * ffk_matrix_count(product) >= INT64_C(64) * facts->processors;
    const int64_t each = weight_count(product) / facts->processors;
    if (each <= 1 << 17)
        return each <= 1 << 16 ? 128 : 64;
    if (each <= 1 << 18 && !fills)
        return weights->cols <= 8192 ? 64 : 48;
    return each <= 1 << 19 && !(fills && weights->type == FFK_TYPE_E4M3) ? 32 : FFK_DECODE_TOKENS;
}

static int64_t best_tokens(const ffk_facts *facts, const ffk_projection *product) {
    if (!facts->tiled)
        return best_tokens_without_wgmma(facts, product);
    if (product->experts > 0)
        return ffk_code_bits(product->weights[FFK_UP].type) == 8 ? 5 : 4;
    /* The other kernel takes too long over a step of bytes to win on the smallest layers. */
    if (weight_count(product) <= 1 << 22 && ffk_code_bits(product->weights[FFK_UP].type) == 8)
        return 64;
    /* With codes of 2 bits, this kernel is up to 10% faster at 16 tokens on large layers too. */
    if (ffk_code_bits(product->weights[FFK_UP].type) == 2)
        return 16;
    /* Few, long rows need the split-K of the other kernel's clusters, and a layer's two products
     * hand over faster on one kernel, so this test is the same for both. */
    const ffk_matrix *weights = &product->weights[FFK_UP];
    return weights->rows * weights->cols <= 1 << 25 && ffk_max(weights->rows, weights->cols) <= 8192
               ? 16
               : 8;
}

static int64_t block_count(const ffk_projection *product, const ffk_config *config) {
    const int64_t rows = product->weights[FFK_UP].rows * ffk_matrix_count(product);
    return ffk_ceil_div(rows, config->row_tile) * ffk_experts_hit(product) *
           ffk_ceil_div(ffk_tokens_each(product), config->token_tile);
}

static int64_t most_warps(const ffk_facts *facts, const ffk_projection *product,
                          const ffk_config *config) {
    const int64_t room = facts->block_shared_bytes - 2 * FFK_RING_BARRIER_BYTES;
    return ffk_min(ffk_min(ffk_packed_steps(product), FFK_STREAMING_MAX_WARPS),
                   room / ffk_packed_streaming_warp_bytes(config->token_tile,
                                                          config->loader == FFK_LOADER_CONVERTING));
}

/* Sets the fewest warps that need no more rounds than `wanted` do. Each has a step, and it takes a
 * warp to finish 16 rows of 8 tokens. False if the variant cannot have that many. */
static bool set_split(const ffk_facts *facts, const ffk_projection *product, int64_t wanted,
                      ffk_config *config) {
    const int64_t steps = ffk_packed_steps(product), most = most_warps(facts, product, config);
    const int64_t least = (int64_t)config->token_tile / 8 * (config->row_tile / 16);
    const int64_t even =
        ffk_ceil_div(steps, ffk_ceil_div(steps, ffk_max(ffk_min(wanted, most), 1)));
    config->split = (int32_t)ffk_max(even, least);
    return least <= most;
}

/* The warps that a block may have if all blocks are to run in so many waves. */
static int64_t resident_warps(const ffk_facts *facts, const ffk_projection *product,
                              const ffk_config *config, int64_t waves) {
    const int registers = ffk_packed_streaming_registers(product->weights[FFK_UP].type,
                                                         config->token_tile, config->row_tile);
    return ffk_warps_that_fit(registers) /
           ffk_ceil_div(block_count(product, config), waves * facts->processors);
}

/* Fitted on an H100. If all blocks can be resident at once, they are as large as that allows. */
static void guess_launch(const ffk_facts *facts, const ffk_projection *product,
                         ffk_config *config) {
    const int64_t tokens = ffk_tokens_each(product), steps = ffk_packed_steps(product);
    config->token_tile = tokens > (product->experts > 0 ? 6 : 8) && steps > 1 ? 16 : 8;
    config->row_tile = 16;
    /* Decoding everything twice is better than leaving a third of the card idle. */
    if (product->experts == 0 && tokens <= 16 &&
        3 * block_count(product, config) <= INT64_C(2) * facts->processors)
        config->token_tile = 8;
    const int64_t narrow_blocks = block_count(product, config);
    const int64_t most_narrow = config->token_tile == 16 ? 1 : 4;
    if (steps >= 4 && narrow_blocks > most_narrow * facts->processors)
        config->row_tile = 32;
    /* A short second wave of wide blocks would leave most of the card idle. */
    const bool few = config->token_tile == 8;
    const bool has_tail = product->experts == 0 && config->row_tile == 32 &&
                          resident_warps(facts, product, config, 1) < 4 &&
                          narrow_blocks < (few ? 16 : 10) * (int64_t)facts->processors;
    if (has_tail)
        config->row_tile = 16;
    const int64_t most = resident_warps(facts, product, config, 1);
    if (most >= 4 || (has_tail && !few))
        set_split(facts, product, most, config);
    else if (steps < 16)
        set_split(facts, product, 2, config);
    else if (few || product->experts > 0)
        set_split(facts, product, 4, config);
    else /* Larger blocks make two waves even. */
        set_split(facts, product, ffk_max(resident_warps(facts, product, config, 2), 4), config);
    config->ahead = has_tail && few && ffk_code_bits(product->weights[FFK_UP].type) == 8 ? 2 : 0;
}

static int list_launches(const ffk_facts *facts, const ffk_projection *product, ffk_config config,
                         ffk_config *configs, int capacity) {
    static const int32_t warps[] = {16, 12, 8, 6, 4, 2, 1};
    int count = 0;
    for (config.row_tile = 16; config.row_tile <= 32; config.row_tile *= 2) {
        for (size_t i = 0; i < sizeof warps / sizeof *warps; i++) {
            const int32_t before = i > 0 ? config.split : 0;
            if (!set_split(facts, product, warps[i], &config) || config.split == before ||
                block_count(product, &config) * warps[i] <
                    (warps[i] <= 4 ? 4 : 0) * (int64_t)facts->processors)
                continue;
            const bool is_long = ffk_packed_steps(product) > config.split;
            for (config.ahead = 0; config.ahead <= 2 * is_long && count < capacity;
                 config.ahead += 2)
                configs[count++] = config;
        }
    }
    return count;
}

static bool can_convert(const ffk_projection *product) {
    const ffk_input *input = &product->input;
    const bool rounds = input->quant_type == FFK_TYPE_I8 && input->quant_scale == 0 &&
                        input->quant_group == FFK_CONVERTING_GROUP &&
                        input->x.cols % FFK_CONVERTING_GROUP == 0 &&
                        input->norm.type == FFK_TYPE_NONE && input->smoothing.type == FFK_TYPE_NONE;
    return ffk_tokens_each(product) <= (product->experts > 0 ? 2 : FFK_CONVERTING_TOKENS) &&
           product->orders[FFK_UP].type == FFK_TYPE_NONE && ffk_packed_takes_rows(&input->x) &&
           (uintptr_t)input->norm.data % 16 == 0 && (input->quant_type == FFK_TYPE_NONE || rounds);
}

/* The ways in which x can come in, best first. Every block converts x again, which beats a prepare
 * step only for a few tokens. The two round a norm differently. */
static int list_forms(const ffk_projection *product, bool invariant, ffk_config forms[2]) {
    const ffk_input *input = &product->input;
    const ffk_config plain = {.kernel = FFK_KERNEL_PACKED_STREAMING};
    forms[0] = forms[1] = plain;
    if (ffk_packed_x_is_ready(input))
        return 1;
    const bool converts = !invariant && can_convert(product);
    const bool converts_first =
        converts && ffk_tokens_each(product) <= 2 &&
        (input->norm.type == FFK_TYPE_NONE || weight_count(product) <= 1 << 25);
    forms[converts_first].prepared = FFK_TYPE_BF16;
    forms[!converts_first].loader = FFK_LOADER_CONVERTING;
    return 1 + converts;
}

static int list_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                        ffk_config *configs, int capacity) {
    ffk_config forms[2];
    const int form_count = list_forms(product, invariant, forms);
    int count = 0;
    for (; count < form_count && count < capacity; count++) {
        guess_launch(facts, product, &forms[count]);
        if (invariant) /* Enough warps for every variant, and few enough for each one's memory. */
            forms[count].split =
                (int32_t)ffk_min(most_warps(facts, product, &(ffk_config){.token_tile = 16}), 8);
        configs[count] = forms[count];
    }
    if (invariant)
        return count;
    for (int i = 0; i < form_count && count < capacity; i++)
        count += list_launches(facts, product, forms[i], configs + count, capacity - count);
    /* How many tokens an expert gets is only a guess, and a small layer may want more blocks. */
    forms[0].token_tile = forms[0].token_tile == 8 ? 16 : 8;
    if (ffk_tokens_each(product) > (product->experts > 0 ? 2 : 8) && count < capacity &&
        set_split(facts, product, forms[0].split, &forms[0]))
        configs[count++] = forms[0];
    return count;
}

static int hungriest(const ffk_projection *product, ffk_config configs[2]) {
    (void)product;
    configs[0] = (ffk_config){
        .kernel = FFK_KERNEL_PACKED_STREAMING, .prepared = FFK_TYPE_BF16, .token_tile = 8};
    return 1;
}

static int describe(const ffk_config *config, bool gated, char *text, size_t size) {
    return snprintf(text, size, "%s%s (tokens %d, rows %d, split %d, ahead %d)",
                    gated ? " gated" : "",
                    config->loader == FFK_LOADER_CONVERTING ? " converting" : "",
                    config->token_tile, config->row_tile, config->split, config->ahead);
}

const ffk_kernel_row ffk_packed_streaming_row = {.name = "packed streaming",
                                                 .role = FFK_ROLE_FEW_TOKENS,
                                                 .takes = takes,
                                                 .configs = list_configs,
                                                 .hungriest = hungriest,
                                                 .describe = describe,
                                                 .best_tokens = best_tokens,
                                                 .finds_own_tiles = true};
