// Small models of many families and schemes, of which the fuzzers make their seeds.
#pragma once

#include "tests/checkpoint/gguf_file.h"

namespace ffk_test::fuzz {

struct Sample {
    checkpoint::Model model;
    std::string config;
};

std::vector<Sample> safetensors_samples();
std::vector<checkpoint::Gguf> gguf_samples();

} // namespace ffk_test::fuzz
