#include "cli/paths.h"

#include "cli/terminal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool cli_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool cli_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

ffk_status cli_join_path(char path[PATH_MAX], const char *folder, const char *name) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return CLI_FAIL(FFK_ERROR_INVALID, "the path of %s is too long in %s", name, folder);
    return FFK_OK;
}

ffk_status cli_fail_io(const char *verb, const char *path) {
    char reason[128];
    return CLI_FAIL(FFK_ERROR_IO, "cannot %s %s: %s", verb, path,
                    strerror_r(errno, reason, sizeof reason));
}

ffk_status cli_require_no_shadow(const char *path) {
    char index[PATH_MAX];
    if (cli_ends_with(path, ".safetensors") &&
        snprintf(index, sizeof index, "%s.index.json", path) < PATH_MAX && access(index, F_OK) == 0)
        return CLI_FAIL(FFK_ERROR_INVALID, "--output %s would hide the sharded model of %s", path,
                        index);
    return FFK_OK;
}
