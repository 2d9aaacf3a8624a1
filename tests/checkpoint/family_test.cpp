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
        MoeModel layer("gguf deepseek2");
        Gguf gguf(architecture);
        gguf.model = layer.gguf.model;
        gguf.key(architecture + ".expert_used_count", u32(2));
        gguf.key(architecture + ".expert_gating_func", u32(4));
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
        {"falcon", "", FFK_ACTIVATION_GELU_ERF, nullptr}};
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
