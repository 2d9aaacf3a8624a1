/* The GGUF container: a header, typed keys, tensor records, then aligned data. */
#ifndef FFK_CHECKPOINT_FILES_GGUF_H
#define FFK_CHECKPOINT_FILES_GGUF_H

#include "checkpoint/bounds.h"
#include "checkpoint/checkpoint.h"

enum {
    FFK_GGUF_ALIGNMENT = 32, /* Unless general.alignment says otherwise. */
    FFK_GGUF_MAX_RANK = 4
};

/* The types of keys, by their numbers in the file. */
typedef enum ffk_gguf_kind {
    FFK_GGUF_U8,
    FFK_GGUF_I8,
    FFK_GGUF_U16,
    FFK_GGUF_I16,
    FFK_GGUF_U32,
    FFK_GGUF_I32,
    FFK_GGUF_F32,
    FFK_GGUF_BOOL,
    FFK_GGUF_STRING,
    FFK_GGUF_ARRAY,
    FFK_GGUF_U64,
    FFK_GGUF_I64,
    FFK_GGUF_F64,
    FFK_GGUF_KINDS
} ffk_gguf_kind;

/* A place in a file. Every read through it is checked against the file's size. */
typedef struct ffk_gguf_cursor {
    const ffk_file *file;
    size_t at;
    uint64_t tensors, keys; /* As the header states them. */
    /* Of the key or the tensor that is being read, for messages. */
    char name[FFK_MAX_NAME_BYTES + 1];
} ffk_gguf_cursor;

/* A key's value as it is in the file, where the four bytes of its kind come just before it. */
typedef struct ffk_gguf_value {
    uint32_t kind;
    const char *data;
    size_t bytes;
} ffk_gguf_value;

bool ffk_gguf_has_magic(const ffk_file *file);

/* Checks the header, and leaves the cursor at the first key. */
ffk_status ffk_gguf_start(const ffk_file *file, ffk_gguf_cursor *cursor);

ffk_status ffk_gguf_take(ffk_gguf_cursor *cursor, void *field, size_t bytes);

/* Both set the cursor's name. */
ffk_status ffk_gguf_take_name(ffk_gguf_cursor *cursor);
ffk_status ffk_gguf_take_key(ffk_gguf_cursor *cursor, ffk_gguf_value *value);

/* Adds every key to `settings`, as JSON in which most arrays are empty, and to `texts`, which may
 * be NULL and keeps those that it has. */
ffk_status ffk_gguf_take_keys(ffk_gguf_cursor *cursor, json_t *settings, json_t *texts);

/* Checks a GGUF file and adds its tensors and metadata. The first file also gives the config. */
ffk_status ffk_gguf_read(ffk_checkpoint *checkpoint, const ffk_file *file);

/* Reads the checkpoint's one file, mapped from `path`, or in its place every part of its split. */
ffk_status ffk_gguf_open(ffk_checkpoint *checkpoint, const char *path);

/* Whether a file in a folder stands for a model: no later part of a split, and no vision tower. */
bool ffk_gguf_names_model(const char *name);

#endif
