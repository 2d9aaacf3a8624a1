// The program harms no file that it did not write, and reads none that it was not given.
#include "tests/cli/program.h"

#include <gmock/gmock.h>

#include <filesystem>

namespace ffk_test::cli {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class Files : public Program {
  protected:
    void SetUp() override { write_model(dense_model(1)); }

    static Words run_to(const std::string &path, const std::string &tokens = "1") {
        return {"run", "model", "--input", "x" + tokens, "--output", path};
    }

    void write_inputs() const {
        for (const int64_t tokens : {1, 2})
            folder.write("x" + std::to_string(tokens),
                         Model{{tensor("x", F32, {tokens, hidden})}}.file());
    }

    // Replaces the model with a shard for each tensor.
    void shard(const Model &model) const {
        fs::remove(folder / "model/model.safetensors");
        std::string map;
        for (const Tensor &item : model.tensors) {
            folder.write("model/" + item.name + ".safetensors", Model{{item}}.file());
            map += ",\"" + item.name + "\":\"" + item.name + ".safetensors\"";
        }
        folder.write("model/model.safetensors.index.json",
                     "{\"weight_map\":{" + map.substr(1) + "}}");
    }

    const Words quantize{"quantize", "model", "--to", "fp8", "--output", "out"};
};

TEST_F(Files, RunReplacesNoFileOfTheUser) {
    folder.write("notes", "precious");
    folder.write("answer", Model{{tensor("y", F32, {1, hidden})}}.file());
    fs::create_symlink("notes", folder / "link");
    for (const std::string path :
         {"model/model.safetensors", "model/config.json", "notes", "answer", "link"}) {
        const std::string before = folder.read(path);
        EXPECT_TRUE(refuses({"run", "--output", path}, {path, "would replace"}));
        EXPECT_EQ(folder.read(path), before);
    }
    fs::create_symlink("absent", folder / "dangling");
    for (const std::string path : {"model", "dangling"})
        EXPECT_TRUE(refuses({"run", "--output", path}, {path, "not a plain file"}));
}

TEST_F(Files, RunReplacesAnEarlierOutputOrAnEmptyFile) {
    write_inputs();
    folder.write("y", "");
    fs::create_symlink("y", folder / "link");
    ASSERT_EQ(ffk(run_to("y")), 0);
    ASSERT_EQ(ffk(run_to("link", "2")), 0);
    EXPECT_TRUE(fs::is_symlink(folder / "link"));
    EXPECT_EQ(Opened(folder / "y").find("y").shape[0], 2);
    EXPECT_TRUE(refuses({"run", "model", "--input", "y:y", "--output", "link"}, {"reads"}));
}

TEST_F(Files, NoOutputHidesAShardedModel) {
    shard(dense_model(1));
    const std::string path = "model/model.safetensors";
    EXPECT_TRUE(refuses({"run", "--output", path}, {"would hide"}));
    EXPECT_TRUE(refuses({"quantize", "model", "--to", "fp8", "--output", path}, {"would hide"}));
    EXPECT_FALSE(fs::exists(folder / path));
}

TEST_F(Files, AStrangerBesideTheInputIsNotRead) {
    write_inputs();
    folder.write("config.json", "{broken");
    folder.write("adapter_config.json", "{broken");
    ASSERT_EQ(ffk(run_to("y")), 0);
    EXPECT_EQ(ffk(run_to("y")), 0);
    EXPECT_EQ(ffk({"run", "model", "--input", "x1", "--expect", "y"}), 0);
    EXPECT_EQ(ffk({"quantize", "model", "--to", "int8", "--output", "out", "--calibration", "x2"}),
              0);
}

TEST_F(Files, APrivateOutputFolderStaysPrivate) {
    fs::create_directory(folder / "out");
    fs::permissions(folder / "out", fs::perms::owner_all);
    ASSERT_EQ(ffk(quantize), 0);
    EXPECT_EQ(fs::status(folder / "out").permissions(), fs::perms::owner_all);
}

TEST_F(Files, QuantizeKeepsTheSpellingOfTheConfig) {
    const std::string members = R"({"model_type": "llama", "limits": [-Infinity, Infinity, NaN],)"
                                R"( "dropout": 0.1, "seed": 18446744073709551615, "end": "}")";
    std::string utf16 = "\xFF\xFE";
    for (const char letter : members + "}")
        utf16 += {letter, '\0'};
    for (const std::string &config : {members + "}", "\xEF\xBB\xBF" + members + "\r\n}\r\n", utf16,
                                      members + R"(, "quantization_config": null})"}) {
        folder.write("model/config.json", config);
        ASSERT_EQ(ffk(quantize), 0);
        EXPECT_THAT(folder.read("out/config.json"), StartsWith(members + ","));
        EXPECT_STREQ(Opened(folder / "out").info().quantization, "fp8");
        fs::remove_all(folder / "out");
    }
    folder.write("model/config.json", "{ }");
    ASSERT_EQ(ffk(quantize), 0);
    EXPECT_STREQ(Opened(folder / "out").info().quantization, "fp8");
}

TEST_F(Files, QuantizeWritesMoreShardsThanItMayOpen) {
    Model model;
    for (int layer = 0; layer < 200; layer++)
        for (const char *module : {"gate", "up", "down"})
            model.set(
                tensor("model.layers." + std::to_string(layer) + ".mlp." + module + "_proj.weight",
                       BF16, {8, 8}));
    shard(model);
    limits[RLIMIT_NOFILE] = 256;
    ASSERT_EQ(ffk(quantize), 0);
    EXPECT_EQ(Opened(folder / "out").info().files, 600);
    ASSERT_EQ(ffk({"run", "model", "--layer", "199", "--output", "y"}), 0);
    // Twice what three matrices of uniform values lose to e4m3.
    EXPECT_THAT(ffk({"run", "out", "--layer", "199", "--expect", "y", "--tolerance", "0.1"}).out,
                AllOf(HasSubstr("e4m3"), HasSubstr(": ok")));
}

} // namespace
} // namespace ffk_test::cli
