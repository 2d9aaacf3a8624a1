#include "bench/harness/folder.h"

#include "bench/harness/status.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ffk_status cannot_use(const char *folder) {
    return bench_fail(FFK_ERROR_IO, "cannot write to the folder '%.300s': %s", folder,
                      strerror(errno));
}

ffk_status bench_path_join(const char *folder, const char *name, bench_path *path) {
    if (snprintf(path->text, sizeof path->text, "%s/%s", folder, name) < BENCH_MAX_PATH)
        return FFK_OK;
    errno = ENAMETOOLONG;
    return cannot_use(folder);
}

ffk_status bench_folder_ensure(const char *folder) {
    bench_path inside;
    BENCH_TRY(bench_path_join(folder, ".", &inside));
    for (char *slash = inside.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(inside.text, 0777) != 0 && errno != EEXIST)
            return cannot_use(folder);
        *slash = '/';
    }
    return access(inside.text, W_OK | X_OK) == 0 ? FFK_OK : cannot_use(folder);
}

ffk_status bench_folder_claim(const char *parent, const char *stem, bench_path *folder) {
    for (unsigned number = 1;; number++) {
        char name[128];
        snprintf(name, sizeof name, "%s-%03u", stem, number);
        BENCH_TRY(bench_path_join(parent, name, folder));
        if (mkdir(folder->text, 0777) == 0)
            return FFK_OK;
        if (errno != EEXIST)
            return cannot_use(folder->text);
    }
}
