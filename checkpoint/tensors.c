/* Finding tensors. */
#include "checkpoint/bounds.h"
#include "checkpoint/weights/piece.h"

#include <stdarg.h>
#include <stdio.h>

/* A name that is cut to fit is still longer than any tensor's, so it finds nothing. */
enum {
    NAME_ROOM = FFK_MAX_NAME_BYTES + 2
};

__attribute__((format(printf, 3, 0))) static const ffk_stored_tensor *
find(const ffk_checkpoint *checkpoint, char name[NAME_ROOM], const char *format, va_list parts) {
    (void)vsnprintf(name, NAME_ROOM, format, parts);
    const json_t *number = json_object_get(checkpoint->tensor_numbers, name);
    return number ? &checkpoint->tensors[json_integer_value(number)] : NULL;
}

const ffk_stored_tensor *ffk_tensor_find(const ffk_checkpoint *checkpoint, const char *format,
                                         ...) {
    char name[NAME_ROOM];
    va_list parts;
    va_start(parts, format);
    const ffk_stored_tensor *entry = find(checkpoint, name, format, parts);
    va_end(parts);
    return entry;
}

ffk_status ffk_tensor_require(const ffk_checkpoint *checkpoint, const ffk_stored_tensor **entry,
                              const char *format, ...) {
    char name[NAME_ROOM];
    va_list parts;
    va_start(parts, format);
    *entry = find(checkpoint, name, format, parts);
    va_end(parts);
    if (!*entry)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND, "%s has no tensor \"%s\"", checkpoint->path, name);
    return FFK_OK;
}

static int64_t first_name_from(const ffk_checkpoint *checkpoint, ffk_name_range names,
                               const char *prefix, const char *rest) {
    const size_t length = strlen(prefix);
    int64_t low = names.first, high = names.end;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        const char *name = checkpoint->by_name[middle]->name;
        const int order = strncmp(name, prefix, length);
        if ((order != 0 ? order : strcmp(name + length, rest)) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

ffk_name_range ffk_tensor_names_between(const ffk_checkpoint *checkpoint, ffk_name_range names,
                                        const char *prefix, const char *from, const char *to) {
    return (ffk_name_range){first_name_from(checkpoint, names, prefix, from),
                            first_name_from(checkpoint, names, prefix, to)};
}

int ffk_tensor_module_bytes(const ffk_stored_tensor *tensor) {
    static const char *const suffixes[] = {".weight", FFK_QWEIGHT, FFK_WEIGHT_PACKED};
    for (size_t i = 0; i < FFK_COUNT(suffixes); i++)
        if (ffk_ends_with(tensor->name, suffixes[i]))
            return (int)(strlen(tensor->name) - strlen(suffixes[i]));
    return (int)strlen(tensor->name);
}

ffk_tensor_text ffk_tensor_describe(const ffk_stored_tensor *entry) {
    enum {
        SHOWN = 4
    }; /* Of 21 bytes at most, which always fit. */
    ffk_tensor_text result;
    char *const end = result.text + sizeof result.text;
    char *at = result.text;
    at += snprintf(at, (size_t)(end - at), "%s [", entry->dtype.name);
    for (int32_t i = 0; i < entry->rank && i < SHOWN; i++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, i ? ", " : "", entry->shape[i]);
    (void)snprintf(at, (size_t)(end - at), "%s]", entry->rank > SHOWN ? ", ..." : "");
    return result;
}

static ffk_status check_index(const ffk_checkpoint *checkpoint, int64_t index, int64_t count,
                              const char *what) {
    if (index < 0 || index >= count)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND, "index is %" PRId64 ", but %s has %" PRId64 " %s",
                          index, checkpoint->path, count, what);
    return FFK_OK;
}

static ffk_status return_tensor(const ffk_stored_tensor *entry, ffk_tensor *tensor) {
    const ffk_tensor result = {.name = entry->name,
                               .dtype = entry->dtype.name,
                               .type = entry->dtype.type,
                               .rank = entry->rank,
                               .shape = entry->shape,
                               .data = entry->data,
                               .bytes = entry->bytes,
                               .file = entry->file};
    return ffk_return_struct(FFK_SIZES_OF(ffk_tensor), &result, "tensor", tensor);
}

ffk_status ffk_checkpoint_get_metadata(const ffk_checkpoint *checkpoint, int64_t index,
                                       const char **key, const char **value) {
    FFK_NEED(checkpoint);
    FFK_NEED(key);
    FFK_NEED(value);
    FFK_PASS(check_index(checkpoint, index, checkpoint->metadata_count, "metadata entries"));
    *key = checkpoint->metadata[index].key;
    *value = checkpoint->metadata[index].value;
    return FFK_OK;
}

ffk_status ffk_checkpoint_get_tensor(const ffk_checkpoint *checkpoint, int64_t index,
                                     ffk_tensor *tensor) {
    FFK_NEED(checkpoint);
    FFK_PASS(check_index(checkpoint, index, checkpoint->tensor_count, "tensors"));
    return return_tensor(&checkpoint->tensors[index], tensor);
}

ffk_status ffk_checkpoint_find_tensor(const ffk_checkpoint *checkpoint, const char *name,
                                      ffk_tensor *tensor) {
    FFK_NEED(checkpoint);
    FFK_NEED(name);
    const ffk_stored_tensor *entry = NULL;
    FFK_PASS(ffk_tensor_require(checkpoint, &entry, "%s", name));
    return return_tensor(entry, tensor);
}

ffk_status ffk_checkpoint_get_view(const ffk_checkpoint *checkpoint, const char *name,
                                   ffk_view *view) {
    FFK_NEED(checkpoint);
    FFK_NEED(name);
    const ffk_stored_tensor *entry = NULL;
    FFK_PASS(ffk_tensor_require(checkpoint, &entry, "%s", name));
    if (entry->dtype.type == FFK_TYPE_NONE)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, entry, "is %s, a type that ffk lacks",
                                 entry->dtype.name);
    const int64_t cols = entry->rank > 0 ? entry->shape[entry->rank - 1] : 1;
    ffk_piece all = ffk_piece_of_row(cols);
    for (int32_t i = 0; i + 1 < entry->rank; i++)
        all.rows *= entry->shape[i];
    ffk_view result;
    FFK_PASS(ffk_piece_view(entry, all, &(ffk_copies){.lasting = true}, &result));
    return ffk_return_struct(FFK_SIZES_OF(ffk_view), &result, "view", view);
}
