/* The element types of safetensors. */
#ifndef FFK_HOST_CHECKPOINT_DTYPE_H
#define FFK_HOST_CHECKPOINT_DTYPE_H

#include <ffk/ffk.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Checkpoints are little-endian and are used in place."
#endif

typedef struct ffk_dtype {
    const char *name;
    int bits;
    ffk_type type; /* FFK_TYPE_NONE if ffk has no such type. */
} ffk_dtype;

/* Both give NULL if there is none. */
const ffk_dtype *ffk_dtype_named(const char *name);
const ffk_dtype *ffk_dtype_of(ffk_type type);

bool ffk_dtype_is_float(const ffk_dtype *dtype);

/* The size of a tensor; -1 if a dimension is negative or it overflows or ends inside a byte. */
int64_t ffk_dtype_tensor_bytes(const ffk_dtype *dtype, const int64_t *shape, int32_t rank);

/* One value of a float type, at any alignment. */
float ffk_dtype_read_float(const ffk_dtype *dtype, const void *data);

#endif
