// Lines of a tuning cache, made without the library's code for them.
#pragma once

#include <string>

namespace ffk_test {

// One real entry of the simulated GPU, for the `tunable` case, in which cuBLASLt won.
const std::string &entry();

// The line with the word after `name` replaced. Its checksum no longer fits.
std::string with_field(std::string line, const std::string &name, const std::string &value);

// The line with a checksum that fits, in place of any that it had, and a newline.
std::string sealed(const std::string &line);

} // namespace ffk_test
