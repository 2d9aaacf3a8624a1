// What each fuzzer defines. driver.cpp hands it to libFuzzer.
#pragma once

#include <string>
#include <vector>

namespace ffk_test::fuzz {

// Valid inputs, for libFuzzer to start from.
std::vector<std::string> make_seeds();

// Returns whether the input went all the way, as every seed must.
bool try_input(const std::string &input);

// Ends the process, which makes libFuzzer keep the input.
[[noreturn]] void report(const char *broken_rule);

} // namespace ffk_test::fuzz

#define FFK_DEMAND(rule) ((rule) ? void() : ffk_test::fuzz::report(#rule))
