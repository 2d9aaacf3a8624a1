// The files that the benchmarks write, and the statistics in them.
#include "command.h"

extern "C" {
#include "bench/harness/records.h"
#include "bench/harness/statistics.h"
}

#include <cmath>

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
    EXPECT_EQ(file(), "[\n]\n");
    EXPECT_EQ(bench_records_write(&records, fields, 2), FFK_OK);
    EXPECT_EQ(file(), "[\n" + row + "\n]\n");
    EXPECT_EQ(bench_records_write(&records, fields, 2), FFK_OK);
    EXPECT_EQ(bench_records_close(&records), FFK_OK);
    EXPECT_EQ(file(), "[\n" + row + ",\n" + row + "\n]\n");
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
