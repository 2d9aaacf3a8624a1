/* What a checkpoint may ask of the reader, well above what real models need. The writer keeps to
 * the same limits, so that whatever it writes can be read. docs/limits.md lists them. */
#ifndef FFK_CHECKPOINT_BOUNDS_H
#define FFK_CHECKPOINT_BOUNDS_H

enum {
    FFK_MAX_HEADER_BYTES = 100000000, /* From safetensors; also for GGUF and a shard index. */
    FFK_MAX_CONFIG_BYTES = 16 << 20,
    FFK_MAX_JSON_DEPTH = 64,
    FFK_MAX_JSON_ITEMS = 1 << 23, /* A matrix takes 8. This bounds the parser's memory. */
    FFK_MAX_TENSORS = 1000000,
    FFK_MAX_KEYS = 65536, /* Of a GGUF file. */
    FFK_MAX_NAME_BYTES = 1024,
    FFK_MAX_SHARDS = 16384, /* Each is a mapping, and Linux allows a process 65,530. */
    FFK_MAX_LAYERS = 65536,
    FFK_MAX_DIMENSION = 1 << 30 /* Of a weight, as in ffk.h. */
};

#endif
