/* ffk's checkpoint library: reads and writes safetensors and GGUF, and turns a model's feed-forward
 * layers, dense or mixture-of-experts, into operations.
 *
 *     ffk_checkpoint_open("SmolLM2-135M", &checkpoint);
 *     ffk_checkpoint_load_layer(checkpoint, stream, layer, NULL, &op);
 *     ffk_checkpoint_close(checkpoint);
 *     ffk_run(op, stream, &args);
 *
 * Link ffk::checkpoint. The rules at the top of ffk.h hold here too, and so do these:
 *
 * Results     A sized struct that a call fills needs its struct_size set first. Strings and data
 *             that come from a checkpoint are read-only host memory and last until it is closed.
 *             Strings come from the file as they are, so escape them before printing; only a zero
 *             byte in JSON becomes U+FFFD.
 * Files       They are mapped, not read, so they must not be cut or rewritten in place while open.
 * Threads     Any number of threads may share a checkpoint. A writer serves one thread at a time.
 */
#ifndef FFK_CHECKPOINT_H
#define FFK_CHECKPOINT_H

#include "ffk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Opening --------------------------------------------------------------------------------- */

typedef struct ffk_checkpoint ffk_checkpoint;

/* `path` is a safetensors file, the .json index of a sharded model, or a Hugging Face folder that
 * holds either; a config.json in the same folder is read if there is one. Or it is a GGUF file, any
 * part of a split one, or a folder with one GGUF model and no safetensors. Only headers are read,
 * and all of them are checked. */
FFK_API ffk_status ffk_checkpoint_open(const char *path, ffk_checkpoint **checkpoint);

/* The same for files that hold data and no model, such as recorded inputs. It reads no config and
 * nothing else that lies beside them. */
FFK_API ffk_status ffk_checkpoint_open_file(const char *path, ffk_checkpoint **checkpoint);

/* `data` is one safetensors or GGUF file at any alignment. It is not copied and must outlive the
 * checkpoint. `config` is the text of a config.json or NULL, and must be NULL for GGUF. */
FFK_API ffk_status ffk_checkpoint_open_memory(const void *data, size_t bytes, const char *config,
                                              ffk_checkpoint **checkpoint);

FFK_API void ffk_checkpoint_close(ffk_checkpoint *checkpoint);

typedef struct ffk_checkpoint_info {
    size_t struct_size;
    const char *format;       /* "safetensors" or "gguf". */
    const char *architecture; /* model_type or general.architecture, known or not; or NULL. */
    const char *config;       /* The config.json as strict JSON, or NULL if there is none. */
    const char *quantization; /* The quant_method, stated or implied; or NULL. */
    /* One more than the last layer that has an FFN; a part of a model may lack earlier ones. T5's
     * decoder layers are numbered after its encoder layers. */
    int64_t layers;
    int64_t files, tensors, metadata; /* How many of each there are. */
    int64_t tensor_bytes;             /* Of all tensors together. */
    /* The config.json in UTF-8, with every value spelled as it was saved, Infinity and NaN too; or
     * NULL. It is the text to pass on to a new model. Since version 1.1. */
    const char *config_source;
} ffk_checkpoint_info;

FFK_API ffk_status ffk_checkpoint_get_info(const ffk_checkpoint *checkpoint,
                                           ffk_checkpoint_info *info);

/* An entry of __metadata__, or a GGUF key. GGUF's numbers come as text, and its arrays as a summary
 * such as "[49152 x string]". Where shards repeat a key, the first shard's value counts. */
FFK_API ffk_status ffk_checkpoint_get_metadata(const ffk_checkpoint *checkpoint, int64_t index,
                                               const char **key, const char **value);

/* A setting of the model, under the file's own name for it:
 *
 *     config.json   "num_attention_heads", "rope_parameters.rope_theta"; in text_config first
 *     GGUF          "attention.head_count", "general.name"; after the architecture and a dot first
 *
 * An absent or null setting is FFK_ERROR_NOT_FOUND and leaves `value` as it was, so it can hold a
 * default. One of another kind, such as an array, is FFK_ERROR_UNSUPPORTED. A boolean is 0 or 1. */
FFK_API ffk_status ffk_checkpoint_get_number(const ffk_checkpoint *checkpoint, const char *key,
                                             double *value);
FFK_API ffk_status ffk_checkpoint_get_text(const ffk_checkpoint *checkpoint, const char *key,
                                           const char **value);

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef struct ffk_tensor {
    size_t struct_size;
    const char *name;
    const char *dtype;    /* As the file spells it, such as "BF16", "F8_E4M3" or "Q4_K". */
    ffk_type type;        /* FFK_TYPE_NONE if ffk has no such type. */
    int32_t rank;         /* 0 for a scalar. */
    const int64_t *shape; /* `rank` sizes, outermost first: the reverse of GGUF's order. */
    const void *data;     /* In the file itself, so at any alignment. */
    int64_t bytes;    /* 0 for a GGUF type that is newer than ffk; its dtype may be "type 57". */
    const char *file; /* The path of the file that holds it; "memory" if there is none. */
} ffk_tensor;

/* Tensors are numbered file by file, in the order of their data. */
FFK_API ffk_status ffk_checkpoint_get_tensor(const ffk_checkpoint *checkpoint, int64_t index,
                                             ffk_tensor *tensor);
FFK_API ffk_status ffk_checkpoint_find_tensor(const ffk_checkpoint *checkpoint, const char *name,
                                              ffk_tensor *tensor);

/* A tensor of one of ffk's types as it is stored, without scales. Its last dimension gives the
 * columns, and all others the rows. The data is aligned: if the file's is not, the checkpoint makes
 * one copy and keeps it. */
FFK_API ffk_status ffk_checkpoint_get_view(const ffk_checkpoint *checkpoint, const char *name,
                                           ffk_view *view);

/* A tensor of two dimensions, aligned in the same way and without a bias. If its type needs scales,
 * the call also fills `scales` and points the weights to them; otherwise `scales` may be NULL.
 * Whatever else they point to is the checkpoint's. A name that ends in ".weight" also finds the
 * module's "qweight" or "weight_packed". */
FFK_API ffk_status ffk_checkpoint_get_weights(const ffk_checkpoint *checkpoint, const char *name,
                                              ffk_weights *weights, ffk_scales *scales);

/* ---- Layers ---------------------------------------------------------------------------------- */
/* A layer here is the feed-forward block of one of the model's layers. One that the files do not
 * hold, or a tensor that it lacks, is FFK_ERROR_NOT_FOUND. A quantised weight is never read as if
 * it had no scales, and no routing is guessed: such errors name the tensor or the setting. In all
 * these calls `options` may be NULL, which takes the whole layer. */

/* Whether the files hold any tensor of this layer's FFN. If they do, FFK_ERROR_NOT_FOUND from the
 * calls below means a broken layer, not an absent one, so a pass over a model must not skip it. */
FFK_API bool ffk_checkpoint_has_layer(const ffk_checkpoint *checkpoint, int64_t layer);

typedef enum ffk_layer_part FFK_ENUM {
    /* An ffn if the layer is dense, and otherwise a moe with its router and shared expert. Either
     * way, ffk_run() needs only x and y. */
    FFK_PART_ALL = 0,
    /* A moe without router and shared expert, to which every call gives ids or counts. */
    FFK_PART_ROUTED_EXPERTS = 1,
    FFK_PART_ONE_EXPERT = 2,   /* An ffn. A dense layer counts as its own expert 0. */
    FFK_PART_SHARED_EXPERT = 3 /* An ffn, without the shared gate. */
} ffk_layer_part;

/* Some of a layer's experts, or of its intermediate dimension. Set one pair; all zeros take all.
 *
 *     {.first = 64, .count = 32}    64 to 95
 *     {.rank = 1, .ranks = 3}       the second of three parts, as even as fast kernels allow
 */
typedef struct ffk_slice {
    int64_t first, count;
    int32_t rank, ranks;
} ffk_slice;

typedef struct ffk_load_options {
    size_t struct_size;
    ffk_layer_part part;
    int32_t expert; /* For FFK_PART_ONE_EXPERT. */
    /* A shard. The outputs of shards add up to the layer's if their ranges of experts cover it once
     * and each range's slices cover the intermediate once. So ask for an f32 y, and give the
     * residual to one of them. Each has the whole router and norm and its own part of the shared
     * expert, and down's bias goes to the slice that starts at 0. A dense layer divides its
     * intermediate among `experts.ranks`, so one set of options serves a whole model. A slice may
     * cut blocks of scales, but not ggml's blocks or a word of packed codes. */
    ffk_slice experts, intermediate;
    ffk_activation activation; /* Default: the checkpoint's. */
    int32_t top_k;             /* Of a moe. Default: the checkpoint's. */
    bool norm;                 /* Include the RMSNorm before the layer. It needs a config. */
    /* Round activations to 8 bits wherever the checkpoint's scheme does, with the largest of its
     * static scales if it has them; for ggml's block formats, to int8 in groups of 32. Without
     * this, quantised weights meet activations of a float type. */
    bool quantize_activations;
    /* These three are as in ffk_op_options. Only a CPU can borrow from a checkpoint, which must
     * then outlive the operation. GPTQ, AWQ and gpt-oss's safetensors must be rearranged, and so
     * copied. */
    bool batch_invariant;
    ffk_storage storage;
    ffk_type copy_type;
} ffk_load_options;

/* Creates the operation, reading only its own bytes of the files. */
FFK_API ffk_status ffk_checkpoint_load_layer(const ffk_checkpoint *checkpoint, ffk_stream *stream,
                                             int64_t layer, const ffk_load_options *options,
                                             ffk_op **op);

/* How well that operation would run, as ffk_ffn_query() has it. A layer that loading would refuse
 * as unsupported gets FFK_SUPPORT_NONE. It reads no weights, and only the first expert's zero
 * points and group indices. Since version 1.1. */
FFK_API ffk_status ffk_checkpoint_query_layer(const ffk_checkpoint *checkpoint,
                                              const ffk_context *context, int64_t layer,
                                              const ffk_load_options *options,
                                              ffk_support *support);

/* What loading would pass to ffk_ffn_create() or ffk_moe_create(). The other is NULL. */
typedef struct ffk_layer_desc {
    size_t struct_size; /* Of the library's own, which the caller only reads. */
    const ffk_ffn_desc *ffn;
    const ffk_moe_desc *moe;
} ffk_layer_desc;

/* For a runtime that places weights or routes tokens itself: moe->router suits a linear, and
 * moe->routing suits ffk_moe_route(). All data is aligned and on the host, and lasts until the
 * descriptor is released, which must be before the checkpoint is closed. Options, activations,
 * strides, block sizes, epsilon and the routing are all spelled out. Experts and their scales may
 * each come as a stack or as expert_data. */
FFK_API ffk_status ffk_checkpoint_get_layer_desc(const ffk_checkpoint *checkpoint, int64_t layer,
                                                 const ffk_load_options *options,
                                                 const ffk_layer_desc **desc);
FFK_API void ffk_checkpoint_release_layer_desc(const ffk_layer_desc *desc);

typedef struct ffk_layer_info {
    size_t struct_size;
    /* Of the layer, whatever the options take. Both are 0 if it is dense, and top_k also if neither
     * the checkpoint nor the options state it. */
    int32_t experts, top_k;
    /* Of the FFN that the options take, or of each routed expert, before any slicing. */
    int64_t inputs, intermediate, outputs;
    int64_t shared_intermediate; /* The same of the shared expert in FFK_PART_ALL; or 0. */
    /* What the options take, by `first` and `count`: no experts of a dense or a shared FFN. */
    ffk_slice held_experts, held_intermediate;
    int64_t slice_multiple; /* Both edges of an intermediate slice must be multiples of this. */
    int64_t weight_bytes;   /* Of all that the options take, but for biases and norm. */
    ffk_type gate_type, up_type, down_type; /* FFK_TYPE_NONE where there is no gate. */
    /* The tensors of the first FFN that is taken, or NULL where there is none. One tensor may hold
     * both gate and up, and may hold them for every expert. */
    const char *gate_name, *up_name, *down_name;
    const char *norm_name; /* Of the RMSNorm before the layer, if the architecture is known. */
    /* For FFK_PART_ALL with experts. NULL if ffk does not know how the layer routes; loading then
     * fails and says why, but FFK_PART_ROUTED_EXPERTS still loads. */
    const char *router_name;
    /* FFK_ACTIVATION_DEFAULT if the options name none and ffk does not know the config's
     * architecture or activation. Loading then fails and names it. */
    ffk_activation activation;
    bool activation_assumed; /* Nothing names an architecture or an activation, so it is SiLU. */
    /* What quantize_activations would round the input to, or FFK_TYPE_NONE. */
    ffk_type quantized_input_type;
} ffk_layer_info;

/* Checks and describes what these options would load. It reads no weights. */
FFK_API ffk_status ffk_checkpoint_get_layer_info(const ffk_checkpoint *checkpoint, int64_t layer,
                                                 const ffk_load_options *options,
                                                 ffk_layer_info *info);

/* ---- Families -------------------------------------------------------------------------------- */
/* The architectures that ffk knows, for programs that list or convert models. Since version 1.1. */

/* What a reader takes from the name of an architecture, with no setting to say otherwise. The
 * reader is llama.cpp unless another is named. */
typedef enum ffk_trait FFK_ENUM {
    /* transformers adds 1 to a norm's weight; GGUF holds the sum. */
    FFK_TRAIT_NORM_PLUS_ONE = 1 << 0,
    FFK_TRAIT_ROUTED = 1 << 1, /* It has experts. */
    FFK_TRAIT_SHARED_EXPERT = 1 << 2,
    FFK_TRAIT_READS_NORM_TOPK = 1 << 3, /* transformers heeds norm_topk_prob, which is taken... */
    FFK_TRAIT_RENORMALIZES = 1 << 4,    /* ...as true with this, and otherwise as false. */
    FFK_TRAIT_NO_FP8_DOWN = 1 << 5, /* transformers keeps down in f32, and would drop its scales. */
    /* The next are stated only for families with `defaults`. */
    FFK_TRAIT_ADJACENT_ROPE = 1 << 6, /* It rotates neighbours where transformers rotates halves. */
    FFK_TRAIT_ROPE_FACTORS = 1 << 7,  /* It reads a factor for each rotary frequency. */
    FFK_TRAIT_PARTIAL_ROPE = 1 << 8,  /* A head may be rotated in part. */
    FFK_TRAIT_LOCAL_ROPE = 1 << 9,    /* Layers with a window have a rotary base of their own. */
    FFK_TRAIT_WINDOW = 1 << 10, /* It attends through a sliding window where the model does. */
    FFK_TRAIT_SQUARE_OUTPUT = 1 << 11, /* The heads together are as wide as the hidden state. */
    FFK_TRAIT_FUSED = 1 << 12,         /* One tensor holds q, k and v, and one holds gate and up. */
    FFK_TRAIT_QKV_BIAS = 1 << 13,      /* q, k and v may have biases. */
    FFK_TRAIT_OTHER_BIAS = 1 << 14,    /* So may the attention's output and the FFN. */
    FFK_TRAIT_QK_NORM = 1 << 15,       /* q and k have norms. */
    FFK_TRAIT_POST_NORMS = 1 << 16,    /* A norm follows the attention, and one follows the FFN. */
    FFK_TRAIT_ALWAYS_TIED = 1 << 17,   /* The embeddings are also the head. */
    FFK_TRAIT_NEVER_TIED = 1 << 18,    /* The head needs a tensor of its own. */
    /* These two are of transformers, and are stated for every family. */
    FFK_TRAIT_NO_FP8 = 1 << 19,        /* On a GPU it would drop the scales of every matrix. */
    FFK_TRAIT_NO_FP8_EXPERTS = 1 << 20 /* On a GPU it fails to load experts in FP8. */
} ffk_trait;

/* Its strings are constants. */
typedef struct ffk_family_info {
    size_t struct_size;
    const char *model_type;
    const char *gguf_architecture; /* Or NULL. */
    ffk_activation activation;     /* Where the config names none, and always in GGUF. */
    uint32_t traits;               /* Of ffk_trait. */
    const char *norm;              /* The module of the RMSNorm before the block, or NULL. */
    /* Why ffk runs none of its FFNs, and why it runs no routed layer whole; or NULL. */
    const char *obstacle, *routing_obstacle;
    /* Where transformers reads experts one by one: the module that holds them, with its dot, and
     * each one's gate, up and down. Otherwise all are NULL. */
    const char *expert_block, *expert_modules[3];
    /* A JSON object of the attention's settings where a config is silent, as a text_config often
     * is. NULL unless ffk knows enough of the family to write a whole model as GGUF. */
    const char *defaults;
} ffk_family_info;

/* An index past the last family, and an unknown model_type, are FFK_ERROR_NOT_FOUND. */
FFK_API ffk_status ffk_family_get(int32_t index, ffk_family_info *info);
FFK_API ffk_status ffk_family_find(const char *model_type, ffk_family_info *info);

/* ---- Writing --------------------------------------------------------------------------------- */

/* Writes one file. Add every tensor and all metadata, then write the data that was not
 * given, then finish. Data goes straight to the file, so a model need not fit in memory. */
typedef struct ffk_writer ffk_writer;

/* For safetensors. Nothing appears at `path`, and a file that is there stays as it is, until the
 * writer finishes. With a NULL path the file is built in memory. */
FFK_API ffk_status ffk_writer_create(const char *path, ffk_writer **writer);

/* The same for GGUF v3, with tensors in the order in which they are added. `keys` is NULL, or a
 * GGUF checkpoint whose keys the file starts with, arrays included. Its split.* and
 * general.alignment describe its own files, so they are left out, and they cannot be set. */
FFK_API ffk_status ffk_writer_create_gguf(const char *path, const ffk_checkpoint *keys,
                                          ffk_writer **writer);

/* A writer that has not finished leaves nothing behind. */
FFK_API void ffk_writer_destroy(ffk_writer *writer);

/* Each replaces what the key held. Only GGUF has numbers. */
FFK_API ffk_status ffk_writer_set_metadata(ffk_writer *writer, const char *key, const char *value);
FFK_API ffk_status ffk_writer_set_uint32(ffk_writer *writer, const char *key, uint32_t value);
FFK_API ffk_status ffk_writer_set_float(ffk_writer *writer, const char *key, float value);

/* Uses the tensor's name, shape and dtype, or its type if dtype is NULL. If it has data, `bytes`
 * must be its size, and the data must last until the writer finishes. So a checkpoint's tensor can
 * be added as it is. */
FFK_API ffk_status ffk_writer_add_tensor(ffk_writer *writer, const ffk_tensor *tensor);

/* Appends to a tensor that was added without data. Tensors may be written in any order and in any
 * number of pieces. After the first write nothing more can be added. */
FFK_API ffk_status ffk_writer_write(ffk_writer *writer, const char *name, const void *data,
                                    size_t bytes);

/* Closes the writer's two file descriptors until it next needs them, so that a process can fill any
 * number of files in turn. From then on the unfinished file has a hidden name beside its path. */
FFK_API ffk_status ffk_writer_pause(ffk_writer *writer);

/* Checks that every tensor is complete, flushes the file to disk and renames it to its path.
 * `data` and `bytes` may be NULL. They receive the file's size and, from a writer to memory, its
 * contents, which last until the writer is destroyed. */
FFK_API ffk_status ffk_writer_finish(ffk_writer *writer, const void **data, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
