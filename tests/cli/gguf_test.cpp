#include "tests/checkpoint/gguf_file.h"
#include "tests/cli/program.h"
#include "tests/support/random.h"

#include <gmock/gmock.h>

#include <cmath>

namespace ffk_test::cli {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class QuantizeToGguf : public Program {
  protected:
    static Words quantize(const std::string &to, const std::string &model = "model") {
        return {"quantize", model, "--to", to, "--output", "out.gguf"};
    }

    // 160 rows make a whole band and a part of one.
    static Model ffn(const std::string &prefix, const std::string &suffix, int64_t width = 160) {
        Model model;
        model.set(tensor(prefix + "gate" + suffix, BF16, {width, 64}));
        model.set(tensor(prefix + "up" + suffix, BF16, {width, 64}));
        return model.set(tensor(prefix + "down" + suffix, BF16, {64, width}));
    }

    static Model llama(int64_t width = 160) {
        return ffn("model.layers.0.mlp.", "_proj.weight", width);
    }
};

TEST_F(QuantizeToGguf, OutputRunsLikeTheOriginal) {
    write_model(llama().set(tensor("model.layers.0.post_attention_layernorm.weight", BF16, {64})),
                "gemma");
    ASSERT_EQ(ffk({"run", "model", "--norm", "--tokens", "5", "--output", "y"}), 0);
    // About twice what three matrices of uniform values lose to these roundings.
    for (const auto &[to, limit] : {std::pair{"q8_0", "0.02"}, {"q4_0", "0.25"}}) {
        ASSERT_EQ(ffk({"quantize", "model", "--to", to, "--output", to}), 0);
        EXPECT_THAT(ffk({"inspect", to}).out, AllOf(HasSubstr("gguf"), HasSubstr("gelu_tanh")));
        EXPECT_EQ(ffk({"run", to, "--norm", "--tokens", "5", "--check"}), 0);
        EXPECT_EQ(ffk({"run", to, "--quantize-activations", "--check"}), 0);
        EXPECT_EQ(
            ffk({"run", to, "--norm", "--tokens", "5", "--expect", "y", "--tolerance", limit}), 0);
    }
}

TEST_F(QuantizeToGguf, KeepsTheKeysAndOtherTensorsOfAGguf) {
    Gguf gguf;
    gguf.key("tokenizer.ggml.tokens", array_of(8, 2, counted("first") + counted("second")));
    gguf.model = ffn("blk.0.ffn_", ".weight").set(blocks("output.weight", "IQ2_XS", {2, 256}));
    gguf.model.set(filled("blk.0.ffn_up.weight", F32, {160, 64}, -4));
    folder.write("in.gguf", gguf.file());
    ASSERT_EQ(ffk(quantize("q4_0", "in.gguf")), 0);

    const std::string block = raw<uint16_t>(0x3800) + std::string(16, '\0'); // 0.5 * (0 - 8)
    EXPECT_THAT(folder.read("out.gguf"),
                AllOf(HasSubstr(gguf.keys[1].second), HasSubstr(block + block),
                      HasSubstr(gguf.model["output.weight"].bytes)));
    EXPECT_TRUE(refuses({"quantize", "out.gguf", "--to", "q8_0", "--output", "again"},
                        {"already quantised"}));
    EXPECT_TRUE(
        refuses({"quantize", "in.gguf", "--to", "fp8", "--output", "again"}, {"block format"}));
    EXPECT_TRUE(refuses(quantize("q4_0", "in.gguf"), {"already exists"}));
}

// The limit of --check is for weights whose roundings are independent. Those of blocks() repeat.
Tensor random_q6_k(const std::string &name, Random &random) {
    const Matrix matrix = random.scaled(Q6_K, 256, 256, 1.0 / 16);
    return {name, "Q6_K", {256, 256}, std::string(matrix.bytes.begin(), matrix.bytes.end())};
}

TEST_F(Program, ShowsAndRunsTheLayersAroundAnUnsupportedType) {
    Gguf gguf;
    Random random(1);
    for (const std::string name :
         {"0.ffn_gate", "0.ffn_up", "1.ffn_gate", "1.ffn_up", "1.ffn_down"})
        gguf.model.set(random_q6_k("blk." + name + ".weight", random));
    gguf.model.set(blocks("blk.0.ffn_down.weight", "IQ2_XS", {256, 256}));
    folder.write("m.gguf", gguf.file());
    const Outcome shown = ffk({"inspect", "m.gguf"});
    EXPECT_EQ(shown, 0);
    EXPECT_THAT(shown.out, AllOf(HasSubstr("is IQ2_XS"), HasSubstr("q6_k")));
    EXPECT_EQ(ffk({"run", "m.gguf", "--layer", "1", "--check"}), 0);
    EXPECT_TRUE(refuses({"run", "m.gguf"}, {"blk.0.ffn_down.weight", "IQ2_XS"}));
}

TEST_F(QuantizeToGguf, LeavesRaggedRowsInTheirType) {
    write_model(llama(40));
    EXPECT_THAT(ffk(quantize("q8_0")).out, HasSubstr("1 FFN tensor stayed in a float type"));
    EXPECT_THAT(ffk({"run", "out.gguf", "--check"}).out,
                AllOf(HasSubstr("q8_0/q8_0/bf16"), HasSubstr(": ok")));
}

TEST_F(QuantizeToGguf, RefusesWhatItCannotWriteAndLeavesNothing) {
    const std::string down = "model.layers.0.mlp.down_proj.weight";
    write_model(llama().set(filled(down, F32, {64, 160}, NAN)));
    EXPECT_TRUE(refuses(quantize("q4_0"), {down, "NaN"}));
    write_model(llama().set(filled(down, F32, {64, 160}, 1e6)));
    EXPECT_TRUE(refuses(quantize("q4_0"), {down, "too large"}));
    write_model(dense_model(1));
    EXPECT_TRUE(refuses(quantize("q4_0"), {"multiple of 32"}));
    write_model(llama(), "t5");
    EXPECT_TRUE(refuses(quantize("q4_0"), {"'t5'"}));
    folder.write("model/config.json", R"({"model_type": "llama", "hidden_act": "relu"})");
    EXPECT_TRUE(refuses(quantize("q4_0"), {"relu", "silu"}));
    EXPECT_THAT(folder.list(), ElementsAre("model"));
}

} // namespace
} // namespace ffk_test::cli
