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

typedef enum ffk_stacking {
    FFK_SEPARATE,           /* experts.3.up_proj.weight */
    FFK_STACKED_PARAMETERS, /* experts.down_proj, which holds that matrix of every expert */
    FFK_STACKED_MODULES     /* The same, as the weight of a module of the block: down_exps.weight */
} ffk_stacking;

/* Entries of a checkpoint's `by_name`, from `first` up to and without `end`. */
typedef struct ffk_name_range {
    int64_t first, end;
} ffk_name_range;

/* After a prefix, this sorts behind every name that has the prefix. */
#define FFK_LAST_NAME "\xff"

/* Where a layer's FFN is:
 *
 *     model.layers.7.mlp.experts.3.up_proj.weight        blk.7.ffn_up.weight
 *     |--- layer ---|block                               |layer|block
 */
typedef struct ffk_layer_site {
    const ffk_stored_tensor *sample; /* Starts with the layer. NULL if the files lack the FFN. */
    const ffk_stored_tensor *rival;  /* Claims the same layer under another prefix. */
    /* Tensors of an adapter that change the block, and the norm before it. */
    const ffk_stored_tensor *adapted, *adapted_norm;
    const char *block; /* If the layer has several, the one with the experts. */
    int layer_bytes;
    ffk_name_range names; /* Of the whole layer, so that loading it never searches the others. */
    ffk_stacking stacking;
    int64_t experts; /* One more than the last that was seen. */
} ffk_layer_site;

struct ffk_checkpoint {
    char *path; /* As the caller gave it. */
    ffk_file *files;
    ffk_stored_tensor *tensors;
    const ffk_stored_tensor **by_name; /* The same, sorted. */
    ffk_metadata *metadata;
    ffk_layer_site *layers;
    int64_t file_count, tensor_count, metadata_count, layer_count, tensor_bytes;
    json_t *tensor_numbers; /* A hash table from names to indices. It owns the names. */
    json_t *metadata_texts; /* Owns the strings of `metadata`. */
    int64_t encoder_layers; /* The decoder's are numbered after them. */
    ffk_model_config config;
    /* What lies beside the weights. */
    ffk_checkpoint *adapter;
    bool adapted_anywhere; /* There is an adapter, and nothing says which layers it spares. */
    bool rotated;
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

/* Fills `by_name`, once every file has been read. */
ffk_status ffk_table_order_names(ffk_checkpoint *checkpoint);

/* Those of the names that sort from `prefix` and `from` up to, and without, `prefix` and `to`. */
ffk_name_range ffk_tensor_names_between(const ffk_checkpoint *checkpoint, ffk_name_range names,
                                        const char *prefix, const char *from, const char *to);

/* In place of ".weight": GPTQ's and AWQ's, and compressed-tensors'. */
#define FFK_QWEIGHT ".qweight"
#define FFK_WEIGHT_PACKED ".weight_packed"

/* Of its name without one of those three. Stacked experts have none, so there it is the whole name.
 */
int ffk_tensor_module_bytes(const ffk_stored_tensor *tensor);

/* Whether it has no values. A type that is newer than ffk has no size, but does have values. */
static inline bool ffk_tensor_is_empty(const ffk_stored_tensor *tensor) {
    return tensor->bytes == 0 && tensor->dtype.bits > 0;
}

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
