/* From a path or a range of memory to an open checkpoint: folders, shard indexes and configs. */
#include "checkpoint/gguf.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* ---- Shards ---------------------------------------------------------------------------------- */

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

/* An index can spell one path in thousands of ways. A file with tensors is refused when it repeats
 * them, and one without must not be read that often either. */
static ffk_status add_shard(ffk_checkpoint *checkpoint, const char *folder, const char *name) {
    char path[PATH_MAX];
    const int64_t before = checkpoint->tensor_count;
    FFK_PASS(ffk_path_join(folder, name, path));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_map(path, file));
    FFK_PASS(ffk_safetensors_read(checkpoint, file));
    if (checkpoint->tensor_count == before)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s is named by the index, but has no tensors", path);
    return FFK_OK;
}

/* By name, so that the order of the index's keys does not matter. */
static ffk_status add_shards(ffk_checkpoint *checkpoint, const char *folder, json_t *shards) {
    const size_t count = json_object_size(shards);
    FFK_PASS(ffk_table_reserve_files(checkpoint, count));
    const char **names = calloc(count, sizeof *names);
    if (!names)
        return FFK_REFUSE_MEMORY(checkpoint->path);
    void *at = json_object_iter(shards);
    for (size_t i = 0; i < count; i++, at = json_object_iter_next(shards, at))
        names[i] = json_object_iter_key(at);
    qsort(names, count, sizeof *names, by_name);
    ffk_status status = FFK_OK;
    for (size_t i = 0; i < count && status == FFK_OK; i++)
        status = add_shard(checkpoint, folder, names[i]);
    free(names);
    return status;
}

static ffk_status check_placement(const ffk_checkpoint *checkpoint, const char *index,
                                  const char *folder, json_t *map) {
    const char *tensor;
    json_t *shard;
    json_object_foreach(map, tensor, shard) {
        const ffk_entry *entry = ffk_entry_find(checkpoint, "%s", tensor);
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
        status = add_shards(checkpoint, folder, shards);
    json_decref(shards);
    FFK_PASS(status);
    return check_placement(checkpoint, index, folder, map);
}

static ffk_status add_index(ffk_checkpoint *checkpoint, const char *path, const char *folder) {
    ffk_file file;
    json_t *root = NULL;
    ffk_status status = ffk_file_map(path, &file);
    if (status == FFK_OK)
        status = ffk_json_parse_document(path, file.data, file.bytes, FFK_MAX_HEADER_BYTES, &root,
                                         NULL, NULL);
    ffk_file_close(&file);
    if (status == FFK_OK)
        status = follow_index(checkpoint, path, folder, json_object_get(root, "weight_map"));
    json_decref(root);
    return status;
}

/* ---- Folders --------------------------------------------------------------------------------- */

/* Hidden files, such as the "._" twins that macOS leaves in archives, do not count. */
static bool is_candidate(const char *name, const char *suffix) {
    return name[0] != '.' && ffk_ends_with(name, suffix) &&
           (!ffk_ends_with(name, ".gguf") || ffk_gguf_names_model(name));
}

/* Counts the files with a suffix and gives the path of one. */
static ffk_status count_files(const char *folder, const char *suffix, char path[PATH_MAX],
                              int64_t *count) {
    DIR *listing = opendir(folder);
    if (!listing)
        return ffk_refuse_errno("list", folder);
    ffk_status status = FFK_OK;
    for (const struct dirent *item = readdir(listing); item; item = readdir(listing))
        if (is_candidate(item->d_name, suffix) && ++*count == 1)
            status = ffk_path_join(folder, item->d_name, path);
    closedir(listing);
    return status;
}

static ffk_status choose_in_folder(const char *folder, char path[PATH_MAX]) {
    /* In the order in which transformers looks. */
    static const char *const usual[] = {"model.safetensors", "model.safetensors.index.json"};
    static const char *const suffixes[] = {".safetensors.index.json", ".safetensors", ".gguf"};
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++) {
        FFK_PASS(ffk_path_join(folder, usual[i], path));
        if (ffk_path_exists(path))
            return FFK_OK;
    }
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        int64_t count = 0;
        FFK_PASS(count_files(folder, suffixes[i], path, &count));
        if (count == 1)
            return FFK_OK;
        if (count > 1)
            return FFK_REFUSE(FFK_ERROR_IO, "%s has %" PRId64 " %s files and no %s; name one",
                              folder, count, suffixes[i], usual[1]);
    }
    return FFK_REFUSE(FFK_ERROR_IO, "%s has no .safetensors file and no .gguf model", folder);
}

/* The file or the index that a path stands for, and its folder. */
static ffk_status resolve(const char *given, char path[PATH_MAX], char folder[PATH_MAX]) {
    struct stat facts;
    if (stat(given, &facts) != 0)
        return ffk_refuse_errno("open", given);
    if (!S_ISDIR(facts.st_mode)) {
        FFK_PASS(ffk_path_folder(given, folder));
        return ffk_path_join(given, "", path);
    }
    FFK_PASS(ffk_path_join(given, ffk_ends_with(given, "/") ? "" : "/", folder));
    return choose_in_folder(folder, path);
}

static ffk_status add_config(ffk_checkpoint *checkpoint, const char *folder) {
    char path[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, "config.json", path));
    if (!ffk_path_exists(path))
        return FFK_OK;
    ffk_file file;
    ffk_status status = ffk_file_map(path, &file);
    if (status == FFK_OK)
        status = ffk_config_parse(path, file.data, file.bytes, &checkpoint->config);
    ffk_file_close(&file);
    return status;
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static ffk_status read_path(ffk_checkpoint *checkpoint) {
    char path[PATH_MAX], folder[PATH_MAX];
    FFK_PASS(resolve(checkpoint->path, path, folder));
    if (ffk_ends_with(path, ".json")) {
        FFK_PASS(add_index(checkpoint, path, folder));
        return add_config(checkpoint, folder);
    }
    FFK_PASS(ffk_table_reserve_files(checkpoint, 1));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_map(path, file));
    /* Its keys are its config: a config.json beside it describes the model before conversion. */
    if (ffk_gguf_has_magic(file) || ffk_ends_with(path, ".gguf"))
        return ffk_gguf_open(checkpoint, path);
    FFK_PASS(ffk_safetensors_read(checkpoint, file));
    return add_config(checkpoint, folder);
}

static ffk_status read_lone_file(ffk_checkpoint *checkpoint) {
    FFK_PASS(ffk_table_reserve_files(checkpoint, 1));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_map(checkpoint->path, file));
    return ffk_gguf_has_magic(file) ? ffk_gguf_read(checkpoint, file)
                                    : ffk_safetensors_read(checkpoint, file);
}

static ffk_status read_memory(ffk_checkpoint *checkpoint, const void *data, size_t bytes,
                              const char *config) {
    FFK_PASS(ffk_table_reserve_files(checkpoint, 1));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_wrap(data, bytes, file));
    if (ffk_gguf_has_magic(file) && config)
        return FFK_REFUSE(FFK_ERROR_INVALID, "config must be NULL: data is a GGUF file, with keys");
    if (ffk_gguf_has_magic(file))
        return ffk_gguf_read(checkpoint, file);
    FFK_PASS(ffk_safetensors_read(checkpoint, file));
    if (!config)
        return FFK_OK;
    return ffk_config_parse("config", config, strlen(config), &checkpoint->config);
}

static ffk_status list_metadata(ffk_checkpoint *checkpoint) {
    json_t *texts = checkpoint->metadata_texts;
    checkpoint->metadata = calloc(json_object_size(texts) + 1, sizeof *checkpoint->metadata);
    if (!checkpoint->metadata)
        return FFK_REFUSE_MEMORY(checkpoint->path);
    for (void *at = json_object_iter(texts); at; at = json_object_iter_next(texts, at))
        checkpoint->metadata[checkpoint->metadata_count++] =
            (ffk_metadata){json_object_iter_key(at), json_string_value(json_object_iter_value(at))};
    return FFK_OK;
}

static ffk_status start(const char *path, ffk_checkpoint **started) {
    ffk_checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (checkpoint) {
        checkpoint->path = strdup(path);
        checkpoint->tensor_numbers = json_object();
        checkpoint->metadata_texts = json_object();
    }
    if (!checkpoint || !checkpoint->path || !checkpoint->tensor_numbers ||
        !checkpoint->metadata_texts) {
        ffk_checkpoint_close(checkpoint);
        return FFK_REFUSE_MEMORY("a checkpoint");
    }
    *started = checkpoint;
    return FFK_OK;
}

/* `status` says how reading the files went. */
static ffk_status finish(ffk_checkpoint *checkpoint, ffk_status status, ffk_checkpoint **opened) {
    if (status == FFK_OK)
        status = list_metadata(checkpoint);
    if (status == FFK_OK)
        status = ffk_layer_table_build(checkpoint);
    if (status == FFK_OK)
        *opened = checkpoint;
    else
        ffk_checkpoint_close(checkpoint);
    return status;
}

ffk_status ffk_checkpoint_open(const char *path, ffk_checkpoint **checkpoint) {
    FFK_NEED(checkpoint);
    *checkpoint = NULL;
    FFK_NEED(path);
    ffk_checkpoint *started = NULL;
    FFK_PASS(start(path, &started));
    return finish(started, read_path(started), checkpoint);
}

ffk_status ffk_checkpoint_open_file(const char *path, ffk_checkpoint **checkpoint) {
    FFK_NEED(checkpoint);
    *checkpoint = NULL;
    FFK_NEED(path);
    ffk_checkpoint *started = NULL;
    FFK_PASS(start(path, &started));
    return finish(started, read_lone_file(started), checkpoint);
}

ffk_status ffk_checkpoint_open_memory(const void *data, size_t bytes, const char *config,
                                      ffk_checkpoint **checkpoint) {
    FFK_NEED(checkpoint);
    *checkpoint = NULL;
    FFK_NEED(data);
    ffk_checkpoint *started = NULL;
    FFK_PASS(start("memory", &started));
    return finish(started, read_memory(started, data, bytes, config), checkpoint);
}

void ffk_checkpoint_close(ffk_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        free(checkpoint->tensors[i].shape);
        free(checkpoint->tensors[i].unknown_dtype);
        ffk_entry_free_copies(&checkpoint->tensors[i]);
    }
    ffk_table_close_files(checkpoint);
    ffk_config_free(&checkpoint->config);
    json_decref(checkpoint->tensor_numbers);
    json_decref(checkpoint->metadata_texts);
    free(checkpoint->layers);
    free(checkpoint->metadata);
    free(checkpoint->tensors);
    free(checkpoint->path);
    free(checkpoint);
}

ffk_status ffk_checkpoint_get_info(const ffk_checkpoint *checkpoint, ffk_checkpoint_info *info) {
    FFK_NEED(checkpoint);
    const ffk_config *config = &checkpoint->config;
    const ffk_checkpoint_info result = {
        .format = config->gguf ? "gguf" : "safetensors",
        .architecture = ffk_json_text(config->root, "model_type", config->model_type),
        .config = config->text,
        .quantization = ffk_json_text(config->quantization, "quant_method", NULL),
        .layers = checkpoint->layer_count,
        .files = checkpoint->file_count,
        .tensors = checkpoint->tensor_count,
        .metadata = checkpoint->metadata_count,
        .tensor_bytes = checkpoint->tensor_bytes,
        .config_source = config->source};
    return ffk_return_struct(FFK_SIZED_TYPE(ffk_checkpoint_info), &result, "info", info);
}
