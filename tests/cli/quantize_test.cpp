#include "tests/cli/program.h"

#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <sys/resource.h>
#include <unistd.h>

namespace ffk_test::cli {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class Quantize : public Program {
  protected:
    static Words quantize(const std::string &to, Words flags = {}) {
        flags.insert(flags.begin(), {"quantize", "model", "--to", to, "--output", "out"});
        return flags;
    }

    // The error of `model` against the original, both run with `flags` on the file "x".
    double error_of(const std::string &model, Words flags, bool round_activations = false) const {
        flags.insert(flags.begin(), {"run", "model", "--input", "x", "--output", "y"});
        EXPECT_EQ(ffk(flags), 0);
        flags[1] = model;
        flags[4] = "--expect";
        flags.insert(flags.end(), {"--tolerance", "1"});
        if (round_activations)
            flags.push_back("--quantize-activations");
        const Outcome run = ffk(flags);
        EXPECT_EQ(run, 0);
        return std::stod(run.out.substr(run.out.find("\nerror") + std::strlen("\nerror")));
    }

    // Returns when the program is building its output beside the model.
    void await_staging() const {
        for (int tries = 0; tries < 6000 && folder.list().size() < 2; tries++)
            usleep(10000);
    }

    void SetUp() override { write_model(dense_model(2)); }
};

class Formats : public Quantize, public testing::WithParamInterface<std::string> {
  protected:
    void SetUp() override {
        Quantize::SetUp();
        folder.write("x", Model{}.set(tensor("x", F32, {9, hidden})).file());
    }

    static bool is_fp8() { return GetParam() == "fp8"; }
    // Twice what three matrices of uniform values lose to these roundings.
    static double limit() { return is_fp8() ? 0.1 : 0.016; }
};

INSTANTIATE_TEST_SUITE_P(, Formats, testing::Values("fp8", "int8"),
                         [](const auto &test) { return test.param; });

TEST_P(Formats, ChangesOnlyTheFfnWeights) {
    folder.write("tokenizer", "words");
    std::filesystem::create_symlink("../tokenizer", folder / "model/tokenizer.json");
    folder.write("model/pytorch_model.bin", "stale");
    const Outcome done = ffk(quantize(GetParam()));
    ASSERT_EQ(done, 0);
    EXPECT_THAT(done.out, ContainsRegex("0 +[0-9.]+e-0[23] .* 50%\n +1 .*100%\n"));

    EXPECT_THAT(folder.list(), UnorderedElementsAre("model", "out", "tokenizer", "x"));
    EXPECT_FALSE(std::filesystem::exists(folder / "out/pytorch_model.bin"));
    EXPECT_FALSE(std::filesystem::is_symlink(folder / "out/tokenizer.json"));
    EXPECT_EQ(folder.read("out/tokenizer.json"), "words");
    EXPECT_THAT(folder.read("out/config.json"),
                AllOf(HasSubstr("vocab_size"), HasSubstr("\"model.layers.1.self_attn.q_proj\"")));
    const Opened out(folder / "out");
    EXPECT_STREQ(out.info().quantization, is_fp8() ? "fp8" : "compressed-tensors");
    for (const Tensor &before : dense_model(2).tensors) {
        const ffk_tensor after = out.find(before.name);
        if (before.name.find(".mlp.") != std::string::npos)
            EXPECT_EQ(after.type, is_fp8() ? E4M3 : I8);
        else
            EXPECT_EQ(std::string(static_cast<const char *>(after.data), after.bytes),
                      before.bytes);
    }
    EXPECT_LT(error_of("out", {"--layer", "1"}), limit());
    EXPECT_GT(error_of("out", {}, true), error_of("out", {}));
    EXPECT_TRUE(refuses({"quantize", "out", "--to", "fp8", "--output", "again"}, {"already"}));
}

TEST_P(Formats, KeepsShardsAndQuantisesExperts) {
    std::filesystem::remove(folder / "model/model.safetensors");
    folder.write("model/config.json", R"({"model_type": "qwen3_moe"})");
    std::string map;
    for (const std::string expert : {"0", "1"}) {
        Model shard;
        add_ffn(shard, "model.layers.0.mlp.experts." + expert);
        folder.write("model/" + expert + ".safetensors", shard.file());
        for (const Tensor &item : shard.tensors)
            map += ",\"" + item.name + "\":\"" + expert + ".safetensors\"";
    }
    folder.write("model/model.safetensors.index.json", "{\"weight_map\":{" + map.substr(1) + "}}");
    ASSERT_EQ(ffk(quantize(GetParam(), {"--calibration", "x"})), 0);
    EXPECT_EQ(Opened(folder / "out").info().files, 2);
    EXPECT_LT(error_of("out", {"--expert", "1"}), 2 * limit());
}

TEST_P(Formats, WritesALoneFile) {
    ASSERT_EQ(ffk(quantize(GetParam(), {"--output", "out.safetensors"})), 0);
    EXPECT_LT(error_of("out.safetensors", {}), limit());
}

TEST_F(Quantize, SmoothingTamesOutlierChannels) {
    // Four channels leave the norm 100 times too large, and their weights are small to match.
    Model model = dense_model(1);
    const auto scale_outliers = [&](const std::string &name, const Shape &shape, float factor) {
        Tensor changed = tensor("model.layers.0." + name + ".weight", F32, shape);
        for (size_t i = 0; i < changed.values.size(); i += hidden / 4) {
            const float value = factor * static_cast<float>(changed.values[i]);
            std::memcpy(&changed.bytes[i * sizeof value], &value, sizeof value);
        }
        model.set(changed);
        return changed;
    };
    scale_outliers("post_attention_layernorm", {hidden}, 100);
    scale_outliers("mlp.gate_proj", {intermediate, hidden}, 0.01F);
    scale_outliers("mlp.up_proj", {intermediate, hidden}, 0.01F);
    Tensor recorded = scale_outliers("recorded", {64, hidden}, 100);
    model.drop(recorded.name);
    recorded.name = "layers.0.x";
    folder.write("calibration", Model{}.set(recorded).file());
    folder.write("x", Model{}.set(tensor("x", F32, {9, hidden})).file());

    for (const std::string family : {"llama", "gemma"}) {
        write_model(model, family);
        ASSERT_EQ(ffk(quantize("int8", {"--output", family + "-plain"})), 0);
        ASSERT_EQ(ffk(quantize("int8", {"--output", family, "--calibration", "calibration"})), 0);
        EXPECT_LT(error_of(family, {"--norm"}, true),
                  error_of(family + "-plain", {"--norm"}, true) / 2)
            << family;
    }
}

TEST_F(Quantize, NeverReplacesAnything) {
    const std::string before = folder.read("model/model.safetensors");
    for (const std::string path : {"model", "model/", ".", "model/model.safetensors"})
        EXPECT_TRUE(refuses(quantize("fp8", {"--output", path}), {"exists"}));
    EXPECT_EQ(folder.read("model/model.safetensors"), before);
    std::filesystem::create_directory(folder / "out");
    EXPECT_EQ(ffk(quantize("fp8", {"--output", "out/"})), 0);
}

TEST_F(Quantize, BadInputLeavesNothing) {
    EXPECT_TRUE(refuses(quantize("q3"), {"q3", "int8", "q4_0"}));
    EXPECT_THAT(ffk({"quantize", "--help"}).out, ContainsRegex("fp8 .*int8 .*q8_0 .*q4_0 "));
    EXPECT_TRUE(refuses({"quantize", "model", "--to", "fp8"}, {"--output"}));
    EXPECT_TRUE(refuses(quantize("fp8", {"--output", "absent/out"}), {"absent/out"}));

    Model recorded;
    for (const Tensor &second :
         {tensor("other", F32, {1}), tensor("layers.1.x", F32, {2, hidden + 1}),
          tensor("layers.1.x", F32, {0, hidden}), filled("layers.1.x", F32, {2, hidden}, NAN)}) {
        recorded.set(tensor("layers.0.x", F32, {2, hidden})).set(second);
        folder.write("model/recorded", recorded.file());
        EXPECT_TRUE(refuses(quantize("int8", {"--calibration", "model/recorded"}), {"layers.1.x"}));
    }

    const std::string last = "model.layers.1.mlp.down_proj.weight";
    write_model(dense_model(2).set(filled(last, BF16, {hidden, intermediate}, INFINITY)));
    EXPECT_TRUE(refuses(quantize("fp8"), {last, "infinity"}));
    write_model(dense_model(0));
    EXPECT_TRUE(refuses(quantize("fp8"), {"no FFN"}));
    EXPECT_THAT(folder.list(), UnorderedElementsAre("model"));
}

TEST_F(Quantize, NamesAMissingTensorAndWritesNothing) {
    const std::string block = "model.layers.1.mlp.";
    Model routed = dense_model(1).set(tensor(block + "gate.weight", BF16, {2, hidden}));
    for (const std::string ffn : {"experts.0", "experts.1", "shared_experts"})
        add_ffn(routed, block + ffn);
    for (const std::string ffn : {"", "experts.0.", "experts.1.", "shared_experts."}) {
        const std::string name = block + ffn + "up_proj.weight";
        write_model((ffn.empty() ? dense_model(2) : Model(routed)).drop(name));
        folder.write("model/config.json", R"({"model_type": "qwen3_moe", "norm_topk_prob": true,
                                              "num_experts_per_tok": 1})");
        for (const std::string to : {"fp8", "q8_0"})
            EXPECT_TRUE(refuses(quantize(to), {name})) << to;
        EXPECT_TRUE(refuses({"run", "model", "--layer", "1"}, {name}));
    }
    EXPECT_THAT(folder.list(), UnorderedElementsAre("model"));
}

TEST_F(Quantize, SignalLeavesNothing) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        const Outcome outcome = ffk(quantize("fp8"), [&](pid_t program) {
            await_staging();
            kill(program, number);
        });
        EXPECT_EQ(outcome, -number);
        EXPECT_THAT(folder.list(), UnorderedElementsAre("model"));
    }
}

TEST_F(Quantize, FailedWriteLeavesNothing) {
    const Outcome outcome = ffk(quantize("int8"), [&](pid_t program) {
        await_staging();
        const rlimit size = {10000, 10000};
        EXPECT_EQ(prlimit(program, RLIMIT_FSIZE, &size, nullptr), 0);
    });
    EXPECT_EQ(outcome, 2);
    EXPECT_THAT(outcome.err, HasSubstr("File too large"));
    EXPECT_THAT(folder.list(), UnorderedElementsAre("model"));
}

} // namespace
} // namespace ffk_test::cli
