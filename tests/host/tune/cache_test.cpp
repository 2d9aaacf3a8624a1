// Tuning results as text, in memory and in files.
#include "tests/host/tune/lines.h"
#include "tests/host/tune/simulated.h"

extern "C" {
#include "host/tune/table.h"
}

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <unistd.h>

namespace ffk_test {
namespace {

namespace fs = std::filesystem;
using Counts = std::array<int64_t, 4>;
constexpr Counts taken{1, 0, 0, 0}, foreign{0, 1, 0, 0}, stale{0, 0, 1, 0}, damaged{0, 0, 0, 1};

Counts listed(const ffk_tuning_counts &counts) {
    return {counts.taken, counts.foreign, counts.stale, counts.damaged};
}

// The entry with one change, and a checksum that fits.
std::string edited(const std::string &from, const std::string &to) {
    std::string body = entry();
    body.replace(body.find(from), from.size(), to);
    return sealed(body);
}

class Cache : public testing::Test {
  protected:
    Cache() { fs::create_directories(folder); }
    ~Cache() override { fs::remove_all(folder); }

    // Whether the call takes a tuned plan. Either way its answer must be right.
    bool is_hit() {
        const Problem problem = make_problem(tunable);
        const Operation op(gpu.device, problem.layer);
        Call call(gpu.device, problem);
        EXPECT_TRUE(within_bounds(call.run(op), reference(problem, Pipeline::cublaslt)));
        return op.explain(call.args).tuned;
    }

    Counts load() {
        ffk_tuning_counts counts{FFK_SIZED(ffk_tuning_counts)};
        require(ffk_tuning_load(gpu.device.context(), path.c_str(), &counts));
        return listed(counts);
    }
    ffk_status save() { return ffk_tuning_save(gpu.device.context(), path.c_str()); }
    void write(const std::string &contents) { std::ofstream(path) << contents; }
    std::string read() { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

    SimulatedGpu gpu;
    const fs::path folder = testing::TempDir() + "ffk_cache_" + std::to_string(getpid());
    fs::path path = folder / "tuning.txt";
};

TEST_F(Cache, AnEntryIsReadableAndSurvivesTheTrip) {
    EXPECT_THAT(entry(), testing::StartsWith("ffk-tuning 1 | Simulated, 132 processors"));
    EXPECT_THAT(entry(), testing::HasSubstr("| ffn, bf16 [512, 1024], x bf16, y bf16 |"));
    EXPECT_EQ(listed(gpu.import(entry())), taken);
    EXPECT_EQ(listed(gpu.import("\r\n" + entry().substr(0, entry().size() - 1) + "\r\n")), taken);
    EXPECT_EQ(gpu.exported(), entry());
    EXPECT_TRUE(is_hit());
    EXPECT_TRUE(is_cublaslt(gpu.steps.back()));
}

TEST_F(Cache, OtherCardsAndVersionsAreMisses) {
    EXPECT_EQ(listed(SimulatedGpu("Simulated 2").import(entry())), foreign);
    EXPECT_EQ(listed(SimulatedGpu("Simulated", 114).import(entry())), foreign);
    EXPECT_EQ(listed(gpu.import(edited("ffk-tuning 1", "ffk-tuning 12"))), stale);
    EXPECT_EQ(listed(gpu.import(edited("kernels ", "kernels 9"))), stale);
    for (const int64_t version : {0, 2}) {
        gpu.cublaslt_version = version;
        EXPECT_EQ(listed(gpu.import(entry())), stale);
    }
    EXPECT_FALSE(is_hit());
}

TEST_F(Cache, EveryCutAndEveryChangedByteIsAMiss) {
    for (size_t at = 0; at + 1 < entry().size(); at++) {
        std::string changed = entry();
        changed[at] ^= 1;
        ASSERT_EQ(listed(gpu.import(changed)), damaged) << changed;
        ASSERT_EQ(listed(gpu.import(entry().substr(0, at))), at ? damaged : Counts{}) << at;
    }
    EXPECT_EQ(listed(gpu.import(std::string(5000, '\0'))), damaged);
    EXPECT_EQ(listed(gpu.import(edited("tokens 24", "tokens 0"))), damaged);
    EXPECT_EQ(listed(gpu.import(edited("cublaslt 1 ", "cublaslt 0 "))), damaged);
    EXPECT_FALSE(is_hit());
}

TEST_F(Cache, AConfigThatThePlannerDoesNotListNeverRuns) {
    for (const int kernel : {int(FFK_KERNEL_STREAMING), 77, -1}) {
        const std::string wrong =
            edited(text("configs %d,", FFK_KERNEL_CUBLASLT), text("configs %d,", kernel));
        ASSERT_EQ(listed(gpu.import(wrong)), taken);
        EXPECT_FALSE(is_hit());
    }
}

TEST_F(Cache, ExportRefusesTooLittleRoom) {
    gpu.import(entry());
    std::string room(entry().size() - 1, '?');
    size_t bytes = 0;
    EXPECT_TRUE(refused(ffk_tuning_export(gpu.device.context(), room.data(), room.size(), &bytes),
                        FFK_ERROR_INVALID, "capacity"));
    EXPECT_EQ(bytes, entry().size());
    EXPECT_EQ(room, std::string(room.size(), '?'));
}

TEST_F(Cache, AMissingAnEmptyAndACutFileAreMissesThatSavingRepairs) {
    EXPECT_EQ(load(), Counts{});
    EXPECT_FALSE(fs::exists(path));
    gpu.import(entry());
    for (const size_t bytes : {size_t{0}, size_t{4}, entry().size() / 2}) {
        write(entry().substr(0, bytes));
        EXPECT_EQ(load(), bytes ? damaged : Counts{});
        require(save());
        EXPECT_EQ(read(), entry());
    }
    EXPECT_EQ(load(), taken);
}

TEST_F(Cache, SavingReplacesItsOwnEntriesAndKeepsTheRest) {
    const std::string others = edited("Simulated", "Other") + edited("kernels ", "kernels 9") +
                               edited("tokens 24", "tokens 2") +
                               edited("ffk-tuning 1", "ffk-tuning 2");
    write(edited("ns best ", "ns best 7") + others);
    const auto mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
    fs::permissions(path, mode);
    fs::create_symlink(path, folder / "link");
    gpu.import(entry());
    require(ffk_tuning_save(gpu.device.context(), (folder / "link").c_str()));
    EXPECT_EQ(read(), others + entry());
    EXPECT_EQ(fs::status(path).permissions(), mode);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

// Release 1.0 wrote version 2 of the kernels, with three configs of twelve numbers.
TEST_F(Cache, EntriesForEarlierKernelsAreStaleAndSurviveASave) {
    ffk_context *context = gpu.device.context();
    context->info.name = "NVIDIA H100 80GB HBM3";
    context->info.features = "mma sm_90 wgmma dependent-launch";
    context->facts.block_shared_bytes = 232448;
    ffk_table_destroy(context);
    require(ffk_table_create(context));

    std::string earlier;
    int64_t count = 0;
    for (int version = 1; version < FFK_KERNEL_VERSION; version++)
        for (const int cublaslt : {-1, 0, 130100})
            earlier += sealed(text(
                "ffk-tuning 1 | NVIDIA H100 80GB HBM3, 132 processors, 232448 shared bytes, mma "
                "sm_90 wgmma dependent-launch, tiled | kernels %d | cublaslt %d | layout "
                "0123456789abcdef | tokens %ld | configs 3,0,0,64,1,8,0,0,0,64,0,0 "
                "2,0,0,16,4,1,0,0,0,0,0,0 0,0,0,0,0,0,0,0,0,0,0,0 | ns best 9000 runner-up 9100 "
                "untuned 9500 cublaslt 0 | ffn, bf16 [512, 1024], x bf16, y bf16",
                version, cublaslt, ++count));
    write(earlier);
    EXPECT_EQ(load(), (Counts{0, 0, count, 0}));
    EXPECT_FALSE(is_hit());

    const Problem problem = make_problem(tunable);
    gpu.tune(Operation(gpu.device, problem.layer), Call(gpu.device, problem).args);
    require(save());
    EXPECT_EQ(read(), earlier + gpu.exported());
    EXPECT_EQ(load(), (Counts{1, 0, count, 0}));
}

TEST_F(Cache, SavingFillsAFileToTheLimitAndNoFurther) {
    constexpr size_t limit = 64 << 20;
    const auto filler = [](size_t bytes) {
        return sealed("ffk-tuning 2" + std::string(bytes - sealed("ffk-tuning 2").size(), '.'));
    };
    gpu.import(entry());
    const std::string too_much = filler(limit - entry().size() + 1);
    write(too_much);
    EXPECT_TRUE(refused(save(), FFK_ERROR_IO, path.string() + " 67108865 67108864"));
    EXPECT_TRUE(read() == too_much);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);

    write(filler(limit - entry().size()));
    require(save());
    EXPECT_EQ(fs::file_size(path), limit);
    EXPECT_EQ(load()[0], 1);
}

// More than the 64 that the table keeps before it branches on the count of tokens.
TEST_F(Cache, AmongManyBatchSizesTheNearestServes) {
    const Problem problem = make_problem(tunable);
    const Operation op(gpu.device, problem.layer);
    const Call call(gpu.device, problem);
    for (int tokens = 200; tokens >= 48; tokens--)
        gpu.import(edited("tokens 24", text("tokens %d", tokens)));
    gpu.import(edited("tokens 24", "tokens 23"));
    EXPECT_FALSE(op.explain(call.args).tuned);
    gpu.import(edited("tokens 24", "tokens 47"));
    EXPECT_TRUE(op.explain(call.args).tuned);

    SimulatedGpu other;
    other.cost_us = [](const ffk_matmul_step &step) { return is_cublaslt(step) ? 1000 : 100; };
    other.tune(Operation(other.device, problem.layer), Call(other.device, problem).args);
    gpu.import(sealed(with_field(other.exported(), "tokens", "26")));
    gpu.import(edited("tokens 24", "tokens 27"));
    EXPECT_EQ(pipeline_of(op.explain(call.args)), Pipeline::fused);
    gpu.import(edited("tokens 24", "tokens 25"));
    EXPECT_EQ(pipeline_of(op.explain(call.args)), Pipeline::cublaslt);
}

TEST_F(Cache, ThreadsThatImportAtOnceLoseNoEntry) {
    std::string lines;
    for (int i = 1; i <= 500; i++)
        lines += sealed(with_field(entry(), "layout", text("%016x", i)));
    std::vector<std::jthread> importers;
    for (int i = 0; i < 4; i++)
        importers.emplace_back([&] { gpu.import(lines); });
    importers.clear();
    EXPECT_EQ(gpu.exported().size(), lines.size());
    EXPECT_EQ(listed(gpu.import(gpu.exported())), (Counts{500, 0, 0, 0}));
}

TEST_F(Cache, FourWritersAtOnceLoseNoEntry) {
    entry();
    std::vector<std::thread> writers;
    for (int writer = 0; writer < 4; writer++)
        writers.emplace_back([this, writer] {
            for (int i = 0; i < 10; i++) {
                const SimulatedGpu rank;
                rank.import(edited("tokens 24", text("tokens %d", 100 + 10 * writer + i)));
                EXPECT_EQ(ffk_tuning_save(rank.device.context(), path.c_str()), FFK_OK);
            }
        });
    for (std::thread &writer : writers)
        writer.join();
    EXPECT_EQ(load(), (Counts{40, 0, 0, 0}));
}

TEST_F(Cache, WhatIsNoCacheIsLeftAlone) {
    write("{\"hidden_size\": 576}\n");
    EXPECT_EQ(load(), damaged);
    EXPECT_TRUE(refused(save(), FFK_ERROR_CORRUPT, path));
    EXPECT_EQ(read(), "{\"hidden_size\": 576}\n");
    for (const fs::path &bad : {folder, folder / "no" / "folder"}) {
        path = bad;
        EXPECT_TRUE(refused(save(), FFK_ERROR_IO, path));
    }
}

} // namespace
} // namespace ffk_test
