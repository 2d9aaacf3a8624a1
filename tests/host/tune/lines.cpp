#include "tests/host/tune/lines.h"

#include "tests/host/tune/simulated.h"

namespace ffk_test {

const std::string &entry() {
    static const std::string line = [] {
        SimulatedGpu gpu;
        gpu.cost_us = cublaslt_wins;
        const Problem problem = make_problem(tunable);
        gpu.tune(Operation(gpu.device, problem.layer), Call(gpu.device, problem).args);
        return gpu.exported();
    }();
    return line;
}

std::string with_field(std::string line, const std::string &name, const std::string &value) {
    const size_t start = line.find("| " + name + " ") + name.size() + 3;
    return line.replace(start, line.find(' ', start) - start, value);
}

std::string sealed(const std::string &line) {
    const std::string body = line.substr(0, line.rfind(" | check "));
    unsigned long long hash = 0xCBF29CE484222325; // FNV-1a.
    for (const unsigned char byte : body)
        hash = (hash ^ byte) * 0x100000001B3;
    return body + text(" | check %016llx\n", hash);
}

} // namespace ffk_test
