// Runs the ffk program, which is built into the same folder as the tests, as a user would.
#pragma once

#include "tests/checkpoint/files.h"

#include <functional>
#include <map>
#include <sys/resource.h>
#include <sys/types.h>

namespace ffk_test::cli {

using namespace checkpoint;
using Words = std::vector<std::string>;

struct Outcome {
    int status; // The exit status, or minus the signal that ended the program.
    std::string out, err;
    int64_t peak_bytes; // Of resident memory.

    bool operator==(int wanted) const { return status == wanted; }
    friend void PrintTo(const Outcome &outcome, std::ostream *stream) {
        *stream << "status " << outcome.status << "\n" << outcome.out << outcome.err;
    }
};

// Each test gets a folder, which is also the program's working directory.
class Program : public testing::Test {
  protected:
    static constexpr int64_t hidden = 136, intermediate = 200;

    // If `meanwhile` is given, the program cannot get past its first line of output until that
    // has returned.
    Outcome ffk(Words words, const std::function<void(pid_t)> &meanwhile = nullptr) const;

    // Whether the program exits 2 and says all of `message` on stderr.
    testing::AssertionResult refuses(const Words &words, const Words &message) const;

    static void add_ffn(Model &model, const std::string &prefix);
    static Model dense_model(int layers);
    void write_model(const Model &model, const std::string &type = "llama") const; // To "model".

    Folder folder;
    std::map<int, rlim_t> limits; // The program's, by RLIMIT_*.
};

} // namespace ffk_test::cli
