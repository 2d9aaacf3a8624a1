/* The element types of safetensors and of GGUF. */
#ifndef FFK_CHECKPOINT_FILES_DTYPE_H
#define FFK_CHECKPOINT_FILES_DTYPE_H

#include <ffk/ffk.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Checkpoints are little-endian and are used in place."
#endif

typedef struct ffk_dtype {
    char name[16];
    int bits, block_values; /* A block of `block_values` values takes `bits` bits. */
    ffk_type type;          /* FFK_TYPE_NONE if ffk has no such type. */
    int32_t gguf_id;        /* Or -1. */
} ffk_dtype;

/* Finds a format's type of this name, or without a name of this ffk_type. */
bool ffk_dtype_find(bool gguf, const char *name, ffk_type type, ffk_dtype *found);

/* ggml gains types all the time. One of them must not keep a file's other tensors from loading, so
 * an unknown id gets a name and no size. */
ffk_dtype ffk_dtype_of_gguf_id(uint32_t id);

/* The format's quantised types that ffk reads as weights, with commas between, for messages. */
typedef struct ffk_dtype_list {
    char text[256];
} ffk_dtype_list;
ffk_dtype_list ffk_dtype_list_quantized(bool gguf);

/* Of values of a tensor that are a whole number of blocks and of bytes. */
int64_t ffk_dtype_bytes(const ffk_dtype *dtype, int64_t values);

bool ffk_dtype_is_float(const ffk_dtype *dtype);

/* The size of a tensor; -1 if a dimension is negative, if it overflows or ends inside a byte, or if
 * its rows end inside a block. */
int64_t ffk_dtype_tensor_bytes(const ffk_dtype *dtype, const int64_t *shape, int32_t rank);

/* One value of a float type, at any alignment. */
float ffk_dtype_read_float(const ffk_dtype *dtype, const void *data);

#endif
