/* Paths, and files mapped for reading. */
#ifndef FFK_CHECKPOINT_FILES_FILE_H
#define FFK_CHECKPOINT_FILES_FILE_H

#include "checkpoint/refuse.h"

#include <linux/limits.h>

typedef struct ffk_file {
    char *path;
    const char *data;
    size_t bytes;
    bool mapped;
    uint64_t device, inode; /* Of a mapped file. */
} ffk_file;

/* A file must be closed even if these fail. */
ffk_status ffk_file_map(const char *path, ffk_file *file);
ffk_status ffk_file_wrap(const void *data, size_t bytes, ffk_file *file);
void ffk_file_close(ffk_file *file);

/* For a file that is not in `format`: fails if its start shows what it is instead. */
ffk_status ffk_file_refuse_lookalike(const ffk_file *file, const char *format);

/* FFK_ERROR_IO, with the message "cannot <verb> <path>: <errno's text>". */
ffk_status ffk_refuse_errno(const char *verb, const char *path);

/* A "folder" here is a prefix for names: empty, or ending in a slash. Links are not resolved, since
 * in a Hugging Face cache a file's neighbours are beside its link, not beside its blob. */
ffk_status ffk_path_join(const char *folder, const char *name, char path[PATH_MAX]);
ffk_status ffk_path_folder(const char *path, char folder[PATH_MAX]);

/* A dangling link exists, so that it is reported and not passed over. */
bool ffk_path_exists(const char *path);

/* What follows the prefix, or NULL if `text` lacks it or is NULL. */
const char *ffk_skip(const char *text, const char *prefix);

bool ffk_ends_with(const char *text, const char *suffix);

#endif
