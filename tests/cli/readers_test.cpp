// What `ffk quantize` writes for transformers and llama.cpp. torch/test_readers.py runs them.
#include "tests/cli/program.h"

#include <gmock/gmock.h>

#include <cstring>
#include <filesystem>
#include <regex>

namespace ffk_test::cli {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatEq;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Not;

class Readers : public Program {
  protected:
    // A whole model of one layer, with two heads of 32, but for the matrices of its FFN.
    static Model around_ffn(const std::string &prefix = "model.") {
        Model model{{tensor(prefix + "embed_tokens.weight", BF16, {10, 64}),
                     tensor(prefix + "norm.weight", BF16, {64})}};
        for (const char *norm : {"input_layernorm", "post_attention_layernorm"})
            model.set(tensor(prefix + "layers.0." + norm + ".weight", BF16, {64}));
        for (const char *side : {"q", "k", "v", "o"})
            model.set(
                tensor(prefix + "layers.0.self_attn." + side + "_proj.weight", BF16, {64, 64}));
        return model;
    }

    static Model whole(const std::string &prefix = "model.") {
        return around_ffn(prefix)
            .set(tensor(prefix + "layers.0.mlp.gate_proj.weight", BF16, {96, 64}))
            .set(tensor(prefix + "layers.0.mlp.up_proj.weight", BF16, {96, 64}))
            .set(tensor(prefix + "layers.0.mlp.down_proj.weight", BF16, {64, 96}));
    }

    static Model stacked() {
        return around_ffn()
            .set(tensor("model.layers.0.mlp.gate.weight", BF16, {4, 64}))
            .set(tensor("model.layers.0.mlp.experts.gate_up_proj", BF16, {4, 192, 64}))
            .set(tensor("model.layers.0.mlp.experts.down_proj", BF16, {4, 64, 96}));
    }

    static std::string config(const std::string &type, const std::string &others = "") {
        return R"({"num_attention_heads": 2, "num_key_value_heads": 2, "model_type": ")" + type +
               (others.empty() ? "\"" : "\", " + others) + "}";
    }

    // Writes the model, and gives the command that quantises it to "out".
    Words quantize(const Model &model, const std::string &settings, const std::string &to) const {
        write_model(model);
        folder.write("model/config.json", settings);
        std::filesystem::remove_all(folder / "out");
        return {"quantize", "model", "--to", to, "--output", "out"};
    }

    // NaN if the output has no such key.
    double key(const char *name) const {
        double value = NAN;
        ffk_checkpoint_get_number(Opened(folder / "out"), name, &value);
        return value;
    }

    std::vector<float> factors(const std::string &name) const {
        const Opened out(folder / "out");
        const ffk_tensor found = out.find(name);
        std::vector<float> values(found.bytes / sizeof(float));
        std::memcpy(values.data(), found.data, found.bytes);
        return values;
    }

    bool has(const char *name) const {
        ffk_tensor found{FFK_SIZED(ffk_tensor)};
        return ffk_checkpoint_find_tensor(Opened(folder / "out"), name, &found) == FFK_OK;
    }

    // Whether a pattern in the output's config matches the start of the name, as Python's would.
    bool is_target(const std::string &module) const {
        const std::string text = folder.read("out/config.json");
        const std::regex quoted("\"re:([^\"]*)\"");
        for (std::sregex_iterator at(text.begin(), text.end(), quoted), end; at != end; ++at) {
            const std::regex pattern(std::regex_replace(at->str(1), std::regex(R"(\\\\)"), "\\"));
            if (std::regex_search(module, pattern, std::regex_constants::match_continuous))
                return true;
        }
        return false;
    }

    const std::string vision = "vision_tower.encoder.layers.0.mlp.up_proj";
    const Model multimodal =
        whole("language_model.model.").set(tensor(vision + ".weight", BF16, {8, 8}));
    const std::string mistral3 =
        R"({"model_type": "mistral3", "text_config": )" + config("mistral") + "}";
};

TEST_F(Readers, Int8TargetsTheFfnUnderEveryNameAndNothingElse) {
    ASSERT_EQ(ffk(quantize(multimodal, mistral3, "int8")), 0);
    EXPECT_THAT(folder.read("out/config.json"), Not(HasSubstr("\"Linear\"")));
    for (const std::string wrapper : {"language_model.model.", "model.language_model."}) {
        for (const char *module : {"gate_proj", "up_proj", "down_proj"})
            EXPECT_TRUE(is_target(wrapper + "layers.0.mlp." + module)) << wrapper << module;
        EXPECT_FALSE(is_target(wrapper + "layers.0.self_attn.q_proj"));
    }
    EXPECT_FALSE(is_target(vision));
    EXPECT_FALSE(is_target("model." + vision));
    EXPECT_EQ(ffk({"run", "out", "--quantize-activations", "--check"}), 0);
}

TEST_F(Readers, StackedExpertsGetTheNamesOfTheirFamily) {
    const std::string top = R"("num_experts_per_tok": 2)";
    ASSERT_EQ(ffk(quantize(stacked(), config("mixtral", top), "fp8")), 0);
    EXPECT_TRUE(has("model.layers.0.block_sparse_moe.experts.3.w3.weight_scale_inv"));
    EXPECT_TRUE(has("model.layers.0.block_sparse_moe.gate.weight"));
    ASSERT_EQ(ffk({"run", "model", "--output", "y"}), 0);
    // Twice what three matrices of uniform values lose to e4m3.
    EXPECT_EQ(ffk({"run", "out", "--expect", "y", "--tolerance", "0.1"}), 0);

    ASSERT_EQ(ffk(quantize(stacked(), config("qwen3_moe", top), "fp8")), 0);
    EXPECT_TRUE(has("model.layers.0.mlp.experts.3.up_proj.weight_scale_inv"));

    Words unknown = quantize(stacked(), config("newcomer", top), "fp8");
    unknown.insert(unknown.end(), {"--activation", "silu"});
    EXPECT_TRUE(refuses(unknown, {"gate_up_proj", "save_original_format"}));
}

TEST_F(Readers, T5KeepsDownOutOfFp8) {
    const std::string block = "encoder.block.0.layer.1.DenseReluDense.";
    const Model t5{
        {tensor(block + "wi.weight", BF16, {96, 64}), tensor(block + "wo.weight", BF16, {64, 96})}};
    ASSERT_EQ(ffk(quantize(t5, config("t5"), "fp8")), 0);
    EXPECT_THAT(ffk({"run", "out", "--quantize-activations", "--check"}).out,
                AllOf(HasSubstr("-/e4m3/bf16"), HasSubstr(": ok")));
}

TEST_F(Readers, AnAdapterOnTheAttentionIsKeptOrRefused) {
    const Words to_gguf = quantize(whole(), config("llama"), "q8_0");
    const std::string module = "base_model.model.model.layers.0.self_attn.q_proj.";
    const Model lora{{tensor(module + "lora_A.weight", BF16, {4, 64}),
                      tensor(module + "lora_B.weight", BF16, {64, 4})}};
    folder.write("model/adapter_model.safetensors", lora.file());
    folder.write("model/adapter_config.json",
                 R"({"peft_type": "LORA", "r": 4, "target_modules": ["q_proj"]})");
    EXPECT_TRUE(refuses(to_gguf, {"adapter_config.json", "merge"}));
    ASSERT_EQ(ffk(quantize(whole(), config("llama"), "fp8")), 0);
    EXPECT_EQ(folder.read("out/adapter_model.safetensors"), lora.file());
}

TEST_F(Readers, SaysWhatAReaderCannotDo) {
    const std::string mixtral = config("mixtral", R"("num_experts_per_tok": 2)");
    EXPECT_THAT(ffk(quantize(stacked(), mixtral, "int8")).out,
                HasSubstr("cannot load int8 experts"));
    EXPECT_THAT(ffk(quantize(dense_model(1), config("llama"), "fp8")).out, HasSubstr("misreads"));
    EXPECT_THAT(ffk(quantize(whole(), config("llama"), "fp8")).out, Not(HasSubstr("note")));
    EXPECT_THAT(ffk(quantize(whole(), config("mistral"), "q8_0")).out,
                HasSubstr("past 4096 tokens"));
    EXPECT_THAT(ffk(quantize(whole().drop("model.norm.weight"), config("llama"), "q8_0")).out,
                HasSubstr("cannot load the file, because MODEL lacks model.norm.weight"));
    EXPECT_THAT(ffk(quantize(whole(), config("llama"), "q8_0")).out, Not(HasSubstr("cannot")));
}

// Pair i has a wavelength of 2 pi 10^(i / 4): 8192 / 4 lies between those of pairs 10 and 11, and
// 8192 between those of 12 and 13.
TEST_F(Readers, Llama3RotationBecomesFactors) {
    const std::string scaling = R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
        "high_freq_factor": 4, "original_max_position_embeddings": 8192})";
    for (const std::string name : {R"("rope_scaling": )", R"("rope_parameters": )"}) {
        ASSERT_EQ(ffk(quantize(whole(), config("llama", name + scaling), "q8_0")), 0);
        EXPECT_THAT(folder.read("out"), Not(HasSubstr("rope.scaling")));
        EXPECT_THAT(factors("rope_freqs.weight"),
                    ElementsAre(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, FloatNear(1.9624F, 1e-3F),
                                FloatNear(4.6815F, 1e-3F), 8, 8, 8));
    }
}

TEST_F(Readers, OtherRotationsBecomeKeys) {
    ASSERT_EQ(ffk(quantize(whole(), config("qwen2", R"("rope_theta": 1e6, "rope_scaling":
        {"type": "yarn", "factor": 4, "original_max_position_embeddings": 100})"),
                           "q8_0")),
              0);
    EXPECT_EQ(key("rope.freq_base"), 1e6);
    EXPECT_EQ(key("rope.scaling.factor"), 4);
    EXPECT_EQ(key("rope.scaling.original_context_length"), 100);

    ASSERT_EQ(
        ffk(quantize(whole(), config("llama", R"("head_dim": 4, "max_position_embeddings": 256,
        "rope_scaling": {"type": "longrope", "short_factor": [1, 2], "long_factor": [3, 4.5],
        "original_max_position_embeddings": 16})"),
                     "q8_0")),
        0);
    EXPECT_THAT(factors("rope_factors_long.weight"), ElementsAre(3, 4.5));
    EXPECT_THAT(static_cast<float>(key("rope.scaling.attn_factor")), FloatEq(std::sqrt(2.0F)));
}

TEST_F(Readers, GgufLeavesOutAVisionTowerAndStatesTheDefaults) {
    const Outcome done = ffk(quantize(multimodal, mistral3, "q8_0"));
    EXPECT_THAT(done.out, HasSubstr("left out 1 tensor"));
    EXPECT_FALSE(has((vision + ".weight").c_str()));
    EXPECT_EQ(key("context_length"), 131072);
    EXPECT_EQ(key("feed_forward_length"), 96);
    EXPECT_EQ(key("vocab_size"), 10);
}

TEST_F(Readers, RefusesWhatLlamaCppWouldGetWrong) {
    const std::vector<std::array<std::string, 3>> cases = {
        {"llama", R"("rope_scaling": {"type": "spiral"})", "spiral"},
        {"llama", R"("rope_scaling": {"type": "linear"})", "factor"},
        {"llama", R"("rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": 8})", "beta_fast"},
        {"llama", R"("rope_scaling": {"type": "longrope", "short_factor": [1]})", "short_factor"},
        {"qwen2", R"("rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 1,
                                      "high_freq_factor": 4})",
         "llama3"},
        {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
        {"llama", R"("rope_theta": "big")", "rope_theta"},
        {"qwen2", R"("head_dim": 16)", "head_dim"},
        {"gemma2", R"("layer_types": ["full_attention"])", "layer_types"},
        {"gemma3", R"("layer_types": ["full_attention", "sliding_attention"])", "layer_types"},
        {"gemma2", R"("attn_logit_softcapping": null)", "attn_logit_softcapping"},
        {"gemma", R"("use_bidirectional_attention": true)", "use_bidirectional_attention"},
    };
    for (const auto &[type, settings, cause] : cases)
        EXPECT_TRUE(refuses(quantize(whole(), config(type, settings), "q8_0"), {cause}))
            << settings;
    for (const std::string extra : {"score.weight", "model.layers.0.self_attn.q_norm.weight"})
        EXPECT_TRUE(refuses(
            quantize(whole().set(tensor(extra, BF16, {32})), config("llama"), "q8_0"), {extra}));
    Model gemma2 = whole();
    for (const std::string norm : {"pre", "post"})
        gemma2.set(tensor("model.layers.0." + norm + "_feedforward_layernorm.weight", BF16, {64}));
    EXPECT_TRUE(refuses(quantize(gemma2, config("gemma2"), "q8_0"), {"every layer has a sliding"}));
    EXPECT_THAT(folder.list(), ElementsAre("model"));
}

} // namespace
} // namespace ffk_test::cli
