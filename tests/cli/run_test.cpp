// The command line, and the commands that read: info, inspect and run.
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
                ContainsRegex("0-2 +- +136 +200 +bf16 +silu +163.2 kB\n"
                              "3 +2 +136 +200 +bf16 +silu +326.4 kB\n"));
    EXPECT_TRUE(refuses({"run", "model", "--layer", "3"}, {"--expert"}));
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
