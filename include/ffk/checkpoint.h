/* ffk's checkpoint library: reads and writes safetensors and GGUF, and finds a model's FFNs in
 * them.
 *
 *     ffk_checkpoint_open("SmolLM2-135M", &checkpoint);
 *     ffk_checkpoint_load_ffn(checkpoint, stream, layer, NULL, &op);
 *     ffk_checkpoint_close(checkpoint);
 *
 * Link ffk::checkpoint. The rules at the top of ffk.h hold here too, and so do these:
 *
 * Results     A sized struct that a call fills needs its struct_size set first. Strings and data
 *             that come from a checkpoint are read-only host memory and last until it is closed.
 *             Strings come from the file as they are: escape them before printing.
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
    const char *quantization; /* The config's quant_method, or NULL. */
    /* One more than the last layer that has an FFN; a part of a model may lack earlier ones. T5's
     * decoder layers are numbered after its encoder layers. */
    int64_t layers;
    int64_t files, tensors, metadata; /* How many of each there are. */
    int64_t tensor_bytes;             /* Of all tensors together. */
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
    int64_t bytes;    /* 0 for a GGUF type that is newer than ffk; its dtype is like "type 57". */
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

/* A matrix, aligned in the same way and without a bias. If its type needs scales, the call also
 * fills `scales` and points the weights to them; otherwise `scales` may be NULL. */
FFK_API ffk_status ffk_checkpoint_get_weights(const ffk_checkpoint *checkpoint, const char *name,
                                              ffk_weights *weights, ffk_scales *scales);

/* ---- Layers ---------------------------------------------------------------------------------- */
/* A layer or an expert that the files do not hold is FFK_ERROR_NOT_FOUND. A quantised weight is
 * never read as if it had no scales: a missing scale, a grid of the wrong shape or a scheme that
 * ffk lacks is an error that names the tensor. */

/* A dense layer's FFN, or one expert of a mixture-of-experts layer. */
typedef struct ffk_layer_info {
    size_t struct_size;
    int64_t experts; /* Routed experts in the layer; 0 if it is dense. */
    int64_t inputs, intermediate, outputs;
    ffk_type gate_type, up_type, down_type; /* FFK_TYPE_NONE where there is no gate. */
    /* The tensors, or NULL where there is none. One tensor may hold both gate and up, and may hold
     * them for every expert. The norm is the RMSNorm before the FFN, of a known architecture. */
    const char *gate_name, *up_name, *down_name, *norm_name;
    /* FFK_ACTIVATION_DEFAULT if ffk does not know the config's architecture or activation. Loading
     * then fails and names it, unless the options give an activation. */
    ffk_activation activation;
    bool activation_assumed; /* No config names an architecture or an activation, so it is SiLU. */
    /* What the checkpoint's scheme rounds the FFN's input to, or FFK_TYPE_NONE. */
    ffk_type quantized_input_type;
    int64_t weight_bytes; /* Of this FFN's matrices and scales. */
} ffk_layer_info;

/* Reads no weights. `expert` is 0 for a dense layer. */
FFK_API ffk_status ffk_checkpoint_describe_layer(const ffk_checkpoint *checkpoint, int64_t layer,
                                                 int64_t expert, ffk_layer_info *info);

typedef struct ffk_load_options {
    size_t struct_size;
    int64_t expert;            /* Of a mixture-of-experts layer; a dense layer has only 0. */
    ffk_activation activation; /* Default: the checkpoint's. */
    bool norm;                 /* Include the RMSNorm before the FFN. It needs a config. */
    /* Round activations to 8 bits wherever the checkpoint's scheme does, with its static scales if
     * it has them; for ggml's block formats, to int8 in groups of 32. Without this, quantised
     * weights meet activations of a float type. */
    bool quantize_activations;
    /* These three are as in ffk_op_options. Only a CPU can borrow from a checkpoint, which must
     * then outlive the operation. */
    bool batch_invariant;
    ffk_storage storage;
    ffk_type copy_type;
} ffk_load_options;

/* Creates an FFN, reading only its own bytes of the files. `options` may be NULL. */
FFK_API ffk_status ffk_checkpoint_load_ffn(const ffk_checkpoint *checkpoint, ffk_stream *stream,
                                           int64_t layer, const ffk_load_options *options,
                                           ffk_op **op);

/* The descriptor that loading would pass to ffk_ffn_create(), with aligned host pointers. It has
 * options, and its activation, strides, block sizes and epsilon are all spelled out. Release it
 * before closing the checkpoint. */
FFK_API ffk_status ffk_checkpoint_get_ffn(const ffk_checkpoint *checkpoint, int64_t layer,
                                          const ffk_load_options *options,
                                          const ffk_ffn_desc **desc);
FFK_API void ffk_checkpoint_release_ffn(const ffk_ffn_desc *desc);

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

/* Checks that every tensor is complete, flushes the file to disk and renames it to its path.
 * `data` and `bytes` may be NULL. They receive the file's size and, from a writer to memory, its
 * contents, which last until the writer is destroyed. */
FFK_API ffk_status ffk_writer_finish(ffk_writer *writer, const void **data, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
