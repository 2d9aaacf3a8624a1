/* Opens a GGUF model, which may be split into NAME-00001-of-0000N.gguf and so on. */
#include "checkpoint/files/gguf.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"

/* What a file's keys say of the split. A whole model has a count of 0 or 1. */
typedef struct part {
    json_int_t number, count, tensors;
} part;

typedef struct ending {
    char text[64];
} ending;

static ending ending_of(json_int_t number, json_int_t count) {
    ending result;
    (void)snprintf(result.text, sizeof result.text, "-%05lld-of-%05lld.gguf", number + 1, count);
    return result;
}

bool ffk_gguf_names_model(const char *name) {
    return fnmatch("*-" DIGITS "-of-" DIGITS ".gguf", name, 0) == 0
               ? fnmatch("*-00001-of-" DIGITS ".gguf", name, 0) == 0
               : !strstr(name, "mmproj");
}

static ffk_status read_part(const ffk_file *file, part *stated) {
    ffk_gguf_cursor cursor;
    FFK_PASS(ffk_gguf_start(file, &cursor));
    json_t *settings = json_object();
    const ffk_status status =
        settings ? ffk_gguf_take_keys(&cursor, settings, NULL) : FFK_REFUSE_MEMORY(file->path);
    *stated = (part){json_integer_value(json_object_get(settings, "split.no")),
                     json_integer_value(json_object_get(settings, "split.count")),
                     json_integer_value(json_object_get(settings, "split.tensors.count"))};
    json_decref(settings);
    FFK_PASS(status);
    if (stated->count > FFK_MAX_SHARDS)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s: split.count is %lld; the limit is %d",
                          file->path, stated->count, FFK_MAX_SHARDS);
    if (stated->count > 1 && (stated->number < 0 || stated->number >= stated->count))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: split.no is %lld, but split.count is %lld",
                          file->path, stated->number, stated->count);
    return FFK_OK;
}

static ffk_status add_part(ffk_checkpoint *checkpoint, const char *stem, part wanted) {
    char path[PATH_MAX];
    part stated;
    FFK_PASS(ffk_path_join(stem, ending_of(wanted.number, wanted.count).text, path));
    ffk_file *file = &checkpoint->files[checkpoint->file_count++];
    FFK_PASS(ffk_file_map(path, file));
    FFK_PASS(read_part(file, &stated));
    if (stated.number != wanted.number || stated.count != wanted.count ||
        stated.tensors != wanted.tensors)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s is of another split: its split.no, split.count and "
                          "split.tensors.count are %lld, %lld and %lld, not %lld, %lld and %lld",
                          path, stated.number, stated.count, stated.tensors, wanted.number,
                          wanted.count, wanted.tensors);
    return ffk_gguf_read(checkpoint, file);
}

static ffk_status add_parts(ffk_checkpoint *checkpoint, const char *path, part given) {
    const ending end = ending_of(given.number, given.count);
    if (!ffk_ends_with(path, end.text))
        return FFK_REFUSE(FFK_ERROR_IO,
                          "%s is part %lld of %lld; to find the others, its name must end in %s",
                          path, given.number + 1, given.count, end.text);
    char stem[PATH_MAX];
    (void)snprintf(stem, sizeof stem, "%.*s", (int)(strlen(path) - strlen(end.text)), path);
    FFK_PASS(ffk_table_reserve_files(checkpoint, (size_t)given.count));
    for (part wanted = {0, given.count, given.tensors}; wanted.number < given.count;
         wanted.number++)
        FFK_PASS(add_part(checkpoint, stem, wanted));
    if (checkpoint->tensor_count != given.tensors)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: split.tensors.count is %lld, but the parts hold %" PRId64, path,
                          given.tensors, checkpoint->tensor_count);
    return FFK_OK;
}

ffk_status ffk_gguf_open(ffk_checkpoint *checkpoint, const char *path) {
    part given;
    FFK_PASS(read_part(checkpoint->files, &given));
    if (given.count <= 1)
        return ffk_gguf_read(checkpoint, checkpoint->files);
    ffk_table_close_files(checkpoint);
    return add_parts(checkpoint, path, given);
}
