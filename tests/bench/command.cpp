#include "command.h"

#include "bench/bench.h"

#include <filesystem>
#include <fstream>
#include <sstream>
#include <unistd.h>

Strings split(const std::string &text, char separator) {
    Strings parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);)
        parts.push_back(part);
    return parts;
}

std::string read_text(const std::string &path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

static Strings cells_of(const std::string &line) {
    Strings cells(1);
    bool quoted = false;
    for (char character : line) {
        if (character == '"')
            quoted = !quoted;
        else if (character == ',' && !quoted)
            cells.emplace_back();
        else
            cells.back() += character;
    }
    return cells;
}

std::vector<Row> read_csv(const std::string &path) {
    Strings lines = split(read_text(path), '\n');
    std::vector<Row> result;
    for (size_t line = 1; line < lines.size(); line++) {
        Strings names = cells_of(lines[0]), cells = cells_of(lines[line]);
        EXPECT_EQ(cells.size(), names.size()) << lines[line];
        Row &row = result.emplace_back();
        for (size_t i = 0; i < names.size(); i++)
            row[names[i]] = cells.at(i);
    }
    return result;
}

Strings column(const std::vector<Row> &rows, const std::string &name) {
    Strings cells;
    for (const Row &row : rows)
        cells.push_back(row.at(name));
    return cells;
}

double number(const Row &row, const std::string &name) {
    return std::stod(row.at(name));
}

BenchCommand::BenchCommand() : path(testing::TempDir() + "ffk_bench_" + std::to_string(getpid())) {}

BenchCommand::~BenchCommand() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

int BenchCommand::run(const std::string &arguments) {
    Strings words = split("bench --device cpu --threads 2 --repeats 1 " + arguments, ' ');
    std::vector<char *> argv;
    for (std::string &word : words)
        argv.push_back(word.data());
    argv.push_back(nullptr);
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    int status = ffk_bench_main(static_cast<int>(words.size()), argv.data());
    err = testing::internal::GetCapturedStderr();
    out = testing::internal::GetCapturedStdout();
    return status;
}

std::vector<Row> BenchCommand::rows(const std::string &arguments) {
    EXPECT_EQ(run(arguments + " --csv " + path), 0) << out << err;
    return read_csv(path);
}
