// The table of families, and the manual's copy of it. tests/cli/torch checks the arithmetic.
#include "tests/checkpoint/moe_model.h"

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

} // namespace
} // namespace ffk_test::checkpoint
