// libFuzzer's entry points. A fuzzer makes its own seeds, so they cannot fall behind the library.
#include "tests/fuzz/fuzzer.h"

#include <ffk/ffk.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <unistd.h>

namespace ffk_test::fuzz {
namespace {

namespace fs = std::filesystem;

// The seeds as files, for as long as the process runs.
class SeedFiles {
  public:
    SeedFiles() {
        fs::create_directories(folder_);
        int number = 0;
        for (const std::string &seed : make_seeds()) {
            const fs::path path = folder_ / std::to_string(number++);
            std::ofstream(path, std::ios::binary) << seed;
            flag += (number > 1 ? "," : "") + path.string();
            if (!try_input(seed))
                report(("the seed " + path.string() + " goes all the way").c_str());
        }
    }
    ~SeedFiles() { fs::remove_all(folder_); }

    std::string flag = "-seed_inputs=";

  private:
    fs::path folder_ = fs::temp_directory_path() / ("ffk-seeds-" + std::to_string(getpid()));
};

// Changing bytes seldom turns one sensible number into another, and never all its uses at once. So
// this picks a number that is written in decimal, and replaces it there or everywhere.
std::string change_a_number(const std::string &input, std::minstd_rand &random) {
    static const char *const edges[] = {"0",
                                        "1",
                                        "2",
                                        "3",
                                        "7",
                                        "31",
                                        "32",
                                        "33",
                                        "129",
                                        "256",
                                        "-1",
                                        "4096",
                                        "4097",
                                        "65536",
                                        "1073741824",
                                        "2147483648",
                                        "9223372036854775807",
                                        "1e-40"};
    constexpr const char *digits = "0123456789";
    std::vector<std::string_view> numbers;
    for (size_t at = 0; (at = input.find_first_of(digits, at)) != std::string::npos;) {
        numbers.emplace_back(&input[at], std::strspn(&input[at], digits));
        at += numbers.back().size();
    }
    if (numbers.empty())
        return input;
    const std::string_view chosen = numbers[random() % numbers.size()];
    const char *edge = edges[random() % std::size(edges)];
    const bool everywhere = random() % 2;
    std::string changed = input;
    for (auto at = numbers.rbegin(); at != numbers.rend(); ++at)
        if (everywhere ? *at == chosen : at->data() == chosen.data())
            changed.replace(at->data() - input.data(), at->size(), edge);
    return changed;
}

} // namespace

void report(const char *broken_rule) {
    std::fprintf(stderr, "broken: %s\nlast error: %s\n", broken_rule, ffk_last_error());
    std::abort();
}

extern "C" int LLVMFuzzerInitialize(int *count, char ***words) {
    static SeedFiles seeds;
    static std::vector<char *> extended(*words, *words + *count + 1);
    extended.insert(extended.begin() + 1, seeds.flag.data());
    ++*count;
    *words = extended.data();
    return 0;
}

extern "C" size_t LLVMFuzzerMutate(char *data, size_t bytes, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t bytes, size_t capacity,
                                          unsigned seed) {
    std::minstd_rand random(seed);
    if (random() % 2 == 0) {
        const std::string input(data, bytes), changed = change_a_number(input, random);
        if (changed != input)
            return changed.copy(data, capacity);
    }
    return LLVMFuzzerMutate(data, bytes, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t bytes) {
    try_input({data, bytes});
    return 0;
}

} // namespace ffk_test::fuzz
