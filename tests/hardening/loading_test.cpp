// The checkpoint library when memory runs out: its own, from the C library, and the context's.
#include "tests/checkpoint/moe_model.h"
#include "tests/hardening/hooks.h"
#include "tests/hardening/meter.h"

namespace ffk_test::checkpoint {
namespace {

int fail_each_malloc(const std::function<void(Faults &)> &scenario) {
    return fail_each_allocation([&](Faults &faults) {
        const Meter meter(&faults);
        scenario(faults);
    });
}

using OwnedCheckpoint = std::unique_ptr<ffk_checkpoint, decltype(&ffk_checkpoint_close)>;

// What a caller can see of a checkpoint.
std::string listing(const ffk_checkpoint *from) {
    ffk_checkpoint_info info{FFK_SIZED(ffk_checkpoint_info)};
    require(ffk_checkpoint_get_info(from, &info));
    std::string all = text("%s, %ld layers\n", info.architecture, info.layers);
    for (int64_t i = 0; i < info.tensors; i++) {
        ffk_tensor item{FFK_SIZED(ffk_tensor)};
        require(ffk_checkpoint_get_tensor(from, i, &item));
        all += text("%s %s %ld\n", item.name, item.dtype, item.bytes);
    }
    for (int64_t i = 0; i < info.metadata; i++) {
        const char *key = nullptr, *value = nullptr;
        require(ffk_checkpoint_get_metadata(from, i, &key, &value));
        all += text("%s = %s\n", key, value);
    }
    return all;
}

void check_opening(const std::string &path) {
    SCOPED_TRACE(path);
    const std::string whole = listing(Opened(path));
    const int allocations = fail_each_malloc([&](Faults &faults) {
        ffk_checkpoint *opened = nullptr;
        faults.attempt([&] { return ffk_checkpoint_open(path.c_str(), &opened); });
        EXPECT_EQ(listing(OwnedCheckpoint(opened, ffk_checkpoint_close).get()), whole);
    });
    EXPECT_GT(allocations, 20);
}

TEST(CheckpointOutOfMemory, OpeningShardsWithAConfig) {
    const Folder folder;
    Model model;
    add_ffn(model);
    std::string map, config = "\xFF\xFE";
    for (const Tensor &item : model.tensors) {
        folder.write(item.name, Model{{item}}.file());
        map += text(R"(,"%s": "%s")", item.name.c_str(), item.name.c_str());
    }
    for (const char c : std::string(R"({"model_type": "llama", "rope": [1.5, Infinity]})"))
        config += {c, '\0'};
    folder.write("model.safetensors.index.json", R"({"weight_map": {)" + map.substr(1) + "}}");
    folder.write("config.json", config);
    check_opening(folder.path);
}

TEST(CheckpointOutOfMemory, OpeningASplitGguf) {
    const Folder folder;
    for (uint16_t number = 0; number < 2; number++) {
        Gguf part;
        part.key("split.no", u16(number)).key("split.count", u16(2));
        part.key("split.tensors.count", i32(2)).key("llama.rope.freq_base", f32(1e4));
        part.key("tokens", array_of(8, 1, counted("a")));
        part.model.set(
            blocks(text("blk.%d.ffn_up.weight", number), number ? "type 999" : "Q8_0", {1, 32}));
        folder.write(text("m-0000%d-of-00002.gguf", number + 1), part.file());
    }
    check_opening(folder.path);
}

// Misaligned, so that tensors are copied; the checkpoint keeps the copies of borrowed ones.
TEST(CheckpointOutOfMemory, GettingLayersAndViews) {
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    for (const std::string family :
         {"qwen2_moe", "qwen3_moe", "gpt_oss", "gpt_oss_mxfp4", "in gptq scattered", "in nvfp4"}) {
        SCOPED_TRACE(family);
        const MoeModel model(family);
        const std::string file = model.file(1), name = model.gguf.model.tensors.back().name;
        const ffk_load_options options{
            FFK_SIZED(ffk_load_options), .experts = {.first = 2, .count = 2},
            .storage = contains(family, "gpt") ? FFK_STORAGE_COPY : FFK_STORAGE_BORROW};
        const Vector answer = run_layer(cpu, Opened(file, model.config), options);
        const int allocations = fail_each_malloc([&](Faults &faults) {
            const Opened opened(file, model.config);
            ffk_view view{FFK_SIZED(ffk_view)};
            faults.attempt([&] { return ffk_checkpoint_get_view(opened, name.c_str(), &view); });
            attempt_op(faults, cpu, [&](ffk_op **op) {
                return ffk_checkpoint_load_layer(opened, cpu.stream(), 0, &options, op);
            });
            EXPECT_EQ(run_layer(cpu, opened, options), answer);
        });
        EXPECT_GT(allocations, 3);
    }
}

ffk_status write_file(const std::string &path, const ffk_checkpoint *keys) {
    const int64_t shape[] = {2};
    const float values[] = {1, 2};
    const ffk_tensor item{FFK_SIZED(ffk_tensor), .name = "a name of more than 16 bytes",
                          .type = F32, .rank = 1, .shape = shape};
    ffk_writer *writer = nullptr;
    ffk_status status = keys ? ffk_writer_create_gguf(path.c_str(), keys, &writer)
                             : ffk_writer_create(path.c_str(), &writer);
    if (status == FFK_OK)
        status = ffk_writer_set_metadata(writer, "note", "text");
    if (status == FFK_OK)
        status = ffk_writer_add_tensor(writer, &item);
    if (status == FFK_OK)
        status = ffk_writer_write(writer, item.name, values, sizeof values);
    if (status == FFK_OK)
        status = ffk_writer_finish(writer, nullptr, nullptr);
    ffk_writer_destroy(writer);
    return status;
}

TEST(CheckpointOutOfMemory, Writing) {
    const Opened gguf(Gguf().file(), "");
    for (const ffk_checkpoint *keys : std::array<const ffk_checkpoint *, 2>{gguf, nullptr}) {
        const Folder folder;
        require(write_file(folder / "a", keys));
        const std::string whole = folder.read("a");
        const int allocations = fail_each_malloc([&](Faults &faults) {
            folder.write("a", "old");
            faults.attempt([&] {
                EXPECT_EQ(folder.read("a"), "old");
                return write_file(folder / "a", keys);
            });
            EXPECT_EQ(folder.read("a"), whole);
            EXPECT_EQ(folder.list().size(), 1U);
        });
        EXPECT_GT(allocations, 10);
    }
}

FFK_DEVICE_SUITE_OF(LoadingOutOfMemory, HookedTest);

TEST_P(LoadingOutOfMemory, Layers) {
    for (const char *family : {"deepseek_v3", "gpt_oss", "gguf qwen2moe"}) {
        SCOPED_TRACE(family);
        const MoeModel model(family);
        const Opened opened = model.open();
        const ffk_load_options one{FFK_SIZED(ffk_load_options), .part = FFK_PART_ONE_EXPERT};
        const Vector answer = model.answer();
        const int allocations = fail_each_hook([&](Faults &faults, const Device &hooked) {
            for (const ffk_load_options *options : std::array{&one, decltype(&one){}})
                attempt_op(faults, hooked, [&](ffk_op **op) {
                    return ffk_checkpoint_load_layer(opened, hooked.stream(), 0, options, op);
                });
            EXPECT_TRUE(tokens_close(run_layer(hooked, opened), answer));
        });
        EXPECT_GE(allocations, 4);
    }
}

} // namespace
} // namespace ffk_test::checkpoint
