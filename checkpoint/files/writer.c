/* Writes safetensors or GGUF. The header comes first in the file and holds every offset, so all
 * tensors are added before any data is written. After that, each piece goes straight to its place.
 */
#include "checkpoint/files/writer.h"

#include <stdlib.h>
#include <string.h>

/* Leaves room for the header within an int64. */
static const int64_t max_data_bytes = INT64_MAX / 2;

ffk_status ffk_writer_create(const char *path, ffk_writer **writer) {
    FFK_NEED(writer);
    *writer = NULL;
    ffk_writer *created = calloc(1, sizeof *created);
    if (!created)
        return FFK_REFUSE_MEMORY("a writer");
    created->slot_numbers = json_object();
    created->metadata = json_object();
    ffk_status status = FFK_OK;
    if (!created->slot_numbers || !created->metadata)
        status = FFK_REFUSE_MEMORY("a writer");
    else if (path)
        status = ffk_output_create(path, &created->output);
    if (status == FFK_OK)
        *writer = created;
    else
        ffk_writer_destroy(created);
    return status;
}

ffk_status ffk_writer_create_gguf(const char *path, const ffk_checkpoint *keys,
                                  ffk_writer **writer) {
    FFK_NEED(writer);
    *writer = NULL;
    if (keys && !keys->config.gguf)
        return FFK_REFUSE(FFK_ERROR_INVALID, "keys is %s, which is not GGUF", keys->path);
    ffk_writer *created = NULL;
    FFK_PASS(ffk_writer_create(path, &created));
    created->gguf = true;
    const ffk_status status = keys ? ffk_gguf_copy_keys(created, keys->files) : FFK_OK;
    if (status == FFK_OK)
        *writer = created;
    else
        ffk_writer_destroy(created);
    return status;
}

void ffk_writer_destroy(ffk_writer *writer) {
    if (!writer)
        return;
    for (size_t i = 0; i < writer->count; i++)
        json_decref(writer->slots[i].shape);
    ffk_output_destroy(writer->output);
    json_decref(writer->slot_numbers);
    json_decref(writer->metadata);
    free(writer->slots);
    free(writer->memory);
    free(writer);
}

static ffk_status check_stage(const ffk_writer *writer, ffk_stage latest) {
    FFK_NEED(writer);
    if (writer->stage > latest)
        return FFK_REFUSE(FFK_ERROR_INVALID, "%s",
                          writer->stage == FFK_FINISHED
                              ? "the writer has finished"
                              : "the writer has written data, so nothing more can be added");
    return FFK_OK;
}

/* ---- Adding ---------------------------------------------------------------------------------- */

static ffk_status check_text(const char *text, const char *argument) {
    if (!text)
        return FFK_REFUSE(FFK_ERROR_INVALID, "%s is NULL", argument);
    json_error_t error;
    json_t *checked = json_pack_ex(&error, 0, "s", text);
    json_decref(checked);
    if (!checked && json_error_code(&error) == json_error_invalid_utf8)
        return FFK_REFUSE(FFK_ERROR_INVALID, "%s is \"%s\", which is not UTF-8", argument, text);
    return checked ? FFK_OK : FFK_REFUSE_MEMORY(argument);
}

ffk_status ffk_writer_set_metadata(ffk_writer *writer, const char *key, const char *value) {
    FFK_PASS(check_stage(writer, FFK_ADDING));
    FFK_PASS(check_text(key, "key"));
    FFK_PASS(check_text(value, "value"));
    if (writer->gguf)
        return ffk_gguf_set_key(writer, key, FFK_GGUF_STRING, value, strlen(value));
    if (json_object_set_new(writer->metadata, key, json_string(value)) != 0)
        return FFK_REFUSE_MEMORY("metadata");
    return FFK_OK;
}

static ffk_status set_number(ffk_writer *writer, const char *key, ffk_gguf_kind kind,
                             const void *value) {
    FFK_PASS(check_stage(writer, FFK_ADDING));
    FFK_PASS(check_text(key, "key"));
    if (!writer->gguf)
        return FFK_REFUSE(FFK_ERROR_INVALID, "key \"%s\" is a number; safetensors holds only text",
                          key);
    return ffk_gguf_set_key(writer, key, kind, value, sizeof(uint32_t));
}

ffk_status ffk_writer_set_uint32(ffk_writer *writer, const char *key, uint32_t value) {
    return set_number(writer, key, FFK_GGUF_U32, &value);
}

ffk_status ffk_writer_set_float(ffk_writer *writer, const char *key, float value) {
    return set_number(writer, key, FFK_GGUF_F32, &value);
}

static ffk_status check_name(const ffk_writer *writer, const char *name) {
    FFK_PASS(check_text(name, "tensor.name"));
    if (strlen(name) > FFK_MAX_NAME_BYTES)
        return FFK_REFUSE(FFK_ERROR_INVALID, "tensor.name has %zu bytes; the limit is %d",
                          strlen(name), FFK_MAX_NAME_BYTES);
    if (writer->gguf && name[0] == '\0')
        return FFK_REFUSE(FFK_ERROR_INVALID, "tensor.name is empty, which GGUF does not allow");
    if (strcmp(name, "__metadata__") == 0 || json_object_get(writer->slot_numbers, name))
        return FFK_REFUSE(FFK_ERROR_INVALID, "tensor.name is \"%s\", which is taken", name);
    if (writer->count == FFK_MAX_TENSORS)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "tensor \"%s\" passes the limit of %d tensors",
                          name, FFK_MAX_TENSORS);
    return FFK_OK;
}

static ffk_status measure(const ffk_writer *writer, const ffk_tensor *tensor, ffk_slot *added) {
    const char *name = tensor->name;
    if (!ffk_dtype_find(writer->gguf, tensor->dtype, tensor->type, &added->dtype) ||
        (tensor->type != FFK_TYPE_NONE && tensor->type != added->dtype.type))
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "tensor \"%s\" has the dtype %s and the type %d; they must name one "
                          "%s type",
                          name, tensor->dtype ? tensor->dtype : "NULL", (int)tensor->type,
                          writer->gguf ? "GGUF" : "safetensors");
    if (writer->gguf && tensor->rank > FFK_GGUF_MAX_RANK)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "tensor \"%s\" has a rank of %" PRId32 "; GGUF allows %d", name,
                          tensor->rank, FFK_GGUF_MAX_RANK);
    if (tensor->rank < 0 || (tensor->rank > 0 && !tensor->shape))
        return FFK_REFUSE(FFK_ERROR_INVALID, "tensor \"%s\" has a rank of %" PRId32 "%s", name,
                          tensor->rank, tensor->rank < 0 ? "" : " and a NULL shape");
    added->bytes = ffk_dtype_tensor_bytes(&added->dtype, tensor->shape, tensor->rank);
    if (added->bytes < 0 || added->bytes > max_data_bytes - writer->data_bytes)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "tensor \"%s\" has a shape that is negative, overflows or ends inside a "
                          "byte or a block",
                          name);
    if (tensor->data && tensor->bytes != added->bytes)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "tensor \"%s\" has %" PRId64 " bytes, but its shape takes %" PRId64, name,
                          tensor->bytes, added->bytes);
    return FFK_OK;
}

static bool make_room(ffk_writer *writer) {
    if (writer->count < writer->capacity)
        return true;
    const size_t capacity = 2 * writer->capacity + 16;
    ffk_slot *slots = realloc(writer->slots, capacity * sizeof *slots);
    if (!slots)
        return false;
    writer->slots = slots;
    writer->capacity = capacity;
    return true;
}

ffk_status ffk_writer_add_tensor(ffk_writer *writer, const ffk_tensor *tensor) {
    FFK_PASS(check_stage(writer, FFK_ADDING));
    ffk_tensor accepted;
    FFK_PASS(ffk_accept_struct(FFK_SIZES_OF(ffk_tensor), tensor, "tensor", &accepted));
    tensor = &accepted;
    FFK_PASS(check_name(writer, tensor->name));
    ffk_slot added = {.data = tensor->data};
    FFK_PASS(measure(writer, tensor, &added));

    json_t *numbers = writer->slot_numbers;
    added.shape = json_array();
    bool stored = added.shape && make_room(writer);
    for (int32_t i = 0; i < tensor->rank && stored; i++)
        stored = json_array_append_new(added.shape, json_integer(tensor->shape[i])) == 0;
    if (!stored ||
        json_object_set_new(numbers, tensor->name, json_integer((json_int_t)writer->count)) != 0) {
        json_decref(added.shape);
        return FFK_REFUSE_MEMORY("a tensor");
    }
    added.name = json_object_iter_key(json_object_iter_at(numbers, tensor->name));
    added.offset = writer->data_bytes;
    writer->slots[writer->count++] = added;
    writer->data_bytes += writer->gguf ? ffk_gguf_padded(added.bytes) : added.bytes;
    return FFK_OK;
}

/* ---- Writing --------------------------------------------------------------------------------- */

static ffk_status put(ffk_writer *writer, int64_t offset, const void *data, size_t bytes) {
    if (writer->output)
        return ffk_output_write(writer->output, offset, data, bytes);
    if (bytes > 0)
        memcpy(writer->memory + offset, data, bytes);
    return FFK_OK;
}

/* Wide types go first, which aligns every tensor without the padding that the format forbids. */
static void place_tensors(ffk_writer *writer) {
    int64_t offset = 0;
    for (int bits = 64; bits >= 8; bits /= 2)
        for (ffk_slot *at = writer->slots; at != writer->slots + writer->count; at++)
            if (at->dtype.bits == bits || (bits == 8 && at->dtype.bits < 8)) {
                at->offset = offset;
                offset += at->bytes;
            }
}

/* Text to free, or NULL if memory ran out. */
static char *format_header(const ffk_writer *writer) {
    json_t *header = json_object();
    bool built = header && (json_object_size(writer->metadata) == 0 ||
                            json_object_set(header, "__metadata__", writer->metadata) == 0);
    for (size_t i = 0; i < writer->count && built; i++) {
        const ffk_slot *at = &writer->slots[i];
        json_t *record =
            json_pack("{s:s, s:O, s:[I,I]}", "dtype", at->dtype.name, "shape", at->shape,
                      "data_offsets", (json_int_t)at->offset, (json_int_t)at->offset + at->bytes);
        built = json_object_set_new(header, at->name, record) == 0;
    }
    const size_t bytes = built ? json_dumpb(header, NULL, 0, JSON_COMPACT) : 0;
    char *text = bytes ? calloc(bytes + 1, 1) : NULL;
    if (text && json_dumpb(header, text, bytes, JSON_COMPACT) != bytes) {
        free(text);
        text = NULL;
    }
    json_decref(header);
    return text;
}

/* GGUF's padding is never written, so the file starts as zeros of its full length. */
static ffk_status reserve(ffk_writer *writer, size_t header_bytes) {
    writer->data_start = (int64_t)header_bytes;
    const int64_t bytes = writer->data_start + writer->data_bytes;
    if (writer->output)
        return writer->gguf ? ffk_output_write(writer->output, bytes - 1, "", 1) : FFK_OK;
    writer->memory = calloc((size_t)bytes, 1);
    return writer->memory ? FFK_OK : FFK_REFUSE_MEMORY("the file");
}

static ffk_status check_header_size(size_t bytes) {
    if (bytes > FFK_MAX_HEADER_BYTES)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "the header takes %zu bytes; the limit is %d",
                          bytes, FFK_MAX_HEADER_BYTES);
    return FFK_OK;
}

static ffk_status put_header(ffk_writer *writer, const char *text) {
    const size_t bytes = strlen(text);
    const uint64_t padded = (bytes + 7) / 8 * 8;
    FFK_PASS(check_header_size(padded));
    FFK_PASS(ffk_json_check_limits("the header", text, bytes));
    FFK_PASS(reserve(writer, sizeof padded + padded));
    FFK_PASS(put(writer, 0, &padded, sizeof padded));
    FFK_PASS(put(writer, sizeof padded, text, bytes));
    return put(writer, (int64_t)(sizeof padded + bytes), "       ", padded - bytes);
}

static ffk_status start_safetensors(ffk_writer *writer) {
    if (writer->count > 0)
        place_tensors(writer);
    char *text = format_header(writer);
    const ffk_status status = text ? put_header(writer, text) : FFK_REFUSE_MEMORY("the header");
    free(text);
    return status;
}

static ffk_status start_gguf(ffk_writer *writer) {
    char *header = NULL;
    size_t bytes = 0;
    ffk_status status = ffk_gguf_format_header(writer, &header, &bytes);
    if (status == FFK_OK)
        status = check_header_size(bytes);
    if (status == FFK_OK)
        status = reserve(writer, bytes);
    if (status == FFK_OK)
        status = put(writer, 0, header, bytes);
    free(header);
    return status;
}

static ffk_status start_writing(ffk_writer *writer) {
    if (writer->stage == FFK_ADDING)
        FFK_PASS(writer->gguf ? start_gguf(writer) : start_safetensors(writer));
    writer->stage = FFK_WRITING;
    return FFK_OK;
}

static ffk_status append(ffk_writer *writer, ffk_slot *to, const void *data, size_t bytes) {
    FFK_PASS(put(writer, writer->data_start + to->offset + to->written, data, bytes));
    to->written += (int64_t)bytes;
    return FFK_OK;
}

ffk_status ffk_writer_write(ffk_writer *writer, const char *name, const void *data, size_t bytes) {
    FFK_PASS(check_stage(writer, FFK_WRITING));
    FFK_NEED(name);
    if (bytes > 0)
        FFK_NEED(data);
    const json_t *number = json_object_get(writer->slot_numbers, name);
    ffk_slot *to = number ? &writer->slots[json_integer_value(number)] : NULL;
    if (!to || to->data)
        return FFK_REFUSE(FFK_ERROR_INVALID, "tensor \"%s\" %s", name,
                          to ? "was added with its data" : "was not added");
    if (bytes > (size_t)(to->bytes - to->written))
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "bytes is %zu, but tensor \"%s\" has room for %" PRId64 " more", bytes,
                          name, to->bytes - to->written);
    FFK_PASS(start_writing(writer));
    return append(writer, to, data, bytes);
}

ffk_status ffk_writer_pause(ffk_writer *writer) {
    FFK_PASS(check_stage(writer, FFK_WRITING));
    return writer->output ? ffk_output_pause(writer->output) : FFK_OK;
}

ffk_status ffk_writer_finish(ffk_writer *writer, const void **data, size_t *bytes) {
    FFK_PASS(check_stage(writer, FFK_WRITING));
    for (size_t i = 0; i < writer->count; i++) {
        const ffk_slot *at = &writer->slots[i];
        if (!at->data && at->written != at->bytes)
            return FFK_REFUSE(FFK_ERROR_INVALID,
                              "tensor \"%s\" has been given %" PRId64 " of its %" PRId64 " bytes",
                              at->name, at->written, at->bytes);
    }
    FFK_PASS(start_writing(writer));
    for (size_t i = 0; i < writer->count; i++) {
        ffk_slot *at = &writer->slots[i];
        if (at->written != at->bytes)
            FFK_PASS(append(writer, at, at->data, (size_t)at->bytes));
    }
    if (writer->output)
        FFK_PASS(ffk_output_commit(writer->output));
    writer->stage = FFK_FINISHED;
    if (data)
        *data = writer->memory;
    if (bytes)
        *bytes = (size_t)(writer->data_start + writer->data_bytes);
    return FFK_OK;
}
