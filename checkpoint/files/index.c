/* The index of a sharded model, whose weight_map says which file holds each tensor. */
#include "checkpoint/bounds.h"
#include "checkpoint/files/folder.h"

#include <stdio.h>
#include <stdlib.h>

/* Judged by the text alone: the links of a Hugging Face cache do lead out of their folder. */
static bool stays_in_folder(const char *name) {
    return name[0] != '\0' && name[0] != '/' && strcmp(name, "..") != 0 &&
           strncmp(name, "../", 3) != 0 && !strstr(name, "/../") && !ffk_ends_with(name, "/..");
}

/* Makes each shard that the map names a key of `shards`. */
static ffk_status collect_shards(const char *index, json_t *map, json_t *shards) {
    const char *tensor;
    json_t *value;
    json_object_foreach(map, tensor, value) {
        const char *shard = ffk_json_text(map, tensor, "null");
        if (!json_is_string(value) || !stays_in_folder(shard))
            return FFK_REFUSE(FFK_ERROR_CORRUPT,
                              "%s puts tensor \"%s\" in \"%s\"; a shard must be a file inside the "
                              "index's folder",
                              index, tensor, shard);
        if (json_object_set_new_nocheck(shards, shard, json_null()) != 0)
            return FFK_REFUSE_MEMORY(index);
        if (json_object_size(shards) > FFK_MAX_SHARDS)
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s passes the limit of %d shards", index,
                              FFK_MAX_SHARDS);
    }
    return FFK_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* An index can spell one path in thousands of ways, and the file must not be read that often.
 * `seen` maps the identity of each file so far to its name. */
static ffk_status note_identity(const ffk_file *file, const char *name, json_t *seen) {
    char identity[48];
    (void)snprintf(identity, sizeof identity, "%" PRIu64 ":%" PRIu64, file->device, file->inode);
    const char *twin = json_string_value(json_object_get(seen, identity));
    if (twin)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s is named by the index twice, also as %s",
                          file->path, twin);
    if (json_object_set_new_nocheck(seen, identity, json_string_nocheck(name)) != 0)
        return FFK_REFUSE_MEMORY(file->path);
    return FFK_OK;
}

static ffk_status add_shard(ffk_checkpoint *checkpoint, const char *folder, ffk_placement placement,
                            json_t *seen) {
    char path[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, placement.shard, path));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_map(path, file));
    FFK_PASS(note_identity(file, placement.shard, seen));
    return ffk_safetensors_read(checkpoint, file, placement);
}

/* By name, so that the order of the index's keys does not matter. */
static ffk_status add_shards(ffk_checkpoint *checkpoint, const char *folder, const json_t *map,
                             json_t *shards) {
    const size_t count = json_object_size(shards);
    FFK_PASS(ffk_table_reserve_files(checkpoint, count));
    const char **names = calloc(count, sizeof *names);
    if (!names)
        return FFK_REFUSE_MEMORY(checkpoint->path);
    void *at = json_object_iter(shards);
    for (size_t i = 0; i < count; i++, at = json_object_iter_next(shards, at))
        names[i] = json_object_iter_key(at);
    qsort(names, count, sizeof *names, by_name);
    json_t *seen = json_object();
    ffk_status status = seen ? FFK_OK : FFK_REFUSE_MEMORY(checkpoint->path);
    for (size_t i = 0; i < count && status == FFK_OK; i++)
        status = add_shard(checkpoint, folder, (ffk_placement){map, names[i]}, seen);
    json_decref(seen);
    free(names);
    return status;
}

static ffk_status check_placement(const ffk_checkpoint *checkpoint, const char *index,
                                  const char *folder, json_t *map) {
    const char *tensor;
    json_t *shard;
    json_object_foreach(map, tensor, shard) {
        const ffk_stored_tensor *entry = ffk_tensor_find(checkpoint, "%s", tensor);
        if (!entry || strcmp(entry->file + strlen(folder), json_string_value(shard)) != 0)
            return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s puts tensor \"%s\" in %s, which lacks it",
                              index, tensor, json_string_value(shard));
    }
    return FFK_OK;
}

static ffk_status follow_index(ffk_checkpoint *checkpoint, const char *index, const char *folder,
                               json_t *map) {
    if (json_object_size(map) == 0)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s is no shard index: it needs a weight_map", index);
    json_t *shards = json_object();
    ffk_status status = shards ? collect_shards(index, map, shards) : FFK_REFUSE_MEMORY(index);
    if (status == FFK_OK)
        status = add_shards(checkpoint, folder, map, shards);
    json_decref(shards);
    FFK_PASS(status);
    return check_placement(checkpoint, index, folder, map);
}

ffk_status ffk_index_read(ffk_checkpoint *checkpoint, const char *path, const char *folder) {
    json_t *root = NULL;
    FFK_PASS(ffk_json_parse_file(path, FFK_MAX_HEADER_BYTES, &root));
    const ffk_status status =
        follow_index(checkpoint, path, folder, json_object_get(root, "weight_map"));
    json_decref(root);
    return status;
}

ffk_status ffk_index_names(const char *path, const char *shard, bool *named) {
    json_t *root = NULL;
    const ffk_status status = ffk_json_parse_file(path, FFK_MAX_HEADER_BYTES, &root);
    json_t *map = json_object_get(root, "weight_map");
    *named = false;
    for (void *at = json_object_iter(map); at && !*named; at = json_object_iter_next(map, at))
        *named = strcmp(ffk_json_text(map, json_object_iter_key(at), ""), shard) == 0;
    json_decref(root);
    return status == FFK_ERROR_OUT_OF_MEMORY ? status : FFK_OK;
}
