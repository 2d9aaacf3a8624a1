/* A container sees every processor and all the memory of its host. It is throttled if it uses more
 * than its quota of the one, and killed if it passes its limit on the other. */
#include "cpu_fallback/machine.h"

#include "core/matrix.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define NO_QUOTA INT64_MAX

/* A controller, and how to read its quota from one cgroup's folder. */
typedef struct resource {
    const char *controller;
    int64_t (*quota_of)(const char *folder, bool v2);
} resource;

/* A mounted hierarchy that can hold quotas. `root` is the cgroup that appears at `point`. */
typedef struct cgroup_mount {
    const resource *limited;
    bool v2;
    const char *root, *point;
} cgroup_mount;

/* Whether a comma-separated list names the controller; cpuset and cpuacct are not cpu. */
static bool lists(char *controllers, const resource *limited) {
    while (controllers) {
        if (strcmp(strsep(&controllers, ","), limited->controller) == 0) {
            return true;
        }
    }
    return false;
}

/* Skips `skipped` fields and returns the next, or NULL if the line has ended. */
static char *field_after(char **line, int skipped, const char *separators) {
    for (int i = 0; i < skipped; i++) {
        strsep(line, separators);
    }
    return strsep(line, separators);
}

/* mountinfo spells spaces and backslashes as a backslash and three octal digits. */
static const char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return path;
}

/* A line is: id parent device root point options [tags] - type source controllers */
static bool parse_mount(char *line, const resource *limited, cgroup_mount *mount) {
    char *tail = strstr(line, " - ");
    char *root = field_after(&line, 3, " ");
    char *point = field_after(&line, 0, " ");
    if (!tail || !point || !line || line > tail) {
        return false;
    }
    const char *type = field_after(&tail, 2, " ");
    *mount = (cgroup_mount){limited, strcmp(type, "cgroup2") == 0, unescape(root), unescape(point)};
    return mount->v2 ||
           (strcmp(type, "cgroup") == 0 && lists(field_after(&tail, 1, " \n"), limited));
}

/* Without a quota, v2 holds "max" and v1 holds -1. */
static int64_t processors_of(const char *folder, bool v2) {
    int64_t times[2] = {0};
    if (v2) {
        ffk_cpu_read_integers(folder, "cpu.max", times, 2);
    } else {
        ffk_cpu_read_integers(folder, "cpu.cfs_quota_us", &times[0], 1);
        ffk_cpu_read_integers(folder, "cpu.cfs_period_us", &times[1], 1);
    }
    /* Rounded down: one throttled thread would stall every other at the end of its step. */
    return times[0] > 0 && times[1] > 0 ? ffk_max(1, times[0] / times[1]) : NO_QUOTA;
}

/* Past v2's memory.high a process is not killed, but slowed to a crawl. */
static int64_t bytes_of(const char *folder, bool v2) {
    int64_t hard = NO_QUOTA, soft = NO_QUOTA;
    int64_t value = 0;
    if (ffk_cpu_read_integers(folder, v2 ? "memory.max" : "memory.limit_in_bytes", &value, 1)) {
        hard = value;
    }
    if (ffk_cpu_read_integers(folder, "memory.high", &value, 1)) {
        soft = value;
    }
    return ffk_min(hard, soft);
}

/* The tightest quota from `cgroup` up to the top of what the mount shows. */
static int64_t quota_above(const cgroup_mount *mount, const char *cgroup) {
    const size_t shared = strcmp(mount->root, "/") == 0 ? 0 : strlen(mount->root);
    if (strncmp(cgroup, mount->root, shared) != 0 || strcspn(cgroup + shared, "/") != 0) {
        return NO_QUOTA;
    }
    char folder[PATH_MAX];
    const int length = snprintf(folder, sizeof folder, "%s%s", mount->point, cgroup + shared);
    if (length < 0 || length >= (int)sizeof folder) {
        return NO_QUOTA;
    }
    char *below_point = folder + strlen(mount->point);
    int64_t quota = mount->limited->quota_of(folder, mount->v2);
    for (char *slash = strrchr(below_point, '/'); slash; slash = strrchr(below_point, '/')) {
        *slash = '\0';
        quota = ffk_min(quota, mount->limited->quota_of(folder, mount->v2));
    }
    return quota;
}

/* A line is id:controllers:cgroup, and v2's has no controllers. */
static int64_t quota_in_mount(const cgroup_mount *mount, const char *cgroup_path) {
    FILE *file = fopen(cgroup_path, "re");
    if (!file) {
        return NO_QUOTA;
    }
    int64_t quota = NO_QUOTA;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        char *controllers = field_after(&rest, 1, ":");
        const char *cgroup = field_after(&rest, 0, "\n");
        if (cgroup && (mount->v2 ? *controllers == '\0' : lists(controllers, mount->limited))) {
            quota = ffk_min(quota, quota_above(mount, cgroup));
        }
    }
    (void)fclose(file);
    return quota;
}

static int64_t tightest_quota(const resource *limited, const char *cgroup_path,
                              const char *mountinfo_path) {
    FILE *file = fopen(mountinfo_path, "re");
    if (!file) {
        return NO_QUOTA;
    }
    int64_t quota = NO_QUOTA;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        cgroup_mount mount;
        if (parse_mount(line, limited, &mount)) {
            quota = ffk_min(quota, quota_in_mount(&mount, cgroup_path));
        }
    }
    (void)fclose(file);
    return quota;
}

int64_t ffk_cpu_cgroup_quota(const char *cgroup_path, const char *mountinfo_path) {
    return tightest_quota(&(resource){"cpu", processors_of}, cgroup_path, mountinfo_path);
}

int64_t ffk_cpu_cgroup_memory(const char *cgroup_path, const char *mountinfo_path) {
    return tightest_quota(&(resource){"memory", bytes_of}, cgroup_path, mountinfo_path);
}
