/* Names of files. */
#ifndef FFK_CLI_PATHS_H
#define FFK_CLI_PATHS_H

#include <ffk/ffk.h>

#include <limits.h>

bool cli_starts_with(const char *text, const char *prefix);
bool cli_ends_with(const char *text, const char *suffix);

/* Writes `folder`/`name` to `path`, or fails if that is too long. */
ffk_status cli_join_path(char path[PATH_MAX], const char *folder, const char *name);

/* Fails with errno's text, as in "cannot `verb` `path`: No space left on device". */
ffk_status cli_fail_io(const char *verb, const char *path);

/* Refuses to create a model.safetensors beside a sharded model, since loaders would prefer it. */
ffk_status cli_require_no_shadow(const char *path);

#endif
