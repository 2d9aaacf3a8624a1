/* Fills a checkpoint's tables of files and tensors, for every container format. */
#include "checkpoint/bounds.h"
#include "checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>

ffk_status ffk_table_reserve_files(ffk_checkpoint *checkpoint, size_t count) {
    checkpoint->files = calloc(count, sizeof *checkpoint->files);
    return checkpoint->files ? FFK_OK : FFK_REFUSE_MEMORY(checkpoint->path);
}

void ffk_table_close_files(ffk_checkpoint *checkpoint) {
    while (checkpoint->file_count > 0)
        ffk_file_close(&checkpoint->files[--checkpoint->file_count]);
    free(checkpoint->files);
    checkpoint->files = NULL;
}

ffk_status ffk_table_reserve(ffk_checkpoint *checkpoint, const ffk_file *file, size_t count) {
    const size_t total = (size_t)checkpoint->tensor_count + count;
    if (total > FFK_MAX_TENSORS)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s brings the tensors to %zu; the limit is %d",
                          file->path, total, FFK_MAX_TENSORS);
    /* A power of two, so that many shards move the table only a few times. */
    size_t capacity = 1;
    while (capacity < total)
        capacity *= 2;
    ffk_stored_tensor *tensors = realloc(checkpoint->tensors, capacity * sizeof *tensors);
    if (!tensors)
        return FFK_REFUSE_MEMORY(file->path);
    checkpoint->tensors = tensors;
    return FFK_OK;
}

static int by_position(const void *left, const void *right) {
    const ffk_stored_tensor *a = left, *b = right;
    if (a->data != b->data)
        return a->data < b->data ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Also moves the name out of the header, which is freed, into the hash table. */
static ffk_status register_name(ffk_checkpoint *checkpoint, ffk_stored_tensor *entry) {
    json_t *numbers = checkpoint->tensor_numbers;
    const ffk_stored_tensor *twin = ffk_tensor_find(checkpoint, "%s", entry->name);
    if (twin)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, entry, "is also in %s", twin->file);
    json_t *number = json_integer(entry - checkpoint->tensors);
    if (json_object_set_new_nocheck(numbers, entry->name, number) != 0)
        return FFK_REFUSE_MEMORY(entry->file);
    entry->name = json_object_iter_key(json_object_iter_at(numbers, entry->name));
    checkpoint->tensor_bytes += entry->bytes;
    return FFK_OK;
}

ffk_status ffk_table_sort(ffk_checkpoint *checkpoint, size_t count) {
    ffk_stored_tensor *entries = checkpoint->tensors + checkpoint->tensor_count - count;
    qsort(entries, count, sizeof *entries, by_position);
    for (size_t i = 1; i < count; i++)
        if (entries[i].data < entries[i - 1].data + entries[i - 1].bytes)
            return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, &entries[i], "overlaps \"%s\"",
                                     entries[i - 1].name);
    return FFK_OK;
}

static bool is_placed_elsewhere(const ffk_stored_tensor *entry, ffk_placement placement) {
    const char *shard = ffk_json_text(placement.weight_map, entry->name, NULL);
    return shard && placement.shard && strcmp(shard, placement.shard) != 0;
}

ffk_status ffk_table_register(ffk_checkpoint *checkpoint, size_t count, ffk_placement placement) {
    ffk_stored_tensor *entries = checkpoint->tensors + checkpoint->tensor_count - count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_placed_elsewhere(&entries[i], placement))
            free(entries[i].shape);
        else
            memmove(&entries[kept++], &entries[i], sizeof *entries);
    }
    checkpoint->tensor_count -= (int64_t)(count - kept);
    for (size_t i = 0; i < kept; i++)
        FFK_PASS(register_name(checkpoint, &entries[i]));
    return FFK_OK;
}

static int by_name(const void *left, const void *right) {
    const ffk_stored_tensor *const *a = left, *const *b = right;
    return strcmp((*a)->name, (*b)->name);
}

ffk_status ffk_table_order_names(ffk_checkpoint *checkpoint) {
    const size_t count = (size_t)checkpoint->tensor_count, size = sizeof(const ffk_stored_tensor *);
    checkpoint->by_name = (const ffk_stored_tensor **)calloc(count + 1, size);
    if (!checkpoint->by_name)
        return FFK_REFUSE_MEMORY(checkpoint->path);
    for (size_t i = 0; i < count; i++)
        checkpoint->by_name[i] = &checkpoint->tensors[i];
    qsort((void *)checkpoint->by_name, count, size, by_name);
    return FFK_OK;
}
