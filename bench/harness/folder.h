/* Folders for results, made so that no run writes where another has. */
#ifndef FFK_BENCH_HARNESS_FOLDER_H
#define FFK_BENCH_HARNESS_FOLDER_H

#include <ffk/ffk.h>

enum {
    BENCH_MAX_PATH = 4096
};

typedef struct bench_path {
    char text[BENCH_MAX_PATH];
} bench_path;

ffk_status bench_path_join(const char *folder, const char *name, bench_path *path);

/* Makes the folder and its parents where they are missing, and sees that it can be written to. */
ffk_status bench_folder_ensure(const char *folder);

/* Makes `parent`/`stem`-001, or the first such folder that is not taken. Other processes may be
 * doing the same. */
ffk_status bench_folder_claim(const char *parent, const char *stem, bench_path *folder);

#endif
