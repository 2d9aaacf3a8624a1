/* A seeded SwiGLU layer in one format: its weights in a pool, its input, and its right answers. */
#ifndef FFK_BENCH_HARNESS_LAYER_H
#define FFK_BENCH_HARNESS_LAYER_H

#include "bench/harness/matrix.h"
#include "bench/harness/measure.h"

typedef struct bench_layer_weights {
    bench_matrix gate_up, down;
    bench_pool pool;
} bench_layer_weights;

/* Lays the matrices out and makes a pool for them, which is not filled yet. */
ffk_status bench_layer_weights_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                                      bench_layer_weights *weights);

typedef struct bench_layer {
    bench_rig *rig;
    const bench_format *format;
    int64_t hidden, intermediate;
    int64_t capacity; /* Rows of x and y: the most tokens, padded as cuBLASLt may want them. */
    bench_layer_weights weights;
    bench_mirror x, norm_weight;
    void *y;
    bench_rows checked;
    double *expected[2]; /* Without and with a norm before and x added after. */
} bench_layer;

/* `with_norm` asks for the second answer too. The memory is the rig's. */
ffk_status bench_layer_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                              const bench_counts *tokens, bool with_norm, bench_layer *layer);

/* A descriptor and all that it points to. */
typedef struct bench_layer_desc {
    ffk_ffn_desc desc;
    bench_weights gate, up, down;
    ffk_op_options options;
    ffk_rms_norm norm;
    ffk_view norm_weight;
    ffk_quantization quantization;
} bench_layer_desc;

/* `block` is a copy of the weights. `norm_weight` is NULL for no norm. */
void bench_layer_describe(const bench_layer *layer, const char *block, void *norm_weight,
                          bench_layer_desc *storage);

/* A case of one call of the layer, with no trials yet. */
bench_case bench_layer_case(bench_layer *layer, const char *suite, int64_t tokens, bench_mode mode);

bench_answer bench_layer_answer(const bench_layer *layer, int64_t tokens, bool with_norm,
                                bool rounds_activations);

#endif
