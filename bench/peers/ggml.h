/* The FFN as ggml runs it on a CPU: one product for gate and up, its fused SwiGLU, and one product
 * for down, from f32 to f32. Every layout that it has for the weights is a trial of its own. */
#ifndef FFK_BENCH_PEERS_GGML_H
#define FFK_BENCH_PEERS_GGML_H

#include "bench/harness/layer.h"
#include "bench/peers/ggml_library.h"

/* The copies of the weights in one layout, and a graph on each. */
typedef struct bench_ggml_layout {
    const bench_ggml_library *library;
    void *weights_context, *weights_buffer, *graphs_context, *allocator;
    void *gate_up[BENCH_MAX_COPIES], *down[BENCH_MAX_COPIES], *graphs[BENCH_MAX_COPIES];
    bool filled;
} bench_ggml_layout;

/* Start from all zeros. It serves one layer, for any number of cases. */
typedef struct bench_ggml {
    bench_ggml_library library;
    void *x_context, *x_buffer, *x;
    bench_ggml_layout layouts[BENCH_GGML_MAX_LAYOUTS];
} bench_ggml;

/* Adds peers for the case's tokens, which last until the next call. `layer` is on a CPU, and ggml
 * gets as many threads. A format that ggml lacks adds none. Nor does a ggml that is not installed,
 * unless it was `named`: then one trial says so. Add them last, because its threads spin on, and
 * only the floor waits for that to end. */
void bench_ggml_add(bench_ggml *self, const bench_layer *layer, bool named, bench_case *target);

void bench_ggml_destroy(bench_ggml *self);

#endif
