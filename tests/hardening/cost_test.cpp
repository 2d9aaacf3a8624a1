// Opening costs what the header does, and loading what the layer does.
#include "tests/checkpoint/grouped_model.h"
#include "tests/checkpoint/moe_model.h"
#include "tests/hardening/meter.h"
#include "tests/support/text.h"

#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace ffk_test::checkpoint {
namespace {

constexpr int layer_tensors = 100, shard_tensors = 50;

// Layers of 33 experts and a router, or in GGUF a dense FFN among other tensors.
std::string tensor_name(bool gguf, int index) {
    static const char *const modules[] = {"gate", "up", "down"};
    const int layer = index / layer_tensors, i = index % layer_tensors;
    if (gguf)
        return i < 3 ? text("blk.%d.ffn_%s.weight", layer, modules[i])
                     : text("blk.%d.other_%d.weight", layer, i);
    return i < 99
               ? text("model.layers.%d.mlp.experts.%d.%s_proj.weight", layer, i / 3, modules[i % 3])
               : text("model.layers.%d.mlp.gate.weight", layer);
}

Model model_of(bool gguf, int first, int count) {
    Model model;
    for (int i = first; i < first + count; i++) {
        const int rows = i % layer_tensors == 99 ? 33 : 1;
        model.tensors.push_back({tensor_name(gguf, i), "F16", {rows, 1}, std::string(2 * rows, 0)});
    }
    return model;
}

constexpr const char *mixtral = R"({"model_type": "mixtral", "num_experts_per_tok": 2})";

void write_safetensors(const Folder &folder, int tensors) {
    folder.write("model.safetensors", model_of(false, 0, tensors).file());
}

void write_shards(const Folder &folder, int tensors) {
    std::string map;
    for (int first = 0; first < tensors; first += shard_tensors) {
        const Model shard = model_of(false, first, shard_tensors);
        folder.write(std::to_string(first), shard.file());
        for (const Tensor &item : shard.tensors)
            map += text(R"(,"%s":"%d")", item.name.c_str(), first);
    }
    folder.write("model.safetensors.index.json", R"({"weight_map":{)" + map.substr(1) + "}}");
}

void write_gguf(const Folder &folder, int tensors) {
    Gguf gguf;
    gguf.model = model_of(true, 0, tensors);
    folder.write("model.gguf", gguf.file());
}

struct Cost {
    int64_t open_blocks, open_allocations, load_blocks;
};

Cost cost_of(void (*write)(const Folder &, int), int tensors) {
    const Folder folder;
    write(folder, tensors);
    folder.write("config.json", mixtral);
    const Meter meter;
    const Opened opened(folder.path);
    Cost cost{meter.blocks, meter.allocations};
    const ffk_layer_desc *layer = nullptr;
    require(ffk_checkpoint_get_layer_desc(opened, tensors / layer_tensors - 1, nullptr, &layer));
    ffk_checkpoint_release_layer_desc(layer);
    cost.load_blocks = meter.blocks - cost.open_blocks;
    EXPECT_EQ(opened.info().tensors, tensors);
    return cost;
}

// 100 times the tensors have longer numbers in their names, and take longer to sort. Anything
// quadratic would cost thousands of times as much.
TEST(Cost, AHundredThousandTensorsOpenInProportionAndDoNotSlowALayer) {
    for (const auto write : {write_safetensors, write_shards, write_gguf}) {
        const Cost small = cost_of(write, 1000), large = cost_of(write, 100000);
        EXPECT_GT(large.open_blocks, 90 * small.open_blocks);
        EXPECT_LT(large.open_blocks, 125 * small.open_blocks);
        EXPECT_LT(large.open_allocations, 105 * small.open_allocations);
        EXPECT_LT(large.load_blocks, 1.05 * small.load_blocks);
    }
}

// The operation's own copy is the layer's size. Only a misaligned file takes as much again.
TEST(Cost, ADescriptorTakesAtMostTheLayersSizeAndAQueryNoneOfIt) {
    constexpr int64_t tables = 32 << 10; // Of the experts and their pointers.
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    for (const GroupedFormat &format : grouped_formats())
        for (const int shift : {0, 1}) {
            SCOPED_TRACE(format.name);
            const Opened opened = MoeModel("in " + format.name).open(shift);
            const int64_t size = opened.describe_with(0, {}).weight_bytes;
            ASSERT_GT(size, 2 * tables);
            const Meter meter;
            ffk_support support = FFK_SUPPORT_NONE;
            require(ffk_checkpoint_query_layer(opened, cpu.context(), 0, nullptr, &support));
            const int64_t queried = meter.bytes;
            EXPECT_LT(queried, tables);
            require(try_layer(opened));
            EXPECT_LT(meter.bytes - queried, shift * size + tables);
        }
}

// A file in memory, in which a stray read ends the process.
class Fenced {
  public:
    explicit Fenced(const std::string &file) : bytes(file.size()) {
        data = static_cast<char *>(
            mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        if (data == MAP_FAILED)
            throw std::runtime_error("cannot map a file");
        file.copy(data, bytes);
        EXPECT_EQ(mprotect(data, bytes, PROT_NONE), 0);
    }
    ~Fenced() { munmap(data, bytes); }

    // Opens every page that holds any of these bytes.
    void allow(const void *start, size_t count) const {
        const size_t offset = static_cast<const char *>(start) - data;
        const size_t before = offset % sysconf(_SC_PAGESIZE);
        EXPECT_EQ(mprotect(data + offset - before, before + count, PROT_READ), 0);
    }

    char *data;
    size_t bytes;
};

// Layer 0 lies between copies of itself, and blank pages keep them off its pages and the header's.
TEST(Cost, OpeningReadsNoTensorAndLoadingNoOtherLayer) {
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    const int64_t page = sysconf(_SC_PAGESIZE);
    for (const std::string &family : moe_families) {
        SCOPED_TRACE(family);
        MoeModel model(family);
        const std::vector<Tensor> wanted = std::exchange(model.gguf.model.tensors, {});
        for (const char *layer : {".1.", ".0.", ".2."}) {
            model.gguf.model.set({layer, "I8", {page}, std::string(page, 0)});
            for (Tensor item : wanted) {
                item.name.replace(item.name.find(".0."), 3, layer);
                model.gguf.model.tensors.push_back(item);
            }
        }
        for (const int shift : {0, 1}) {
            const std::string file = model.file(shift);
            const Fenced fenced(file);
            fenced.allow(fenced.data, file.find(std::string(page, 0)) + 64);
            ffk_checkpoint *opened = nullptr;
            require(ffk_checkpoint_open_memory(
                fenced.data, fenced.bytes, model.config.empty() ? nullptr : model.config.c_str(),
                &opened));
            ffk_layer_info info{FFK_SIZED(ffk_layer_info)};
            const auto allow = [&](const char *ending) {
                for (const Tensor &item : wanted) {
                    ffk_tensor found{FFK_SIZED(ffk_tensor)};
                    require(ffk_checkpoint_find_tensor(opened, item.name.c_str(), &found));
                    if (item.name.ends_with(ending))
                        fenced.allow(found.data, found.bytes);
                }
            };
            allow("weight_shape");
            require(ffk_checkpoint_get_layer_info(opened, 0, nullptr, &info));
            allow("");
            EXPECT_TRUE(tokens_close(run_layer(cpu, opened), model.answer()));
            ffk_checkpoint_close(opened);
        }
    }
}

} // namespace
} // namespace ffk_test::checkpoint
