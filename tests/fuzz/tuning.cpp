// An input is a tuning cache for a simulated GPU. No change would get past a line's checksum, so it
// is also imported with checksums to match. Calls then run with whatever plans were taken.
#include "tests/fuzz/fuzzer.h"
#include "tests/host/tune/simulated.h"

#include <fstream>
#include <sstream>
#include <unistd.h>

namespace ffk_test::fuzz {
namespace {

constexpr Case layers[] = {
    {.tokens = 2, .inputs = 256, .outputs = 8},
    {.tokens = 20, .inputs = 128, .intermediate = 32, .outputs = 8},
};

struct Known {
    explicit Known(const Case &recipe)
        : problem(make_problem(recipe)), answer(reference(problem, Pipeline::cublaslt)) {}

    Problem problem;
    Expected answer;
};

const std::vector<Known> &known_layers() {
    static const std::vector<Known> all(std::begin(layers), std::end(layers));
    return all;
}

std::string with_checksums(const std::string &input) {
    std::string sealed;
    std::istringstream lines(input);
    for (std::string line; std::getline(lines, line);) {
        const std::string body = line.substr(0, line.rfind(" | check "));
        unsigned long long hash = 0xCBF29CE484222325;
        for (const unsigned char byte : body)
            hash = (hash ^ byte) * 0x100000001B3;
        sealed += body + text(" | check %016llx\n", hash);
    }
    return sealed;
}

int64_t import(const SimulatedGpu &gpu, const std::string &lines) {
    const std::vector<char> exact(lines.begin(), lines.end()); // So that ASan sees an overrun.
    ffk_tuning_counts counts{FFK_SIZED(ffk_tuning_counts)};
    require(ffk_tuning_import(gpu.device.context(), exact.data(), exact.size(), &counts));
    return counts.taken;
}

// Whatever the file held, after saving it must give the context's results and no others.
void save_over(const SimulatedGpu &gpu, const std::string &contents) {
    const std::string path = testing::TempDir() + text("ffk-fuzz-%d.txt", getpid());
    std::ofstream(path, std::ios::binary) << contents;
    const ffk_status status = ffk_tuning_save(gpu.device.context(), path.c_str());
    const SimulatedGpu other;
    require(ffk_tuning_load(other.device.context(), path.c_str(), nullptr));
    unlink(path.c_str());
    FFK_DEMAND(status == FFK_OK || status == FFK_ERROR_CORRUPT);
    FFK_DEMAND(status != FFK_OK || other.exported().size() == gpu.exported().size());
}

} // namespace

std::vector<std::string> make_seeds() {
    std::vector<std::string> seeds;
    for (const bool library_wins : {false, true}) {
        SimulatedGpu gpu;
        if (library_wins)
            gpu.cost_us = cublaslt_wins;
        for (const Known &layer : known_layers()) {
            gpu.tune(Operation(gpu.device, layer.problem.layer),
                     Call(gpu.device, layer.problem).args);
            seeds.push_back(gpu.exported());
        }
    }
    return seeds;
}

bool try_input(const std::string &input) {
    const SimulatedGpu gpu;
    const std::string sealed = with_checksums(input);
    int64_t taken = import(gpu, input);
    taken += import(gpu, sealed);
    if (input.size() % 16 == 0) // Saving waits for the disk.
        save_over(gpu, input.size() % 32 ? sealed : input);
    if (taken == 0)
        return false;
    bool tuned = false;
    for (const Known &layer : known_layers()) {
        const Operation op(gpu.device, layer.problem.layer);
        Call call(gpu.device, layer.problem);
        tuned |= op.explain(call.args).tuned;
        FFK_DEMAND(within_bounds(call.run(op), layer.answer));
    }
    return tuned;
}

} // namespace ffk_test::fuzz
