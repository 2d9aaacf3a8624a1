/* A stack model on one device, and the ways to run its parts. */
#ifndef FFK_BENCH_SUITES_STACK_H
#define FFK_BENCH_SUITES_STACK_H

#include "bench/harness/runner.h"
#include "bench/suites/stack_model.h"

typedef struct bench_stack {
    bench_rig *rig;
    const bench_stack_model *model;
    int64_t tokens; /* That the calls below take. */

    /* What the floor reads for each part, and how many copies of the part there are. The pools
     * overlap, and the operations hold weights of their own. */
    bench_pool pools[BENCH_STACK_PART_COUNT];
    bench_ops matrices, ffns, qkvs, outputs;
    ffk_graph *graphs[BENCH_MAX_COPIES / BENCH_STACK_LAYERS];

    char *block;
    void *x, *stack_x, *y, *norm_weight;
    attention_args attention, host_attention;
} bench_stack;

/* Destroy the stack even if creation failed. Its memory is the rig's. Without `every_part`, only
 * BENCH_STACK_FFN and BENCH_STACK_ALL can run. */
ffk_status bench_stack_create(bench_rig *rig, const bench_stack_model *model, bool every_part,
                              bench_stack *stack);
void bench_stack_destroy(bench_stack *stack);

/* Makes the graphs of bench_stack_launch_and_wait(), once, for the present number of tokens. */
ffk_status bench_stack_record(bench_stack *stack);

/* Each is the call of a bench_work, and writes y. */
typedef ffk_status bench_stack_call(const void *stack, int copy);
bench_stack_call bench_stack_matrix, bench_stack_ffn, bench_stack_all, bench_stack_layer;

/* These wait for the device, so only the host's clock can time them. */
bench_stack_call bench_stack_launch_and_wait, bench_stack_wait_once, bench_stack_wait_each;
bench_stack_call bench_stack_layer_with_host_attention;

#endif
