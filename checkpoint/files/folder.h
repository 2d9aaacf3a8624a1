/* From a path to the files of a model: folders, and the indexes of shards. */
#ifndef FFK_CHECKPOINT_FILES_FOLDER_H
#define FFK_CHECKPOINT_FILES_FOLDER_H

#include "checkpoint/checkpoint.h"

/* The file or the index that a path stands for, and its folder. */
ffk_status ffk_folder_resolve(const char *given, char path[PATH_MAX], char folder[PATH_MAX]);

/* Adds every shard of the index at `path`. */
ffk_status ffk_index_read(ffk_checkpoint *checkpoint, const char *path, const char *folder);

/* Says whether the index at `path` puts a tensor in `shard`. A damaged one does not. */
ffk_status ffk_index_names(const char *path, const char *shard, bool *named);

#endif
