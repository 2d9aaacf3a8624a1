#include <ffk/ffk.h>

#define QUOTE(text) #text
#define DOTTED(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *ffk_version(void) {
    return DOTTED(FFK_VERSION_MAJOR, FFK_VERSION_MINOR, FFK_VERSION_PATCH);
}
