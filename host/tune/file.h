/* A small file that several processes read and replace. */
#ifndef FFK_HOST_TUNE_FILE_H
#define FFK_HOST_TUNE_FILE_H

#include "host/streams/memory.h"

#include <stdio.h>

typedef struct ffk_cache_file {
    const ffk_context *context;
    const char *path;
    int descriptor;
    ffk_block text;
} ffk_cache_file;

/* Reads all of it. To replace it, it is also created if absent, and locked against other writers.
 * Close it even after a failure. An absent file is otherwise FFK_ERROR_NOT_FOUND. */
ffk_status ffk_cache_file_open(const ffk_context *context, const char *path, bool to_replace,
                               ffk_cache_file *file);
void ffk_cache_file_close(ffk_cache_file *file);

/* Writes the new contents of `file`. It need not check for errors of the stream. */
typedef ffk_status ffk_cache_writer(const ffk_cache_file *file, FILE *to);

/* Readers see either the old file or all that `write` wrote. More than ffk_cache_file_open() would
 * read is refused. */
ffk_status ffk_cache_file_replace(const ffk_cache_file *file, ffk_cache_writer *write);

#endif
