#pragma once

#include <string>

namespace ffk_test::fuzz {

// Most changes to a tensor's data find nothing, so inputs leave it out and get this in its place.
// It is a positive, finite number in every type.
inline constexpr char filler = 0x3C;
inline constexpr size_t most_data_bytes = 1 << 19;

// Opens a file, reads all that it lists, and describes, loads and runs its layers. An empty config
// is none. Returns whether a layer ran.
bool exercise(const std::string &file, const std::string &config = "");

} // namespace ffk_test::fuzz
