// The writer: the bytes that it makes, and what is left when it does not finish.
#include "tests/checkpoint/files.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/stat.h>

namespace ffk_test::checkpoint {
namespace {

using Writer = std::unique_ptr<ffk_writer, void (*)(ffk_writer *)>;
using Listing = std::vector<std::string>;

Writer create(const std::string &path = "") {
    ffk_writer *writer = nullptr;
    require(ffk_writer_create(path.empty() ? nullptr : path.c_str(), &writer));
    return {writer, ffk_writer_destroy};
}

ffk_status add(const Writer &writer, const char *name, const char *dtype, const Shape &shape,
               std::string_view data = {}) {
    const ffk_tensor added{FFK_SIZED(ffk_tensor),
                           .name = name,
                           .dtype = dtype,
                           .rank = static_cast<int32_t>(shape.size()),
                           .shape = shape.data(),
                           .data = data.data(),
                           .bytes = static_cast<int64_t>(data.size())};
    return ffk_writer_add_tensor(writer.get(), &added);
}

ffk_status write(const Writer &writer, const char *name, std::string_view data) {
    return ffk_writer_write(writer.get(), name, data.data(), data.size());
}

// Empty for a writer to a file.
std::string finish(const Writer &writer) {
    const void *data = nullptr;
    size_t bytes = 0;
    require(ffk_writer_finish(writer.get(), &data, &bytes));
    return data ? std::string(static_cast<const char *>(data), bytes) : "";
}

TEST(CheckpointWriter, QuickStreamsPiecesInAnyOrderToAnAlignedFile) {
    const std::string header = R"({"__metadata__":{"note":"a \"b\"\n"},)"
                               R"("bytes":{"dtype":"U8","shape":[3],"data_offsets":[12,15]},)"
                               R"("halves":{"dtype":"BF16","shape":[2,1],"data_offsets":[8,12]},)"
                               R"("none":{"dtype":"F32","shape":[0],"data_offsets":[8,8]},)"
                               R"("long":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})";
    const std::string expected =
        raw_file(header + std::string(-header.size() % 8, ' '), "12345678HHhhabc");
    const Folder folder;
    for (const std::string &path : {folder / "out.safetensors", std::string()}) {
        const Writer writer = create(path);
        require(ffk_writer_set_metadata(writer.get(), "note", "a \"b\"\n"));
        require(add(writer, "bytes", "U8", {3}));
        require(add(writer, "halves", "BF16", {2, 1}));
        require(add(writer, "none", "F32", {0}));
        require(add(writer, "long", "I64", {}, "12345678"));
        require(write(writer, "bytes", "a"));
        require(write(writer, "halves", "HHhh"));
        require(write(writer, "bytes", "bc"));
        const std::string memory = finish(writer);
        EXPECT_EQ(path.empty() ? memory : folder.read("out.safetensors"), expected);
    }
    EXPECT_EQ(folder.list(), Listing{"out.safetensors"});
    EXPECT_EQ(finish(create()), raw_file("{}      "));
}

TEST(CheckpointWriter, RewritesAnOpenCheckpointInPlace) {
    const Model model{{tensor("odd", I8, {3}), tensor("x", F32, {2, 5}), {"f4", "F4", {2}, "n"}}};
    const Folder folder;
    const std::string path = folder.write("model.safetensors", model.file(5));
    ASSERT_EQ(chmod(path.c_str(), 0600), 0);
    const Opened before(path);
    const Writer writer = create(path);
    for (const Tensor &item : model.tensors) {
        const ffk_tensor found = before.find(item.name);
        require(ffk_writer_add_tensor(writer.get(), &found));
    }
    finish(writer);

    const Opened after(path);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(after.find("x").data) % 4, 0U);
    for (const Tensor &item : model.tensors)
        for (const ffk_tensor &found : {before.find(item.name), after.find(item.name)})
            EXPECT_EQ(std::string(static_cast<const char *>(found.data), found.bytes), item.bytes);
    struct stat facts;
    ASSERT_EQ(stat(path.c_str(), &facts), 0);
    EXPECT_EQ(facts.st_mode & 0777, 0600U);
}

TEST(CheckpointWriter, AnAbandonedWriterLeavesNothing) {
    const Folder folder;
    folder.write("old", "precious");
    for (const char *name : {"old", "new"}) {
        const Writer writer = create(folder / name);
        require(add(writer, "w", "U8", {4}));
        require(write(writer, "w", "ab"));
        EXPECT_TRUE(refused(ffk_writer_finish(writer.get(), nullptr, nullptr), FFK_ERROR_INVALID,
                            {"\"w\"", "2 of its 4"}));
    }
    EXPECT_EQ(folder.list(), Listing{"old"});
    EXPECT_EQ(folder.read("old"), "precious");
}

TEST(CheckpointWriter, AFullDiskIsReportedAndLosesNothing) {
    const Folder folder;
    const std::string path = folder.write("old", "precious"), data(10000, 'w');
    const Writer writer = create(path);
    require(add(writer, "w", "U8", {10000}, data));

    rlimit usual;
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlimit small{4096, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    const ffk_status status = ffk_writer_finish(writer.get(), nullptr, nullptr);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
    std::signal(SIGXFSZ, handler);
    EXPECT_TRUE(refused(status, FFK_ERROR_IO, {path}));
    EXPECT_EQ(folder.read("old"), "precious");

    finish(writer);
    EXPECT_TRUE(folder.read("old").ends_with(data));
}

TEST(CheckpointWriter, APausedWriterGoesOnOrLeavesNothing) {
    const Folder folder;
    for (const bool finished : {false, true}) {
        EXPECT_EQ(folder.list(), Listing{});
        const Writer writer = create((folder / "out").c_str());
        require(add(writer, "w", "U8", {2}));
        for (const char *piece : {"a", "b"}) {
            require(write(writer, "w", piece));
            require(ffk_writer_pause(writer.get()));
        }
        if (finished)
            finish(writer);
    }
    EXPECT_EQ(folder.list(), Listing{"out"});
    EXPECT_TRUE(folder.read("out").ends_with("ab"));
}

TEST(CheckpointWriter, PathsThatCannotWorkAreRefusedAtOnce) {
    const Folder folder;
    ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
    for (const std::string &path :
         {folder.path, folder / "absent/out", folder / "absent/", folder / "pipe",
          folder / std::string(300, 'n'), std::string()}) {
        ffk_writer *writer = nullptr;
        EXPECT_TRUE(refused(ffk_writer_create(path.c_str(), &writer), FFK_ERROR_IO, {path}));
        EXPECT_EQ(writer, nullptr);
    }
    EXPECT_EQ(folder.list(), Listing{"pipe"});
}

TEST(CheckpointWriter, MisuseIsRefusedAndTheWriterStaysUsable) {
    constexpr ffk_status invalid = FFK_ERROR_INVALID;
    const Writer writer = create();
    require(add(writer, "w", "U8", {2}));
    EXPECT_TRUE(refused(add(writer, "w", "U8", {2}), invalid, {"\"w\"", "taken"}));
    EXPECT_TRUE(refused(add(writer, "__metadata__", "U8", {2}), invalid, {"taken"}));
    EXPECT_TRUE(refused(add(writer, nullptr, "U8", {2}), invalid, {"tensor.name is NULL"}));
    EXPECT_TRUE(refused(add(writer, "\xff", "U8", {2}), invalid, {"UTF-8"}));
    EXPECT_TRUE(refused(add(writer, "v", "bf16", {2}), invalid, {"\"v\"", "bf16"}));
    EXPECT_TRUE(refused(add(writer, "v", nullptr, {2}), invalid, {"dtype NULL"}));
    EXPECT_TRUE(refused(add(writer, "v", "F32", {-1}), invalid, {"negative"}));
    EXPECT_TRUE(refused(add(writer, "v", "F32", {1L << 40, 1L << 40}), invalid, {"overflows"}));
    EXPECT_TRUE(refused(add(writer, "v", "F32", {2}, "abcd"), invalid, {"4 bytes", "takes 8"}));
    EXPECT_TRUE(refused(write(writer, "v", "a"), invalid, {"\"v\" was not added"}));
    EXPECT_TRUE(refused(write(writer, "w", "abc"), invalid, {"room for 2"}));

    const ffk_tensor typed{FFK_SIZED(ffk_tensor), .name = "v", .type = F16, .data = "hh",
                           .bytes = 2};
    require(ffk_writer_add_tensor(writer.get(), &typed));
    EXPECT_TRUE(refused(write(writer, "v", "a"), invalid, {"added with its data"}));
    require(write(writer, "w", "ab"));
    EXPECT_TRUE(refused(add(writer, "u", "U8", {1}), invalid, {"nothing more"}));
    const Opened opened(finish(writer), "");
    EXPECT_EQ(opened.info().tensors, 2);
    EXPECT_STREQ(opened.find("v").dtype, "F16");
    EXPECT_TRUE(refused(write(writer, "w", ""), invalid, {"finished"}));
    EXPECT_TRUE(refused(ffk_writer_finish(nullptr, nullptr, nullptr), invalid, {"writer is NULL"}));
}

} // namespace
} // namespace ffk_test::checkpoint
