#include "bench/peers/pipeline.h"

#include "bench/harness/status.h"
#include "bench/peers/gpu/kernels.h"
#include "reference/reference.h"

/* The weights that the products read. */
static const bench_layer_weights *multiplied(const bench_pipeline *self) {
    const bench_pipelines *shared = self->shared;
    return self->kind == BENCH_PIPELINE_NATIVE ? &shared->layer->weights : &shared->bf16;
}

static ffk_type operand_type(const bench_pipeline *self) {
    return multiplied(self)->down.format->weight_type;
}

static bool rounds_activations(const bench_pipeline *self) {
    return self->kind == BENCH_PIPELINE_NATIVE && bench_is_quantized(self->shared->layer->format);
}

static ffk_type sum_type(const bench_pipeline *self) {
    return operand_type(self) == FFK_TYPE_I8 ? FFK_TYPE_I32 : self->shared->layer->format->x_type;
}

/* cuBLASLt takes block-scaled FP8 only in fours of tokens. */
static int64_t product_tokens(const bench_pipeline *self) {
    return bench_round_up(self->tokens, operand_type(self) == FFK_TYPE_E4M3 ? 4 : 1);
}

static const bench_matrix *matrix_of(const bench_layer_weights *weights, bool down) {
    return down ? &weights->down : &weights->gate_up;
}

static bench_operands operands_of(const bench_pipeline *self, bool down, int copy) {
    const bench_pipelines *shared = self->shared;
    const bench_matrix *matrix = matrix_of(multiplied(self), down);
    const char *block = bench_pool_copy(&multiplied(self)->pool, copy);
    return (bench_operands){
        .weights = block + matrix->offset,
        .weight_scales = block + matrix->scale_offset,
        .x = down || rounds_activations(self) ? shared->operand : shared->layer->x.device,
        .x_scales = shared->scales[down],
        .y = down && sum_type(self) != FFK_TYPE_I32 ? shared->layer->y : shared->sums,
    };
}

/* Decodes a matrix into the first bf16 copy. */
static ffk_status decode(const bench_pipelines *shared, bool down, int copy) {
    const bench_layer *layer = shared->layer;
    const bench_matrix *matrix = matrix_of(&layer->weights, down);
    const int at_once = bench_parts_join(layer->format) ? matrix->parts : 1;
    char *target = shared->bf16.pool.data + matrix_of(&shared->bf16, down)->offset;
    for (int first = 0; first < matrix->parts; first += at_once) {
        bench_weights storage;
        const ffk_weights *weights = bench_matrix_describe(
            matrix, bench_pool_copy(&layer->weights.pool, copy), first, at_once, &storage);
        const size_t skipped = reference_bytes(FFK_TYPE_BF16, first * matrix->rows * matrix->cols);
        ffk_view decoded =
            bench_view(target + skipped, FFK_TYPE_BF16, weights->rows, weights->cols);
        BENCH_TRY(ffk_dequantize(layer->rig->stream, weights, &decoded));
    }
    return FFK_OK;
}

static ffk_status round_x(const bench_pipeline *self) {
    const bench_layer *layer = self->shared->layer;
    bench_glue glue = {
        .tokens = self->tokens,
        .cols = layer->hidden,
        .source = layer->x.device,
        .source_type = layer->format->x_type,
        .target = self->shared->operand,
        .target_type = operand_type(self),
        .target_scales = self->shared->scales[0],
        .group_stride = product_tokens(self),
    };
    return bench_gpu_glue(layer->rig, &glue);
}

/* A product, and then what turns its sums into the next operand or into y. */
static ffk_status project(const bench_pipeline *self, bool down, int copy) {
    const bench_pipelines *shared = self->shared;
    const bench_layer *layer = shared->layer;
    bool decodes = self->kind == BENCH_PIPELINE_DECODE;
    if (decodes)
        BENCH_TRY(decode(shared, down, copy));
    bench_operands operands = operands_of(self, down, decodes ? 0 : copy);
    BENCH_TRY(bench_gemm_run(layer->rig, down ? self->down : self->gate_up, &operands));
    if (operands.y == layer->y)
        return FFK_OK;
    bench_glue glue = {
        .tokens = self->tokens,
        .cols = down ? layer->hidden : layer->intermediate,
        .source = shared->sums,
        .source_type = sum_type(self),
        .gated = !down,
        .scales = {operands.weight_scales, operands.x_scales, 1, 1},
        .target = down ? layer->y : shared->operand,
        .target_type = down ? layer->format->x_type : operand_type(self),
        .target_scales = shared->scales[1],
        .group_stride = product_tokens(self),
    };
    return bench_gpu_glue(layer->rig, &glue);
}

static ffk_status call_pipeline(const void *self, int copy) {
    if (rounds_activations(self))
        BENCH_TRY(round_x(self));
    BENCH_TRY(project(self, false, copy));
    return project(self, true, copy);
}

static ffk_status allocate_scratch(bench_pipelines *self) {
    const bench_layer *layer = self->layer;
    int64_t widest = layer->hidden > layer->intermediate ? layer->hidden : layer->intermediate;
    size_t values = (size_t)(layer->capacity * widest);
    size_t scale_bytes = (size_t)(layer->capacity * (widest / 128 + 1)) * sizeof(float);
    /* Candidates are timed on these before anything has written them, and zeros would run fast. */
    bench_pool operand, scales;
    BENCH_TRY(bench_pool_create_random(layer->rig, values * sizeof(float), 1, &operand));
    BENCH_TRY(bench_pool_create_random(layer->rig, scale_bytes, 2, &scales));
    self->operand = operand.data;
    for (int i = 0; i < 2; i++)
        self->scales[i] = (float *)(void *)bench_pool_copy(&scales, i);
    self->sums = bench_allocate(layer->rig, FFK_MEMORY_DEVICE, 2 * values * sizeof(float));
    return self->sums ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY;
}

static ffk_status decode_beforehand(bench_pipelines *self) {
    const bench_layer *layer = self->layer;
    bench_shape shape = {layer->hidden, layer->intermediate};
    if (!self->bf16.pool.data)
        BENCH_TRY(bench_layer_weights_create(layer->rig, bench_format_of(FFK_TYPE_BF16, false),
                                             shape, &self->bf16));
    BENCH_TRY(decode(self, false, 0));
    BENCH_TRY(decode(self, true, 0));
    BENCH_TRY(bench_pool_fill(layer->rig, &self->bf16.pool, self->bf16.pool.data));
    self->has_bf16 = true;
    return FFK_OK;
}

static ffk_status choose_product(const bench_pipeline *self, bool down, const bench_gemm **gemm) {
    const bench_matrix *matrix = matrix_of(multiplied(self), down);
    bench_product product = {
        .type = operand_type(self),
        .sum_type = sum_type(self),
        .tokens = product_tokens(self),
        .rows = matrix->parts * matrix->rows,
        .cols = matrix->cols,
    };
    bench_operands first = operands_of(self, down, 0);
    return bench_gemm_choose(self->shared->layer->rig, &product, &first, &multiplied(self)->pool,
                             gemm);
}

static ffk_status set_up(bench_pipelines *shared, bench_pipeline *self) {
    const bench_layer *layer = shared->layer;
    int multiple = layer->format->weight_type == FFK_TYPE_E4M3 ? 128 : 16;
    if (layer->hidden % multiple || layer->intermediate % multiple)
        return bench_fail(FFK_ERROR_UNSUPPORTED, "this peer needs widths that are multiples of %d",
                          multiple);
    if (!shared->sums)
        BENCH_TRY(allocate_scratch(shared));
    if (self->kind != BENCH_PIPELINE_NATIVE && !shared->has_bf16)
        BENCH_TRY(decode_beforehand(shared));
    BENCH_TRY(choose_product(self, false, &self->gate_up));
    return choose_product(self, true, &self->down);
}

static void add_pipeline(bench_pipelines *shared, bench_pipeline_kind kind, bench_case *target) {
    static const char *const variants[BENCH_PIPELINE_COUNT] = {"", "decode", ""};
    const bench_layer *layer = shared->layer;
    bench_pipeline *self = &shared->each[kind];
    *self = (bench_pipeline){.shared = shared, .kind = kind, .tokens = target->tokens};
    ffk_status status = set_up(shared, self);
    bool other_weights = kind == BENCH_PIPELINE_BF16;
    const bench_pool *pool = other_weights ? &shared->bf16.pool : &layer->weights.pool;
    /* Rounding activations changes the answer, so it is a rival only where that was asked for. */
    bool other_answer = rounds_activations(self) && !layer->format->rounds_activations;
    const char *impl = other_weights ? "cublaslt-bf16" : other_answer ? "cublaslt-a8" : "cublaslt";
    bench_trial *trial =
        bench_case_add(target, other_weights || other_answer ? BENCH_YARDSTICK : BENCH_PEER, impl,
                       variants[kind], (bench_work){call_pipeline, self, pool->copies},
                       bench_layer_answer(layer, target->tokens, false, rounds_activations(self)));
    bench_trial_set_status(trial, status);
    if (status == FFK_OK)
        snprintf(trial->kernels, sizeof trial->kernels, "%s + activation + %s",
                 bench_gemm_name(self->gate_up), bench_gemm_name(self->down));
}

void bench_pipelines_add(bench_pipelines *self, bool floats_only, bench_case *target) {
    const bench_format *format = self->layer->format;
    const bool quantized = bench_is_quantized(format);
    /* cuBLASLt has no product of int8 weights and 16-bit activations, and none of block formats. */
    const bool has_8_bit_product =
        format->weight_type == FFK_TYPE_E4M3 ||
        (format->weight_type == FFK_TYPE_I8 && format->rounds_activations);
    if (!quantized || (has_8_bit_product && !floats_only))
        add_pipeline(self, BENCH_PIPELINE_NATIVE, target);
    if (quantized && !floats_only)
        add_pipeline(self, BENCH_PIPELINE_DECODE, target);
    if (quantized && target->mode == BENCH_CHAINED)
        add_pipeline(self, BENCH_PIPELINE_BF16, target);
}
