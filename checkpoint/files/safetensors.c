/* Reads one safetensors file: 8 bytes that give the header's size, the JSON header, then data. */
#include "checkpoint/bounds.h"
#include "checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>

static ffk_status refuse_header_size(const ffk_file *file, uint64_t bytes) {
    FFK_PASS(ffk_file_refuse_lookalike(file, "safetensors"));
    return FFK_REFUSE(FFK_ERROR_CORRUPT,
                      "%s is not a safetensors file: it states a header of %" PRIu64
                      " bytes, and the limit is %d",
                      file->path, bytes, FFK_MAX_HEADER_BYTES);
}

static ffk_status read_header_size(const ffk_file *file, uint64_t *bytes) {
    if (file->bytes < sizeof *bytes)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s is cut short: it has %zu bytes, and a header's size takes 8",
                          file->path, file->bytes);
    memcpy(bytes, file->data, sizeof *bytes);
    if (*bytes > FFK_MAX_HEADER_BYTES)
        return refuse_header_size(file, *bytes);
    if (*bytes > file->bytes - sizeof *bytes)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s is cut short: it has %zu bytes, and its header takes %" PRIu64,
                          file->path, file->bytes, *bytes + sizeof *bytes);
    return FFK_OK;
}

static ffk_status read_metadata(ffk_checkpoint *checkpoint, const ffk_file *file, json_t *header) {
    json_t *metadata = ffk_json_member(header, "__metadata__");
    if (metadata && !json_is_object(metadata))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: __metadata__ must be an object", file->path);
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: metadata \"%s\" must be a string", file->path,
                              key);
        if (!json_object_get(checkpoint->metadata_texts, key) &&
            json_object_set_nocheck(checkpoint->metadata_texts, key, value) != 0)
            return FFK_REFUSE_MEMORY(file->path);
    }
    json_object_del(header, "__metadata__");
    return FFK_OK;
}

/* -1 for anything but an integer. */
static int64_t integer_at(const json_t *array, size_t index) {
    const json_t *value = json_array_get(array, index);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static ffk_status read_type_and_shape(const json_t *record, ffk_stored_tensor *entry) {
    const json_t *dtype = json_object_get(record, "dtype");
    const json_t *shape = json_object_get(record, "shape");
    if (!json_is_string(dtype) || !json_is_array(shape))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry, "has no valid %s",
                                 json_is_string(dtype) ? "shape" : "dtype");
    if (!ffk_dtype_find(false, json_string_value(dtype), FFK_TYPE_NONE, &entry->dtype))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, entry, "has the unknown dtype \"%s\"",
                                 json_string_value(dtype));
    const size_t rank = json_array_size(shape);
    entry->rank = (int32_t)rank;
    entry->shape = calloc(rank + 1, sizeof *entry->shape);
    if (!entry->shape)
        return FFK_REFUSE_MEMORY(entry->file);
    for (size_t i = 0; i < rank; i++) {
        entry->shape[i] = integer_at(shape, i);
        if (entry->shape[i] < 0)
            return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry,
                                     "has a shape whose item %zu is negative or no integer", i);
    }
    entry->bytes = ffk_dtype_tensor_bytes(&entry->dtype, entry->shape, entry->rank);
    if (entry->bytes < 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry,
                                 "is %s, whose size overflows or ends inside a byte",
                                 ffk_tensor_describe(entry).text);
    return FFK_OK;
}

static ffk_status read_offsets(const json_t *record, const char *data, int64_t data_bytes,
                               ffk_stored_tensor *entry) {
    const json_t *offsets = json_object_get(record, "data_offsets");
    const int64_t begin = integer_at(offsets, 0), end = integer_at(offsets, 1);
    if (json_array_size(offsets) != 2 || begin < 0 || end < begin)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry, "needs data_offsets of %s",
                                 "[begin, end] with 0 <= begin <= end");
    if (end - begin != entry->bytes)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry,
                                 "is %s, which takes %" PRId64
                                 " bytes, but its data_offsets span %" PRId64,
                                 ffk_tensor_describe(entry).text, entry->bytes, end - begin);
    if (end > data_bytes)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s is cut short: tensor \"%s\" ends at byte %" PRId64
                          " of the data, and there are %" PRId64,
                          entry->file, entry->name, end, data_bytes);
    entry->data = data + begin;
    return FFK_OK;
}

/* The format allows no holes or trailing bytes. The entries are sorted and do not overlap. */
static ffk_status check_coverage(const ffk_file *file, const char *data,
                                 const ffk_stored_tensor *entries, size_t count) {
    const char *end = data;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].data > end)
            return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, &entries[i], "follows a hole of %td bytes",
                                     entries[i].data - end);
        end += entries[i].bytes;
    }
    if (end != file->data + file->bytes)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s has %td trailing bytes that belong to no tensor",
                          file->path, file->data + file->bytes - end);
    return FFK_OK;
}

static ffk_status read_tensors(ffk_checkpoint *checkpoint, const ffk_file *file, json_t *header,
                               const char *data, ffk_placement placement) {
    const size_t count = json_object_size(header);
    FFK_PASS(ffk_table_reserve(checkpoint, file, count));
    ffk_stored_tensor *entries = checkpoint->tensors + checkpoint->tensor_count;
    const char *name;
    json_t *record;
    json_object_foreach(header, name, record) {
        if (strlen(name) > FFK_MAX_NAME_BYTES)
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                              "%s: the name \"%.60s...\" has %zu bytes; the limit is %d",
                              file->path, name, strlen(name), FFK_MAX_NAME_BYTES);
        ffk_stored_tensor *entry = &checkpoint->tensors[checkpoint->tensor_count++];
        *entry = (ffk_stored_tensor){.name = name, .file = file->path};
        FFK_PASS(read_type_and_shape(record, entry));
        FFK_PASS(read_offsets(record, data, file->data + file->bytes - data, entry));
    }
    FFK_PASS(ffk_table_sort(checkpoint, count));
    FFK_PASS(check_coverage(file, data, entries, count));
    return ffk_table_register(checkpoint, count, placement);
}

ffk_status ffk_safetensors_read(ffk_checkpoint *checkpoint, const ffk_file *file,
                                ffk_placement placement) {
    uint64_t bytes = 0;
    FFK_PASS(read_header_size(file, &bytes));
    const char *text = file->data + sizeof bytes;
    json_t *header = NULL;
    FFK_PASS(ffk_json_parse_header(file->path, text, bytes, &header));
    ffk_status status = read_metadata(checkpoint, file, header);
    if (status == FFK_OK)
        status = read_tensors(checkpoint, file, header, text + bytes, placement);
    json_decref(header);
    return status;
}
