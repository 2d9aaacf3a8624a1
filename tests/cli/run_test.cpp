// The command line, and the commands that read: info, inspect and run.
#include "tests/checkpoint/moe_model.h"
#include "tests/cli/program.h"

#include <gmock/gmock.h>

#include <cmath>

namespace ffk_test::cli {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST_F(Program, EveryCommandHasHelp) {
    for (const std::string command : {"info", "inspect", "run", "quantize", "bench"}) {
        EXPECT_THAT(ffk({"--help"}).out, HasSubstr("  " + command));
        const Outcome help = ffk({command, "--help"});
        EXPECT_EQ(help, 0);
        EXPECT_THAT(help.out, AllOf(HasSubstr("ffk " + command), HasSubstr("--device")));
    }
}

TEST_F(Program, RefusesBadArguments) {
    const std::vector<std::pair<Words, Words>> cases = {
        {{}, {"usage"}},
        {{"walk"}, {"walk"}},
        {{"inspect"}, {"MODEL"}},
        {{"inspect", "absent"}, {"absent"}},
        {{"info", "extra"}, {"extra"}},
        {{"run", "--speed"}, {"--speed"}},
        {{"run", "--check=yes"}, {"no value"}},
        {{"run", "--tokens"}, {"--tokens", "value"}},
        {{"run", "--tokens", "-1"}, {"--tokens", "-1"}},
        {{"run", "--tokens", "99999999999999999999"}, {"--tokens"}},
        {{"run", "--tokens", "1", "--input", "x"}, {"not both"}},
        {{"run", "--threads", "0"}, {"--threads"}},
        {{"run", "--tolerance", "nan"}, {"--tolerance"}},
        {{"run", "--device", "cuda:"}, {"cuda:N"}},
        {{"run", "--activation", "swish"}, {"swish", "gelu_tanh"}},
        {{"run", "--layer", "1"}, {"--layer", "MODEL"}},
    };
    for (const auto &[words, message] : cases)
        EXPECT_TRUE(refuses(words, message));
}

TEST_F(Program, InfoTakesCommonFlagsFirst) {
    const Outcome info = ffk({"--device", "cpu", "--threads=1", "info"});
    EXPECT_EQ(info, 0);
    EXPECT_THAT(info.out, AllOf(HasSubstr(ffk_version()), HasSubstr("1 thread\n")));
}

TEST_F(Program, MissingGpuIsAnError) {
    const Outcome run = ffk({"run", "--device", "cuda:999"});
    EXPECT_EQ(run, 1);
    EXPECT_EQ(run.out, "");
    EXPECT_THAT(run.err, HasSubstr("999"));
}

TEST_F(Program, RunAloneChecksAndTimes) {
    const Outcome run = ffk({"run"});
    EXPECT_EQ(run, 0);
    EXPECT_THAT(run.out, ContainsRegex("device .*2048 x 768.*kernels .*float64.*: ok.*the floor"));
    EXPECT_EQ(ffk({"run", "--tokens", "0", "--check"}), 0);
}

TEST_F(Program, InspectGroupsLikeLayers) {
    Model model = dense_model(3);
    for (const std::string expert : {"0", "1"})
        add_ffn(model, "model.layers.3.mlp.experts." + expert);
    write_model(model, "qwen3_moe");
    EXPECT_THAT(ffk({"inspect", "model"}).out,
                ContainsRegex("0-2 +- +136 +200 +bf16 +silu +163.2 kB +(fast|generic)\n"
                              "3 +2 +136 +200 +bf16 +silu +326.4 kB +refused +routing unknown "
                              ".*num_experts_per_tok"));
    EXPECT_TRUE(refuses({"run", "model", "--layer", "3"}, {"num_experts_per_tok", "--expert"}));
    EXPECT_EQ(ffk({"run", "model", "--layer", "3", "--expert", "1", "--check"}), 0);
    EXPECT_THAT(ffk({"run", "model", "--expert", "1"}).out, HasSubstr("layer 3, expert 1"));
}

TEST_F(Program, RunPassesOverABrokenLayerOnlyAtTheStartOfAShard) {
    const auto name = [](int layer, const std::string &side) {
        return "model.layers." + std::to_string(layer) + ".mlp." + side + "_proj.weight";
    };
    Model model = dense_model(3).drop(name(0, "up"));
    write_model(model);
    EXPECT_TRUE(refuses({"run", "model"}, {name(0, "up")}));
    write_model(model.drop(name(0, "gate")).drop(name(0, "down")).drop(name(1, "gate")));
    EXPECT_THAT(ffk({"run", "model"}).out,
                AllOf(HasSubstr(name(1, "gate")), HasSubstr("model, layer 2")));
    EXPECT_THAT(ffk({"tune", "model", "--tokens", "1", "--cache", "tuning"}).out,
                HasSubstr(name(1, "gate")));
    EXPECT_TRUE(refuses({"run", "model", "--layer", "0"}, {"no FFN"}));
}

class RoutedLayer : public Program {
  protected:
    void write(const MoeModel &layer) const {
        if (!layer.config.empty())
            folder.write("model/config.json", layer.config);
        folder.write("model/weights", layer.file());
        Model data{
            {tensor("x", BF16, {moe_tokens, moe_hidden}), {"y", "F32", {moe_tokens, moe_hidden}}}};
        for (const double value : layer.answer())
            data.tensors[1].bytes += raw(static_cast<float>(value));
        folder.write("data", data.file());
    }

    const Words run{"run", "model/weights", "--input", "data", "--expect", "data", "--check"};
};

TEST_F(RoutedLayer, RunMatchesFloat64AndAStoredAnswer) {
    for (const std::string &family : moe_families) {
        write(MoeModel(family));
        EXPECT_EQ(ffk(run), 0) << family;
    }
}

TEST_F(RoutedLayer, TimesWeightsThatCannotBeBorrowed) {
    write(MoeModel("gpt_oss"));
    EXPECT_THAT(ffk({"run", "model/weights"}).out, HasSubstr("us a call"));
}

// One token reads 2 experts of 15,360 bytes, and the router's 1,024.
TEST_F(RoutedLayer, TheFloorCountsOnlyExpertsThatAreHit) {
    write(MoeModel("mixtral"));
    EXPECT_THAT(ffk({"run", "model/weights"}).out, HasSubstr("to read 31.7 kB"));
}

TEST_F(RoutedLayer, InspectAndTuneSeeTheWholeLayer) {
    MoeModel layer("deepseek_v3");
    write(layer);
    EXPECT_THAT(
        ffk({"inspect", "model/weights"}).out,
        ContainsRegex(
            "0 +8 +64 +200 +e4m3 +silu +385.3 kB +(fast|generic) +W8A8 +top 2, shared 400\n"));
    EXPECT_EQ(ffk({"tune", "model/weights", "--tokens", "1", "--cache", "tuning"}), 0);
    const std::string name = "model.layers.0.mlp.experts.6.up_proj.weight";
    layer.gguf.model.drop(name);
    write(layer);
    EXPECT_THAT(ffk({"inspect", "model/weights"}).out, HasSubstr(name));
    EXPECT_TRUE(refuses(run, {name}));
    EXPECT_TRUE(refuses({"tune", "model/weights", "--cache", "tuning"}, {name}));
}

// Expert 1's logit is above expert 0's by less than f32 can tell, so only float64 prefers it.
TEST_F(RoutedLayer, CheckAcceptsEitherSideOfATie) {
    MoeModel layer("mixtral");
    const std::string router = "model.layers.0.block_sparse_moe.gate.weight";
    Tensor weights = filled(router, F32, {moe_experts, moe_hidden}, 0);
    const std::pair<int64_t, float> entries[] = {
        {0, 1}, {moe_hidden, 1}, {moe_hidden + 1, 1e-12F}, {2 * moe_hidden, 2}};
    for (const auto &[index, value] : entries)
        weights.bytes.replace(4 * index, 4, raw(value));
    layer.gguf.model.set(weights);
    write(layer);
    folder.write("ones", Model{{filled("x", F32, {1, moe_hidden}, 1)}}.file());
    Words words{"run", "model/weights", "--input", "ones", "--check"};
    EXPECT_EQ(ffk(words), 0);
    words.insert(words.end(), {"--tolerance", "0"});
    EXPECT_THAT(ffk(words).out, ContainsRegex("e(-01|\\+00) against float64"));
}

TEST_F(RoutedLayer, QuantisedLayersStillRoute) {
    write(MoeModel("qwen2_moe"));
    for (const std::string to : {"fp8", "int8", "q8_0"}) {
        ASSERT_EQ(ffk({"quantize", "model/weights", "--to", to, "--output", to}), 0);
        // Rounding costs e4m3 about 5%, and a token that is routed wrongly far more.
        EXPECT_EQ(ffk({"run", to, "--input", "data", "--expect", "data", "--tolerance", "0.08"}),
                  0);
    }
    MoeModel renormalised("qwen2_moe");
    renormalised.config.insert(1, R"("norm_topk_prob": true, )");
    write(renormalised);
    EXPECT_TRUE(refuses({"quantize", "model/weights", "--to", "q8_0", "--output", "other"},
                        {"norm_topk_prob"}));
}

TEST_F(Program, EscapesNamesFromFiles) {
    write_model(dense_model(1).set(tensor(R"(a\u001b[2J\u009b\u202e\n)", F32, {1})), R"(\u001b]0)");
    const Outcome inspect = ffk({"inspect", "model", "--tensors"}), run = ffk({"run", "model"});
    EXPECT_THAT(inspect.out, HasSubstr(R"(a\x1b[2J\xc2\x9b\xe2\x80\xae\x0a)"));
    EXPECT_EQ(run, 2);
    EXPECT_THAT(inspect.out + run.err, Not(HasSubstr("\x1b")));
}

// With gate and up at 1 / inputs and down at 1 / intermediate, an input of ones gives act(1).
class UnitLayer : public Program {
  protected:
    UnitLayer() {
        Model model, data;
        model.set(filled("model.layers.4.mlp.gate_proj.weight", F32, {8, 16}, 1.0 / 16));
        model.set(filled("model.layers.4.mlp.up_proj.weight", F32, {8, 16}, 1.0 / 16));
        model.set(filled("model.layers.4.mlp.down_proj.weight", F32, {16, 8}, 1.0 / 8));
        folder.write("unit.safetensors", model.file());
        const Shape shape = {2, 3, 16};
        data.set(filled("x", F32, shape, 1)).set(filled("half", F16, shape, 1));
        data.set(filled("y", F32, shape, 1 / (1 + std::exp(-1.0))));
        data.set(filled("near", F32, shape, 0.732)).set(filled("nan", F32, shape, NAN));
        data.set(filled("narrow", F32, {6, 15}, 1)).set(filled("short", F32, {5, 16}, 1));
        data.set(filled("codes", I8, shape, 1));
        folder.write("a:b", data.file());
    }

    static Words run(Words flags) {
        flags.insert(flags.begin(), {"run", "unit.safetensors", "--input", "a:b"});
        return flags;
    }
};

TEST_F(UnitLayer, AssumesSiluAndSaysSo) {
    const Outcome silu = ffk(run({"--expect", "a:b", "--check"}));
    EXPECT_EQ(silu, 0);
    EXPECT_THAT(silu.out, AllOf(HasSubstr("layer 4"), HasSubstr("SiLU is assumed")));
    const Outcome relu = ffk(run({"--expect", "a:b:x", "--activation", "relu"}));
    EXPECT_EQ(relu, 0);
    EXPECT_THAT(relu.out, Not(HasSubstr("assumed")));
}

TEST_F(UnitLayer, WrongAnswersFail) {
    EXPECT_EQ(ffk(run({"--expect", "a:b:near"})), 1);
    EXPECT_EQ(ffk(run({"--expect", "a:b:near", "--tolerance", "0.01"})), 0);
    EXPECT_EQ(ffk(run({"--expect", "a:b:nan"})), 1);
    EXPECT_EQ(ffk(run({"--input", "a:b:nan", "--check"})), 1);
}

TEST_F(UnitLayer, OutputHasTheTypeAndShapeOfTheInput) {
    ASSERT_EQ(ffk(run({"--input", "a:b:half", "--output", "y.safetensors"})), 0);
    const Opened output(folder / "y.safetensors");
    const ffk_tensor y = output.find("y");
    EXPECT_EQ(y.type, F16);
    EXPECT_EQ(Shape(y.shape, y.shape + y.rank), (Shape{2, 3, 16}));
    EXPECT_EQ(ffk(run({"--expect", "y.safetensors"})), 0);
}

// 6000 in every input gives 6000 * 6000 in every output.
TEST_F(UnitLayer, OverflowOfF16IsAnErrorAndAWiderYAvoidsIt) {
    folder.write("large", Model{{filled("x", F16, {2, 16}, 6000)}}.file());
    const Outcome narrow = ffk(run({"--input", "large", "--output", "y"}));
    EXPECT_EQ(narrow, 1);
    EXPECT_THAT(narrow.err, ContainsRegex("overflows f16.* 3.6.*e.07.*--output-type f32"));
    EXPECT_THAT(folder.list(), Not(testing::Contains("y")));
    EXPECT_EQ(ffk(run({"--input", "large"})), 1);

    for (const auto &[name, type] : {std::pair{"f32", F32}, {"bf16", BF16}}) {
        ASSERT_EQ(ffk(run({"--input", "large", "--output", "y", "--output-type", name, "--check"})),
                  0);
        EXPECT_EQ(Opened(folder / "y").find("y").type, type);
    }
    EXPECT_TRUE(refuses(run({"--output-type", "q8_0"}), {"--output-type", "bf16"}));
}

TEST_F(UnitLayer, OnlyNanInTheInputMayComeOutAgain) {
    EXPECT_EQ(ffk(run({"--input", "a:b:nan", "--output", "y"})), 0);
    write_model(dense_model(1).set(
        filled("model.layers.0.mlp.down_proj.weight", BF16, {hidden, intermediate}, NAN)));
    const Outcome broken = ffk({"run", "model"});
    EXPECT_EQ(broken, 1);
    EXPECT_THAT(broken.err, HasSubstr("the weights hold NaN"));
}

TEST_F(UnitLayer, RefusesFilesThatDoNotFit) {
    EXPECT_TRUE(refuses(run({"--input", "a:b:narrow"}), {"narrow", "15", "16"}));
    EXPECT_TRUE(refuses(run({"--input", "a:b:codes"}), {"codes"}));
    EXPECT_TRUE(refuses(run({"--input", "a:b:absent"}), {"absent"}));
    EXPECT_TRUE(refuses(run({"--expect", "a:b:short"}), {"short", "5 rows"}));
    EXPECT_TRUE(refuses(run({"--layer", "5"}), {"layer 5"}));
    EXPECT_TRUE(refuses(run({"--quantize-activations"}), {"W8A8"}));
    EXPECT_TRUE(refuses(run({"--output", "./unit.safetensors"}), {"would replace"}));
    EXPECT_TRUE(refuses(run({"--output", "a:b"}), {"would replace"}));
    folder.write("unit.safetensors", folder.read("unit.safetensors").substr(0, 1000));
    EXPECT_TRUE(refuses(run({}), {"unit.safetensors"}));
}

} // namespace
} // namespace ffk_test::cli
