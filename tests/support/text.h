// Text for failure messages.
#pragma once

#include <string>

namespace ffk_test {

[[gnu::format(printf, 1, 2)]] std::string text(const char *format, ...);

inline bool contains(const std::string &whole, const std::string &part) {
    return whole.find(part) != std::string::npos;
}

} // namespace ffk_test
