/* The keys and the header of a GGUF file that is being written. */
#include "checkpoint/files/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool describes_layout(const char *key) {
    return strncmp(key, "split.", strlen("split.")) == 0 || strcmp(key, "general.alignment") == 0;
}

/* `encoded` is a kind and a value, as in the file. */
static ffk_status keep(ffk_writer *writer, const char *key, const char *encoded, size_t bytes) {
    if (json_object_size(writer->metadata) == FFK_MAX_KEYS &&
        !json_object_get(writer->metadata, key))
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "key \"%s\" passes the limit of %d keys", key,
                          FFK_MAX_KEYS);
    json_t *value = json_stringn_nocheck(encoded, bytes);
    return json_object_set_new_nocheck(writer->metadata, key, value) == 0 ? FFK_OK
                                                                          : FFK_REFUSE_MEMORY(key);
}

ffk_status ffk_gguf_copy_keys(ffk_writer *writer, const ffk_file *file) {
    ffk_gguf_cursor cursor;
    FFK_PASS(ffk_gguf_start(file, &cursor));
    for (uint64_t i = 0; i < cursor.keys; i++) {
        ffk_gguf_value value;
        FFK_PASS(ffk_gguf_take_key(&cursor, &value));
        if (!describes_layout(cursor.name))
            FFK_PASS(keep(writer, cursor.name, value.data - sizeof value.kind,
                          sizeof value.kind + value.bytes));
    }
    return FFK_OK;
}

/* A stream to memory remembers a failure, so only closing it is checked. */
static void emit(FILE *out, const void *data, size_t bytes) {
    (void)fwrite(data, 1, bytes, out);
}

static void emit_u32(FILE *out, uint32_t value) {
    emit(out, &value, sizeof value);
}

static void emit_u64(FILE *out, uint64_t value) {
    emit(out, &value, sizeof value);
}

static void emit_name(FILE *out, const char *name) {
    emit_u64(out, strlen(name));
    emit(out, name, strlen(name));
}

static ffk_status finish(FILE *out, const char *what) {
    const bool failed = ferror(out);
    return fclose(out) != 0 || failed ? FFK_REFUSE_MEMORY(what) : FFK_OK;
}

ffk_status ffk_gguf_set_key(ffk_writer *writer, const char *key, ffk_gguf_kind kind,
                            const void *value, size_t bytes) {
    if (key[0] == '\0' || strlen(key) > FFK_MAX_NAME_BYTES || describes_layout(key))
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "key is \"%.80s\"; it must have 1 to %d bytes, and be neither "
                          "general.alignment nor split.*",
                          key, FFK_MAX_NAME_BYTES);
    char *encoded = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&encoded, &size);
    if (!out)
        return FFK_REFUSE_MEMORY(key);
    emit_u32(out, kind);
    if (kind == FFK_GGUF_STRING)
        emit_u64(out, bytes);
    emit(out, value, bytes);
    ffk_status status = finish(out, key);
    if (status == FFK_OK)
        status = keep(writer, key, encoded, size);
    free(encoded);
    return status;
}

static void emit_record(FILE *out, const ffk_slot *tensor) {
    const size_t rank = json_array_size(tensor->shape);
    emit_name(out, tensor->name);
    emit_u32(out, (uint32_t)rank);
    for (size_t i = rank; i-- > 0;)
        emit_u64(out, (uint64_t)json_integer_value(json_array_get(tensor->shape, i)));
    emit_u32(out, (uint32_t)tensor->dtype.gguf_id);
    emit_u64(out, (uint64_t)tensor->offset);
}

ffk_status ffk_gguf_format_header(const ffk_writer *writer, char **header, size_t *bytes) {
    static const char zeros[FFK_GGUF_ALIGNMENT];
    FILE *out = open_memstream(header, bytes);
    if (!out)
        return FFK_REFUSE_MEMORY("the header");
    emit(out, "GGUF", 4);
    emit_u32(out, 3);
    emit_u64(out, writer->count);
    emit_u64(out, json_object_size(writer->metadata));
    const char *key;
    json_t *value;
    json_object_foreach(writer->metadata, key, value) {
        emit_name(out, key);
        emit(out, json_string_value(value), json_string_length(value));
    }
    for (size_t i = 0; i < writer->count; i++)
        emit_record(out, &writer->slots[i]);
    const int64_t end = ftell(out);
    emit(out, zeros, (size_t)(ffk_gguf_padded(end) - end));
    return finish(out, "the header");
}
