#include "cli/quantize/family.h"

#include <string.h>

static const cli_expert_names usual = {"mlp", {"gate_proj", "up_proj", "down_proj"}};
static const cli_expert_names numbered = {"block_sparse_moe", {"w1", "w3", "w2"}};

enum {
    LLAMA = CLI_ADJACENT_ROPE | CLI_ROPE_FACTORS | CLI_QKV_BIAS | CLI_OTHER_BIAS,
    QWEN2 = CLI_SQUARE_OUTPUT | CLI_QKV_BIAS,
    QWEN_MOE = CLI_ROUTED | CLI_READS_NORM_TOPK,
    PHI3 = CLI_FUSED | CLI_SQUARE_OUTPUT | CLI_ROPE_FACTORS | CLI_PARTIAL_ROPE,
    GEMMA = CLI_NORM_PLUS_ONE | CLI_ALWAYS_TIED,
    GEMMA2 = GEMMA | CLI_POST_NORMS | CLI_WINDOW,
    GEMMA3 = CLI_NORM_PLUS_ONE | CLI_POST_NORMS | CLI_WINDOW | CLI_QK_NORM | CLI_LOCAL_ROPE
};

#define SILU FFK_ACTIVATION_SILU
#define GELU FFK_ACTIVATION_GELU_TANH
#define DEFAULTS(heads, kv_heads, context, theta, others)                                          \
    "{\"num_attention_heads\": " #heads ", \"num_key_value_heads\": " #kv_heads                    \
    ", \"max_position_embeddings\": " #context ", \"rope_theta\": " #theta others "}"
#define AND(key, value) ", \"" #key "\": " #value
#define NO_WINDOW AND(use_sliding_window, false) AND(sliding_window, 4096)
#define GEMMA_WINDOW(period)                                                                       \
    AND(head_dim, 256)                                                                             \
    AND(query_pre_attn_scalar, 256) AND(sliding_window, 4096) AND(sliding_window_pattern, period)
#define GEMMA3_DEFAULTS DEFAULTS(8, 4, 131072, 1e6, GEMMA_WINDOW(6) AND(rope_local_base_freq, 1e4))

/* clang-format off */
static const cli_family families[] = {
    {"llama", &usual, "llama", SILU, LLAMA, DEFAULTS(32, null, 2048, 1e4, "")},
    {"mistral", NULL, "llama", SILU, LLAMA, DEFAULTS(32, 8, 131072, 1e4, AND(sliding_window, 4096))},
    {"mixtral", &numbered, "llama", SILU, LLAMA | CLI_ROUTED, DEFAULTS(32, 8, 131072, 1e6, "")},
    {"qwen2", NULL, "qwen2", SILU, QWEN2, DEFAULTS(32, 32, 32768, 1e4, NO_WINDOW)},
    {"qwen2_moe", &usual, "qwen2moe", SILU, QWEN2 | QWEN_MOE | CLI_SHARED_EXPERT | CLI_NEVER_TIED,
     DEFAULTS(16, 16, 32768, 1e4, NO_WINDOW AND(shared_expert_intermediate_size, 5632))},
    {"qwen3", NULL, "qwen3", SILU, CLI_QK_NORM,
     DEFAULTS(32, 32, 32768, 1e4, NO_WINDOW AND(head_dim, 128))},
    {"qwen3_moe", &usual, "qwen3moe", SILU, CLI_QK_NORM | QWEN_MOE | CLI_RENORMALIZES,
     DEFAULTS(32, 4, 32768, 1e4, NO_WINDOW)},
    {"phi3", NULL, "phi3", SILU, PHI3,
     DEFAULTS(32, null, 4096, 1e4, AND(original_max_position_embeddings, 4096))},
    {"gemma", NULL, "gemma", GELU, GEMMA, DEFAULTS(16, 16, 8192, 1e4, AND(head_dim, 256))},
    {"gemma2", NULL, "gemma2", GELU, GEMMA2,
     DEFAULTS(8, 4, 8192, 1e4, GEMMA_WINDOW(2) AND(attn_logit_softcapping, 50)
                               AND(final_logit_softcapping, 30))},
    {"gemma3", NULL, "gemma3", GELU, GEMMA3, GEMMA3_DEFAULTS},
    {"gemma3_text", NULL, "gemma3", GELU, GEMMA3, GEMMA3_DEFAULTS},
    {.model_type = "deepseek_v2", .experts = &usual},
    {.model_type = "deepseek_v3", .experts = &usual},
    {.model_type = "t5", .traits = CLI_NO_FP8_DOWN},
    {.model_type = "mt5", .traits = CLI_NO_FP8_DOWN},
    {.model_type = "umt5", .traits = CLI_NO_FP8_DOWN},
};
/* clang-format on */

const cli_family *cli_family_find(const ffk_checkpoint *model) {
    const char *model_type = "llama";
    ffk_checkpoint_get_text(model, "model_type", &model_type);
    for (size_t i = 0; i < sizeof families / sizeof families[0]; i++)
        if (strcmp(families[i].model_type, model_type) == 0)
            return &families[i];
    return NULL;
}
