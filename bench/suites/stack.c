#include "bench/suites/stack.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

/* ---- Running --------------------------------------------------------------------------------- */

static ffk_status run(const bench_stack *self, const ffk_op *op, const void *x, int64_t inputs,
                      const void *y, int64_t outputs, void *residual) {
    ffk_type type = self->model->ffn.format->x_type;
    ffk_view from = bench_view((void *)x, type, self->tokens, inputs);
    ffk_view to = bench_view((void *)y, type, self->tokens, outputs);
    ffk_view added = bench_view(residual, type, self->tokens, outputs);
    ffk_args args = {FFK_SIZED(ffk_args), .x = &from, .y = &to,
                     .residual = residual ? &added : NULL};
    return ffk_run(op, self->rig->stream, &args);
}

static ffk_status run_ffn(const bench_stack *self, int index, void *x) {
    int64_t hidden = self->model->ffn.hidden;
    return run(self, self->ffns.ops[index], x, hidden, self->y, hidden, x);
}

static ffk_status run_ffns(const bench_stack *self, int copy, bool wait_after_each) {
    for (int layer = 0; layer < BENCH_STACK_LAYERS; layer++) {
        BENCH_TRY(
            run_ffn(self, copy * BENCH_STACK_LAYERS + layer, layer ? self->y : self->stack_x));
        if (wait_after_each)
            BENCH_TRY(ffk_stream_synchronize(self->rig->stream));
    }
    return FFK_OK;
}

ffk_status bench_stack_matrix(const void *stack, int copy) {
    const bench_stack *self = stack;
    const bench_layer *ffn = &self->model->ffn;
    return run(self, self->matrices.ops[copy], self->x, ffn->hidden, self->y, ffn->intermediate,
               NULL);
}

ffk_status bench_stack_ffn(const void *stack, int copy) {
    const bench_stack *self = stack;
    return run_ffn(self, copy, self->x);
}

ffk_status bench_stack_all(const void *stack, int copy) {
    return run_ffns(stack, copy, false);
}

ffk_status bench_stack_wait_each(const void *stack, int copy) {
    return run_ffns(stack, copy, true);
}

ffk_status bench_stack_wait_once(const void *stack, int copy) {
    const bench_stack *self = stack;
    BENCH_TRY(run_ffns(self, copy, false));
    return ffk_stream_synchronize(self->rig->stream);
}

ffk_status bench_stack_launch_and_wait(const void *stack, int copy) {
    const bench_stack *self = stack;
    BENCH_TRY(ffk_graph_launch(self->graphs[copy], self->rig->stream));
    return ffk_stream_synchronize(self->rig->stream);
}

ffk_status bench_stack_record(bench_stack *stack) {
    for (int copy = 0; copy < stack->pools[BENCH_STACK_ALL].copies; copy++) {
        BENCH_TRY(ffk_graph_begin(stack->rig->stream));
        ffk_status status = run_ffns(stack, copy, false);
        BENCH_TRY(ffk_graph_end(stack->rig->stream, status ? NULL : &stack->graphs[copy]));
        BENCH_TRY(status);
    }
    return FFK_OK;
}

static size_t prompt_bytes(const bench_stack *self, int64_t cols) {
    return reference_bytes(self->model->ffn.format->x_type, BENCH_STACK_PROMPT * cols);
}

static ffk_status attend_on_device(const bench_stack *self) {
    attention_args args = self->attention;
    if (self->rig->gpu)
        return attention_on_gpu(self->rig->stream, &args);
    attention_on_cpu(&args);
    return FFK_OK;
}

static ffk_status attend_on_host(const bench_stack *self) {
    attention_args args = self->host_attention;
    BENCH_TRY(bench_copy(self->rig, (void *)args.qkv, self->attention.qkv,
                         prompt_bytes(self, self->model->qkv.rows)));
    attention_on_cpu(&args);
    return ffk_copy(self->rig->stream, self->attention.output, args.output,
                    prompt_bytes(self, self->model->output.cols));
}

static ffk_status run_layer(const bench_stack *self, int copy,
                            ffk_status (*attend)(const bench_stack *self)) {
    const bench_stack_model *model = self->model;
    int64_t hidden = model->ffn.hidden;
    BENCH_TRY(run(self, self->qkvs.ops[copy], self->x, hidden, self->attention.qkv, model->qkv.rows,
                  NULL));
    BENCH_TRY(attend(self));
    BENCH_TRY(run(self, self->outputs.ops[copy], self->attention.output, model->output.cols,
                  self->y, hidden, self->x));
    return run_ffn(self, copy, self->y);
}

ffk_status bench_stack_layer(const void *stack, int copy) {
    return run_layer(stack, copy, attend_on_device);
}

ffk_status bench_stack_layer_with_host_attention(const void *stack, int copy) {
    return run_layer(stack, copy, attend_on_host);
}

/* ---- Setting up ------------------------------------------------------------------------------ */

static bench_pool plan_pool(const bench_rig *rig, size_t bytes, int most_copies) {
    int copies = bench_cold_copies(rig, bytes);
    return (bench_pool){.bytes = bytes,
                        .stride = (size_t)bench_round_up((int64_t)bytes, 256),
                        .copies = copies < most_copies ? copies : most_copies};
}

static ffk_status create_floor_data(bench_rig *rig, size_t bytes, bench_pool *pool) {
    if (rig->gpu)
        return bench_pool_create_random(rig, bytes, 1, pool);
    /* Touching a gigabyte of fresh pages is slow, and this does it with every core. */
    BENCH_TRY(bench_pool_create(rig, bytes, 1, pool));
    reference_fill(pool->data, FFK_TYPE_F32, (int64_t)(bytes / sizeof(float)), 1, 0);
    return FFK_OK;
}

static ffk_status create_pools(bench_stack *self) {
    const bench_layer_weights *ffn = &self->model->ffn.weights;
    bench_pool *pools = self->pools, shared;
    pools[BENCH_STACK_ALL] =
        plan_pool(self->rig, BENCH_STACK_LAYERS * ffn->down.end, BENCH_COUNT(self->graphs));
    int ffns = pools[BENCH_STACK_ALL].copies * BENCH_STACK_LAYERS;
    pools[BENCH_STACK_FFN] = plan_pool(self->rig, ffn->down.end, ffns);
    pools[BENCH_STACK_LAYER] = plan_pool(self->rig, self->model->output.end, ffns);
    pools[BENCH_STACK_MATRIX] = plan_pool(self->rig, ffn->gate_up.end / 2, BENCH_MAX_COPIES);
    size_t largest = 0;
    for (int part = 0; part < BENCH_STACK_PART_COUNT; part++)
        if (largest < pools[part].stride * (size_t)pools[part].copies)
            largest = pools[part].stride * (size_t)pools[part].copies;
    BENCH_TRY(create_floor_data(self->rig, largest, &shared));
    for (int part = 0; part < BENCH_STACK_PART_COUNT; part++)
        pools[part].data = shared.data;
    return FFK_OK;
}

/* NULL, with the reason in ffk_last_error(), if that fails. */
static void *upload(bench_rig *rig, const void *source, size_t bytes) {
    void *copy = bench_allocate(rig, FFK_MEMORY_DEVICE, bytes);
    return copy && bench_copy(rig, copy, source, bytes) == FFK_OK ? copy : NULL;
}

static ffk_status create_ffns(bench_stack *self) {
    const bench_stack_model *model = self->model;
    const bench_layer *ffn = &model->ffn;
    size_t row_bytes = reference_bytes(ffn->format->x_type, ffn->hidden);
    int64_t widest = ffn->hidden > ffn->intermediate ? ffn->hidden : ffn->intermediate;
    self->block = upload(self->rig, model->block, model->output.end);
    self->x = upload(self->rig, model->x, (size_t)ffn->capacity * row_bytes);
    self->stack_x = upload(self->rig, model->stack_x, (size_t)ffn->capacity * row_bytes);
    self->norm_weight = upload(self->rig, model->norm_weight, row_bytes);
    self->y = bench_allocate(self->rig, FFK_MEMORY_DEVICE,
                             reference_bytes(ffn->format->x_type, ffn->capacity * widest));
    if (!self->block || !self->x || !self->stack_x || !self->norm_weight || !self->y)
        return FFK_ERROR_OUT_OF_MEMORY;
    bench_layer_desc storage;
    bench_layer_describe(ffn, self->block, self->norm_weight, &storage);
    while (self->ffns.count < self->pools[BENCH_STACK_ALL].copies * BENCH_STACK_LAYERS)
        BENCH_TRY(bench_ops_add(self->rig, &storage.desc, ffn->capacity, &self->ffns));
    return FFK_OK;
}

/* They round their input as the FFN does. Of a matrix in parts, they take the last. */
static ffk_status create_linears(bench_stack *self, const bench_matrix *matrix, void *norm_weight,
                                 bench_stack_part part, bench_ops *ops) {
    bench_layer_desc storage;
    bench_layer_describe(&self->model->ffn, self->block, norm_weight, &storage);
    storage.options.quantize_intermediate = NULL;
    ffk_linear_desc desc = {
        FFK_SIZED(ffk_linear_desc),
        .up = bench_matrix_describe(matrix, self->block, matrix->parts - 1, 1, &storage.up),
        .options = &storage.options,
    };
    while (ops->count < self->pools[part].copies) {
        BENCH_TRY(ffk_linear_create(self->rig->stream, &desc, &ops->ops[ops->count]));
        BENCH_TRY(
            ffk_op_prepare(ops->ops[ops->count++], self->rig->stream, self->model->ffn.capacity));
    }
    return FFK_OK;
}

static ffk_status set_up_attention(bench_stack *self, ffk_memory memory, attention_args *args) {
    static const int32_t start = 0;
    const bench_stack_model *model = self->model;
    bench_rig *rig = self->rig;
    bool on_device = memory == FFK_MEMORY_DEVICE;
    size_t rotation_bytes = attention_rotation_bytes(&model->attention);
    *args = (attention_args){
        .shape = model->attention,
        .tokens = BENCH_STACK_PROMPT,
        .type = model->ffn.format->x_type,
        .qkv = bench_allocate(rig, memory, prompt_bytes(self, model->qkv.rows)),
        .output = bench_allocate(rig, memory, prompt_bytes(self, model->output.cols)),
        .position = on_device ? upload(rig, &start, sizeof start) : &start,
        .rotations = on_device ? upload(rig, model->rotations, rotation_bytes) : model->rotations,
        .cache = bench_allocate(rig, memory, attention_cache_bytes(&model->attention)),
    };
    bool complete = args->qkv && args->output && args->position && args->rotations && args->cache;
    return complete ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY;
}

ffk_status bench_stack_create(bench_rig *rig, const bench_stack_model *model, bool every_part,
                              bench_stack *stack) {
    *stack = (bench_stack){.rig = rig, .model = model};
    BENCH_TRY(create_pools(stack));
    BENCH_TRY(create_ffns(stack));
    if (!every_part)
        return FFK_OK;
    BENCH_TRY(create_linears(stack, &model->ffn.weights.gate_up, NULL, BENCH_STACK_MATRIX,
                             &stack->matrices));
    BENCH_TRY(
        create_linears(stack, &model->qkv, stack->norm_weight, BENCH_STACK_LAYER, &stack->qkvs));
    BENCH_TRY(create_linears(stack, &model->output, NULL, BENCH_STACK_LAYER, &stack->outputs));
    BENCH_TRY(set_up_attention(stack, FFK_MEMORY_DEVICE, &stack->attention));
    BENCH_TRY(set_up_attention(stack, FFK_MEMORY_PINNED, &stack->host_attention));
    return rig->gpu ? attention_open_gpu(rig->info.ordinal) : FFK_OK;
}

void bench_stack_destroy(bench_stack *stack) {
    /* If the wait fails, the device has faulted and nothing is running any more. */
    (void)ffk_stream_synchronize(stack->rig->stream);
    for (int copy = 0; copy < BENCH_COUNT(stack->graphs); copy++)
        ffk_graph_destroy(stack->graphs[copy]);
    bench_ops_destroy(&stack->matrices);
    bench_ops_destroy(&stack->ffns);
    bench_ops_destroy(&stack->qkvs);
    bench_ops_destroy(&stack->outputs);
}
