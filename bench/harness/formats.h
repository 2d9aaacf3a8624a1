/* The formats that are measured: a type of weights, with its scales and its activations. Every
 * block format of the library is one, and so is the same with activations rounded to int8. One
 * whose name a format with separate scales has too gets the prefix "gguf_". */
#ifndef FFK_BENCH_HARNESS_FORMATS_H
#define FFK_BENCH_HARNESS_FORMATS_H

#include "arguments/arguments.h"

typedef struct bench_format {
    char name[32];
    ffk_type weight_type, x_type;
    bool by_default;                /* Measured by ffn when no format is named. */
    int64_t block_rows, block_cols; /* Of the scales; 0 if there are none. */
    ffk_type scale_type;
    bool zero_points, global_scale; /* Each matrix has its own. */
    float deviation; /* Of codes with separate scales, so that they use their whole range. */
    bool rounds_activations;
    int64_t group_size; /* Of rounded activations, as in ffk_quantization. */
} bench_format;

/* NULL past the last. The index is also the format's place in the set given to --formats. */
const bench_format *bench_format_at(int index);

/* The first format with such weights and activations, or NULL. */
const bench_format *bench_format_of(ffk_type weight_type, bool rounds_activations);

/* The simplest block format with codes of this many bits: integers under one scale. */
ffk_type bench_simple_blocks(int code_bits);

static inline bool bench_is_quantized(const bench_format *format) {
    return !ffk_type_describe(format->weight_type)->is_float;
}

static inline bool bench_in_blocks(const bench_format *format) {
    return ffk_type_describe(format->weight_type)->is_block;
}

/* Whether a row of `cols` values is whole blocks. */
bool bench_format_fits(const bench_format *format, int64_t cols);

/* Refuses a width that is not. */
ffk_status bench_check_width(const bench_format *format, int64_t cols);

/* The relative error that a layer's answer may have against the float64 reference. */
double bench_tolerance(const bench_format *format, int64_t hidden, int64_t intermediate,
                       bool rounds_activations);

/* How the format rounds activations, if it does. */
ffk_quantization bench_quantization(const bench_format *format);

#endif
