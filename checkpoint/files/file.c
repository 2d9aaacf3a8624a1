#include "checkpoint/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

ffk_status ffk_refuse_errno(const char *verb, const char *path) {
    return FFK_REFUSE(FFK_ERROR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

static ffk_status map_descriptor(int descriptor, ffk_file *file) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return ffk_refuse_errno("examine", file->path);
    if (!S_ISREG(facts.st_mode))
        return FFK_REFUSE(FFK_ERROR_IO, "%s is not a regular file, so it cannot be mapped",
                          file->path);
    if (facts.st_size == 0)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s is empty", file->path);
    const void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return ffk_refuse_errno("map", file->path);
    file->data = data;
    file->bytes = (size_t)facts.st_size;
    file->mapped = true;
    file->device = facts.st_dev;
    file->inode = facts.st_ino;
    return FFK_OK;
}

ffk_status ffk_file_map(const char *path, ffk_file *file) {
    *file = (ffk_file){.path = strdup(path)};
    if (!file->path)
        return FFK_REFUSE_MEMORY("a path");
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return ffk_refuse_errno("open", path);
    const ffk_status status = map_descriptor(descriptor, file);
    close(descriptor);
    return status;
}

ffk_status ffk_file_wrap(const void *data, size_t bytes, ffk_file *file) {
    *file = (ffk_file){.path = strdup("memory"), .data = data, .bytes = bytes};
    return file->path ? FFK_OK : FFK_REFUSE_MEMORY("a path");
}

void ffk_file_close(ffk_file *file) {
    if (file->mapped)
        munmap((void *)file->data, file->bytes);
    free(file->path);
}

/* Files that people mistake for the format that they need. */
static const struct {
    const char *magic, *what;
    ffk_status status;
} lookalikes[] = {
    {"GGUF", "a GGUF file", FFK_ERROR_UNSUPPORTED},
    {"lmgg", "in ggml's format from before GGUF", FFK_ERROR_UNSUPPORTED},
    {"tjgg", "in ggml's format from before GGUF", FFK_ERROR_UNSUPPORTED},
    {"PK\3\4", "a zip archive or a PyTorch pickle", FFK_ERROR_UNSUPPORTED},
    {"version https://git-lfs", "a Git LFS pointer (run git lfs pull)", FFK_ERROR_CORRUPT},
    {"<!", "a web page", FFK_ERROR_CORRUPT},
};

ffk_status ffk_file_refuse_lookalike(const ffk_file *file, const char *format) {
    for (size_t i = 0; i < sizeof lookalikes / sizeof *lookalikes; i++) {
        const size_t length = strlen(lookalikes[i].magic);
        if (file->bytes >= length && memcmp(file->data, lookalikes[i].magic, length) == 0)
            return FFK_REFUSE(lookalikes[i].status, "%s is %s, not a %s file", file->path,
                              lookalikes[i].what, format);
    }
    return FFK_OK;
}

ffk_status ffk_path_join(const char *folder, const char *name, char path[PATH_MAX]) {
    if (snprintf(path, PATH_MAX, "%s%s", folder, name) >= PATH_MAX)
        return FFK_REFUSE(FFK_ERROR_IO, "the path %.100s%.100s... has more than %d bytes", folder,
                          name, PATH_MAX - 1);
    return FFK_OK;
}

ffk_status ffk_path_folder(const char *path, char folder[PATH_MAX]) {
    FFK_PASS(ffk_path_join(path, "", folder));
    char *slash = strrchr(folder, '/');
    *(slash ? slash + 1 : folder) = '\0';
    return FFK_OK;
}

bool ffk_path_exists(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 || errno != ENOENT;
}

const char *ffk_skip(const char *text, const char *prefix) {
    const size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool ffk_ends_with(const char *text, const char *suffix) {
    const size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}
