// An input is a GGUF file. If only the data of its tensors is missing, it is tried again with some.
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/samples.h"

#include <cstring>

namespace ffk_test::fuzz {

std::vector<std::string> make_seeds() {
    std::vector<std::string> seeds;
    for (const checkpoint::Gguf &sample : gguf_samples()) {
        const std::string file = sample.file();
        const size_t header_bytes = file.find(sample.model.tensors[0].bytes);
        seeds.push_back(file.size() < 1024 ? file : file.substr(0, header_bytes));
    }
    return seeds;
}

bool try_input(const std::string &input) {
    if (exercise(input))
        return true;
    return std::strstr(ffk_last_error(), "is cut short: tensor") &&
           exercise(input + std::string(most_data_bytes, filler));
}

} // namespace ffk_test::fuzz
