/* The table of families. Other models use the same tensor names for other arithmetic, so each one
 * is listed. The facts come from each model's code in transformers and in llama.cpp. */
#include "checkpoint/model/family.h"

/* clang-format off */

/* ---- Modules --------------------------------------------------------------------------------- */

static const ffk_modules numbered = {"w1", "w3", "w2"};
static const ffk_modules granite_linears = {"input_linear", "input_linear", "output_linear"};
static const ffk_modules up_and_down = {NULL, "up_proj", "down_proj"};
static const ffk_modules gpt2_convolutions = {NULL, "c_fc", "c_proj"};
static const ffk_modules megatron_linears = {NULL, "dense_h_to_4h", "dense_4h_to_h"};

/* ---- Mixtures of experts --------------------------------------------------------------------- */

#define SIGMOID .scoring = FFK_SCORING_SIGMOID
#define GATED_SHARED .has_shared = true, .has_shared_gate = true, .shared = "shared_expert."
#define SPARSE_BLOCK .block = "block_sparse_moe.", .modules = &numbered
#define ONLY_STACKED .only_stacked = true
#define SAME_WIDTH .width_key = "intermediate_size"
#define CORRECTION .choice_bias = "gate.e_score_correction_bias"
#define HEEDS_ALL (FFK_HEEDS_RENORMALIZE | FFK_HEEDS_SCALE | FFK_HEEDS_GROUPS | FFK_HEEDS_SHARED_COUNT)
#define DEEPSEEK_V3 SIGMOID, CORRECTION, .renormalize = true, .has_shared = true, .heeds = HEEDS_ALL
#define GEMMA4_OBSTACLE .obstacle = "puts norms between a dense FFN and its experts"
#define GRANITE .renormalize = true, .block = "block_sparse_moe.", .router = "router.layer", SAME_WIDTH, ONLY_STACKED

static const ffk_moe_style
    mixtral = {.renormalize = true, SPARSE_BLOCK, SAME_WIDTH},
    gpt_oss = {.renormalize = true, .router = "router", SAME_WIDTH, ONLY_STACKED},
    olmoe = {.heeds = FFK_HEEDS_RENORMALIZE, SAME_WIDTH},
    qwen2 = {GATED_SHARED, .heeds = FFK_HEEDS_RENORMALIZE},
    qwen3 = {.heeds = FFK_HEEDS_RENORMALIZE},
    qwen3_vl = {.renormalize = true, ONLY_STACKED},
    qwen3_next = {GATED_SHARED, .renormalize = true, .heeds = FFK_HEEDS_RENORMALIZE},
    qwen3_5 = {GATED_SHARED, .renormalize = true},
    /* Its authors' code and transformers disagree on what norm_topk_prob does, so it is refused. */
    deepseek_v2 = {.has_shared = true,
                   .heeds = FFK_HEEDS_SCALE | FFK_HEEDS_SHARED_COUNT | FFK_IGNORES_GROUPS},
    deepseek_v3 = {DEEPSEEK_V3, .scale = 2.5F, .groups = 8, .top_groups = 4},
    deepseek_v4 = {.scoring = FFK_SCORING_SQRT_SOFTPLUS, .renormalize = true, .scale = 1.5F,
                   .choice_bias = "gate.bias", .has_shared = true, .heeds = FFK_HEEDS_SCALE,
                   .block = "ffn.", .modules = &numbered},
    ungrouped = {DEEPSEEK_V3},
    glm4_lite = {DEEPSEEK_V3, .scale = 1.8F},
    glm5 = {DEEPSEEK_V3, .scale = 2.5F},
    kimi_linear = {DEEPSEEK_V3, .scale = 2.446F, SPARSE_BLOCK},
    mistral4 = {.renormalize = true, .has_shared = true, .heeds = HEEDS_ALL, ONLY_STACKED},
    minimax = {SIGMOID, .renormalize = true, .choice_bias = "e_score_correction_bias", SPARSE_BLOCK,
               SAME_WIDTH},
    ernie = {.renormalize = true, .choice_bias = "moe_statics.e_score_correction_bias",
             .has_shared = true, .heeds = FFK_HEEDS_SHARED_COUNT},
    hunyuan = {.renormalize = true, .router = "gate.wg", .has_shared = true,
               .shared = "shared_mlp.", SAME_WIDTH},
    lfm2 = {SIGMOID, .renormalize = true, .choice_bias = "expert_bias", .block = "feed_forward.",
            .modules = &numbered,
            .heeds = FFK_HEEDS_RENORMALIZE | FFK_HEEDS_SCALE | FFK_HEEDS_BIAS_SWITCH},
    nemotron = {DEEPSEEK_V3, .block = "mixer.", .modules = &up_and_down},
    granite = {GRANITE},
    granite_hybrid = {GRANITE, .has_shared = true, .dense_beside = "shared_mlp.",
                      .switch_key = "num_local_experts"},
    gemma4 = {GEMMA4_OBSTACLE, .block = "", .dense_beside = "mlp.", ONLY_STACKED,
              .switch_key = "enable_moe_block", .norm = "pre_feedforward_layernorm_2"},
    llama4 = {.obstacle = "weights the input of an expert, not its output",
              .block = "feed_forward.", .shared = "shared_expert.", SAME_WIDTH, ONLY_STACKED},
    phimoe = {.obstacle = "routes with SparseMixer", SPARSE_BLOCK, SAME_WIDTH},
    /* llama.cpp's own, where it has other defaults or no key. */
    softmax = {.renormalize = false},
    renormalized = {.renormalize = true},
    gguf_qwen2 = {GATED_SHARED},
    gguf_keyed = {.heeds = HEEDS_ALL | FFK_HEEDS_SCORING},
    gguf_deepseek2 = {.heeds = HEEDS_ALL | FFK_HEEDS_SCORING | FFK_RANKS_AS_DEEPSEEK_V2},
    gguf_keyed_sigmoid = {SIGMOID, .heeds = HEEDS_ALL | FFK_HEEDS_SCORING},
    gguf_kimi = {SIGMOID, .renormalize = true,
                 .heeds = (HEEDS_ALL & ~FFK_HEEDS_RENORMALIZE) | FFK_HEEDS_SCORING},
    gguf_nemotron = {SIGMOID, CORRECTION, .has_shared = true, .heeds = HEEDS_ALL},
    gguf_ernie = {.renormalize = true, CORRECTION, .heeds = FFK_HEEDS_SHARED_COUNT},
    gguf_gemma4 = {GEMMA4_OBSTACLE, .dense_beside = "", .norm = "pre_ffw_norm_2"},
    gguf_granite = {.renormalize = true, .heeds = FFK_HEEDS_SHARED_COUNT};

/* ---- The rest of a model, for writing it as GGUF --------------------------------------------- */

#define LLAMA_TRAITS (FFK_TRAIT_ADJACENT_ROPE | FFK_TRAIT_ROPE_FACTORS | FFK_TRAIT_QKV_BIAS | FFK_TRAIT_OTHER_BIAS)
#define QWEN2_TRAITS (FFK_TRAIT_SQUARE_OUTPUT | FFK_TRAIT_QKV_BIAS)
#define GEMMA2_TRAITS (FFK_TRAIT_POST_NORMS | FFK_TRAIT_WINDOW)
#define DEFAULTS(heads, kv_heads, context, theta, others)                                          \
    .defaults = "{\"num_attention_heads\": " #heads ", \"num_key_value_heads\": " #kv_heads        \
                ", \"max_position_embeddings\": " #context ", \"rope_theta\": " #theta others "}"
#define AND(key, value) ", \"" #key "\": " #value
#define NO_WINDOW AND(use_sliding_window, false) AND(sliding_window, 4096)
#define GEMMA_WINDOW(period) AND(head_dim, 256) AND(query_pre_attn_scalar, 256)                    \
                             AND(sliding_window, 4096) AND(sliding_window_pattern, period)

/* ---- Families -------------------------------------------------------------------------------- */

#define GGUF(...) .gguf = {.architecture = __VA_ARGS__}
#define GGUF_LLAMA GGUF("llama", .moe = &renormalized)
#define GGUF_DEEPSEEK GGUF("deepseek2", .moe = &gguf_deepseek2)
#define AFTER_ATTENTION .norm = "post_attention_norm"
#define TANH_FORM .activation = FFK_ACTIVATION_GELU_TANH
#define PLUS_ONE .norm_kind = FFK_NORM_RMS_PLUS_ONE
#define NO_NORM .norm_kind = FFK_NORM_OTHER
#define GEMMA .activation = FFK_ACTIVATION_GELU_TANH, .activation_keys = {"hidden_activation", "hidden_act"}
#define GEMMA2 GEMMA, .norm = "pre_feedforward_layernorm"
#define T5 .activation_keys = {"dense_act_fn", "feed_forward_proj"}, .norm = "layer_norm",         \
           .epsilon_key = "layer_norm_epsilon", .hidden_key = "d_model", .width_key = "d_ff",        \
           .traits = FFK_TRAIT_NO_FP8_DOWN
#define LFM2 .modules = &numbered, .activation_keys = {FFK_NO_KEY}, .norm = "ffn_norm",            \
             .epsilon_key = "norm_eps", .epsilon = 1e-5
#define CLAMPED .activation = FFK_ACTIVATION_SILU_CLAMPED

static const ffk_family families[] = {
    {.model_type = "llama", GGUF_LLAMA, .traits = LLAMA_TRAITS, DEFAULTS(32, null, 2048, 1e4, "")},
    {.model_type = "llama4", GGUF("llama4", .moe = &llama4), .moe = &llama4, .stored = FFK_STORED_STACKS_EITHER,
     .epsilon = 1e-5, .width_key = "intermediate_size_mlp"},
    {.model_type = "mistral", GGUF_LLAMA, .traits = LLAMA_TRAITS,
     DEFAULTS(32, 8, 131072, 1e4, AND(sliding_window, 4096))},
    {.model_type = "mixtral", GGUF_LLAMA, .moe = &mixtral, .epsilon = 1e-5,
     .traits = LLAMA_TRAITS, DEFAULTS(32, 8, 131072, 1e6, "")},
    {.model_type = "ministral3", GGUF("mistral3", .moe = &renormalized), .epsilon = 1e-5},
    {.model_type = "mistral4", GGUF("mistral4", .moe = &gguf_keyed), .moe = &mistral4},
    {.model_type = "smollm3", GGUF("smollm3")},

    {.model_type = "qwen2", GGUF("qwen2"), .traits = QWEN2_TRAITS, DEFAULTS(32, 32, 32768, 1e4, NO_WINDOW)},
    {.model_type = "qwen2_moe", GGUF("qwen2moe", .moe = &gguf_qwen2), .moe = &qwen2,
     .traits = QWEN2_TRAITS | FFK_TRAIT_NEVER_TIED,
     DEFAULTS(16, 16, 32768, 1e4, NO_WINDOW AND(shared_expert_intermediate_size, 5632))},
    {.model_type = "qwen2_vl", GGUF("qwen2vl"), .epsilon = 1e-5},
    {.model_type = "qwen2_5_vl", GGUF("qwen2vl"), .epsilon = 1e-5},
    {.model_type = "qwen3", GGUF("qwen3"),
     .traits = FFK_TRAIT_QK_NORM, DEFAULTS(32, 32, 32768, 1e4, NO_WINDOW AND(head_dim, 128))},
    {.model_type = "qwen3_moe", GGUF("qwen3moe", .moe = &renormalized), .moe = &qwen3,
     .traits = FFK_TRAIT_QK_NORM, DEFAULTS(32, 4, 32768, 1e4, NO_WINDOW)},
    {.model_type = "qwen3_vl", GGUF("qwen3vl")},
    {.model_type = "qwen3_vl_moe", GGUF("qwen3vlmoe", .moe = &renormalized), .moe = &qwen3_vl,
     .stored = FFK_STORED_STACKS_EITHER},
    {.model_type = "qwen3_next", GGUF("qwen3next", AFTER_ATTENTION, .moe = &qwen3_5), .moe = &qwen3_next, PLUS_ONE},
    {.model_type = "qwen3_5", GGUF("qwen35", AFTER_ATTENTION), PLUS_ONE},
    {.model_type = "qwen3_5_moe", GGUF("qwen35moe", AFTER_ATTENTION, .moe = &qwen3_5), .moe = &qwen3_5, PLUS_ONE},
    {.model_type = "qwen4", NO_NORM},
    {.model_type = "qwen4_moe", .moe = &qwen3_next, NO_NORM},
    {.model_type = "qwen4_exp", GGUF("qwen4exp", .moe = &qwen3_5), .moe = &qwen3_next, NO_NORM},

    {.model_type = "gemma", GGUF("gemma"), GEMMA, PLUS_ONE,
     .traits = FFK_TRAIT_ALWAYS_TIED, DEFAULTS(16, 16, 8192, 1e4, AND(head_dim, 256))},
    {.model_type = "gemma2", GGUF("gemma2"), GEMMA2, PLUS_ONE,
     .traits = GEMMA2_TRAITS | FFK_TRAIT_ALWAYS_TIED,
     DEFAULTS(8, 4, 8192, 1e4, GEMMA_WINDOW(2) AND(attn_logit_softcapping, 50)
                               AND(final_logit_softcapping, 30))},
    {.model_type = "gemma3", GGUF("gemma3"), GEMMA2, PLUS_ONE,
     .traits = GEMMA2_TRAITS | FFK_TRAIT_QK_NORM | FFK_TRAIT_LOCAL_ROPE,
     DEFAULTS(8, 4, 131072, 1e6, GEMMA_WINDOW(6) AND(rope_local_base_freq, 1e4))},
    {.model_type = "gemma3n", GGUF("gemma3n", .must_state = "activation_sparsity_scale"), GEMMA2,
     .must_state = "activation_sparsity_pattern"},
    /* Its later layers may be twice as wide as the config says. */
    {.model_type = "gemma4", GGUF("gemma4", .moe = &gguf_gemma4), .moe = &gemma4, GEMMA2, .width_key = FFK_NO_KEY},

    {.model_type = "deepseek_v2", GGUF_DEEPSEEK, .moe = &deepseek_v2},
    {.model_type = "deepseek_v3", GGUF_DEEPSEEK, .moe = &deepseek_v3},
    {.model_type = "deepseek_v32", GGUF("deepseek32", .moe = &gguf_keyed), .moe = &deepseek_v3},
    {.model_type = "deepseek_v4", GGUF("deepseek4", .moe = &gguf_keyed), .moe = &deepseek_v4, CLAMPED,
     .published_norm = "ffn_norm"},
    {.model_type = "kimi_k2", GGUF_DEEPSEEK, .moe = &deepseek_v3},
    {.model_type = "kimi_linear", GGUF("kimi-linear", .moe = &gguf_kimi), .moe = &kimi_linear, .epsilon = 1e-5},

    {.model_type = "glm4", GGUF("glm4", .fused_up = true), .epsilon = 1.5625e-7},
    {.model_type = "glm4_moe", GGUF("glm4moe", AFTER_ATTENTION, .moe = &gguf_keyed_sigmoid), .moe = &ungrouped,
     .epsilon = 1e-5},
    {.model_type = "glm4_moe_lite", GGUF_DEEPSEEK, .moe = &glm4_lite, .epsilon = 1e-5},
    {.model_type = "glm_moe_dsa", GGUF("glm-dsa", .moe = &gguf_keyed_sigmoid), .moe = &glm5, .epsilon = 1e-5},
    {.model_type = "glm5_next", GGUF("glm5-next", .moe = &gguf_keyed_sigmoid), .moe = &glm5, CLAMPED, .epsilon = 1e-5},

    /* Its hidden_act says "silu". */
    {.model_type = "gpt_oss", GGUF("gpt-oss", AFTER_ATTENTION, .moe = &renormalized), .moe = &gpt_oss,
     .stored = FFK_STORED_INTERLEAVED, .biased = true, .bias_key = FFK_NO_KEY,
     .activation = FFK_ACTIVATION_SWIGLU_CLAMPED, .activation_keys = {FFK_NO_KEY}, .epsilon = 1e-5},
    {.model_type = "phi3", GGUF("phi3", .fused_up = true), .epsilon = 1e-5,
     .traits = FFK_TRAIT_FUSED | FFK_TRAIT_SQUARE_OUTPUT | FFK_TRAIT_ROPE_FACTORS | FFK_TRAIT_PARTIAL_ROPE,
     DEFAULTS(32, null, 4096, 1e4, AND(original_max_position_embeddings, 4096))},
    {.model_type = "phimoe", GGUF("phimoe", .moe = &phimoe), .moe = &phimoe, NO_NORM},
    {.model_type = "minimax_m2", GGUF("minimax-m2", .moe = &minimax), .moe = &minimax},
    {.model_type = "ernie4_5_moe", GGUF("ernie4_5-moe", .moe = &gguf_ernie), .moe = &ernie,
     .bias_key = "use_bias", .epsilon = 1e-5},
    {.model_type = "hunyuan_v1_moe", GGUF("hunyuan-moe", .moe = &hunyuan), .moe = &hunyuan, .epsilon = 1e-5},
    {.model_type = "seed_oss", GGUF("seed_oss", AFTER_ATTENTION)},
    /* In GGUF its draft layer holds attention too, and that takes attn_norm. */
    {.model_type = "nemotron_h",
     GGUF("nemotron_h", .routed_architecture = "nemotron_h_moe", .norm = "attn_norm", .moe = &gguf_nemotron,
          .other_norm = "post_attention_norm.weight", .epsilon_key = "attention.layer_norm_epsilon"),
     .moe = &nemotron, .modules = &up_and_down,
     .activation = FFK_ACTIVATION_RELU_SQUARED, .activation_keys = {"mlp_hidden_act"},
     .norm = "norm", .epsilon_key = "layer_norm_epsilon", .epsilon = 1e-5, .traits = FFK_TRAIT_NO_FP8_EXPERTS},
    /* It rounds the stated width to one of its own. */
    {.model_type = "lfm2", GGUF("lfm2"), LFM2, .width_key = FFK_NO_KEY},
    {.model_type = "lfm2_moe", GGUF("lfm2moe", .moe = &minimax), .moe = &lfm2, LFM2, .traits = FFK_TRAIT_NO_FP8_EXPERTS},

    {.model_type = "granite", GGUF("granite")},
    {.model_type = "granitemoe", GGUF("granitemoe", .moe = &gguf_granite), .moe = &granite,
     .modules = &granite_linears},
    {.model_type = "granitemoehybrid", GGUF("granitehybrid", .moe = &gguf_granite), .moe = &granite_hybrid,
     .modules = &granite_linears, .width_key = "shared_intermediate_size"},
    {.model_type = "olmo2", GGUF("olmo2"), NO_NORM},
    {.model_type = "olmo3", GGUF("olmo2"), NO_NORM},
    {.model_type = "olmoe", GGUF("olmoe", .moe = &softmax), .moe = &olmoe, .epsilon = 1e-5},
    {.model_type = "cohere2", GGUF("cohere2"), NO_NORM},
    {.model_type = "exaone4", GGUF("exaone4"), NO_NORM},
    {.model_type = "apertus", .obstacle = "has the activation xIELU"},
    {.model_type = "falcon_h1", GGUF("falcon-h1", .other_norm = "ffn_norm"), .norm = "pre_ff_layernorm",
     .epsilon = 1e-5},

    {.model_type = "falcon", GGUF("falcon", TANH_FORM), .modules = &megatron_linears, .bias_key = "bias",
     .activation = FFK_ACTIVATION_GELU_ERF, .activation_keys = {"activation"}, NO_NORM,
     .width_key = "ffn_hidden_size", .traits = FFK_TRAIT_NO_FP8},
    {.model_type = "gpt_neox", GGUF("gptneox", TANH_FORM), .modules = &megatron_linears, .biased = true,
     .bias_key = FFK_NO_KEY, .activation = FFK_ACTIVATION_GELU_ERF, NO_NORM},
    {.model_type = "gpt2", GGUF("gpt2"), .modules = &gpt2_convolutions, .stored = FFK_STORED_TRANSPOSED, .biased = true,
     .bias_key = FFK_NO_KEY, .activation = FFK_ACTIVATION_GELU_TANH,
     .activation_keys = {"activation_function"}, NO_NORM, .hidden_key = "n_embd",
     .width_key = "n_inner"},
    {.model_type = "starcoder2", GGUF("starcoder2"), .modules = &gpt2_convolutions, .biased = true, .bias_key = "use_bias",
     .activation = FFK_ACTIVATION_GELU_TANH, NO_NORM},
    {.model_type = "t5", T5, .activation = FFK_ACTIVATION_RELU},
    {.model_type = "mt5", T5, .activation = FFK_ACTIVATION_GELU_TANH},
    {.model_type = "umt5", T5, .activation = FFK_ACTIVATION_GELU_TANH},
};

/* clang-format on */

const ffk_family *ffk_family_at(size_t index) {
    return index < sizeof families / sizeof *families ? &families[index] : NULL;
}
