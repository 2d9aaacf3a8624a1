// A file past a limit is refused before anything is built from it.
#include "tests/checkpoint/gguf_file.h"
#include "tests/hardening/meter.h"
#include "tests/support/text.h"

#include <filesystem>

namespace ffk_test::checkpoint {
namespace {

class Limits : public testing::Test {
  protected:
    // `start` and then a hole, which takes no room on the disk.
    std::string sparse(const std::string &name, const std::string &start, uint64_t bytes) const {
        const std::string path = folder.write(name, start);
        std::filesystem::resize_file(path, bytes);
        return path;
    }

    // The reader may pass over `scanned` bytes once, and keep none of them.
    static void expect_quick_refusal(const std::string &path, const std::string &words,
                                     int64_t scanned = 0,
                                     ffk_status status = FFK_ERROR_UNSUPPORTED) {
        SCOPED_TRACE(words);
        const Meter meter;
        EXPECT_TRUE(refused(Opened(path).status, status, {path, words}));
        EXPECT_GT(meter.blocks, 0);
        EXPECT_LT(meter.blocks, 2000 + 50 * scanned);
        EXPECT_LT(meter.bytes, 16 << 10);
    }

    Folder folder;
};

constexpr uint64_t header_limit = 100'000'000, huge = uint64_t{1} << 30;

std::string repeated(const std::string &piece, int count) {
    std::string whole;
    for (int i = 0; i < count; i++)
        whole += piece;
    return whole;
}

TEST_F(Limits, SizesAreRefusedUnread) {
    expect_quick_refusal(sparse("a.safetensors", raw(header_limit + 1), huge), "limit is 100000000",
                         0, FFK_ERROR_CORRUPT);
    expect_quick_refusal(sparse("index.json", "{", header_limit + 1), "limit is 100000000");
    folder.write("model/model.safetensors", raw_file("{}"));
    sparse("model/config.json", "{", (16 << 20) + 1);
    expect_quick_refusal(folder / "model", "limit is 16777216");
}

TEST_F(Limits, JsonIsRefusedUnparsed) {
    const auto with = [&](const std::string &header) {
        return folder.write("a.safetensors", raw_file(header));
    };
    expect_quick_refusal(with(repeated("{\"a\":", 100000)), "limit of 64", 5 * 65);
    expect_quick_refusal(with("{\"a\":[" + std::string(1 << 23, ',')), "8388608 items", 1 << 23);
    const std::string members = "{" + repeated("\"\":0,", 1'000'002);
    expect_quick_refusal(with(members), "1000000 tensors", std::ssize(members));
}

TEST_F(Limits, ClosingBracketsAtTheStartAreBadJson) {
    for (const std::string &rest : {std::string(":"), std::string(200, '[')})
        EXPECT_TRUE(refused(Opened(raw_file(std::string(100, ']') + rest), "").status,
                            FFK_ERROR_CORRUPT, {"bad JSON"}));
}

TEST_F(Limits, GgufIsRefusedByTheCountsThatItStates) {
    const auto with_key = [&](const std::string &value) {
        return sparse("a.gguf", Gguf("").key("big", value).file(), huge);
    };
    const auto with_counts = [&](uint64_t tensors, uint64_t keys) {
        return sparse("a.gguf", "GGUF" + raw(3U) + raw(tensors) + raw(keys), huge);
    };
    expect_quick_refusal(with_counts(1'000'001, 0), "1000001 tensors; the limit is 1000000");
    expect_quick_refusal(with_counts(0, 65537), "65537 keys; the limit is 65536");
    expect_quick_refusal(with_key(raw(8U) + raw(header_limit)), "limit of 100000000");
    expect_quick_refusal(with_key(array_of(8, header_limit / 8, "")), "limit of 100000000");
    expect_quick_refusal(folder.write("a.gguf", Gguf().key("split.count", u16(16385)).file()),
                         "limit is 16384");
    EXPECT_EQ(Opened(with_key(array_of(0, header_limit - 100, ""))).info().metadata, 1);
}

// An index that puts a tensor in each of `count` spellings of "a".
std::string index_of_spellings(int count) {
    std::string map;
    for (int i = 0; i < count; i++) {
        map += text("%s\"%d\": \"", i ? "," : "", i);
        for (int bit = 0; bit < 15; bit++)
            map += i >> bit & 1 ? ".//" : "./";
        map += "a\"";
    }
    return "{\"weight_map\": {" + map + "}}";
}

TEST_F(Limits, TooManyShardsAreRefusedBeforeAnyIsLookedFor) {
    EXPECT_TRUE(refused(Opened(folder.write("index.json", index_of_spellings(16385))).status,
                        FFK_ERROR_UNSUPPORTED, {"16384 shards"}));
}

TEST_F(Limits, AnIndexCannotHaveOneFileReadOverAndOver) {
    const std::string index = folder.write("index.json", index_of_spellings(100));
    const std::string note = R"("__metadata__": {"note": ")" + std::string(100000, 'n') + "\"}";
    const std::string tensor = R"(, "0": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]})";
    for (const std::string &members : {note, note + tensor}) {
        folder.write("a", raw_file("{" + members + "}"));
        const Meter meter;
        EXPECT_TRUE(refused(Opened(index).status, FFK_ERROR_CORRUPT, {"by the index twice"}));
        EXPECT_LT(meter.bytes, 10 * std::ssize(members));
    }
}

} // namespace
} // namespace ffk_test::checkpoint
