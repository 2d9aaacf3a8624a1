// Runs `ffk bench` on the CPU in this process, and reads what it wrote.
#ifndef FFK_TESTS_BENCH_COMMAND_H
#define FFK_TESTS_BENCH_COMMAND_H

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

using Strings = std::vector<std::string>;
using Row = std::map<std::string, std::string>;

Strings split(const std::string &text, char separator);
std::string read_text(const std::string &path);
std::vector<Row> read_csv(const std::string &path);
Strings column(const std::vector<Row> &rows, const std::string &name);
double number(const Row &row, const std::string &name);

class BenchCommand : public testing::Test {
  protected:
    BenchCommand();
    ~BenchCommand() override;

    int run(const std::string &arguments);
    std::string file() const { return read_text(path); }
    // The run must succeed.
    std::vector<Row> rows(const std::string &arguments);

    std::string path; // Free for a file or a folder, and removed afterwards.
    std::string out, err;
};

#endif
