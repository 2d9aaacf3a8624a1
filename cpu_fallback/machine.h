/* What Linux says about the machine. */
#ifndef FFK_CPU_FALLBACK_MACHINE_H
#define FFK_CPU_FALLBACK_MACHINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The whole processors, at least 1, in the tightest quota of a process's cgroups and their parents,
 * under cgroup v1 or v2. INT64_MAX if there is none. The paths are of its files in /proc. */
int64_t ffk_cpu_cgroup_quota(const char *cgroup_path, const char *mountinfo_path);

/* The tightest limit on memory among the same cgroups, in bytes. */
int64_t ffk_cpu_cgroup_memory(const char *cgroup_path, const char *mountinfo_path);

/* As many as the quota of processors and the calling thread's affinity mask allow, and at least 1.
 */
int64_t ffk_cpu_allowed_threads(const char *cgroup_path, const char *mountinfo_path);

void ffk_cpu_read_name(char *name, size_t size);

/* These are 0 if unknown. The memory is the machine's, or less under a cgroup or an rlimit. */
int64_t ffk_cpu_memory_bytes(void);
int64_t ffk_cpu_cache_bytes(void);

/* Reads up to `capacity` integers from the start of folder/name, and returns how many it found. */
int ffk_cpu_read_integers(const char *folder, const char *name, int64_t *integers, int capacity);

#ifdef __cplusplus
}
#endif

#endif
