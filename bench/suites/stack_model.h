/* A seeded model whose layers all hold the same values, and its right answers, in host memory. One
 * serves every device.
 *
 * Each FFN has a norm before it and its input added after it, as in a real model. That is also what
 * lets one feed the next without reaching zero or infinity. */
#ifndef FFK_BENCH_SUITES_STACK_MODEL_H
#define FFK_BENCH_SUITES_STACK_MODEL_H

#include "bench/harness/layer.h"

#include "attention/attention.h"

enum {
    BENCH_STACK_LAYERS = 21,
    BENCH_STACK_PROMPT = 6 /* The tokens of a prompt, which attend to each other from position 0. */
};

typedef enum bench_stack_part {
    BENCH_STACK_MATRIX, /* The up projection alone. */
    BENCH_STACK_FFN,
    BENCH_STACK_ALL,   /* BENCH_STACK_LAYERS FFNs, each on the output of the last. */
    BENCH_STACK_LAYER, /* Attention with its projections, and then an FFN, on the prompt. */
    BENCH_STACK_PART_COUNT
} bench_stack_part;

typedef struct bench_stack_model {
    bench_layer ffn; /* Only its format, sizes, layout and checked rows are set. */
    bench_matrix qkv, output;
    attention_shape attention;
    char *block;                     /* The FFN's weights, then qkv, then output. */
    void *x, *stack_x, *norm_weight; /* BENCH_STACK_ALL has an input of its own. */
    attention_pair *rotations;
    bench_rows prompt_rows;
    double *expected[BENCH_STACK_PART_COUNT];
} bench_stack_model;

/* The memory is the rig's. */
ffk_status bench_stack_model_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                                    const bench_counts *tokens, bench_stack_model *model);

/* `y` is where a run of the part leaves its output. */
bench_answer bench_stack_answer(const bench_stack_model *model, bench_stack_part part, void *y,
                                int64_t tokens);

#endif
