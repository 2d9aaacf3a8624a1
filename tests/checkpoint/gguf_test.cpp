// The GGUF container: keys, tensors, split files, damage and the writer.
#include "tests/checkpoint/expected_ffn.h"
#include "tests/checkpoint/gguf_file.h"

#include <cmath>
#include <filesystem>

namespace ffk_test::checkpoint {
namespace {

const Names gguf_names{"blk.0.ffn_", "gate", "up", "down"};

Gguf small_model() {
    Gguf gguf;
    gguf.key("llama.block_count", u32(1));
    gguf.key("tokenizer.ggml.tokens", array_of(8, 2, counted("a") + counted("bc")));
    gguf.model.set(blocks("blocks", "Q4_0", {3, 64})).set(tensor("vector", F16, {5}));
    return gguf;
}

std::map<std::string, std::string> metadata(const Opened &opened) {
    std::map<std::string, std::string> result;
    for (int64_t i = 0; i < opened.info().metadata; i++) {
        const char *key = nullptr, *value = nullptr;
        require(ffk_checkpoint_get_metadata(opened, i, &key, &value));
        result[key] = value;
    }
    return result;
}

double number(const Opened &opened, const char *key) {
    double value = NAN;
    require(ffk_checkpoint_get_number(opened, key, &value));
    return value;
}

void expect_tensors(const Opened &opened, const Model &model) {
    EXPECT_EQ(opened.info().tensors, std::ssize(model.tensors));
    for (const Tensor &wanted : model.tensors) {
        const ffk_tensor got = opened.find(wanted.name);
        EXPECT_EQ(got.dtype, wanted.dtype);
        EXPECT_EQ(Shape(got.shape, got.shape + got.rank), wanted.shape);
        EXPECT_EQ(std::string(static_cast<const char *>(got.data), got.bytes), wanted.bytes);
    }
}

testing::AssertionResult refuses(const std::string &file, ffk_status status,
                                 const std::vector<std::string> &words) {
    return refused(Opened(file, "").status, status, words);
}

TEST(Gguf, QuickReadsBothVersionsAtAnyAlignment) {
    for (const uint32_t alignment : {1U, 32U, 4096U}) {
        Gguf gguf = small_model().key("general.alignment", u32(alignment));
        gguf.version = alignment == 1 ? 2 : 3;
        gguf.alignment = alignment;
        const Opened opened(gguf.file(), "");
        EXPECT_STREQ(opened.info().format, "gguf");
        EXPECT_STREQ(opened.info().architecture, "llama");
        expect_tensors(opened, gguf.model);
    }
}

TEST(Gguf, ReadsKeysOfEveryType) {
    Gguf gguf = small_model();
    gguf.key("u8", raw(0U) + "\xFF").key("i8", raw(1U) + "\xFF").key("u16", u16(65535));
    gguf.key("i16", raw(3U) + raw<int16_t>(-300)).key("i32", i32(-7)).key("f32", f32(0.25));
    gguf.key("bool", raw(7U) + "\1").key("u64", raw(10U) + raw(UINT64_MAX));
    gguf.key("i64", raw(11U) + raw(INT64_MIN)).key("f64", raw(12U) + raw(-1.5));
    gguf.key("nan", f32(NAN)).key("latin1", str("caf\xE9"));
    const Opened opened(gguf.file(), "");
    const std::map<std::string, std::string> wanted{{"general.architecture", "llama"},
                                                    {"llama.block_count", "1"},
                                                    {"tokenizer.ggml.tokens", "[2 x string]"},
                                                    {"u8", "255"},
                                                    {"i8", "-1"},
                                                    {"u16", "65535"},
                                                    {"i16", "-300"},
                                                    {"i32", "-7"},
                                                    {"f32", "0.25"},
                                                    {"bool", "true"},
                                                    {"u64", "18446744073709551615"},
                                                    {"i64", "-9223372036854775808"},
                                                    {"f64", "-1.5"},
                                                    {"nan", "nan"},
                                                    {"latin1", "caf\xE9"}};
    EXPECT_EQ(metadata(opened), wanted);
    for (const char *key : {"u8", "i8", "i16", "f32", "u64", "i64", "f64", "llama.block_count"})
        EXPECT_EQ(number(opened, key), std::stod(wanted.at(key))) << key;
    EXPECT_EQ(number(opened, "block_count"), 1);
    double value = 0;
    EXPECT_TRUE(refused(ffk_checkpoint_get_number(opened, "tokenizer.ggml.tokens", &value),
                        FFK_ERROR_UNSUPPORTED, {"tokenizer.ggml.tokens", "number"}));
}

TEST(Settings, ComeFromTheTextConfigFirstAndMayNest) {
    const Opened opened(Model{}, R"({"heads": 1, "tied": true, "none": null, "text_config":
                                     {"heads": 2, "rope": {"base": 1e5, "type": "yarn"}}})");
    EXPECT_EQ(number(opened, "heads"), 2);
    EXPECT_EQ(number(opened, "tied"), 1);
    EXPECT_EQ(number(opened, "rope.base"), 1e5);
    const char *text = nullptr;
    require(ffk_checkpoint_get_text(opened, "rope.type", &text));
    EXPECT_STREQ(text, "yarn");
    EXPECT_TRUE(refused(ffk_checkpoint_get_text(opened, "heads", &text), FFK_ERROR_UNSUPPORTED,
                        {"heads", "string"}));
    double value = 7;
    for (const char *key : {"none", "absent", "heads.deeper"})
        EXPECT_TRUE(
            refused(ffk_checkpoint_get_number(opened, key, &value), FFK_ERROR_NOT_FOUND, {key}));
    EXPECT_EQ(value, 7);
}

TEST(Gguf, NamesTheVersionsItDoesNotRead) {
    const std::map<uint32_t, std::string> versions{{1, "v1"}, {4, "v4"}, {3U << 24, "big-endian"}};
    for (const auto &[version, word] : versions) {
        Gguf gguf;
        gguf.version = version;
        EXPECT_TRUE(refuses(gguf.file(), FFK_ERROR_UNSUPPORTED, {word}));
    }
    EXPECT_TRUE(refused(Opened(Gguf().file(), "{}").status, FFK_ERROR_INVALID, {"config"}));
    const Folder folder;
    EXPECT_TRUE(refused(Opened(folder.write("m.gguf", "version https://git-lfs")).status,
                        FFK_ERROR_CORRUPT, {"m.gguf", "LFS", "not a GGUF"}));
}

TEST(Gguf, QuickRefusesEveryTruncation) {
    const std::string file = small_model().file();
    for (size_t bytes = 4; bytes < file.size(); bytes++)
        ASSERT_TRUE(refuses(file.substr(0, bytes), FFK_ERROR_CORRUPT, {"cut short"})) << bytes;
}

TEST(Gguf, QuickKeepsTensorsInsideAFileWithAnyByteChanged) {
    Gguf gguf = small_model();
    add_ffn(gguf.model, gguf_names, F16, 2, 2);
    const std::string whole = gguf.file();
    for (size_t at = 0; at < whole.size(); at++)
        for (const int bit : {0, 5, 7}) {
            std::string file = whole;
            file[at] = static_cast<char>(file[at] ^ 1 << bit);
            const Opened opened(file, "");
            if (opened.status != FFK_OK)
                continue;
            EXPECT_LE(opened.info().tensor_bytes, std::ssize(file));
            EXPECT_NE(try_layer(opened), FFK_ERROR_OUT_OF_MEMORY);
        }
}

TEST(Gguf, ChecksCountsAgainstTheFile) {
    for (const uint64_t huge : {uint64_t{1} << 40, uint64_t{1} << 61, UINT64_MAX}) {
        const std::string count = std::to_string(huge);
        EXPECT_TRUE(refuses(Gguf().file().replace(8, 8, raw(huge)), FFK_ERROR_CORRUPT,
                            {count + " tensors"}));
        EXPECT_TRUE(
            refuses(Gguf().file().replace(16, 8, raw(huge)), FFK_ERROR_CORRUPT, {count + " keys"}));
        for (const std::string &value :
             {raw(8U) + raw(huge), array_of(8, huge, ""), array_of(12, huge, "")})
            EXPECT_TRUE(
                refuses(Gguf().key("big", value).file(), FFK_ERROR_CORRUPT, {count, "\"big\""}));
    }
    Gguf many;
    for (int i = 0; i < 65536; i++)
        many.key(std::to_string(i), u32(0));
    EXPECT_TRUE(refuses(many.file(), FFK_ERROR_UNSUPPORTED, {"65537 keys", "65536"}));
}

TEST(Gguf, RefusesBadKeys) {
    const auto with = [](const std::string &key, const std::string &value) {
        return Gguf().key(key, value).file();
    };
    EXPECT_TRUE(refuses(with("general.architecture", u32(1)), FFK_ERROR_CORRUPT, {"twice"}));
    EXPECT_TRUE(refuses(with("k", raw(13U) + "x"), FFK_ERROR_CORRUPT, {"\"k\"", "type 13"}));
    EXPECT_TRUE(refuses(with("k", array_of(9, 0, "")), FFK_ERROR_UNSUPPORTED, {"array of arrays"}));
    EXPECT_TRUE(refuses(with({"a\0b", 3}, u32(1)), FFK_ERROR_CORRUPT, {"zero byte"}));
    EXPECT_TRUE(refuses(with(std::string(1025, 'k'), u32(1)), FFK_ERROR_UNSUPPORTED, {"1024"}));
    for (const std::string &alignment : {u32(0), u32(24), str("32")})
        EXPECT_TRUE(
            refuses(with("general.alignment", alignment), FFK_ERROR_CORRUPT, {"power of two"}));
}

TEST(Gguf, RefusesBadTensors) {
    const auto with = [](const Tensor &added, uint64_t offset = 160) {
        Gguf gguf = small_model();
        gguf.model.tensors.push_back(added);
        gguf.offsets[added.name] = offset;
        return gguf.file();
    };
    const Tensor plain = tensor("t", F32, {2});
    EXPECT_EQ(Opened(with(plain), "").status, FFK_OK);
    EXPECT_TRUE(refuses(with(plain, 32), FFK_ERROR_CORRUPT, {"\"t\" overlaps \"blocks\""}));
    EXPECT_TRUE(refuses(with(plain, 156), FFK_ERROR_CORRUPT, {"\"t\"", "alignment"}));
    EXPECT_TRUE(refuses(with(plain, UINT64_MAX - 31), FFK_ERROR_CORRUPT, {"\"t\"", "cut short"}));
    EXPECT_TRUE(
        refuses(with(tensor("t", F32, {1, 1, 1, 1, 1})), FFK_ERROR_CORRUPT, {"5 dimensions"}));
    EXPECT_TRUE(
        refuses(with(blocks("t", "Q8_0", {2, 48})), FFK_ERROR_CORRUPT, {"Q8_0 [2, 48]", "32"}));
    for (const Shape &shape : {Shape{-1}, Shape{1L << 32, 1L << 32}, Shape{1L << 62, 0, 4}})
        EXPECT_TRUE(refuses(with({"t", "F32", shape}), FFK_ERROR_CORRUPT, {"\"t\"", "overflows"}));
    Gguf twins = small_model();
    twins.model.tensors.push_back(twins.model["vector"]);
    EXPECT_TRUE(refuses(twins.file(), FFK_ERROR_CORRUPT, {"\"vector\" is also in"}));
}

class SplitGguf : public testing::Test {
  protected:
    // The first part has the keys and no tensors.
    std::string write_part(uint16_t number, uint16_t stated, int32_t tensors = 3) const {
        Gguf part(number == 0 ? "gemma" : "");
        part.key("split.no", u16(stated)).key("split.count", u16(4));
        part.key("split.tensors.count", i32(tensors));
        if (number > 0)
            part.model.set(model.tensors[number - 1]);
        return folder.write("m-0000" + std::to_string(number + 1) + "-of-00004.gguf", part.file());
    }

    void SetUp() override {
        expected = add_ffn(model, gguf_names);
        expected.activation = FFK_ACTIVATION_GELU_TANH;
        for (uint16_t number = 0; number < 4; number++)
            paths.push_back(write_part(number, number));
    }

    Folder folder;
    Model model;
    ExpectedFfn expected;
    std::vector<std::string> paths;
};

TEST_F(SplitGguf, OpensFromAnyPartOrFromItsFolder) {
    folder.write("mmproj-f16.gguf", Gguf("clip").file());
    folder.write("config.json", "not read");
    for (const std::string &path : {paths[0], paths[2], folder.path}) {
        const Opened opened(path);
        EXPECT_EQ(opened.info().files, 4);
        EXPECT_EQ(opened.find("blk.0.ffn_down.weight").file, paths[3]);
        expect_ffn(opened, expected);
    }
    folder.write("other.gguf", Gguf().file());
    EXPECT_TRUE(refused(Opened(folder.path).status, FFK_ERROR_IO, {"2 .gguf files", "name one"}));
}

TEST_F(SplitGguf, NamesAPartThatIsMissingRenamedOrForeign) {
    std::filesystem::rename(paths[2], folder / "renamed.gguf");
    EXPECT_TRUE(refused(Opened(paths[0]).status, FFK_ERROR_IO, {paths[2]}));
    EXPECT_TRUE(refused(Opened(folder / "renamed.gguf").status, FFK_ERROR_IO,
                        {"part 3 of 4", "-00003-of-00004.gguf"}));
    write_part(2, 1);
    EXPECT_TRUE(refused(Opened(paths[0]).status, FFK_ERROR_CORRUPT, {paths[2], "another split"}));
    for (uint16_t number = 0; number < 4; number++)
        write_part(number, number, 5);
    EXPECT_TRUE(refused(Opened(paths[0]).status, FFK_ERROR_CORRUPT, {"is 5", "hold 3"}));
}

using Writer = std::unique_ptr<ffk_writer, void (*)(ffk_writer *)>;

Writer gguf_writer(const char *path, const ffk_checkpoint *keys) {
    ffk_writer *writer = nullptr;
    require(ffk_writer_create_gguf(path, keys, &writer));
    return {writer, ffk_writer_destroy};
}

TEST(GgufWriter, QuickWritesTheBytesOfTheFormat) {
    Gguf source = small_model().key("general.alignment", u32(64)).key("split.count", u16(0));
    source.alignment = 64;
    const Opened opened(source.file(), "");
    Gguf wanted = small_model().key("f", f32(0.5)).key("s", str("é"));
    wanted.keys[1].second = u32(9);
    std::string bytes = wanted.file();
    bytes.resize((bytes.size() + 31) / 32 * 32);

    const Folder folder;
    const std::string path = folder / "out.gguf";
    for (const char *to : {path.c_str(), static_cast<const char *>(nullptr)}) {
        const Writer writer = gguf_writer(to, opened);
        require(ffk_writer_set_uint32(writer.get(), "llama.block_count", 9));
        require(ffk_writer_set_float(writer.get(), "f", 0.5));
        require(ffk_writer_set_metadata(writer.get(), "s", "é"));
        for (const char *name : {"blocks", "vector"}) {
            const ffk_tensor added = opened.find(name);
            require(ffk_writer_add_tensor(writer.get(), &added));
        }
        const void *data = nullptr;
        size_t size = 0;
        require(ffk_writer_finish(writer.get(), &data, &size));
        EXPECT_EQ(to ? folder.read("out.gguf") : std::string(static_cast<const char *>(data), size),
                  bytes);
    }
}

TEST(GgufWriter, RefusesWhatTheFormatLacks) {
    const Writer writer = gguf_writer(nullptr, nullptr);
    const auto add = [&](ffk_type type, const Shape &shape) {
        const ffk_tensor added{FFK_SIZED(ffk_tensor), .name = "t", .type = type,
                               .rank = static_cast<int32_t>(shape.size()), .shape = shape.data()};
        return ffk_writer_add_tensor(writer.get(), &added);
    };
    EXPECT_TRUE(refused(add(E4M3, {2}), FFK_ERROR_INVALID, {"GGUF type"}));
    EXPECT_TRUE(refused(add(F32, {1, 1, 1, 1, 1}), FFK_ERROR_INVALID, {"rank of 5"}));
    EXPECT_TRUE(refused(add(FFK_TYPE_Q4_0, {2, 16}), FFK_ERROR_INVALID, {"block"}));
    EXPECT_TRUE(refused(ffk_writer_set_uint32(writer.get(), "general.alignment", 64),
                        FFK_ERROR_INVALID, {"general.alignment"}));
    ffk_writer *other = nullptr;
    EXPECT_TRUE(refused(ffk_writer_create_gguf(nullptr, Opened(Model{}, ""), &other),
                        FFK_ERROR_INVALID, {"not GGUF"}));
    require(ffk_writer_create(nullptr, &other));
    EXPECT_TRUE(refused(ffk_writer_set_float(other, "f", 1), FFK_ERROR_INVALID, {"only text"}));
    ffk_writer_destroy(other);
}

} // namespace
} // namespace ffk_test::checkpoint
