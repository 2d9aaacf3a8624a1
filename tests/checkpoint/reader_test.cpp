// One safetensors file: its tensors, and everything that can be wrong with it.
#include "tests/checkpoint/expected_ffn.h"
#include "tests/support/text.h"

#include <cstring>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace ffk_test::checkpoint {
namespace {

std::string record(const char *name, const char *dtype, const char *shape, const char *offsets) {
    return text(R"("%s":{"dtype":%s,"shape":%s,"data_offsets":%s})", name, dtype, shape, offsets);
}

std::string one_tensor(const char *dtype, const char *shape, const char *offsets, size_t bytes) {
    return raw_file("{" + record("w", dtype, shape, offsets) + "}", std::string(bytes, 0));
}

ffk_view view_of(const ffk_checkpoint *from, const char *name) {
    ffk_view view{FFK_SIZED(ffk_view)};
    require(ffk_checkpoint_get_view(from, name, &view));
    return view;
}

TEST(CheckpointReader, QuickListsTensorsOfAnyTypeAndRank) {
    const Model model{{tensor("z", BF16, {2, 3}),
                       tensor("scalar", F32, {}),
                       tensor("empty", F16, {0, 5}),
                       tensor("deep", I8, {1, 2, 1, 2, 1, 2, 3}),
                       {"ids", "I64", {2}, std::string(16, 'i')},
                       {"nibbles", "F4", {6}, "abc"},
                       {"sixes", "F6_E3M2", {4}, "xyz"},
                       {"größe", "BOOL", {1}, "\1"}}};
    const Opened opened(model, "");
    const ffk_checkpoint_info info = opened.info();
    EXPECT_STREQ(info.format, "safetensors");
    EXPECT_EQ(info.architecture, nullptr);
    EXPECT_EQ(info.config, nullptr);
    EXPECT_EQ(info.layers, 0);
    EXPECT_EQ(info.tensor_bytes, 12 + 4 + 24 + 16 + 3 + 3 + 1);
    ASSERT_EQ(info.tensors, 8);
    for (int64_t i = 0; i < info.tensors; i++) {
        const Tensor &expected = model.tensors[i];
        ffk_tensor listed{FFK_SIZED(ffk_tensor)};
        require(ffk_checkpoint_get_tensor(opened, i, &listed));
        EXPECT_EQ(listed.name, expected.name);
        EXPECT_EQ(listed.dtype, expected.dtype);
        EXPECT_EQ(listed.type == NONE, i >= 5);
        EXPECT_EQ(Shape(listed.shape, listed.shape + listed.rank), expected.shape);
        EXPECT_EQ(std::string(static_cast<const char *>(listed.data), listed.bytes),
                  expected.bytes);
        EXPECT_EQ(opened.find(expected.name).data, listed.data);
    }

    const char *key = nullptr, *value = nullptr;
    ASSERT_EQ(info.metadata, 1);
    require(ffk_checkpoint_get_metadata(opened, 0, &key, &value));
    EXPECT_STREQ(key, "format");
    EXPECT_STREQ(value, "pt");

    EXPECT_EQ(view_of(opened, "deep").rows, 8);
    EXPECT_EQ(view_of(opened, "deep").cols, 3);
    EXPECT_EQ(view_of(opened, "scalar").cols, 1);
    EXPECT_EQ(view_of(opened, "empty").rows, 0);
    ffk_view view{FFK_SIZED(ffk_view)};
    EXPECT_TRUE(refused(ffk_checkpoint_get_view(opened, "sixes", &view), FFK_ERROR_UNSUPPORTED,
                        {"\"sixes\"", "F6_E3M2"}));
}

TEST(CheckpointReader, MetadataMayHoldAZeroByte) {
    const Opened opened(raw_file(R"({"__metadata__": {"k\u0000": "a\u0000b \\u0000"}})"),
                        R"({"note": "\u0000", "model_type": "llama\u0000"})");
    const char *key = nullptr, *value = nullptr;
    require(ffk_checkpoint_get_metadata(opened, 0, &key, &value));
    EXPECT_STREQ(key, "k\uFFFD");
    EXPECT_STREQ(value, "a\uFFFDb \\u0000");
    EXPECT_STREQ(opened.info().architecture, "llama\uFFFD");
}

TEST(CheckpointReader, TheOrderOfTheHeaderMeansNothing) {
    const Opened opened(raw_file("{" + record("b", "\"U8\"", "[2]", "[1,3]") + "," +
                                     record("a", "\"U8\"", "[1]", "[0,1]") +
                                     R"(,"__metadata__":null})",
                                 "ABB"),
                        "");
    ffk_tensor first{FFK_SIZED(ffk_tensor)};
    require(ffk_checkpoint_get_tensor(opened, 0, &first));
    EXPECT_STREQ(first.name, "a");
    EXPECT_EQ(*static_cast<const char *>(opened.find("b").data), 'B');
    EXPECT_EQ(Opened(raw_file("{}"), "").info().tensors, 0);
}

TEST(CheckpointReader, QuickTensorsMayStartAtAnyByte) {
    Model model;
    const ExpectedFfn expected = add_ffn(model, {}, F32);
    for (int shift = 0; shift < 4; shift++) {
        const Opened opened(model.file(shift), "");
        expect_ffn(opened, expected);
        expect_ffn(opened, expected, 0, {.storage = FFK_STORAGE_BORROW_CONSTANT});
        const Tensor &gate = model.tensors[0];
        const ffk_view view = view_of(opened, gate.name.c_str());
        EXPECT_EQ(reinterpret_cast<uintptr_t>(view.data) % 4, 0U);
        EXPECT_EQ(std::memcmp(view.data, gate.bytes.data(), gate.bytes.size()), 0);
        EXPECT_EQ(view.data == opened.find(gate.name).data, shift == 0) << "copied only if needed";
    }
}

TEST(CheckpointReader, ThreadsShareOneAlignedCopy) {
    const Opened opened(Model{{tensor("x", F32, {64, 1024})}}.file(1), "");
    std::vector<void *> seen(8);
    {
        std::vector<std::jthread> threads;
        for (void *&data : seen)
            threads.emplace_back([&] { data = view_of(opened, "x").data; });
    }
    EXPECT_EQ(seen, std::vector<void *>(8, view_of(opened, "x").data));
}

TEST(CheckpointReader, AFileCutAtAnyByteIsRefusedByName) {
    const std::string whole = Model{{tensor("a", F32, {3}), tensor("last", BF16, {2, 2})}}.file();
    const Folder folder;
    for (size_t bytes = 0; bytes < whole.size(); bytes++) {
        const std::string cut = whole.substr(0, bytes), path = folder.write("cut.safetensors", cut);
        EXPECT_TRUE(
            refused(Opened(path).status, FFK_ERROR_CORRUPT, {path, bytes ? "cut short" : "empty"}));
        EXPECT_TRUE(refused(Opened(cut, "").status, FFK_ERROR_CORRUPT, {"cut short"}));
    }
    EXPECT_TRUE(
        refused(Opened(folder / "cut.safetensors").status, FFK_ERROR_CORRUPT, {"\"last\""}));
}

TEST(CheckpointReader, InconsistentFilesAreRefusedByName) {
    const char *f32 = "\"F32\"";
    const auto pair = [&](const char *name, const char *offsets, size_t bytes) {
        return raw_file("{" + record("w", f32, "[2]", "[0,8]") + "," +
                            record(name, f32, "[2]", offsets) + "}",
                        std::string(bytes, 0));
    };
    const std::pair<std::string, std::string> cases[] = {
        {one_tensor(f32, "[3]", "[0,8]", 8), "\"w\" is F32 [3], which takes 12 bytes"},
        {one_tensor(f32, "[2]", "[0,8]", 9), "1 trailing bytes"},
        {one_tensor(f32, "[2]", "[4,12]", 12), "\"w\" follows a hole of 4"},
        {one_tensor(f32, "[2]", "[8,0]", 8), "\"w\" needs data_offsets"},
        {one_tensor(f32, "[2]", "[-8,0]", 8), "\"w\" needs data_offsets"},
        {one_tensor(f32, "[2]", "[0,8,8]", 8), "\"w\" needs data_offsets"},
        {one_tensor(f32, "[2]", "[0,18446744073709551615]", 8), "bad JSON"},
        {one_tensor(f32, "[-2]", "[0,8]", 8), "\"w\" has a shape"},
        {one_tensor(f32, "[2.0]", "[0,8]", 8), "\"w\" has a shape"},
        {one_tensor(f32, "2", "[0,8]", 8), "\"w\" has no valid shape"},
        {one_tensor("4", "[2]", "[0,8]", 8), "\"w\" has no valid dtype"},
        {one_tensor(f32, "[4294967296,4294967296]", "[0,0]", 0), "overflows"},
        {one_tensor(f32, "[0,4294967296,4294967296]", "[0,0]", 0), "overflows"},
        {one_tensor("\"F4\"", "[3]", "[0,2]", 2), "inside a byte"},
        {pair("v", "[4,12]", 12), "\"v\" overlaps \"w\""},
        {pair("w", "[8,16]", 16), "duplicate"},
        {raw_file(R"({"w":7})"), "\"w\" has no valid dtype"},
        {raw_file(R"({"__metadata__":{"step":7}})"), "\"step\" must be a string"},
        {raw_file(R"({"__metadata__":[]})"), "__metadata__ must be an object"},
        {raw_file("[]"), "not an object"},
        {raw_file("{\"\xff\":1}"), "bad JSON"},
        {raw_file("{\"a\\"), "bad JSON"},
        {raw_file(""), "bad JSON"},
        {std::string(64, '\xff'), "not a safetensors file"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
    };
    const Folder folder;
    for (const auto &[contents, words] : cases) {
        const std::string path = folder.write("bad.safetensors", contents);
        EXPECT_TRUE(refused(Opened(path).status, FFK_ERROR_CORRUPT, {path, words}));
    }
}

TEST(CheckpointReader, LimitsAndOtherFormatsAreNamed) {
    const std::pair<std::string, std::string> cases[] = {
        {one_tensor("\"F128\"", "[1]", "[0,16]", 16), "\"F128\""},
        {raw_file("{\"w\":" + std::string(100000, '[')), "limit of 64"},
        {raw_file("{\"w\":[" + std::string(1 << 23, ',')), "limit of 8388608 items"},
        {Model{{tensor(std::string(1025, 'n'), F32, {1})}}.file(), "limit is 1024"},
        {Model{{tensor("model.layers.99999999999999999999.mlp.w", F32, {1})}}.file(),
         "65536 layers"},
        {Model{{tensor("model.layers.0.mlp.experts.9999999.w", F32, {1})}}.file(), "4096 experts"},
        {std::string("tjgg\3\0\0\0\0\0\0\0", 12), "before GGUF"},
        {std::string("PK\3\4\0\0\10\10", 8), "PyTorch"},
    };
    for (const auto &[contents, words] : cases)
        EXPECT_TRUE(refused(Opened(contents, "").status, FFK_ERROR_UNSUPPORTED, {words}));
    EXPECT_EQ(Opened(Model{{tensor(std::string(1024, '['), F32, {1})}}, "").info().tensors, 1);
}

TEST(CheckpointReader, AnyChangedHeaderByteGivesAStatus) {
    Model model;
    add_ffn(model, {.prefix = "layers.0.mlp.experts.1."}, F16, 2, 2);
    const std::string whole = model.file();
    int loaded = 0, refusals = 0;
    for (size_t at = 0; at < whole.size() - 24; at++)
        for (char byte : {'\0', '0', '9', '"', '[', ',', '-', '\\', '\xff'}) {
            std::string changed = whole;
            changed[at] = byte;
            const Opened opened(changed, "");
            const bool good =
                opened.status == FFK_OK &&
                try_layer(opened, 0, {.part = FFK_PART_ONE_EXPERT, .expert = 1}) == FFK_OK;
            (good ? loaded : refusals)++;
            if (good)
                EXPECT_EQ(opened.describe(0, 1).weight_bytes, 24);
            else
                EXPECT_TRUE(contains(ffk_last_error(), "memory")) << ffk_last_error();
        }
    EXPECT_GT(loaded, 0);
    EXPECT_GT(refusals, loaded);
}

TEST(CheckpointReader, OpensAHundredThousandTensors) {
    constexpr int layers = 100, experts = 334;
    Model model;
    for (int i = 0; i < layers * experts; i++)
        for (const char *module : {"gate", "up", "down"})
            model.tensors.push_back({text("model.layers.%d.mlp.experts.%d.%s_proj.weight",
                                          i / experts, i % experts, module),
                                     "F16",
                                     {1, 1},
                                     "ab"});
    const Opened opened(model, "");
    EXPECT_EQ(opened.info().tensors, 100200);
    ASSERT_EQ(opened.info().layers, layers);
    for (int layer = 0; layer < layers; layer++)
        EXPECT_EQ(opened.describe_with(layer, {}).weight_bytes, 6 * experts);
}

// All other data is unreadable, so touching it would end the process.
TEST(CheckpointReader, LoadingTouchesOnlyTheExpertsBytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const int64_t width = page / 4;
    const Model model{{tensor("model.layers.0.mlp.experts.gate_up_proj", F32, {3, 4, width}),
                       tensor("model.layers.0.mlp.experts.down_proj", F32, {3, width, 2}),
                       tensor("model.layers.1.mlp.down_proj.weight", F32, {4, width})}};
    const Linear fused = linear(model.tensors[0], 1);
    for (int shift : {0, 1}) {
        const std::string file = model.file(shift);
        const size_t header = file.size() - 22 * page;
        char *region = static_cast<char *>(
            mmap(nullptr, 24 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        ASSERT_NE(region, MAP_FAILED);
        char *data = region + page, *start = data + shift - header;
        file.copy(start, file.size());
        ASSERT_EQ(mprotect(data + shift * page, (23 - shift) * page, PROT_NONE), 0);

        ffk_checkpoint *opened = nullptr;
        require(ffk_checkpoint_open_memory(start, file.size(), nullptr, &opened));
        ffk_layer_info info{FFK_SIZED(ffk_layer_info)};
        const ffk_load_options second{FFK_SIZED(ffk_load_options), .part = FFK_PART_ONE_EXPERT,
                                      .expert = 1};
        require(ffk_checkpoint_get_layer_info(opened, 0, &second, &info));
        ASSERT_EQ(mprotect(data + 4 * page, 4 * page + shift, PROT_READ), 0);
        ASSERT_EQ(mprotect(data + 14 * page, 2 * page + shift, PROT_READ), 0);
        expect_ffn(opened,
                   {fused.take_rows(0, 2), fused.take_rows(2, 2), linear(model.tensors[1], 1)}, 0,
                   second);
        ffk_checkpoint_close(opened);
        munmap(region, 24 * page);
    }
}

TEST(CheckpointReader, BadArgumentsAreNamed) {
    const Opened opened(Model{{tensor("x", F32, {1})}}, "");
    ffk_checkpoint *none = nullptr;
    ffk_tensor sized{FFK_SIZED(ffk_tensor)}, unsized{};
    const char *key = nullptr;
    constexpr ffk_status invalid = FFK_ERROR_INVALID, missing = FFK_ERROR_NOT_FOUND;
    EXPECT_TRUE(refused(ffk_checkpoint_open(nullptr, &none), invalid, {"path is NULL"}));
    EXPECT_TRUE(refused(ffk_checkpoint_open("x", nullptr), invalid, {"checkpoint is NULL"}));
    EXPECT_TRUE(refused(ffk_checkpoint_open_memory(nullptr, 8, nullptr, &none), invalid, {"data"}));
    EXPECT_TRUE(refused(ffk_checkpoint_get_info(opened, nullptr), invalid, {"info is NULL"}));
    EXPECT_TRUE(refused(ffk_checkpoint_get_tensor(nullptr, 0, &sized), invalid, {"checkpoint"}));
    EXPECT_TRUE(refused(ffk_checkpoint_get_tensor(opened, 0, &unsized), invalid, {"struct_size"}));
    EXPECT_TRUE(refused(ffk_checkpoint_get_tensor(opened, 1, &sized), missing, {"index is 1"}));
    EXPECT_TRUE(refused(ffk_checkpoint_get_metadata(opened, -1, &key, &key), missing, {"-1"}));
    EXPECT_TRUE(refused(ffk_checkpoint_find_tensor(opened, "%s", &sized), missing, {"\"%s\""}));
    EXPECT_TRUE(refused(try_layer(opened), missing, {"no FFN"}));
    EXPECT_EQ(sized.name, nullptr);
    ffk_checkpoint_close(nullptr);
}

} // namespace
} // namespace ffk_test::checkpoint
