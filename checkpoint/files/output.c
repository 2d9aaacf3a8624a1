#include "checkpoint/files/output.h"

#include "checkpoint/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct ffk_output {
    char path[PATH_MAX];
    const char *name;   /* The end of `path`. */
    char temporary[64]; /* The file's name in the folder; empty while it has none. */
    int folder, file;   /* Both are -1 during a pause. */
    bool flush_failed;  /* The kernel reports lost pages only once, so a second flush would lie. */
};

typedef struct descriptor_path {
    char text[32];
} descriptor_path;

static descriptor_path path_of(int descriptor) {
    descriptor_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

/* Gives the open file a hidden name beside its path, or creates it under one. */
static ffk_status claim_temporary_name(ffk_output *output) {
    /* Shared, so that thousands of paused files do not each try the names of all the others. */
    static atomic_uint names_tried;
    for (;;) {
        (void)snprintf(output->temporary, sizeof output->temporary, ".ffk-%ld-%u.tmp",
                       (long)getpid(), names_tried++);
        int outcome;
        if (output->file >= 0)
            outcome = linkat(AT_FDCWD, path_of(output->file).text, output->folder,
                             output->temporary, AT_SYMLINK_FOLLOW);
        else
            outcome = output->file = openat(output->folder, output->temporary,
                                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (outcome >= 0)
            return FFK_OK;
        output->temporary[0] = '\0';
        if (errno != EEXIST)
            return ffk_refuse_errno("create", output->path);
    }
}

/* A file without a name vanishes even if the process is killed. Some file systems have no such
 * files, and naming one later needs /proc. */
static ffk_status open_file(ffk_output *output) {
    output->file = openat(output->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (output->file >= 0 && access(path_of(output->file).text, F_OK) == 0)
        return FFK_OK;
    if (output->file >= 0)
        close(output->file);
    output->file = -1;
    return claim_temporary_name(output);
}

static int open_folder(const ffk_output *output) {
    char folder[PATH_MAX + 1];
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(output->name - output->path),
                   output->path);
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static ffk_status start(const char *path, ffk_output *output) {
    char folder[PATH_MAX];
    FFK_PASS(ffk_path_join(path, "", output->path));
    FFK_PASS(ffk_path_folder(path, folder));
    output->name = output->path + strlen(folder);

    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || output->name[0] == '\0'))
        return ffk_refuse_errno("create", path);
    if (exists && !S_ISREG(old.st_mode))
        return FFK_REFUSE(FFK_ERROR_IO, "cannot replace %s: it is not a regular file", path);
    output->folder = open_folder(output);
    if (output->folder < 0)
        return ffk_refuse_errno("create", path);
    FFK_PASS(open_file(output));
    /* A private file stays private. File systems without modes refuse this, which is harmless. */
    if (exists)
        (void)fchmod(output->file, old.st_mode & 0777);
    return FFK_OK;
}

ffk_status ffk_output_create(const char *path, ffk_output **output) {
    ffk_output *created = malloc(sizeof *created);
    if (!created)
        return FFK_REFUSE_MEMORY("a writer");
    *created = (ffk_output){.folder = -1, .file = -1};
    const ffk_status status = start(path, created);
    if (status == FFK_OK)
        *output = created;
    else
        ffk_output_destroy(created);
    return status;
}

ffk_status ffk_output_pause(ffk_output *output) {
    if (output->file < 0)
        return FFK_OK;
    if (output->temporary[0] == '\0')
        FFK_PASS(claim_temporary_name(output));
    close(output->folder);
    const bool closed = close(output->file) == 0; /* NFS reports lost pages here. */
    output->folder = output->file = -1;
    output->flush_failed |= !closed;
    return closed ? FFK_OK : ffk_refuse_errno("write", output->path);
}

static bool resume(ffk_output *output) {
    if (output->folder < 0)
        output->folder = open_folder(output);
    if (output->folder >= 0 && output->file < 0)
        output->file = openat(output->folder, output->temporary, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    return output->folder >= 0 && output->file >= 0;
}

ffk_status ffk_output_write(ffk_output *output, int64_t offset, const void *data, size_t bytes) {
    if (!resume(output))
        return ffk_refuse_errno("write", output->path);
    for (size_t done = 0; done < bytes;) {
        const ssize_t written =
            pwrite(output->file, (const char *)data + done, bytes - done, offset + (int64_t)done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            return ffk_refuse_errno("write", output->path);
    }
    return FFK_OK;
}

ffk_status ffk_output_commit(ffk_output *output) {
    if (output->flush_failed)
        return FFK_REFUSE(FFK_ERROR_IO, "cannot finish %s: flushing it failed", output->path);
    if (!resume(output))
        return ffk_refuse_errno("write", output->path);
    output->flush_failed = fsync(output->file) != 0;
    if (output->flush_failed)
        return ffk_refuse_errno("flush", output->path);
    if (output->temporary[0] == '\0')
        FFK_PASS(claim_temporary_name(output));
    if (renameat(output->folder, output->temporary, output->folder, output->name) != 0)
        return ffk_refuse_errno("replace", output->path);
    output->temporary[0] = '\0';
    return FFK_OK;
}

void ffk_output_destroy(ffk_output *output) {
    if (!output)
        return;
    if (output->file >= 0)
        close(output->file);
    if (output->folder < 0 && output->temporary[0] != '\0')
        output->folder = open_folder(output);
    if (output->folder >= 0) {
        if (output->temporary[0] != '\0')
            unlinkat(output->folder, output->temporary, 0);
        close(output->folder);
    }
    free(output);
}
