// The files that the benchmarks write, and the statistics in them.
#include "command.h"

extern "C" {
#include "bench/harness/records.h"
#include "bench/harness/statistics.h"
}

#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sys/resource.h>
#include <unistd.h>

namespace {

using BenchRecords = BenchCommand;

const bench_field fields[] = {{"name", "a,\"b\"\\\n\x1b[2J\xff", 0, 0}, {"time", nullptr, NAN, 6}};

TEST_F(BenchRecords, EscapesTextInCsv) {
    bench_records records;
    ASSERT_EQ(bench_records_open(path.c_str(), false, &records), FFK_OK);
    EXPECT_EQ(bench_records_write(&records, fields, 2), FFK_OK);
    EXPECT_EQ(file(), "name,time\n"
                      R"("a,""b""\\x0a\x1b[2J\xff",)"
                      "\n");
    EXPECT_EQ(bench_records_close(&records), FFK_OK);
}

TEST_F(BenchRecords, LeavesWholeJsonAfterEveryRow) {
    const std::string row = R"(  {"name": "a,\"b\"\\\\x0a\\x1b[2J\\xff", "time": null})";
    bench_records records;
    ASSERT_EQ(bench_records_open(path.c_str(), true, &records), FFK_OK);
    EXPECT_EQ(bench_records_write(&records, fields, 2), FFK_OK);
    EXPECT_EQ(file(), "[\n" + row + "\n]\n");
    EXPECT_EQ(bench_records_write(&records, fields, 2), FFK_OK);
    EXPECT_EQ(bench_records_close(&records), FFK_OK);
    EXPECT_EQ(file(), "[\n" + row + ",\n" + row + "\n]\n");
}

TEST_F(BenchRecords, GivesNumbersTheSameDigitsInJson) {
    const bench_field numbers[] = {{"bytes", nullptr, 352321536, 15},
                                   {"time", nullptr, 0.1 + 0.2, 6},
                                   {"error", nullptr, 2.0 / 3, 3}};
    bench_records records;
    ASSERT_EQ(bench_records_open(path.c_str(), true, &records), FFK_OK);
    EXPECT_EQ(bench_records_write(&records, numbers, 3), FFK_OK);
    EXPECT_EQ(bench_records_close(&records), FFK_OK);
    EXPECT_EQ(file(), "[\n  {\"bytes\": 352321536, \"time\": 0.3, \"error\": 0.667}\n]\n");
}

TEST_F(BenchRecords, WritesWholeJsonToAPipe) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const std::string input = "/dev/fd/" + std::to_string(ends[1]);
    bench_records records;
    ASSERT_EQ(bench_records_open(input.c_str(), true, &records), FFK_OK);
    EXPECT_EQ(bench_records_write(&records, fields + 1, 1), FFK_OK);
    EXPECT_EQ(bench_records_close(&records), FFK_OK);
    char text[64] = "";
    EXPECT_GT(read(ends[0], text, sizeof text - 1), 0);
    EXPECT_STREQ(text, "[\n  {\"time\": null}\n]\n");
    close(ends[0]);
    close(ends[1]);
}

class BenchOldResults : public BenchCommand {
  protected:
    BenchOldResults() {
        std::filesystem::create_directory(path);
        std::ofstream(old) << contents;
    }

    const std::string old = path + "/old.csv", contents = std::string(5000, 'x') + "\n";
};

TEST_F(BenchOldResults, SurviveARunWithoutRows) {
    std::filesystem::create_hard_link(old, path + "/link");
    const std::string fresh = path + "/fresh.json";
    const std::pair<std::string, int> runs[] = {
        {"ffn --csv " + old + " --json " + path + "/missing/a.json", 2},
        {"ffn --json " + old + " --csv " + path + "/missing/a.csv", 2},
        {"ffn --csv " + old + " --json " + path + "/link", 2},
        {"ffn --csv " + fresh + " --json " + path + "/./fresh.json", 2},
        {"int8 --shapes 8x8 --impl dp4a --csv " + old + " --json " + fresh, 2},
        {"ffn --shapes 1048576x1048576 --csv " + old + " --json " + fresh, 1},
    };
    for (const auto &[arguments, status] : runs) {
        EXPECT_EQ(run(arguments), status) << arguments;
        EXPECT_EQ(read_text(old), contents) << arguments;
        EXPECT_FALSE(std::filesystem::exists(fresh)) << arguments;
    }
}

TEST_F(BenchOldResults, MakeWayForNewRowsThroughALink) {
    std::filesystem::create_symlink(old, path + "/link");
    ASSERT_EQ(run("dequant --shapes 8x8 --csv " + path + "/link"), 0);
    EXPECT_THAT(column(read_csv(old), "impl"), testing::ElementsAre("ffk", "copy"));
}

TEST_F(BenchOldResults, SurviveAFirstRowThatCannotBeWritten) {
    bench_records records;
    rlimit usual{};
    ASSERT_EQ(bench_records_open(old.c_str(), false, &records), FFK_OK);
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlimit tight = {contents.size() + 4, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    const ffk_status status = bench_records_write(&records, fields, 2);
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    EXPECT_EQ(status, FFK_ERROR_IO);
    EXPECT_EQ(bench_records_close(&records), FFK_OK);
    EXPECT_EQ(read_text(old), contents);
}

TEST_F(BenchOldResults, AModelIsNotTakenForThem) {
    const std::string model("GGUF\3\0\0\0", 8);
    std::ofstream(old) << model;
    EXPECT_EQ(run("dequant --shapes 8x8 --csv " + old), 2);
    EXPECT_THAT(err, testing::HasSubstr("not a text file"));
    EXPECT_EQ(read_text(old), model);
}

TEST(BenchStatistics, InterpolatesPercentiles) {
    double samples[] = {40, 10, 110, 20, 30};
    const bench_summary summary = bench_summarize(samples, 5);
    EXPECT_EQ(summary.mean, 42);
    EXPECT_EQ(summary.min, 10);
    EXPECT_EQ(summary.max, 110);
    EXPECT_EQ(summary.p50, 30);
    EXPECT_DOUBLE_EQ(summary.p90, 82);
    EXPECT_DOUBLE_EQ(summary.p95, 96);
    EXPECT_DOUBLE_EQ(summary.p99, 107.2);
    EXPECT_EQ(bench_median(samples, 4), 25);
    EXPECT_EQ(bench_summarize(samples, 1).p99, 10);
}

} // namespace
