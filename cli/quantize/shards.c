#include "cli/quantize/shards.h"

#include "cli/quantize/side_files.h"
#include "cli/terminal.h"

#include <stdlib.h>

/* Small enough that an interrupt is answered at once, even on a slow disk. */
#define WRITE_PIECE_BYTES ((size_t)16 << 20)

static cli_text shard_name(const cli_shards *shards, int64_t index) {
    cli_text name = {"model.safetensors"};
    if (shards->count > 1)
        snprintf(name.text, sizeof name.text, "model-%05" PRId64 "-of-%05" PRId64 ".safetensors",
                 index + 1, shards->count);
    return name;
}

static ffk_status number_files(const ffk_checkpoint *model, int64_t tensors, cli_shards *shards) {
    json_t *files = shards->shard_of_file;
    for (int64_t i = 0; i < tensors; i++) {
        ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
        CLI_TRY(ffk_checkpoint_get_tensor(model, i, &tensor));
        if (json_object_get(files, tensor.file))
            continue;
        json_int_t index = shards->staging->is_file ? 0 : (json_int_t)json_object_size(files);
        /* A path need not be UTF-8. */
        if (json_object_set_new_nocheck(files, tensor.file, json_integer(index)) != 0)
            return CLI_OUT_OF_MEMORY();
        shards->count = index + 1;
    }
    return FFK_OK;
}

static ffk_status activate(cli_shards *shards, ffk_writer *writer) {
    if (shards->active && shards->active != writer)
        CLI_TRY(ffk_writer_pause(shards->active));
    shards->active = writer;
    return FFK_OK;
}

static ffk_status open_writer(const ffk_checkpoint *model, int64_t metadata, int64_t index,
                              cli_shards *shards) {
    const cli_staging *staging = shards->staging;
    char path[PATH_MAX];
    CLI_TRY(cli_join_path(path, staging->staged, shard_name(shards, index).text));
    CLI_TRY(ffk_writer_create(staging->is_file ? staging->staged : path, &shards->writers[index]));
    for (int64_t i = 0; i < metadata; i++) {
        const char *key = NULL, *value = NULL;
        CLI_TRY(ffk_checkpoint_get_metadata(model, i, &key, &value));
        CLI_TRY(ffk_writer_set_metadata(shards->writers[index], key, value));
    }
    return activate(shards, shards->writers[index]);
}

ffk_status cli_shards_open(const ffk_checkpoint *model, const cli_staging *staging,
                           cli_shards *shards) {
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    CLI_TRY(ffk_checkpoint_get_info(model, &info));
    *shards = (cli_shards){.staging = staging,
                           .writers = calloc((size_t)info.files, sizeof(ffk_writer *)),
                           .shard_of_file = json_object(),
                           .shard_of_tensor = json_object()};
    if (!shards->writers || !shards->shard_of_file || !shards->shard_of_tensor)
        return CLI_OUT_OF_MEMORY();
    CLI_TRY(number_files(model, info.tensors, shards));
    for (int64_t index = 0; index < shards->count; index++)
        CLI_TRY(open_writer(model, info.metadata, index, shards));
    return FFK_OK;
}

ffk_status cli_shards_add(cli_shards *shards, const ffk_tensor *tensor) {
    if (json_object_get(shards->shard_of_tensor, tensor->name))
        return CLI_FAIL(FFK_ERROR_INVALID, "%s: tensor '%s' has a name that the output needs",
                        tensor->file, tensor->name);
    json_t *index = json_object_get(shards->shard_of_file, tensor->file);
    if (json_object_set(shards->shard_of_tensor, tensor->name, index) != 0)
        return CLI_OUT_OF_MEMORY();
    ffk_tensor header = *tensor;
    header.data = NULL;
    return ffk_writer_add_tensor(shards->writers[json_integer_value(index)], &header);
}

ffk_status cli_shards_write(cli_shards *shards, const char *name, const void *data, size_t bytes) {
    ffk_writer *writer =
        shards->writers[json_integer_value(json_object_get(shards->shard_of_tensor, name))];
    CLI_TRY(activate(shards, writer));
    for (size_t done = 0; done < bytes; done += WRITE_PIECE_BYTES) {
        size_t piece = bytes - done < WRITE_PIECE_BYTES ? bytes - done : WRITE_PIECE_BYTES;
        CLI_TRY(cli_staging_poll());
        CLI_TRY(ffk_writer_write(writer, name, (const char *)data + done, piece));
    }
    shards->bytes_written += (int64_t)bytes;
    return FFK_OK;
}

static ffk_status write_index(const cli_shards *shards) {
    json_t *index = json_pack("{s{sI} s{}}", "metadata", "total_size",
                              (json_int_t)shards->bytes_written, "weight_map");
    json_t *map = json_object_get(index, "weight_map");
    bool complete = true;
    const char *name = NULL;
    json_t *shard = NULL;
    json_object_foreach(shards->shard_of_tensor, name, shard) {
        json_t *file = json_string(shard_name(shards, json_integer_value(shard)).text);
        complete &= json_object_set_new(map, name, file) == 0;
    }
    ffk_status status =
        complete ? cli_write_json(index, shards->staging->staged, "model.safetensors.index.json")
                 : CLI_OUT_OF_MEMORY();
    json_decref(index);
    return status;
}

ffk_status cli_shards_finish(cli_shards *shards) {
    for (int64_t index = 0; index < shards->count; index++) {
        CLI_TRY(cli_staging_poll());
        CLI_TRY(ffk_writer_finish(shards->writers[index], NULL, NULL));
        ffk_writer_destroy(shards->writers[index]);
        shards->writers[index] = shards->active = NULL;
    }
    return shards->count > 1 ? write_index(shards) : FFK_OK;
}

void cli_shards_close(cli_shards *shards) {
    for (int64_t index = 0; index < shards->count; index++)
        ffk_writer_destroy(shards->writers[index]);
    free((void *)shards->writers);
    json_decref(shards->shard_of_file);
    json_decref(shards->shard_of_tensor);
}
