/* Causal grouped-query attention with rotary positions and a key-value cache. It is what a runtime
 * brings to ffk, and is written to be read rather than to be fast on long contexts. */
#ifndef FFK_ATTENTION_H
#define FFK_ATTENTION_H

#include <ffk/ffk.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ATTENTION_MAX_HEAD_SIZE = 512
};

/* Two values of a head that rotate together; or the cosine and the sine of that rotation. */
typedef struct attention_pair {
    float first, second;
} attention_pair;

typedef struct attention_shape {
    int heads, kv_heads; /* The first is a multiple of the second. */
    int head_size;       /* Even, and at most ATTENTION_MAX_HEAD_SIZE. */
    int positions;       /* That the cache has room for. */
    bool
        adjacent_pairs; /* Value 2i rotates with 2i + 1. Otherwise i does with i + head_size / 2. */
} attention_shape;

/* Every pointer is to the memory of the device that runs it. */
typedef struct attention_args {
    attention_shape shape;
    int tokens;
    ffk_type type;   /* Of qkv and output: f32 or bf16. */
    const void *qkv; /* A row for each token: all query heads, then the keys', then the values'. */
    void *output;    /* [tokens, heads * head_size] */
    /* Of the first token. It is read when the work runs, so one captured launch serves them all. */
    const int32_t *position;
    const attention_pair *rotations; /* From attention_fill_rotations(). */
    attention_pair *cache;           /* Holds the earlier positions, and gains the new ones. */
} attention_args;

static inline int64_t attention_qkv_width(const attention_shape *shape) {
    return (int64_t)(shape->heads + 2 * shape->kv_heads) * shape->head_size;
}

static inline size_t attention_rotation_bytes(const attention_shape *shape) {
    return (size_t)shape->positions * (size_t)shape->head_size * sizeof(float);
}

/* The cache is [kv_heads, positions, 2, head_size / 2] pairs: a rotated key, and then its value. */
static inline size_t attention_cache_bytes(const attention_shape *shape) {
    return 2 * (size_t)shape->kv_heads * attention_rotation_bytes(shape);
}

/* Writes [positions, head_size / 2] rotations to host memory. */
void attention_fill_rotations(const attention_shape *shape, double theta,
                              attention_pair *rotations);

/* Takes attention_args, in the form that ffk_stream_call() wants. */
void attention_on_cpu(void *arguments);

/* Makes a CUDA device current and loads the kernel, which a capture is no place for. */
ffk_status attention_open_gpu(int ordinal);

/* Queues one kernel. */
ffk_status attention_on_gpu(ffk_stream *stream, const attention_args *args);

#ifdef __cplusplus
}
#endif

#endif
