// Folders, shard indexes and configs, as the hub, Python and editors leave them.
#include "tests/checkpoint/expected_ffn.h"
#include "tests/support/text.h"

#include <sys/stat.h>
#include <unistd.h>

namespace ffk_test::checkpoint {
namespace {

const std::string index_name = "model.safetensors.index.json";
const std::string gemma = R"({"model_type": "gemma2"})";

class CheckpointFolder : public testing::Test {
  protected:
    // Gate and up are in the first shard, and down is in the second.
    CheckpointFolder() : expected(add_ffn(whole)) {
        first.tensors = {whole.tensors[0], whole.tensors[1]};
        second.tensors = {whole.tensors[2]};
        expected.activation = FFK_ACTIVATION_GELU_TANH;
    }

    std::string index(const std::string &second_shard = "b.safetensors") const {
        return text(R"({"metadata": {}, "weight_map": {"%s": "%s", "%s": "a.safetensors",
                        "%s": "a.safetensors"}})",
                    whole.tensors[2].name.c_str(), second_shard.c_str(),
                    whole.tensors[0].name.c_str(), whole.tensors[1].name.c_str());
    }

    void write_shards() const {
        folder.write("a.safetensors", first.file());
        folder.write("b.safetensors", second.file(1));
        folder.write(index_name, index());
        folder.write("config.json", gemma);
    }

    Folder folder;
    Model whole, first, second;
    ExpectedFfn expected;
};

TEST_F(CheckpointFolder, QuickAFileOrItsFolderFindsTheConfig) {
    folder.write("config.json", gemma);
    const std::string path = folder.write("layer 0.safetensors", whole.file());
    folder.write("._layer 0.safetensors", "left by macOS");
    for (const std::string &given : {path, folder.path, folder / ""})
        expect_ffn(Opened(given), expected);
    EXPECT_EQ(Opened(path).info().config, gemma);

    folder.write("other.safetensors", raw_file("{}"));
    EXPECT_TRUE(refused(Opened(folder.path).status, FFK_ERROR_IO, {"2 .safetensors", "name one"}));
    folder.write("model.safetensors", first.file());
    EXPECT_EQ(Opened(folder.path).info().tensors, 2);
}

TEST_F(CheckpointFolder, QuickShardsFormOneCheckpoint) {
    write_shards();
    folder.write("consolidated.safetensors", "not in the index");
    for (const std::string &given : {folder.path, folder / index_name}) {
        const Opened opened(given);
        expect_ffn(opened, expected);
        EXPECT_EQ(opened.info().files, 2);
        EXPECT_EQ(opened.info().metadata, 1);
        ffk_tensor last{FFK_SIZED(ffk_tensor)};
        require(ffk_checkpoint_get_tensor(opened, 2, &last));
        EXPECT_EQ(last.file, folder / "b.safetensors");
    }
    EXPECT_TRUE(refused(try_layer(Opened(folder / "a.safetensors")), FFK_ERROR_NOT_FOUND,
                        {"model.layers.0.mlp.down_proj.weight"}));
}

TEST_F(CheckpointFolder, TheLinksOfAHuggingFaceCacheWork) {
    const std::pair<std::string, std::string> files[] = {{"a.safetensors", first.file()},
                                                         {"b.safetensors", second.file()},
                                                         {index_name, index()},
                                                         {"config.json", gemma}};
    folder.write("snapshots/abc/README.md", "");
    int blob = 0;
    for (const auto &[name, contents] : files) {
        folder.write(text("blobs/%d", blob), contents);
        ASSERT_EQ(symlink(text("../../blobs/%d", blob++).c_str(),
                          (folder / ("snapshots/abc/" + name)).c_str()),
                  0);
    }
    expect_ffn(Opened(folder / "snapshots/abc"), expected);
    EXPECT_STREQ(Opened(folder / "snapshots/abc/a.safetensors").info().architecture, "gemma2");

    ASSERT_EQ(unlink((folder / "blobs/3").c_str()), 0);
    EXPECT_TRUE(refused(Opened(folder / "snapshots/abc").status, FFK_ERROR_IO, {"config.json"}));
}

TEST_F(CheckpointFolder, AnIndexCannotLeaveItsFolder) {
    folder.write("inner/a.safetensors", first.file());
    folder.write("inner/parts/b..safetensors", second.file());
    const std::string outside = folder.write("b.safetensors", second.file());
    for (const std::string &shard : std::vector<std::string>{
             outside, "../b.safetensors", "parts/../../b.safetensors", "..", "parts/..", ""}) {
        const std::string path = folder.write("inner/" + index_name, index(shard));
        EXPECT_TRUE(refused(Opened(path).status, FFK_ERROR_CORRUPT, {path, shard, "inside"}));
    }
    folder.write("inner/" + index_name, index("parts/b..safetensors"));
    EXPECT_EQ(Opened(folder / "inner").info().tensors, 3);
}

TEST_F(CheckpointFolder, BrokenShardsAreNamed) {
    const auto with = [&](const std::string &name, const std::string &contents) {
        write_shards();
        folder.write(name, contents);
        return Opened(folder.path).status;
    };
    constexpr ffk_status corrupt = FFK_ERROR_CORRUPT;
    EXPECT_TRUE(refused(with(index_name, index("c.safetensors")), FFK_ERROR_IO, {"c.safetensors"}));
    EXPECT_TRUE(refused(with(index_name, index("a.safetensors")), corrupt, {"down_proj", "lacks"}));
    EXPECT_TRUE(refused(with(index_name, index().substr(0, 70)), corrupt, {index_name, "line 1"}));
    EXPECT_TRUE(refused(with(index_name, "{}"), corrupt, {index_name, "weight_map"}));
    EXPECT_TRUE(refused(with(index_name, R"({"weight_map": {"w": 1}})"), corrupt, {"\"w\""}));
    EXPECT_TRUE(refused(with("b.safetensors", second.file().substr(0, 200)), corrupt,
                        {"b.safetensors is cut short"}));
    const Tensor unlisted = tensor("unlisted", F32, {1});
    first.set(unlisted);
    EXPECT_TRUE(refused(with("b.safetensors", Model(second).set(unlisted).file()), corrupt,
                        {"b.safetensors", "unlisted", "also in", "a.safetensors"}));
}

TEST_F(CheckpointFolder, TheIndexDecidesBetweenAnOverlayAndAnOldTensor) {
    first.set(filled(whole.tensors[2].name, BF16, {8, 12}, 1));
    write_shards();
    for (const std::string overlay : {"0.safetensors", "b.safetensors"}) { // Read first, and last.
        folder.write(overlay, second.file());
        folder.write(index_name, index(overlay));
        expect_ffn(Opened(folder.path), expected);
        EXPECT_EQ(Opened(folder.path).info().tensors, 3);
        EXPECT_EQ(Opened(folder.path).info().tensor_bytes, 3 * 8 * 12 * 2);
    }
}

TEST_F(CheckpointFolder, AnIndexCountsBesideModelSafetensorsOnlyIfItNamesThatFile) {
    write_shards();
    folder.write("model.safetensors", second.file());
    EXPECT_EQ(Opened(folder.path).info().files, 1);
    folder.write(index_name, "a leftover");
    EXPECT_EQ(Opened(folder.path).info().files, 1);
    folder.write(index_name, index("model.safetensors"));
    expect_ffn(Opened(folder.path), expected);
}

TEST_F(CheckpointFolder, AFileOfDataIgnoresItsNeighbours) {
    folder.write("config.json", "broken");
    const std::string path = folder.write("x.safetensors", Model{{tensor("x", F32, {2})}}.file());
    ffk_checkpoint *opened = nullptr;
    EXPECT_EQ(ffk_checkpoint_open_file(path.c_str(), &opened), FFK_OK);
    ffk_checkpoint_close(opened);
    EXPECT_TRUE(refused(Opened(path).status, FFK_ERROR_CORRUPT, {"config.json"}));
}

TEST_F(CheckpointFolder, PathsWithoutAModelAreNamed) {
    EXPECT_TRUE(refused(Opened(folder / "absent").status, FFK_ERROR_IO, {folder / "absent"}));
    EXPECT_TRUE(refused(Opened(folder.path).status, FFK_ERROR_IO, {folder.path, ".safetensors"}));
    ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
    EXPECT_TRUE(refused(Opened(folder / "pipe").status, FFK_ERROR_IO, {"not a regular file"}));
}

TEST_F(CheckpointFolder, ConfigsLoadAsPythonAndWindowsSaveThem) {
    const std::string config =
        "{\r\n\"model_type\": \"gemma2\", \"note\": \"NaN \\\" Infinity\",\r\n"
        "\"limit\": [-Infinity, Infinity, NaN], \"rope\": 0.000000000000000000001,\r\n"
        "\"max_length\": 1000000000000000019884624838656, \"hidden_size\": 8.0}\r\n";
    std::string little = "\xFF\xFE", big = "\xFE\xFF";
    for (char c : config) {
        little += {c, '\0'};
        big += {'\0', c};
    }
    write_shards();
    folder.write(index_name, "\xEF\xBB\xBF" + index());
    for (const std::string &saved : {config, "\xEF\xBB\xBF" + config, little, big}) {
        folder.write("config.json", saved);
        const Opened opened(folder.path);
        expect_ffn(opened, expected);
        EXPECT_EQ(opened.info().config_source, config);
        const std::string strict = opened.info().config;
        EXPECT_EQ(strict[0], '{');
        EXPECT_TRUE(contains(strict, "\"NaN \\\" Infinity\""));
        EXPECT_TRUE(contains(strict, "[-1.7976931348623157e308, 1.7976931348623157e308, null]"));
    }
}

TEST_F(CheckpointFolder, BrokenConfigsAreNamed) {
    write_shards();
    const std::pair<std::string, std::string> cases[] = {
        {"", "empty"},
        {"{\n\"model_type\": \"llama\",\n}", "line 3"},
        {"[]", "not an object"},
        {"\xFF\xFE{", "UTF-16"},
        {R"({"quantization_config": "fp8"})", "quantization_config"}};
    for (const auto &[contents, words] : cases) {
        const std::string path = folder.write("config.json", contents);
        EXPECT_TRUE(refused(Opened(folder.path).status, FFK_ERROR_CORRUPT, {path, words}));
    }
    ASSERT_EQ(truncate((folder / "config.json").c_str(), (16 << 20) + 1), 0);
    EXPECT_TRUE(refused(Opened(folder.path).status, FFK_ERROR_UNSUPPORTED, {"limit is 16777216"}));
}

} // namespace
} // namespace ffk_test::checkpoint
