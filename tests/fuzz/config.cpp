// An input is a config.json, a zero byte, and a line of "name dtype size..." for each tensor. The
// lines become a sound safetensors file, so that any names and shapes get to meet the config. A
// line may end in "=" and the integers that its data repeats, for shapes and indices.
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/samples.h"

#include <sstream>

namespace ffk_test::fuzz {
namespace {

size_t value_bytes(const std::string &dtype) {
    return dtype.ends_with("64") ? 8 : dtype.ends_with("32") ? 4 : dtype.ends_with("16") ? 2 : 1;
}

checkpoint::Model parse_tensors(const std::string &list) {
    checkpoint::Model model;
    size_t room = most_data_bytes;
    std::istringstream lines(list);
    for (std::string line; std::getline(lines, line);) {
        checkpoint::Tensor item;
        std::istringstream words(line);
        words >> item.name >> item.dtype;
        size_t bytes = value_bytes(item.dtype);
        for (uint32_t size = 0; bytes <= room && words >> size; bytes *= size)
            item.shape.push_back(size);
        if (item.dtype.empty() || bytes > room)
            continue;
        room -= bytes;
        words.clear();
        words.ignore(std::ssize(line), '=');
        std::string pattern;
        for (int32_t value = 0; words >> value;)
            pattern += checkpoint::raw(value);
        item.bytes.assign(bytes, filler);
        for (size_t i = 0; i < bytes && !pattern.empty(); i++)
            item.bytes[i] = pattern[i % pattern.size()];
        model.tensors.push_back(std::move(item));
    }
    return model;
}

} // namespace

std::vector<std::string> make_seeds() {
    std::vector<std::string> seeds;
    for (const Sample &sample : safetensors_samples()) {
        std::string seed = sample.config + '\0';
        for (const checkpoint::Tensor &item : sample.model.tensors) {
            seed += item.name + " " + item.dtype;
            for (const int64_t size : item.shape)
                seed += " " + std::to_string(size);
            for (size_t i = 0; item.dtype == "I32" && i < std::min<size_t>(item.values.size(), 3);
                 i++)
                seed += (i ? " " : " = ") + std::to_string(static_cast<int32_t>(item.values[i]));
            seed += "\n";
        }
        seeds.push_back(seed);
    }
    return seeds;
}

bool try_input(const std::string &input) {
    const std::string config = input.substr(0, input.find('\0'));
    const std::string list = input.substr(std::min(input.size(), config.size() + 1));
    return exercise(parse_tensors(list).file(static_cast<int>(input.size() % 2)), config);
}

} // namespace ffk_test::fuzz
