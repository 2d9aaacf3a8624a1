// What inspect says of layers that are absent, broken or refused.
#include "tests/checkpoint/grouped_model.h"
#include "tests/cli/program.h"

#include <gmock/gmock.h>

namespace ffk_test::cli {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using Inspect = Program;

TEST_F(Inspect, ALayerWithoutAnFfnIsNoFault) {
    Model model;
    add_ffn(model, "model.layers.2.mlp");
    write_model(model);
    const Outcome shown = ffk({"inspect", "model"});
    EXPECT_EQ(shown, 0);
    EXPECT_THAT(shown.out, ContainsRegex("0-1 +no FFN in these files\n2 +- +136"));
    EXPECT_TRUE(refuses({"run", "model", "--layer", "1"}, {"no FFN for layer 1"}));
}

TEST_F(Inspect, EveryCommandNamesAMissingTensor) {
    for (const std::string broken : {"", ".experts.0", ".experts.1", ".shared_expert"}) {
        const std::string block = "model.layers.1.mlp", name = block + broken + ".up_proj.weight";
        Model model = dense_model(1);
        for (const std::string &part :
             broken.empty() ? Words{""} : Words{".experts.0", ".experts.1", ".shared_expert"})
            add_ffn(model, block + part);
        if (!broken.empty())
            model.set(tensor(block + ".gate.weight", F32, {2, hidden}))
                .set(tensor(block + ".shared_expert_gate.weight", F32, {1, hidden}));
        write_model(model.drop(name));
        folder.write("model/config.json",
                     R"({"model_type": "qwen2_moe", "num_experts_per_tok": 1})");
        EXPECT_THAT(ffk({"inspect", "model"}).out,
                    AllOf(ContainsRegex("0 +- +136"), HasSubstr(name)));
        EXPECT_TRUE(refuses({"inspect", "model"}, {name}));
        EXPECT_TRUE(refuses({"run", "model", "--layer", "1"}, {name}));
        EXPECT_TRUE(refuses({"quantize", "model", "--to", "fp8", "--output", "out"}, {name}));
        EXPECT_EQ(folder.list(), Words{"model"});
    }
}

TEST_F(Inspect, SaysOfEachLayerHowItRunsOrWhyNot) {
    const auto block = [](int layer) { return "model.layers." + std::to_string(layer) + ".mlp."; };
    const checkpoint::GroupedFormat &gptq = checkpoint::grouped_format("gptq");
    checkpoint::GroupedFormat scattered = gptq;
    scattered.scattered = true;
    Model model;
    for (const int layer : {0, 1, 2, 3})
        (layer == 1 ? scattered : gptq).add_ffn(model, block(layer), 128, 256);
    model.set(tensor(block(2) + "act.scales", F32, {256}));
    model.set(checkpoint::integers(block(3) + "up_proj.g_idx", std::vector(128, 9)));
    write_model(model);
    folder.write("model/config.json", gptq.config());
    const Outcome shown = ffk({"inspect", "model", "--device", "cpu"});
    EXPECT_EQ(shown, 2);
    EXPECT_THAT(shown.out, ContainsRegex("\n0-1 +- +128 +256 +u4 +silu +[0-9.]+ kB +fast\n"
                                         "2 +refused: [^\n]*act.scales[^\n]*\n"
                                         "3 [^\n]* refused [^\n]*up_proj.g_idx"));
    for (const char *layer : {"0", "1"})
        EXPECT_THAT(ffk({"run", "model", "--layer", layer, "--check"}).out, HasSubstr(": ok"));

    write_model(dense_model(1), "novel");
    EXPECT_THAT(ffk({"inspect", "model"}).out, ContainsRegex("refused +.*\"novel\" is unknown"));
}

TEST_F(Inspect, SaysWhyItFindsNoFfn) {
    for (const std::string name : {"net.0.mlp.fc1.weight", "model.layers.0.mlp.fc1.weight"}) {
        write_model(Model{{tensor(name, F32, {4, 4})}}, "novel");
        EXPECT_THAT(ffk({"inspect", "model"}).out, HasSubstr("its architecture is novel"));
        EXPECT_TRUE(refuses({"run", "model"}, {name, "its architecture is novel"}));
    }
}

TEST_F(Inspect, NeverListsALayerWithExpertsAsDense) {
    Model model = dense_model(1);
    for (const std::string expert : {"0", "1"})
        add_ffn(model, "model.layers.0.experts." + expert);
    write_model(model, "gemma4");
    EXPECT_THAT(ffk({"inspect", "model"}).out, ContainsRegex("0 +2 +136 .*norms between"));
    EXPECT_TRUE(
        refuses({"run", "model", "--activation", "gelu_tanh", "--check"}, {"norms between"}));
}

} // namespace
} // namespace ffk_test::cli
