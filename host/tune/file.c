#include "host/tune/file.h"

#include "core/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Some 200,000 entries. */
enum {
    MOST_BYTES = 64 << 20
};

static ffk_status fail_to(const char *action, const ffk_cache_file *file) {
    char reason[128];
    return ffk_fail(FFK_ERROR_IO, "cannot %s %s: %s", action, file->path,
                    strerror_r(errno, reason, sizeof reason));
}

/* Without O_NONBLOCK, opening a pipe would wait for its other end. */
static ffk_status open_plain(ffk_cache_file *file, bool to_replace, struct stat *facts) {
    const int flags = (to_replace ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC | O_NONBLOCK;
    file->descriptor = open(file->path, flags, 0666);
    if (file->descriptor < 0 && errno == ENOENT && !to_replace)
        return ffk_fail(FFK_ERROR_NOT_FOUND, "there is no file %s", file->path);
    if (file->descriptor < 0 || fstat(file->descriptor, facts) != 0)
        return fail_to("open", file);
    if (!S_ISREG(facts->st_mode))
        return ffk_fail(FFK_ERROR_IO, "%s is not a plain file", file->path);
    return FFK_OK;
}

/* The writer that held the lock has replaced the file, so the lock must be taken on the new one. */
static ffk_status open_locked(ffk_cache_file *file, struct stat *facts) {
    for (;;) {
        struct stat opened;
        FFK_TRY(open_plain(file, true, &opened));
        while (flock(file->descriptor, LOCK_EX) != 0)
            if (errno != EINTR)
                return fail_to("lock", file);
        if (stat(file->path, facts) == 0 && facts->st_dev == opened.st_dev &&
            facts->st_ino == opened.st_ino)
            return FFK_OK;
        ffk_cache_file_close(file);
    }
}

ffk_status ffk_cache_file_open(const ffk_context *context, const char *path, bool to_replace,
                               ffk_cache_file *file) {
    struct stat facts;
    *file = (ffk_cache_file){.context = context, .path = path, .descriptor = -1};
    FFK_TRY(to_replace ? open_locked(file, &facts) : open_plain(file, false, &facts));
    if (facts.st_size > MOST_BYTES)
        return ffk_fail(FFK_ERROR_CORRUPT, "%s has %lld bytes; a tuning cache has at most %d", path,
                        (long long)facts.st_size, MOST_BYTES);
    FFK_TRY(ffk_block_allocate(context, FFK_MEMORY_HOST, (size_t)facts.st_size, NULL,
                               "the tuning cache", &file->text));
    for (size_t done = 0; done < file->text.bytes;) {
        const ssize_t got =
            read(file->descriptor, (char *)file->text.data + done, file->text.bytes - done);
        if (got == 0)
            return ffk_fail(FFK_ERROR_IO, "%s became shorter while it was being read", path);
        if (got < 0 && errno != EINTR)
            return fail_to("read", file);
        done += got > 0 ? (size_t)got : 0;
    }
    return FFK_OK;
}

void ffk_cache_file_close(ffk_cache_file *file) {
    ffk_block_release(file->context, file->text);
    if (file->descriptor >= 0) {
        /* Closing would not unlock it if another thread has forked meanwhile. */
        (void)flock(file->descriptor, LOCK_UN);
        (void)close(file->descriptor);
    }
    file->text = (ffk_block){0};
    file->descriptor = -1;
}

static ffk_status fill_draft(const ffk_cache_file *file, ffk_cache_writer *write, FILE *draft) {
    FFK_TRY(write(file, draft));
    if (fflush(draft) != 0 || ferror(draft))
        return fail_to("write", file);
    const long long bytes = ftello(draft);
    if (bytes > MOST_BYTES)
        return ffk_fail(FFK_ERROR_IO,
                        "%s would grow to %lld bytes, and a tuning cache has at most %d, so it is "
                        "left as it is; remove entries from it or name another",
                        file->path, bytes, MOST_BYTES);
    return fsync(fileno(draft)) == 0 ? FFK_OK : fail_to("write", file);
}

/* Closes `descriptor`. */
static ffk_status write_draft(const ffk_cache_file *file, ffk_cache_writer *write, int descriptor) {
    FILE *draft = fdopen(descriptor, "w");
    const ffk_status status = draft ? fill_draft(file, write, draft) : fail_to("write", file);
    const int closed = draft ? fclose(draft) : close(descriptor);
    return status == FFK_OK && closed != 0 ? fail_to("write", file) : status;
}

ffk_status ffk_cache_file_replace(const ffk_cache_file *file, ffk_cache_writer *write) {
    char target[PATH_MAX], draft[PATH_MAX + 8];
    struct stat facts;
    /* Replace what a symbolic link points to, and not the link. */
    if (!realpath(file->path, target) || fstat(file->descriptor, &facts) != 0)
        return fail_to("find", file);
    (void)snprintf(draft, sizeof draft, "%s.XXXXXX", target);
    const int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return fail_to("write a new file beside", file);
    (void)fchmod(descriptor, facts.st_mode & 0777); /* Some file systems have no modes. */
    ffk_status status = write_draft(file, write, descriptor);
    if (status == FFK_OK && rename(draft, target) != 0)
        status = fail_to("write", file);
    if (status != FFK_OK)
        (void)unlink(draft);
    return status;
}
