/* A writer's state, and the parts of writing that are GGUF's own. */
#ifndef FFK_CHECKPOINT_FILES_WRITER_H
#define FFK_CHECKPOINT_FILES_WRITER_H

#include "checkpoint/files/gguf.h"
#include "checkpoint/files/output.h"

typedef struct ffk_slot {
    const char *name;
    ffk_dtype dtype;
    json_t *shape;
    const void *data; /* Or NULL if it arrives through ffk_writer_write(). */
    int64_t bytes, written, offset;
} ffk_slot;

typedef enum ffk_stage {
    FFK_ADDING,
    FFK_WRITING,
    FFK_FINISHED
} ffk_stage;

struct ffk_writer {
    ffk_output *output; /* NULL for a writer to memory. */
    char *memory;
    ffk_slot *slots;
    size_t count, capacity;
    json_t *slot_numbers; /* A hash table from names to indices. It owns the names. */
    json_t *metadata;     /* For GGUF, strings that hold each value's bytes in the file. */
    int64_t data_start, data_bytes;
    ffk_stage stage;
    bool gguf;
};

static inline int64_t ffk_gguf_padded(int64_t bytes) {
    return (bytes + FFK_GGUF_ALIGNMENT - 1) / FFK_GGUF_ALIGNMENT * FFK_GGUF_ALIGNMENT;
}

/* Adds the keys of a GGUF file, except those that describe that file's own layout. */
ffk_status ffk_gguf_copy_keys(ffk_writer *writer, const ffk_file *file);

/* `value` is `bytes` bytes of a number or of text. */
ffk_status ffk_gguf_set_key(ffk_writer *writer, const char *key, ffk_gguf_kind kind,
                            const void *value, size_t bytes);

/* All that comes before the data, padding included. The caller frees it, even after a failure. */
ffk_status ffk_gguf_format_header(const ffk_writer *writer, char **header, size_t *bytes);

#endif
