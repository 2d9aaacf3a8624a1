// Ranges of experts, and slices of the intermediate dimension.
#include "tests/checkpoint/moe_model.h"
#include "tests/support/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

namespace ffk_test::checkpoint {
namespace {

using Shards = std::vector<ffk_load_options>;

const std::string mlp = "model.layers.0.mlp.";

Shards by_rank(int32_t expert_ranks, int32_t intermediate_ranks) {
    Shards shards;
    for (int32_t i = 0; i < expert_ranks * intermediate_ranks; i++)
        shards.push_back({.experts = {.rank = i % expert_ranks, .ranks = expert_ranks},
                          .intermediate = {.rank = i / expert_ranks, .ranks = intermediate_ranks}});
    return shards;
}

Shards by_edges(const std::vector<int64_t> &edges) {
    Shards shards;
    for (size_t i = 1; i < edges.size(); i++)
        shards.push_back(
            {.intermediate = {.first = edges[i - 1], .count = edges[i] - edges[i - 1]}});
    return shards;
}

class ShardTest : public DeviceTest {
  protected:
    // The last shard gets the residual, which is then taken off so that it hides no error.
    AssertionResult adds_up(const Opened &opened, const Shards &shards,
                            const ffk_load_options &common = {}) const {
        const std::vector<float> x = moe_input();
        Vector sum(x.size());
        for (size_t s = 0; s < shards.size(); s++) {
            ffk_load_options options = common;
            options.experts = shards[s].experts;
            options.intermediate = shards[s].intermediate;
            const bool residual = s + 1 == shards.size();
            const Vector part = run_layer(device, opened, options, residual);
            for (size_t i = 0; i < sum.size(); i++)
                sum[i] += part[i] - (residual ? x[i] : 0);
        }
        return tokens_close(sum, run_layer(device, opened, common));
    }
};

FFK_DEVICE_SUITE_OF(CheckpointShard, ShardTest);

TEST_P(CheckpointShard, ShardsOfEveryFamilyAddUp) {
    for (const std::string &family : moe_families) {
        const Opened opened = MoeModel(family).open();
        for (const int32_t ranks : {2, 3, 8}) {
            EXPECT_TRUE(adds_up(opened, by_rank(ranks, 1))) << family << ", experts / " << ranks;
            EXPECT_TRUE(adds_up(opened, by_rank(1, ranks))) << family << ", width / " << ranks;
        }
        EXPECT_TRUE(adds_up(opened, by_rank(3, 2))) << family;
    }
}

TEST_P(CheckpointShard, QuickSlicesCutBlocksOfScalesAtAnyAlignment) {
    MoeModel layer("deepseek_v3");
    layer.gguf.model.set(tensor("model.layers.0.post_attention_layernorm.weight", BF16, {64}));
    const Shards shards = by_edges({0, 37, 131, 200});
    EXPECT_TRUE(adds_up(layer.open(), shards, {.norm = true}));
    EXPECT_TRUE(adds_up(layer.open(1), shards));
    EXPECT_TRUE(adds_up(layer.open(), shards, {.part = FFK_PART_ONE_EXPERT, .expert = 2}));
    if (!device.is_gpu()) {
        EXPECT_TRUE(adds_up(layer.open(1), shards, {.storage = FFK_STORAGE_BORROW}));
    }
}

TEST_P(CheckpointShard, EachRangeOfExpertsMayBeSlicedItsOwnWay) {
    const Shards shards{{.experts = {.count = 3}, .intermediate = {.count = 5}},
                        {.experts = {.count = 3}, .intermediate = {.first = 5, .count = 19}},
                        {.experts = {.first = 3, .count = 5}}};
    EXPECT_TRUE(adds_up(MoeModel("qwen2_moe").open(), shards));
}

TEST_P(CheckpointShard, EvenSlicesRoundActivationsAsTheWholeDoes) {
    EXPECT_TRUE(
        adds_up(MoeModel("deepseek_v3").open(), by_rank(2, 2), {.quantize_activations = true}));
}

TEST_P(CheckpointShard, ADenseLayerWithBiasesTakesEitherSplit) {
    const Model model{{tensor(mlp + "gate_up_proj.weight", BF16, {200, moe_hidden}),
                       tensor(mlp + "gate_up_proj.bias", BF16, {200}),
                       tensor(mlp + "down_proj.weight", BF16, {moe_hidden, 100}),
                       tensor(mlp + "down_proj.bias", BF16, {moe_hidden})}};
    const Opened opened(model, "");
    for (const int32_t ranks : {2, 3, 8}) {
        EXPECT_TRUE(adds_up(opened, by_rank(1, ranks))) << ranks;
        EXPECT_TRUE(adds_up(opened, by_rank(ranks, 2))) << ranks;
    }
}

TEST(CheckpointSlices, EvenPartsEndWhereFastKernelsWantThem) {
    const auto widths = [](const char *family, int32_t ranks) {
        const Opened opened = MoeModel(family).open();
        std::vector<int64_t> counts;
        for (const ffk_load_options &shard : by_rank(1, ranks))
            counts.push_back(opened.describe_with(0, shard).held_intermediate.count);
        return counts;
    };
    EXPECT_EQ(widths("deepseek_v3", 2), (std::vector<int64_t>{128, 72}));
    EXPECT_EQ(widths("deepseek_v3", 3), (std::vector<int64_t>{64, 64, 72}));
    EXPECT_EQ(widths("gguf llama", 3), (std::vector<int64_t>{64, 96, 96}));
    EXPECT_EQ(widths("mixtral", 4), (std::vector<int64_t>{10, 10, 10, 10}));
}

TEST(CheckpointSlices, ARangeNeedsNoOtherExpertsInTheFiles) {
    MoeModel layer("mixtral");
    std::erase_if(layer.gguf.model.tensors,
                  [](const Tensor &item) { return contains(item.name, "experts.0."); });
    const Opened opened = layer.open();
    const LayerDescriptor desc = layer_descriptor(opened, 0, {.experts = {.first = 5, .count = 3}});
    EXPECT_EQ(std::tuple(desc->moe->first_expert, desc->moe->experts, desc->moe->router->rows),
              std::tuple(5, 3, 8));
}

TEST(CheckpointSlices, WrongSlicesAreRefusedWithWhatWorks) {
    const Opened opened = MoeModel("gguf llama").open();
    constexpr ffk_status invalid = FFK_ERROR_INVALID, unsupported = FFK_ERROR_UNSUPPORTED;
    const std::tuple<ffk_load_options, ffk_status, std::vector<std::string>> cases[] = {
        {{.intermediate = {.first = 40, .count = 50}},
         unsupported,
         {"ffn_down_exps", "multiples of 32", "64 from 32"}},
        {{.intermediate = {.ranks = 9}}, unsupported, {"multiples of 32", "at most 8 ranks"}},
        {{.intermediate = {.first = 224, .count = 64}}, invalid, {"256 inputs"}},
        {{.intermediate = {.first = INT64_MAX, .count = INT64_MAX}}, invalid, {"256 inputs"}},
        {{.intermediate = {.first = 32}}, invalid, {"options.intermediate", "count of 0"}},
        {{.experts = {.first = -1, .count = 2}}, invalid, {"options.experts", "-1"}},
        {{.experts = {.rank = 2, .ranks = 2}}, invalid, {"options.experts.rank is 2"}},
        {{.experts = {.count = 2, .ranks = 2}}, invalid, {"both"}},
        {{.experts = {.ranks = 9}}, invalid, {"8 experts", "9 ranks"}},
        {{.experts = {.first = 6, .count = 3}}, FFK_ERROR_NOT_FOUND, {"0 to 7"}},
        {{.part = FFK_PART_ONE_EXPERT, .experts = {.ranks = 2}}, invalid, {"single expert"}}};
    for (const auto &[options, status, words] : cases)
        EXPECT_TRUE(refused(try_layer(opened, 0, options), status, words));
    EXPECT_EQ(opened.describe_with(0, {}).slice_multiple, 32);
}

// Pages that hold nothing of the shard are unreadable, so touching one would end the process.
TEST(CheckpointSlices, OnlyTheShardsBytesAreRead) {
    const int64_t page = sysconf(_SC_PAGESIZE), quarter = page / 2, width = 4 * quarter;
    const Model model{{tensor(mlp + "experts.gate_up_proj", F32, {3, 2 * width, 2}),
                       tensor(mlp + "experts.down_proj", F32, {3, 2, width})}};
    const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    for (const int shift : {0, 1}) {
        const std::string file = model.file(shift);
        const size_t size = file.size() + 2 * page, header = file.size() - 72 * width;
        char *region = static_cast<char *>(
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        ASSERT_NE(region, MAP_FAILED);
        char *data = region + page, *start = data + shift - header;
        file.copy(start, file.size());
        ffk_checkpoint *opened = nullptr;
        require(ffk_checkpoint_open_memory(start, file.size(), nullptr, &opened));
        ASSERT_EQ(mprotect(data, size - page, PROT_NONE), 0);
        // The third quarter of expert 1's gate, of its up, and of both rows of its down.
        for (const int64_t half : {2, 3}) {
            const int64_t rows = half * width + 2 * quarter;
            ASSERT_EQ(mprotect(data + 8 * rows, 8 * quarter + shift, PROT_READ), 0);
            ASSERT_EQ(mprotect(data + 48 * width + 4 * rows, 4 * quarter + shift, PROT_READ), 0);
        }
        for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW}) {
            const ffk_load_options options{FFK_SIZED(ffk_load_options),
                                           .part = FFK_PART_ROUTED_EXPERTS,
                                           .experts = {.rank = 1, .ranks = 3},
                                           .intermediate = {.rank = 2, .ranks = 4},
                                           .top_k = 1,
                                           .storage = storage};
            ffk_op *op = nullptr;
            ffk_op_info info{FFK_SIZED(ffk_op_info)};
            require(ffk_checkpoint_load_layer(opened, cpu.stream(), 0, &options, &op));
            require(ffk_op_get_info(op, &info));
            EXPECT_EQ(info.weight_bytes, 24 * quarter);
            ffk_op_destroy(op);
        }
        ffk_checkpoint_close(opened);
        munmap(region, size);
    }
}

} // namespace
} // namespace ffk_test::checkpoint
