/* An output, file or folder, that appears whole or not at all. It is built in a temporary folder
 * beside its path and then renamed. There can be one at a time, because it handles signals. */
#ifndef FFK_CLI_QUANTIZE_STAGING_H
#define FFK_CLI_QUANTIZE_STAGING_H

#include "cli/paths.h"

typedef struct cli_staging {
    bool is_file;
    char destination[PATH_MAX];
    char temporary[PATH_MAX]; /* Empty until it exists. */
    char staged[PATH_MAX];    /* Where to write: a new folder, or the name for the file. */
} cli_staging;

/* Refuses a path that is taken; a folder may replace an empty one. From here on, a signal that
 * would end the program is held until cli_staging_close(). */
ffk_status cli_staging_open(const char *path, bool is_file, cli_staging *staging);

/* Fails if such a signal has arrived. Long work calls this often. */
ffk_status cli_staging_poll(void);

ffk_status cli_staging_commit(const cli_staging *staging);

/* Removes what was not committed, and then lets a held signal end the program. */
void cli_staging_close(cli_staging *staging);

#endif
