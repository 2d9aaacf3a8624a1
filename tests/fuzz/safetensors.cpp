// An input is a safetensors file. Few changes to a header leave the sizes right, so it is also
// tried as a header alone, with sizes to match.
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/samples.h"

#include <algorithm>

namespace ffk_test::fuzz {
namespace {

// The largest number that ends a record, as its data_offsets do.
size_t stated_data_bytes(const std::string &header) {
    size_t bytes = 0;
    for (size_t at = 0; (at = header.find("]}", at + 1)) != std::string::npos;)
        bytes =
            std::max<size_t>(bytes, std::strtoull(&header[header.rfind(',', at) + 1], nullptr, 10));
    return std::min(bytes, most_data_bytes);
}

} // namespace

std::vector<std::string> make_seeds() {
    std::vector<std::string> seeds;
    for (const Sample &sample : safetensors_samples()) {
        const std::string file = sample.model.file(static_cast<int>(seeds.size() % 4));
        const std::string header = file.substr(0, file.find("]}}") + 3);
        if (try_input(header)) // Some layers mean nothing without their config.
            seeds.push_back(seeds.empty() ? file : header);
    }
    FFK_DEMAND(seeds.size() >= 8);
    return seeds;
}

bool try_input(const std::string &input) {
    if (exercise(input))
        return true;
    const std::string header = input.substr(std::min(input.size(), sizeof(uint64_t)));
    return exercise(checkpoint::raw_file(header, std::string(stated_data_bytes(header), filler)));
}

} // namespace ffk_test::fuzz
