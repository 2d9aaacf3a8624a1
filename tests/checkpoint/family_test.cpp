// The table of families, and the manual's copy of it. tests/cli/torch checks the arithmetic.
#include "tests/checkpoint/moe_model.h"

#include <cmath>
#include <fstream>

namespace ffk_test::checkpoint {
namespace {

std::string code(const char *text, const char *absent = "") {
    return text ? "`" + std::string(text) + "`" : absent;
}

std::string row_of(const ffk_family_info &family) {
    const std::string start = "| " + code(family.model_type) + " | ";
    if (family.obstacle)
        return start + " |  |  | Refused: it " + family.obstacle + " |";
    const std::string experts = family.routing_obstacle
                                    ? std::string("Experts only: it ") + family.routing_obstacle
                                : family.traits & FFK_TRAIT_ROUTED ? "Dense and routed"
                                                                   : "Dense";
    return start + code(family.gguf_architecture) + (family.defaults ? ", written too" : "") +
           " | " + ffk_activation_name(family.activation) + " | " + code(family.norm, "None") +
           (family.traits & FFK_TRAIT_NORM_PLUS_ONE ? " + 1" : "") + " | " + experts + " |";
}

// The tensors of another model's routed layer, with no keys but the architecture and `keys`.
Gguf relabelled(const std::string &source, const std::string &architecture,
                std::map<std::string, std::string> keys = {}) {
    Gguf gguf(architecture);
    gguf.model = MoeModel("gguf " + source).gguf.model;
    keys.emplace("expert_used_count", u32(moe_top_k));
    for (const auto &[name, value] : keys)
        gguf.key(architecture + "." + name, value);
    return gguf;
}

ffk_routing routing_of(const Gguf &gguf) {
    return *layer_descriptor(Opened(gguf.file(), ""))->moe->routing;
}

TEST(CheckpointFamilies, TheManualHasEveryRowAndNoOther) {
    std::ifstream manual(FFK_FAMILIES_PAGE);
    if (!manual)
        GTEST_SKIP() << "The sources are not on this machine.";
    std::string listed, wanted;
    for (std::string line; std::getline(manual, line);)
        if (line.starts_with("| `") && !line.starts_with("| `model_type`"))
            listed += line + "\n";
    ffk_family_info family{FFK_SIZED(ffk_family_info)};
    for (int32_t i = 0; ffk_family_get(i, &family) == FFK_OK; i++)
        wanted += row_of(family) + "\n";
    EXPECT_EQ(listed, wanted);
}

TEST(CheckpointFamilies, QuickAreFoundByTheirWholeName) {
    ffk_family_info family{FFK_SIZED(ffk_family_info)};
    require(ffk_family_find("gemma3_text", &family));
    EXPECT_STREQ(family.model_type, "gemma3");
    require(ffk_family_find("mixtral", &family));
    EXPECT_STREQ(family.expert_block, "block_sparse_moe.");
    EXPECT_STREQ(family.expert_modules[2], "w2");
    for (const char *unknown : {"gemma3x", "gemm", "qwen2moe", ""})
        EXPECT_TRUE(refused(ffk_family_find(unknown, &family), FFK_ERROR_NOT_FOUND, {unknown}));
    EXPECT_TRUE(refused(ffk_family_get(-1, &family), FFK_ERROR_NOT_FOUND, {"-1"}));
    EXPECT_TRUE(refused(ffk_family_get(0, nullptr), FFK_ERROR_INVALID, {"info is NULL"}));
}

TEST(CheckpointFamilies, GlmFlashIsKnownByItsSizesInGguf) {
    MoeModel layer("gguf deepseek2");
    std::erase_if(layer.gguf.keys, [](const auto &key) {
        return key.first.ends_with("gating_func") || key.first.ends_with("group_count");
    });
    EXPECT_TRUE(refused(try_layer(layer.open()), FFK_ERROR_UNSUPPORTED, {"exp_probs_b"}));
    layer.gguf.key("deepseek2.block_count", u32(47)).key("deepseek2.vocab_size", u32(154880));
    EXPECT_EQ(layer_descriptor(layer.open())->moe->routing->scoring, FFK_SCORING_SIGMOID);
}

TEST(CheckpointFamilies, GgufClampsExpertsAndTheRestAtLimitsOfTheirOwn) {
    for (const std::string architecture : {"deepseek4", "glm5-next"}) {
        Gguf gguf = relabelled("deepseek2", architecture, {{"expert_gating_func", u32(4)}});
        const auto limits = [&] {
            const Opened opened(gguf.file(), "");
            const LayerDescriptor desc = layer_descriptor(opened);
            EXPECT_EQ(desc->moe->options->activation, FFK_ACTIVATION_SILU_CLAMPED);
            EXPECT_EQ(desc->moe->routing->scoring, FFK_SCORING_SQRT_SOFTPLUS);
            EXPECT_NE(desc->moe->routing->bias, nullptr);
            EXPECT_EQ(descriptor(opened, 0, {.part = FFK_PART_SHARED_EXPERT})->options->limit,
                      desc->moe->shared->options->limit);
            return std::pair(desc->moe->options->limit, desc->moe->shared->options->limit);
        };
        EXPECT_EQ(limits(), std::pair(INFINITY, INFINITY));
        gguf.key(architecture + ".swiglu_clamp_exp", array_of(6, 2, raw(3.0F) + raw(4.0F)));
        EXPECT_EQ(limits(), std::pair(3.0F, 3.0F));
        gguf.key(architecture + ".swiglu_clamp_shexp", f32(5));
        EXPECT_EQ(limits(), std::pair(3.0F, 5.0F));
        gguf.model.set(tensor("blk.0.ffn_gate_tid2eid.weight", F32, {4, 2}));
        EXPECT_TRUE(
            refused(try_layer(Opened(gguf.file(), "")), FFK_ERROR_UNSUPPORTED, {"tid2eid"}));
    }
}

TEST(CheckpointFamilies, GgufWithoutAGateOrWithItsOwnNameForTheNorm) {
    const std::tuple<const char *, const char *, ffk_activation, const char *> cases[] = {
        {"nemotron_h", "", FFK_ACTIVATION_RELU_SQUARED, "blk.0.attn_norm.weight"},
        {"nemotron_h_moe", "", FFK_ACTIVATION_RELU_SQUARED, "blk.0.attn_norm.weight"},
        {"falcon-h1", "gate", FFK_ACTIVATION_SILU, "blk.0.ffn_norm"},
        {"falcon", "", FFK_ACTIVATION_GELU_TANH, nullptr}};
    for (const auto &[architecture, gate, activation, norm] : cases) {
        Gguf gguf(architecture);
        ExpectedFfn expected = add_ffn(gguf.model, {"blk.0.ffn_", gate, "up", "down"});
        expected.activation = activation;
        gguf.model.set(tensor(norm ? norm : "blk.0.attn_norm.weight", F32, {8}));
        const Opened opened(gguf.file(), "");
        expect_ffn(opened, expected);
        EXPECT_STREQ(opened.describe().norm_name, norm);
        EXPECT_EQ(try_layer(opened, 0, {.norm = true}), norm ? FFK_OK : FFK_ERROR_UNSUPPORTED);
    }
}

TEST(CheckpointFamilies, GptNeoxHasLlamaCppsGeluOnlyInGguf) {
    Gguf gguf("gptneox");
    add_ffn(gguf.model, {"blk.0.ffn_", "", "up", "down"});
    gguf.model.set(tensor("blk.0.ffn_up.bias", F32, {12}))
        .set(tensor("blk.0.ffn_down.bias", F32, {8}));
    EXPECT_EQ(descriptor(Opened(gguf.file(), ""))->options->activation, FFK_ACTIVATION_GELU_TANH);
    ffk_family_info family{FFK_SIZED(ffk_family_info)};
    require(ffk_family_find("gpt_neox", &family));
    EXPECT_EQ(family.activation, FFK_ACTIVATION_GELU_ERF);
}

TEST(CheckpointFamilies, NemotronsNormInGgufHasAnotherKeyAndInTheDraftLayerAnotherName) {
    Gguf gguf("nemotron_h_moe");
    add_ffn(gguf.model, {"blk.0.ffn_", "", "up", "down"});
    gguf.model.set(tensor("blk.0.attn_norm.weight", F32, {8}));
    const auto epsilon = [&] {
        return descriptor(Opened(gguf.file(), ""), 0, {.norm = true})->options->norm->epsilon;
    };
    gguf.key("nemotron_h_moe.attention.layer_norm_epsilon", f32(0.25));
    EXPECT_EQ(epsilon(), 0.25);
    gguf.key("nemotron_h_moe.attention.layer_norm_rms_epsilon", f32(0.5));
    EXPECT_EQ(epsilon(), 0.5);
    gguf.model.set(tensor("blk.0.post_attention_norm.weight", F32, {8}));
    const Opened draft(gguf.file(), "");
    EXPECT_STREQ(draft.describe().norm_name, "blk.0.post_attention_norm.weight");
}

TEST(CheckpointFamilies, GgufMayGiveEachLayerItsOwnTopK) {
    for (const uint32_t integers : {4, 5}) {
        Gguf gguf = relabelled("llama", "llama",
                               {{"expert_used_count", array_of(integers, 2, raw(3U) + raw(5U))}});
        for (Tensor item : std::vector(gguf.model.tensors)) {
            item.name.replace(0, 5, "blk.1");
            gguf.model.set(item);
        }
        const Opened opened(gguf.file(), "");
        EXPECT_EQ(layer_descriptor(opened, 0)->moe->top_k, 3);
        EXPECT_EQ(layer_descriptor(opened, 1)->moe->top_k, 5);
    }
}

TEST(CheckpointFamilies, AScaleOfZeroInGgufIsNone) {
    Gguf gguf = relabelled("deepseek2", "glm4moe", {{"expert_weights_scale", f32(0)}});
    EXPECT_EQ(routing_of(gguf).scale, 1);
    gguf.keys.back().second = f32(-1);
    EXPECT_TRUE(
        refused(try_layer(Opened(gguf.file(), "")), FFK_ERROR_CORRUPT, {"expert_weights_scale"}));
}

TEST(CheckpointFamilies, GroupsWithASoftmaxAreRefusedInGgufOnlyAsDeepSeekV2s) {
    const std::map<std::string, std::string> groups{{"expert_group_count", u32(4)},
                                                    {"expert_group_used_count", u32(2)}};
    const ffk_routing routing = routing_of(relabelled("llama", "mistral4", groups));
    EXPECT_EQ(std::tuple(routing.scoring, routing.groups, routing.top_groups),
              std::tuple(FFK_SCORING_SOFTMAX, 4, 2));
    EXPECT_TRUE(refused(try_layer(Opened(relabelled("llama", "deepseek2", groups).file(), "")),
                        FFK_ERROR_UNSUPPORTED, {"expert_group_count"}));
}

TEST(CheckpointFamilies, GranitesSharedExpertIsMissedInGgufIfItsWidthIsStated) {
    Gguf gguf = relabelled("llama", "granitemoe");
    EXPECT_EQ(try_layer(Opened(gguf.file(), "")), FFK_OK);
    gguf.key("granitemoe.expert_shared_feed_forward_length", u32(96));
    EXPECT_TRUE(refused(try_layer(Opened(gguf.file(), "")), FFK_ERROR_NOT_FOUND, {"gate_shexp"}));
}

TEST(CheckpointFamilies, Qwen4ExpRoutesInGguf) {
    MoeModel layer("gguf qwen2moe");
    layer.gguf = relabelled("qwen2moe", "qwen4exp");
    layer.gguf.model.set(tensor("blk.0.hc_ffn_norm.weight", F32, {moe_hidden}));
    layer.renormalize = true;
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    EXPECT_TRUE(tokens_close(run_layer(cpu, layer.open()), layer.answer()));
}

TEST(CheckpointFamilies, Gemma4sExpertsTakeTheirScalesInGgufOnlyIfQuantised) {
    Gguf gguf = relabelled("llama", "gemma4");
    gguf.model.set(filled("blk.0.ffn_down_exps.scale", F32, {moe_experts}, 3));
    const ffk_load_options expert{.part = FFK_PART_ONE_EXPERT};
    const Opened quantised(gguf.file(), "");
    EXPECT_EQ(
        *static_cast<const float *>(descriptor(quantised, 0, expert)->down->global_scale->data), 3);
    gguf.model.set(tensor("blk.0.ffn_down_exps.weight", F16, {moe_experts, moe_hidden, 256}));
    EXPECT_TRUE(refused(try_layer(Opened(gguf.file(), ""), 0, expert), FFK_ERROR_UNSUPPORTED,
                        {"ffn_down_exps.scale", "only to a quantised matrix"}));
}

TEST(CheckpointFamilies, OnlyTheSparseLayersOfGemma3nAreRefusedInGguf) {
    Gguf gguf("gemma3n");
    for (const char *prefix : {"blk.0.ffn_", "blk.1.ffn_"})
        add_ffn(gguf.model, {prefix, "gate", "up", "down"});
    EXPECT_TRUE(
        refused(try_layer(Opened(gguf.file(), ""), 1), FFK_ERROR_UNSUPPORTED, {"sparsity"}));
    gguf.key("gemma3n.activation_sparsity_scale", array_of(6, 2, raw(1.64F) + raw(-INFINITY)));
    EXPECT_TRUE(
        refused(try_layer(Opened(gguf.file(), ""), 0), FFK_ERROR_UNSUPPORTED, {"sparsity"}));
    EXPECT_EQ(try_layer(Opened(gguf.file(), ""), 1), FFK_OK);
}

} // namespace
} // namespace ffk_test::checkpoint
