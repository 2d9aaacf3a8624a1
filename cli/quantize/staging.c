#include "cli/quantize/staging.h"

#include "cli/terminal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Atomic because the handler may run on one of the library's threads. */
static atomic_int held_signal;

static void hold_signal(int number) {
    held_signal = number;
}

static void hold_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    const struct sigaction hold = {.sa_handler = hold_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        struct sigaction before;
        /* A signal that is ignored, as under nohup, stays so. */
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &hold, NULL);
    }
}

ffk_status cli_staging_poll(void) {
    return held_signal ? CLI_FAIL(FFK_ERROR_IO, "interrupted") : FFK_OK;
}

static bool is_empty_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool empty = true;
    for (struct dirent *entry = readdir(folder); entry && empty; entry = readdir(folder))
        empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(folder);
    return empty;
}

static ffk_status require_vacant(const cli_staging *staging) {
    struct stat entry;
    if (lstat(staging->destination, &entry) != 0 ||
        (!staging->is_file && is_empty_folder(staging->destination)))
        return FFK_OK;
    return CLI_FAIL(FFK_ERROR_INVALID, "--output %s already exists; remove it or name another path",
                    staging->destination);
}

/* The name that rename() will replace: no link, no "." and no slash at its end. */
static ffk_status set_destination(const char *path, cli_staging *staging) {
    char *destination = staging->destination;
    if (is_empty_folder(path))
        return realpath(path, destination) ? FFK_OK : cli_fail_io("resolve", path);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    if (length >= PATH_MAX)
        return CLI_FAIL(FFK_ERROR_INVALID, "--output is too long: %s", path);
    snprintf(destination, PATH_MAX, "%.*s", (int)length, path);
    return FFK_OK;
}

ffk_status cli_staging_open(const char *path, bool is_file, cli_staging *staging) {
    *staging = (cli_staging){.is_file = is_file};
    CLI_TRY(set_destination(path, staging));
    CLI_TRY(require_vacant(staging));
    CLI_TRY(cli_require_no_shadow(staging->destination));

    char pattern[PATH_MAX];
    if (snprintf(pattern, sizeof pattern, "%s.partial-XXXXXX", staging->destination) >= PATH_MAX)
        return CLI_FAIL(FFK_ERROR_INVALID, "--output is too long: %s", path);
    hold_signals();
    if (!mkdtemp(pattern))
        return cli_fail_io("create", path);
    memcpy(staging->temporary, pattern, sizeof pattern);
    /* mkdtemp() makes a private folder. One level down, the user's umask decides. */
    CLI_TRY(cli_join_path(staging->staged, pattern, "output"));
    if (!staging->is_file && mkdir(staging->staged, 0777) != 0)
        return cli_fail_io("create", staging->staged);
    return FFK_OK;
}

static int flush_entry(const char *path, const struct stat *entry, int kind, struct FTW *walk) {
    (void)entry, (void)walk;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    /* Some file systems cannot flush a folder. */
    int result = fsync(descriptor) != 0 && kind == FTW_F ? -1 : 0;
    close(descriptor);
    return result;
}

/* A folder can only be renamed over an empty one, but a file would replace whatever has appeared
 * since the last look. File systems that lack the flag against that, as NFS does, say EINVAL. */
static bool take_destination(const cli_staging *staging) {
    const char *from = staging->staged, *to = staging->destination;
    struct stat folder;
    if (staging->is_file)
        return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0 ||
               (errno == EINVAL && rename(from, to) == 0);
    /* A private folder stays private. File systems without modes refuse this, which is harmless. */
    if (stat(to, &folder) == 0)
        (void)chmod(from, folder.st_mode & 07777);
    return rename(from, to) == 0;
}

ffk_status cli_staging_commit(const cli_staging *staging) {
    /* Otherwise a power cut could leave the new name on files whose data never reached the disk. */
    if (nftw(staging->staged, flush_entry, 2, FTW_PHYS | FTW_DEPTH) != 0)
        return cli_fail_io("write", staging->destination);
    CLI_TRY(cli_staging_poll());
    CLI_TRY(require_vacant(staging));
    return take_destination(staging) ? FFK_OK : cli_fail_io("create", staging->destination);
}

static int remove_entry(const char *path, const struct stat *entry, int kind, struct FTW *walk) {
    (void)entry, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void cli_staging_close(cli_staging *staging) {
    if (*staging->temporary)
        nftw(staging->temporary, remove_entry, 2, FTW_PHYS | FTW_DEPTH);
    *staging->temporary = 0;
    int number = held_signal;
    if (number) {
        /* Dying of the signal, unlike any exit status, also stops the shell script around us. */
        signal(number, SIG_DFL);
        raise(number);
    }
}
