/* An open checkpoint: its files, and one table of their tensors. A container format only has to
 * fill this table. Nothing changes after opening, except that aligned copies are added. */
#ifndef FFK_CHECKPOINT_CHECKPOINT_H
#define FFK_CHECKPOINT_CHECKPOINT_H

#include "checkpoint/config.h"
#include "checkpoint/dtype.h"
#include "checkpoint/file.h"

typedef struct ffk_entry {
    const char *name, *file;
    const ffk_dtype *dtype;
    ffk_dtype *unknown_dtype; /* Owns `dtype` if no table has it. */
    int32_t rank;
    int64_t *shape;
    const char *data;
    int64_t bytes;
    _Atomic(struct ffk_copy_node *) copies; /* Of the pieces in use, if `data` is misaligned. */
} ffk_entry;

typedef struct ffk_metadata {
    const char *key, *value;
} ffk_metadata;

/* Where a layer's FFN is, as prefixes of the name of one of its tensors:
 *
 *     model.layers.7.mlp.experts.3.up_proj.weight
 *     |--- layer ---|
 *     |----- block -----|
 *
 * In GGUF they are "blk.7." and "blk.7.ffn_".
 */
typedef struct ffk_layer_site {
    const ffk_entry *sample; /* NULL if the files lack the layer. */
    const ffk_entry *rival;  /* Claims the same layer under another prefix. */
    int layer_bytes, block_bytes;
    int64_t experts; /* One more than the last that was seen. */
    bool stacked;    /* One tensor holds a matrix of every expert. */
} ffk_layer_site;

struct ffk_checkpoint {
    char *path; /* As the caller gave it. */
    ffk_file *files;
    ffk_entry *tensors;
    ffk_metadata *metadata;
    ffk_layer_site *layers;
    int64_t file_count, tensor_count, metadata_count, layer_count, tensor_bytes;
    json_t *tensor_numbers; /* A hash table from names to indices. It owns the names. */
    json_t *metadata_texts; /* Owns the strings of `metadata`. */
    ffk_config config;
};

/* A refusal whose message starts with the tensor's file and name. */
#define FFK_REFUSE_TENSOR(status, entry, format, ...)                                              \
    FFK_REFUSE(status, "%s: tensor \"%s\" " format, (entry)->file, (entry)->name, __VA_ARGS__)

/* Makes the table of files, all unused. */
ffk_status ffk_table_reserve_files(ffk_checkpoint *checkpoint, size_t count);
void ffk_table_close_files(ffk_checkpoint *checkpoint);

/* A reader makes room for a file's tensors, appends them, and then registers them. That sorts them
 * by their data, refuses overlaps and repeated names, and copies the names. */
ffk_status ffk_table_reserve(ffk_checkpoint *checkpoint, const ffk_file *file, size_t count);
ffk_status ffk_table_register(ffk_checkpoint *checkpoint, size_t count);

/* Checks a safetensors file and adds its tensors and metadata. */
ffk_status ffk_safetensors_read(ffk_checkpoint *checkpoint, const ffk_file *file);

/* Fills `layers` from the names of the tensors. */
ffk_status ffk_layer_table_build(ffk_checkpoint *checkpoint);

/* The tensor whose name printf would write, or NULL. */
FFK_PRINTF(2)
const ffk_entry *ffk_entry_find(const ffk_checkpoint *checkpoint, const char *format, ...);

/* The same, but a missing tensor is FFK_ERROR_NOT_FOUND. */
FFK_PRINTF(3)
ffk_status ffk_entry_require(const ffk_checkpoint *checkpoint, const ffk_entry **entry,
                             const char *format, ...);

/* Such as "BF16 [768, 2048]", for messages. */
typedef struct ffk_entry_text {
    char text[128];
} ffk_entry_text;
ffk_entry_text ffk_entry_describe(const ffk_entry *entry);

/* Frees the copies that the checkpoint keeps of the tensor. */
void ffk_entry_free_copies(ffk_entry *entry);

#endif
