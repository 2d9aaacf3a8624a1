/* An open checkpoint: its files, and one table of their tensors. A container format only has to
 * fill this table. Nothing changes after opening, except that aligned copies are added. */
#ifndef FFK_CHECKPOINT_CHECKPOINT_H
#define FFK_CHECKPOINT_CHECKPOINT_H

#include "checkpoint/files/dtype.h"
#include "checkpoint/files/file.h"
#include "checkpoint/model/config.h"

typedef struct ffk_stored_tensor {
    const char *name, *file;
    ffk_dtype dtype;
    int32_t rank;
    int64_t *shape;
    const char *data;
    int64_t bytes;
    _Atomic(struct ffk_copy_node *) copies; /* Of the pieces in use, if `data` is misaligned. */
} ffk_stored_tensor;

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
    const ffk_stored_tensor *sample; /* NULL if the files lack the layer. */
    const ffk_stored_tensor *rival;  /* Claims the same layer under another prefix. */
    int layer_bytes, block_bytes;
    int64_t experts; /* One more than the last that was seen. */
    bool stacked;    /* One tensor holds a matrix of every expert. */
} ffk_layer_site;

struct ffk_checkpoint {
    char *path; /* As the caller gave it. */
    ffk_file *files;
    ffk_stored_tensor *tensors;
    ffk_metadata *metadata;
    ffk_layer_site *layers;
    int64_t file_count, tensor_count, metadata_count, layer_count, tensor_bytes;
    json_t *tensor_numbers; /* A hash table from names to indices. It owns the names. */
    json_t *metadata_texts; /* Owns the strings of `metadata`. */
    ffk_model_config config;
};

/* A refusal whose message starts with the tensor's file and name. */
#define FFK_REFUSE_TENSOR(status, entry, format, ...)                                              \
    FFK_REFUSE(status, "%s: tensor \"%s\" " format, (entry)->file, (entry)->name, __VA_ARGS__)

/* Makes the table of files, all unused. */
ffk_status ffk_table_reserve_files(ffk_checkpoint *checkpoint, size_t count);
void ffk_table_close_files(ffk_checkpoint *checkpoint);

/* What an index says of one shard. All zeros stand for a file without an index. */
typedef struct ffk_placement {
    const json_t *weight_map;
    const char *shard;
} ffk_placement;

/* A reader makes room for a file's tensors and appends them. Sorting orders them by their data and
 * refuses overlaps. Registering drops those that the index puts in another shard, refuses repeated
 * names, and copies the names. */
ffk_status ffk_table_reserve(ffk_checkpoint *checkpoint, const ffk_file *file, size_t count);
ffk_status ffk_table_sort(ffk_checkpoint *checkpoint, size_t count);
ffk_status ffk_table_register(ffk_checkpoint *checkpoint, size_t count, ffk_placement placement);

/* Checks a safetensors file and adds its tensors and metadata. */
ffk_status ffk_safetensors_read(ffk_checkpoint *checkpoint, const ffk_file *file,
                                ffk_placement placement);

/* Fills `layers` from the names of the tensors. */
ffk_status ffk_layer_table_build(ffk_checkpoint *checkpoint);

/* The tensor whose name printf would write, or NULL. */
FFK_PRINTF(2)
const ffk_stored_tensor *ffk_tensor_find(const ffk_checkpoint *checkpoint, const char *format, ...);

/* The same, but a missing tensor is FFK_ERROR_NOT_FOUND. */
FFK_PRINTF(3)
ffk_status ffk_tensor_require(const ffk_checkpoint *checkpoint, const ffk_stored_tensor **entry,
                              const char *format, ...);

/* Such as "BF16 [768, 2048]", for messages. */
typedef struct ffk_tensor_text {
    char text[128];
} ffk_tensor_text;
ffk_tensor_text ffk_tensor_describe(const ffk_stored_tensor *entry);

/* Frees the copies that the checkpoint keeps of the tensor. */
void ffk_tensor_free_copies(ffk_stored_tensor *entry);

#endif
