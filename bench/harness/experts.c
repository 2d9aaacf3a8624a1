#include "bench/harness/experts.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

const ffk_routing bench_softmax_of_chosen = {FFK_SIZED(ffk_routing), .renormalize = true};

static size_t row_bytes(const bench_expert_matrix *matrix) {
    return reference_bytes(matrix->stacked.format->weight_type, matrix->stacked.cols);
}

static size_t window_bytes(const bench_expert_matrix *matrix) {
    return (size_t)(matrix->parts * matrix->stacked.rows) * row_bytes(matrix);
}

static size_t scale_bytes(const bench_expert_matrix *matrix) {
    return matrix->stacked.end - matrix->stacked.scale_offset;
}

static bench_expert_matrix place(const bench_experts *self, int64_t rows, int64_t cols, int parts,
                                 size_t start) {
    return (bench_expert_matrix){
        .stacked = bench_matrix_place(self->format, rows, cols, parts * self->count, start),
        .parts = parts,
    };
}

static ffk_status fill(const bench_experts *self, bench_expert_matrix *matrix, uint64_t seed) {
    bench_rig *rig = self->rig;
    const bench_matrix *stacked = &matrix->stacked;
    int64_t rows = matrix->parts * stacked->rows + self->count - 1;
    size_t bytes = (size_t)rows * row_bytes(matrix), window = window_bytes(matrix);
    matrix->rows = bench_allocate(rig, FFK_MEMORY_HOST, bytes);
    matrix->scales = bench_allocate(rig, FFK_MEMORY_HOST, scale_bytes(matrix) + 1);
    char *sent = bench_allocate(rig, FFK_MEMORY_DEVICE, bytes);
    if (!matrix->rows || !matrix->scales || !sent)
        return FFK_ERROR_OUT_OF_MEMORY;
    bench_matrix_fill_rows(stacked, rows, matrix->rows, matrix->scales, seed);
    BENCH_TRY(ffk_copy(rig->stream, sent, matrix->rows, bytes));
    for (size_t expert = 0; expert < (size_t)self->count; expert++)
        BENCH_TRY(ffk_copy(rig->stream, self->block.data + stacked->offset + expert * window,
                           sent + expert * row_bytes(matrix), window));
    return bench_copy(rig, self->block.data + stacked->scale_offset, matrix->scales,
                      scale_bytes(matrix));
}

ffk_status bench_experts_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                                int count, bench_experts *self) {
    const ffk_quantization *rounding = format->rounds_activations ? &self->quantization : NULL;
    *self = (bench_experts){
        .rig = rig,
        .format = format,
        .hidden = shape.first,
        .intermediate = shape.second,
        .count = count,
        .quantization = bench_quantization(format),
        .options = {FFK_SIZED(ffk_op_options), .quantize_input = rounding,
                    .quantize_intermediate = rounding},
    };
    self->gate_up = place(self, self->intermediate, self->hidden, 2, 0);
    self->down = place(self, self->hidden, self->intermediate, 1, self->gate_up.stacked.end);
    self->expert_bytes = window_bytes(&self->gate_up) + window_bytes(&self->down) +
                         (scale_bytes(&self->gate_up) + scale_bytes(&self->down)) / (size_t)count;
    BENCH_TRY(bench_pool_create(rig, self->down.stacked.end, 1, &self->block));
    BENCH_TRY(fill(self, &self->gate_up, 3));
    return fill(self, &self->down, 4);
}

/* A descriptor and all that it points to. */
typedef struct expert_desc {
    ffk_ffn_desc desc;
    bench_weights gate, up, down;
} expert_desc;

static const ffk_weights *describe_part(const bench_experts *self,
                                        const bench_expert_matrix *matrix, int expert, int part,
                                        ffk_memory memory, bench_weights *storage) {
    const bench_matrix *stacked = &matrix->stacked;
    const int first = expert * matrix->parts + part;
    if (memory != FFK_MEMORY_HOST)
        return bench_matrix_describe(stacked, self->block.data, first, 1, storage);
    const char *window = matrix->rows + (size_t)(expert + part * stacked->rows) * row_bytes(matrix);
    bench_matrix_describe_apart(stacked, window, matrix->scales, first, 1, storage);
    return &storage->weights;
}

static void describe(const bench_experts *self, int expert, ffk_memory memory,
                     expert_desc *storage) {
    storage->desc = (ffk_ffn_desc){
        FFK_SIZED(ffk_ffn_desc),
        .gate = describe_part(self, &self->gate_up, expert, 0, memory, &storage->gate),
        .up = describe_part(self, &self->gate_up, expert, 1, memory, &storage->up),
        .down = describe_part(self, &self->down, expert, 0, memory, &storage->down),
        .options = &self->options,
    };
}

ffk_status bench_check_separate_experts(const char *suite, int count) {
    if (count > BENCH_MAX_COPIES)
        return bench_fail(FFK_ERROR_INVALID, "--experts is %d; %s takes at most %d", count, suite,
                          BENCH_MAX_COPIES);
    return FFK_OK;
}

ffk_status bench_experts_add_ffns(const bench_experts *self, int64_t max_tokens, bench_ops *ops) {
    for (int expert = 0; expert < self->count; expert++) {
        expert_desc storage;
        describe(self, expert, FFK_MEMORY_DEVICE, &storage);
        BENCH_TRY(bench_ops_add(self->rig, &storage.desc, max_tokens, ops));
    }
    return FFK_OK;
}

/* On the device an expert's gate and up follow each other, so the next expert's are two matrices
 * on. On the host the next expert's window starts one row on. */
static void set_expert_strides(const bench_experts *self, const bench_expert_matrix *matrix,
                               ffk_memory memory, bench_weights *part) {
    const int parts = matrix->parts;
    const int64_t rows = memory == FFK_MEMORY_HOST ? 1 : parts * part->weights.rows;
    part->weights.expert_stride = rows * part->weights.cols;
    bench_matrix_repeat(&matrix->stacked, self->count, parts, part);
}

static ffk_moe_desc describe_mixture(const bench_experts *self, int top_k, ffk_memory memory,
                                     expert_desc *first) {
    describe(self, 0, memory, first);
    set_expert_strides(self, &self->gate_up, memory, &first->gate);
    set_expert_strides(self, &self->gate_up, memory, &first->up);
    set_expert_strides(self, &self->down, memory, &first->down);
    return (ffk_moe_desc){
        FFK_SIZED(ffk_moe_desc),   .experts = self->count, .top_k = top_k,
        .gate = first->desc.gate,  .up = first->desc.up,   .down = first->desc.down,
        .options = &self->options,
    };
}

ffk_status bench_experts_add_moe(const bench_experts *self, int top_k, const ffk_weights *router,
                                 int64_t max_tokens, bench_ops *ops) {
    expert_desc first;
    ffk_moe_desc desc = describe_mixture(self, top_k, FFK_MEMORY_DEVICE, &first);
    desc.router = router;
    desc.routing = router ? &bench_softmax_of_chosen : NULL;
    return bench_ops_add_moe(self->rig, &desc, max_tokens, ops);
}

ffk_status bench_experts_mixed_reference(const bench_experts *self, int top_k, const ffk_view *x,
                                         const int32_t *ids, const double *weights, double *y) {
    expert_desc first;
    const ffk_moe_desc desc = describe_mixture(self, top_k, FFK_MEMORY_HOST, &first);
    return reference_moe(&desc, x, ids, weights, y);
}

ffk_status bench_experts_reference(const bench_experts *self, int expert, void *x, int64_t tokens,
                                   double *y) {
    expert_desc storage;
    describe(self, expert, FFK_MEMORY_HOST, &storage);
    const ffk_view view = bench_view(x, self->format->x_type, tokens, self->hidden);
    return reference_ffn(&storage.desc, &view, NULL, y);
}

double bench_experts_tolerance(const bench_experts *self) {
    return bench_tolerance(self->format, self->hidden, self->intermediate,
                           self->format->rounds_activations);
}
