/* Reads the tensors of one GGUF file. */
#include "checkpoint/files/gguf.h"

#include <stdlib.h>

/* A tensor as the file lists it. */
typedef struct record {
    uint32_t rank, type;
    int64_t dimensions[FFK_GGUF_MAX_RANK]; /* Innermost first. */
    uint64_t offset;
} record;

static ffk_status take_record(ffk_gguf_cursor *cursor, record *listed) {
    FFK_PASS(ffk_gguf_take_name(cursor));
    FFK_PASS(ffk_gguf_take(cursor, &listed->rank, sizeof listed->rank));
    if (listed->rank > FFK_GGUF_MAX_RANK)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: tensor \"%s\" has %" PRIu32 " dimensions; GGUF allows %d",
                          cursor->file->path, cursor->name, listed->rank, FFK_GGUF_MAX_RANK);
    FFK_PASS(ffk_gguf_take(cursor, listed->dimensions, listed->rank * sizeof(int64_t)));
    FFK_PASS(ffk_gguf_take(cursor, &listed->type, sizeof listed->type));
    return ffk_gguf_take(cursor, &listed->offset, sizeof listed->offset);
}

static ffk_status set_shape(const record *listed, ffk_stored_tensor *entry) {
    entry->rank = (int32_t)listed->rank;
    entry->shape = calloc(listed->rank + 1, sizeof *entry->shape);
    if (!entry->shape)
        return FFK_REFUSE_MEMORY(entry->file);
    for (uint32_t i = 0; i < listed->rank; i++)
        entry->shape[i] = listed->dimensions[listed->rank - 1 - i];
    entry->bytes = ffk_dtype_tensor_bytes(&entry->dtype, entry->shape, entry->rank);
    if (entry->bytes < 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry,
                                 "is %s, whose size overflows or whose rows are not whole blocks "
                                 "of %d",
                                 ffk_tensor_describe(entry).text, entry->dtype.block_values);
    return FFK_OK;
}

/* Where a file's tensors lie. */
typedef struct data_area {
    const char *start;
    uint64_t bytes, alignment;
} data_area;

static ffk_status set_data(const data_area *area, uint64_t offset, ffk_stored_tensor *entry) {
    if (offset % area->alignment != 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry,
                                 "has the offset %" PRIu64
                                 ", which is no multiple of the alignment, %" PRIu64,
                                 offset, area->alignment);
    if (offset > area->bytes || (uint64_t)entry->bytes > area->bytes - offset)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s is cut short: tensor \"%s\" takes %" PRId64
                          " bytes from byte %" PRIu64 " of the data, and there are %" PRIu64,
                          entry->file, entry->name, entry->bytes, offset, area->bytes);
    entry->data = area->start + offset;
    return FFK_OK;
}

/* The data starts after the last record, so a copy of the cursor runs ahead to it. That also shows
 * that the file holds as many records as it states, before there is a table for them. */
static ffk_status find_data(ffk_gguf_cursor ahead, const json_t *settings, data_area *area) {
    const ffk_file *file = ahead.file;
    const json_t *stated = json_object_get(settings, "general.alignment");
    const uint64_t alignment = stated ? (uint64_t)ffk_json_count(stated) : FFK_GGUF_ALIGNMENT;
    if (alignment == 0 || (alignment & (alignment - 1)) != 0)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: general.alignment is %g; it must be a power of two, at most 2^30",
                          file->path, json_number_value(stated));
    record listed;
    for (uint64_t i = 0; i < ahead.tensors; i++)
        FFK_PASS(take_record(&ahead, &listed));
    /* A file without data need not be padded. */
    const uint64_t padded = (ahead.at + alignment - 1) / alignment * alignment;
    const uint64_t start = padded < file->bytes ? padded : file->bytes;
    *area = (data_area){file->data + start, file->bytes - start, alignment};
    return FFK_OK;
}

/* `names` keeps the tensors' names until the checkpoint's table has them. */
static ffk_status read_tensors(ffk_checkpoint *checkpoint, ffk_gguf_cursor *cursor,
                               const json_t *settings, json_t *names) {
    const ffk_file *file = cursor->file;
    data_area area;
    FFK_PASS(find_data(*cursor, settings, &area));
    FFK_PASS(ffk_table_reserve(checkpoint, file, cursor->tensors));
    for (uint64_t i = 0; i < cursor->tensors; i++) {
        record listed;
        FFK_PASS(take_record(cursor, &listed));
        json_t *name = json_string_nocheck(cursor->name);
        if (json_array_append_new(names, name) != 0)
            return FFK_REFUSE_MEMORY(file->path);
        ffk_stored_tensor *entry = &checkpoint->tensors[checkpoint->tensor_count++];
        *entry = (ffk_stored_tensor){.name = json_string_value(name), .file = file->path};
        entry->dtype = ffk_dtype_of_gguf_id(listed.type);
        FFK_PASS(set_shape(&listed, entry));
        FFK_PASS(set_data(&area, listed.offset, entry));
    }
    FFK_PASS(ffk_table_sort(checkpoint, cursor->tensors));
    return ffk_table_register(checkpoint, cursor->tensors, (ffk_placement){0});
}

ffk_status ffk_gguf_read(ffk_checkpoint *checkpoint, const ffk_file *file) {
    ffk_gguf_cursor cursor;
    FFK_PASS(ffk_gguf_start(file, &cursor));
    json_t *settings = json_object(), *names = json_array();
    ffk_status status = settings && names ? FFK_OK : FFK_REFUSE_MEMORY(file->path);
    if (status == FFK_OK)
        status = ffk_gguf_take_keys(&cursor, settings, checkpoint->metadata_texts);
    if (status == FFK_OK)
        status = read_tensors(checkpoint, &cursor, settings, names);
    if (status == FFK_OK && file == checkpoint->files)
        status = ffk_model_config_from_gguf(file->path, settings, &checkpoint->config);
    json_decref(names);
    json_decref(settings);
    return status;
}
