/* From a path or a range of memory to an open checkpoint. */
#include "checkpoint/files/folder.h"
#include "checkpoint/files/gguf.h"
#include "checkpoint/model/names.h"
#include "checkpoint/model/obstacles.h"

#include <stdlib.h>

static ffk_status add_config(ffk_checkpoint *checkpoint, const char *folder) {
    char path[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, "config.json", path));
    if (!ffk_path_exists(path))
        return FFK_OK;
    ffk_file file;
    ffk_status status = ffk_file_map(path, &file);
    if (status == FFK_OK)
        status = ffk_model_config_parse(path, file.data, file.bytes, &checkpoint->config);
    ffk_file_close(&file);
    return status == FFK_OK ? ffk_model_config_look_beside(&checkpoint->config, folder) : status;
}

static ffk_status read_file(ffk_checkpoint *checkpoint, const char *path) {
    FFK_PASS(ffk_table_reserve_files(checkpoint, 1));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_map(path, file));
    if (ffk_gguf_has_magic(file) || ffk_ends_with(path, ".gguf"))
        return ffk_gguf_open(checkpoint, path);
    return ffk_safetensors_read(checkpoint, file, (ffk_placement){0});
}

/* Once the files and the config have been read. */
static ffk_status find_layers(ffk_checkpoint *checkpoint) {
    FFK_PASS(ffk_table_order_names(checkpoint));
    FFK_PASS(ffk_obstacles_collect(&checkpoint->config));
    return ffk_layer_table_build(checkpoint);
}

static ffk_status read_path(ffk_checkpoint *checkpoint, bool as_model) {
    char path[PATH_MAX], folder[PATH_MAX];
    FFK_PASS(ffk_folder_resolve(checkpoint->path, path, folder));
    FFK_PASS(ffk_ends_with(path, ".json") ? ffk_index_read(checkpoint, path, folder)
                                          : read_file(checkpoint, path));
    /* A GGUF file's keys are its config: a config.json beside it is of the model before conversion.
     */
    if (!as_model || checkpoint->config.gguf)
        return find_layers(checkpoint);
    FFK_PASS(add_config(checkpoint, folder));
    FFK_PASS(find_layers(checkpoint));
    return ffk_obstacles_find_in_folder(checkpoint, folder);
}

static ffk_status read_memory(ffk_checkpoint *checkpoint, const void *data, size_t bytes,
                              const char *config) {
    FFK_PASS(ffk_table_reserve_files(checkpoint, 1));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_wrap(data, bytes, file));
    if (ffk_gguf_has_magic(file) && config)
        return FFK_REFUSE(FFK_ERROR_INVALID, "config must be NULL: data is a GGUF file, with keys");
    FFK_PASS(ffk_gguf_has_magic(file) ? ffk_gguf_read(checkpoint, file)
                                      : ffk_safetensors_read(checkpoint, file, (ffk_placement){0}));
    if (config)
        FFK_PASS(ffk_model_config_parse("config", config, strlen(config), &checkpoint->config));
    return find_layers(checkpoint);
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
        *opened = checkpoint;
    else
        ffk_checkpoint_close(checkpoint);
    return status;
}

static ffk_status open_path(const char *path, bool as_model, ffk_checkpoint **checkpoint) {
    FFK_NEED(checkpoint);
    *checkpoint = NULL;
    FFK_NEED(path);
    ffk_checkpoint *started = NULL;
    FFK_PASS(start(path, &started));
    return finish(started, read_path(started, as_model), checkpoint);
}

ffk_status ffk_checkpoint_open(const char *path, ffk_checkpoint **checkpoint) {
    return open_path(path, true, checkpoint);
}

ffk_status ffk_checkpoint_open_file(const char *path, ffk_checkpoint **checkpoint) {
    return open_path(path, false, checkpoint);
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

static void release(ffk_checkpoint *checkpoint) {
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        free(checkpoint->tensors[i].shape);
        ffk_tensor_free_copies(&checkpoint->tensors[i]);
    }
    ffk_table_close_files(checkpoint);
    ffk_model_config_free(&checkpoint->config);
    json_decref(checkpoint->tensor_numbers);
    json_decref(checkpoint->metadata_texts);
    free(checkpoint->layers);
    free(checkpoint->metadata);
    free((void *)checkpoint->by_name);
    free(checkpoint->tensors);
    free(checkpoint->path);
    free(checkpoint);
}

void ffk_checkpoint_close(ffk_checkpoint *checkpoint) {
    if (checkpoint && checkpoint->adapter)
        release(checkpoint->adapter);
    if (checkpoint)
        release(checkpoint);
}

ffk_status ffk_checkpoint_get_info(const ffk_checkpoint *checkpoint, ffk_checkpoint_info *info) {
    FFK_NEED(checkpoint);
    const ffk_model_config *config = &checkpoint->config;
    const ffk_checkpoint_info result = {
        .format = config->gguf ? "gguf" : "safetensors",
        .architecture = ffk_json_text(config->root, "model_type", config->model_type),
        .config = config->texts.strict,
        .config_source = config->texts.saved,
        .quantization = config->method,
        .layers = checkpoint->layer_count,
        .files = checkpoint->file_count,
        .tensors = checkpoint->tensor_count,
        .metadata = checkpoint->metadata_count,
        .tensor_bytes = checkpoint->tensor_bytes};
    return ffk_return_struct(FFK_SIZES_OF(ffk_checkpoint_info), &result, "info", info);
}
