#include "cpu_fallback/machine.h"

#include "core/matrix.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

int ffk_cpu_read_integers(const char *folder, const char *name, int64_t *integers, int capacity) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) {
        return 0;
    }
    FILE *file = fopen(path, "re");
    if (!file) {
        return 0;
    }
    char line[64];
    int count = 0;
    for (char *text = fgets(line, sizeof line, file); text && count < capacity; count++) {
        const char *start = text;
        integers[count] = strtoll(start, &text, 10);
        if (text == start) {
            break;
        }
    }
    (void)fclose(file);
    return count;
}

static int64_t affinity_count(void) {
    cpu_set_t sets[8]; /* The call fails unless the mask covers all of Linux's 8192 processors. */
    if (sched_getaffinity(0, sizeof sets, sets) == 0) {
        return CPU_COUNT_S(sizeof sets, sets);
    }
    return sysconf(_SC_NPROCESSORS_ONLN);
}

int64_t ffk_cpu_allowed_threads(const char *cgroup_path, const char *mountinfo_path) {
    const int64_t quota = ffk_cpu_cgroup_quota(cgroup_path, mountinfo_path);
    return ffk_max(1, ffk_min(affinity_count(), quota));
}

static bool read_model_name(char *name, size_t size) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) {
        return false;
    }
    char line[256];
    char model[128];
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) {
        found = sscanf(line, "model name : %127[^\n]", model) == 1;
    }
    (void)fclose(file);
    return found && snprintf(name, size, "%s", model) > 0;
}

void ffk_cpu_read_name(char *name, size_t size) {
    struct utsname system;
    if (!read_model_name(name, size)) { /* On Arm, /proc/cpuinfo has no model name. */
        (void)snprintf(name, size, "%s", uname(&system) == 0 ? system.machine : "CPU");
    }
}

int64_t ffk_cpu_memory_bytes(void) {
    int64_t bytes = ffk_max(0, sysconf(_SC_PHYS_PAGES)) * ffk_max(0, sysconf(_SC_PAGESIZE));
    /* C libraries give a resource different types, so each is named in its own call. */
    struct rlimit limits[2];
    const int failures[2] = {getrlimit(RLIMIT_AS, &limits[0]), getrlimit(RLIMIT_DATA, &limits[1])};
    for (int i = 0; i < 2; i++) {
        if (!failures[i] && limits[i].rlim_cur < (rlim_t)bytes) {
            bytes = (int64_t)limits[i].rlim_cur;
        }
    }
    return ffk_min(bytes, ffk_cpu_cgroup_memory("/proc/self/cgroup", "/proc/self/mountinfo"));
}

int64_t ffk_cpu_cache_bytes(void) {
    int64_t largest = 0;
    for (int index = 0;; index++) {
        char name[32];
        int64_t kibibytes = 0;
        (void)snprintf(name, sizeof name, "index%d/size", index);
        if (!ffk_cpu_read_integers("/sys/devices/system/cpu/cpu0/cache", name, &kibibytes, 1)) {
            return largest * 1024;
        }
        largest = ffk_max(largest, kibibytes);
    }
}
