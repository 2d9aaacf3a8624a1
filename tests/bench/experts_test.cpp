// The suites of many experts and of host memory, at shapes that test only their bookkeeping.
#include "command.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

// An error of 0 would mean that nothing was compared.
void expect_checked(const std::vector<Row> &rows) {
    EXPECT_FALSE(rows.empty());
    for (const Row &row : rows) {
        EXPECT_GT(number(row, "error"), 0);
        EXPECT_LE(number(row, "error"), number(row, "tolerance"));
    }
}

TEST_F(BenchCommand, ChecksExpertsUnderBothRoutings) {
    auto all = rows("moe --shapes 160x32 --experts 5 --top-k 2 --tokens 3 --variants none");
    EXPECT_THAT(column(all, "format"), ElementsAre("bf16", "bf16", "fp8", "fp8", "q4_0", "q4_0"));
    EXPECT_THAT(column(all, "routing"),
                ElementsAre("uniform", "zipf", "uniform", "zipf", "uniform", "zipf"));
    EXPECT_THAT(column(all, "experts"), Each("5"));
    EXPECT_THAT(column(all, "top_k"), Each("2"));
    expect_checked(all);
    expect_checked(rows("moe --shapes 64x32 --experts 3 --tokens 2 --routing zipf "
                        "--formats f32,w8a8,mxfp4,q8_0_a8"));
}

TEST_F(BenchCommand, GivesTheSameAnswerHoweverTokensAreRouted) {
    const std::string layer = "moe --shapes 24x16 --formats f32 --routing zipf ";
    auto all = rows(layer + "--tokens 1,2,40 --experts 12");
    EXPECT_THAT(column(all, "variant"),
                ElementsAre("", "route", "router", "", "", "route", "router"));
    expect_checked(all);
    // The router needs an input for each expert.
    EXPECT_THAT(column(rows(layer + "--tokens 2 --experts 25"), "variant"),
                ElementsAre("", "route"));
}

TEST_F(BenchCommand, CountsOnlyTheExpertsThatAreHit) {
    auto all = rows("moe --shapes 16x8 --formats bf16 --routing uniform --variants none "
                    "--experts 6 --top-k 2 --tokens 1,2,200");
    const double expert_bytes = 3 * 16 * 8 * 2;
    ASSERT_EQ(all.size(), 3u);
    EXPECT_EQ(number(all[0], "bytes"), 2 * expert_bytes);
    // Two tokens hit 6 * (1 - (4/6)^2) experts on average.
    EXPECT_NEAR(number(all[1], "bytes") / expert_bytes, 10.0 / 3, 0.2);
    EXPECT_EQ(number(all[2], "bytes"), 6 * expert_bytes);
}

TEST_F(BenchCommand, SkewsTheRoutingByZipfsLaw) {
    auto all = rows("moe --shapes 8x8 --formats f32 --variants none --experts 64 --top-k 1 "
                    "--tokens 32");
    double harmonic = 0, uniform = 0, zipf = 0;
    for (int rank = 1; rank <= 64; rank++)
        harmonic += 1.0 / rank;
    for (int rank = 1; rank <= 64; rank++) {
        uniform += 1 - std::pow(1 - 1.0 / 64, 32);
        zipf += 1 - std::pow(1 - 1 / (rank * harmonic), 32);
    }
    // 25.3 and 17.6 experts. The calls share 9 batches of tokens, so the mean varies by about 0.7.
    const double expert_bytes = 3 * 8 * 8 * 4;
    ASSERT_EQ(all.size(), 2u);
    EXPECT_NEAR(number(all[0], "bytes") / expert_bytes, uniform, 2);
    EXPECT_NEAR(number(all[1], "bytes") / expert_bytes, zipf, 2);
}

TEST_F(BenchCommand, ListsAndTunesThePlansOfExperts) {
    auto all = rows("moe --shapes 32x32 --formats f16 --tokens 1 --routing uniform "
                    "--variants none --plans all --tune");
    ASSERT_GE(all.size(), 2u);
    EXPECT_EQ(all[1].at("variant"), "plan 0");
    EXPECT_NE(all[1].at("kernels"), "");
    EXPECT_EQ(all[1].at("kernels"), all[0].at("kernels"));
}

TEST_F(BenchCommand, QuickServesRequestsToManyCallers) {
    auto all = rows("serving --shapes 32x24 --experts 5 --requests 23 --callers 4 --repeats 2");
    EXPECT_THAT(column(all, "op"), ElementsAre("ffn", "ffn", "moe", "moe"));
    EXPECT_THAT(column(all, "callers"), ElementsAre("1", "4", "1", "1"));
    EXPECT_THAT(column(all, "tokens"), ElementsAre("1", "1", "4", "23"));
    EXPECT_THAT(column(all, "requests"), Each("23"));
    expect_checked(all);
    for (const Row &row : all) {
        std::vector<double> latencies;
        for (const char *name : {"min_us", "p50_us", "p90_us", "p95_us", "p99_us", "max_us"})
            latencies.push_back(number(row, name));
        EXPECT_TRUE(std::is_sorted(latencies.begin(), latencies.end()));
        EXPECT_NEAR(number(row, "requests_per_s") * number(row, "median_us"), 1e6, 100);
        EXPECT_NEAR(number(row, "latency_ratio") * number(all[0], "mean_us") /
                        number(row, "mean_us"),
                    1, 1e-3);
    }
    EXPECT_THAT(out, HasSubstr("4 threads:"));
}

TEST_F(BenchCommand, ServesSixtyFourCallersByDefault) {
    auto all = rows("serving --shapes 32x32 --formats q8_0 --requests 64 --memory pinned");
    ASSERT_THAT(column(all, "callers"), ElementsAre("1", "64", "1"));
    EXPECT_THAT(column(all, "memory"), Each("pinned"));
    EXPECT_THAT(column(all, "target_us"), Each(""));
    expect_checked(all);
}

TEST_F(BenchCommand, ChecksTheRoundTripInBothKindsOfMemory) {
    auto all = rows("roundtrip --shapes 40x24 --impl ffk");
    EXPECT_EQ(column(all, "tokens"), split("1,4,8,16,32,64,128,256,512", ','));
    EXPECT_THAT(column(all, "memory"), Each("pageable"));
    EXPECT_THAT(column(all, "mode"), Each("host"));
    expect_checked(all);
    all = rows("roundtrip --shapes 40x24 --impl ffk --tokens 3 --memory pinned,pageable");
    EXPECT_THAT(column(all, "memory"), ElementsAre("pageable", "pinned"));
    expect_checked(all);
}

double median_of_three(const std::vector<Row> &rows, const std::string &name, const Row &key) {
    std::vector<double> values;
    for (const Row &row : rows)
        if (std::includes(row.begin(), row.end(), key.begin(), key.end()))
            values.push_back(number(row, name));
    std::sort(values.begin(), values.end());
    EXPECT_EQ(values.size(), 3u);
    return values.at(1);
}

TEST_F(BenchCommand, KeepsEverySampleOfAScan) {
    ASSERT_EQ(run("scan --shapes 24x16 --experts 3 --batches 5,1 --iterations 3 --repeats 3 "
                  "--output " +
                  path + "/new/er"),
              0)
        << err;
    const std::string folder = path + "/new/er/24x16-f32-001/";
    auto samples = read_csv(folder + "samples.csv"), repeats = read_csv(folder + "repeats.csv");
    auto results = read_csv(folder + "results.csv");
    EXPECT_EQ(samples.size(), 3u * 2 * 3);
    EXPECT_THAT(column(repeats, "repeat"), ElementsAre("1", "1", "2", "2", "3", "3"));
    for (const Row &row : repeats)
        EXPECT_EQ(number(row, "median_us"),
                  median_of_three(samples, "time_us",
                                  {{"repeat", row.at("repeat")}, {"tokens", row.at("tokens")}}));
    EXPECT_THAT(column(results, "tokens"), ElementsAre("1", "5"));
    EXPECT_THAT(column(results, "experts"), Each("3"));
    for (const Row &row : results)
        EXPECT_EQ(number(row, "median_us"),
                  median_of_three(repeats, "median_us", {{"tokens", row.at("tokens")}}));
    expect_checked(results);
    EXPECT_THAT(out, HasSubstr("Repeat 3 of 3"));
}

TEST_F(BenchCommand, NeverWritesOverAnEarlierScan) {
    const std::string scan = "scan --shapes 8x8 --tokens 1 --iterations 2 --output " + path;
    ASSERT_EQ(run(scan), 0) << err;
    const std::string first = read_text(path + "/8x8-f32-001/samples.csv");
    std::filesystem::create_directory(path + "/8x8-f32-002");
    ASSERT_EQ(run(scan + " --iterations 3"), 0) << err;
    EXPECT_EQ(read_text(path + "/8x8-f32-001/samples.csv"), first);
    EXPECT_TRUE(std::filesystem::is_empty(path + "/8x8-f32-002"));
    EXPECT_EQ(read_csv(path + "/8x8-f32-003/samples.csv").size(), 3u);
    EXPECT_THAT(out, HasSubstr("8x8-f32-003"));
}

} // namespace
