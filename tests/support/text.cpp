#include "tests/support/text.h"

#include <cstdarg>
#include <cstdio>

namespace ffk_test {

std::string text(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return line;
}

} // namespace ffk_test
