#include "cli/quantize/scheme.h"

enum {
    FP8_BLOCK = 128
};

/* DeepSeek's and Qwen's. transformers reads one name for the list of modules, and vLLM another. */
static json_t *describe_fp8(const cli_modules *modules) {
    /* clang-format off */
    return json_pack("{ss ss ss s[ii] sO sO}",
                     "quant_method", "fp8",
                     "fmt", "e4m3",
                     "activation_scheme", "dynamic",
                     "weight_block_size", FP8_BLOCK, FP8_BLOCK,
                     "modules_to_not_convert", modules->ignored,
                     "ignored_layers", modules->ignored);
    /* clang-format on */
}

static json_t *describe_int8_rounding(const char *strategy, bool dynamic) {
    return json_pack("{ss si ss sb sb}", "type", "int", "num_bits", 8, "strategy", strategy,
                     "symmetric", true, "dynamic", dynamic);
}

/* The W8A8 preset of compressed-tensors. Its usual target, every "Linear" that is not ignored,
 * would take in whatever transformers renames as it loads, such as a vision tower. */
static json_t *describe_int8(const cli_modules *modules) {
    /* clang-format off */
    return json_pack("{ss ss ss s{s{so ss so so}} sO}",
                     "quant_method", "compressed-tensors",
                     "format", "int-quantized",
                     "quantization_status", "compressed",
                     "config_groups", "group_0",
                         "targets", cli_modules_targets(modules),
                         "format", "int-quantized",
                         "weights", describe_int8_rounding("channel", false),
                         "input_activations", describe_int8_rounding("token", true),
                     "ignore", modules->ignored);
    /* clang-format on */
}

static const cli_scheme schemes[] = {
    {"fp8", "e4m3 with a scale per 128 x 128 block, as DeepSeek and Qwen store it", FFK_TYPE_E4M3,
     FP8_BLOCK, FP8_BLOCK, "weight_scale_inv", FP8_BLOCK, describe_fp8, FFK_TRAIT_NO_FP8,
     FFK_TRAIT_NO_FP8_DOWN, FFK_TRAIT_NO_FP8_EXPERTS},
    {"int8", "a scale per output channel, as compressed-tensors stores W8A8", FFK_TYPE_I8, 1,
     FFK_WHOLE, "weight_scale", 0, describe_int8, 0, 0, FFK_TRAIT_ROUTED},
};

const cli_scheme *cli_scheme_at(int index) {
    return (size_t)index < sizeof schemes / sizeof schemes[0] ? &schemes[index] : NULL;
}

static int64_t blocks(int64_t size, int64_t block) {
    return block == FFK_WHOLE ? 1 : (size + block - 1) / block;
}

static bool cuts_block(int64_t size, int64_t block) {
    return block != FFK_WHOLE && size > block && size % block != 0;
}

bool cli_scheme_cuts_block(const cli_scheme *scheme, int64_t rows, int64_t cols) {
    return cuts_block(rows, scheme->block_rows) || cuts_block(cols, scheme->block_cols);
}

void cli_scheme_grid(const cli_scheme *scheme, int64_t rows, int64_t cols, int64_t grid[2]) {
    grid[0] = blocks(rows, scheme->block_rows);
    grid[1] = blocks(cols, scheme->block_cols);
}
