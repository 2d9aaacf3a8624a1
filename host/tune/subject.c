#include "host/tune/subject.h"

#include "host/plan/products.h"

#include <string.h>

/* Both halves of a round can be undone, so keys that differ in one value never collide. */
static uint64_t mix(uint64_t hash, const int64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        hash = (hash ^ (uint64_t)values[i]) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 29;
    }
    return hash;
}

#define MIX(hash, ...)                                                                             \
    mix(hash, (const int64_t[]){__VA_ARGS__},                                                      \
        sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static int64_t alignment(const void *pointer, uintptr_t most) {
    const uintptr_t bits = (uintptr_t)pointer | most;
    return (int64_t)(bits & (~bits + 1));
}

static int64_t vector_kind(ffk_vector vector) {
    return vector.type == FFK_TYPE_NONE ? 0
                                        : (int64_t)vector.type * 32 + alignment(vector.data, 16);
}

/* All but its number of rows. */
static uint64_t mix_matrix(uint64_t hash, const ffk_matrix *matrix) {
    const ffk_grid *grid = &matrix->scales;
    const ffk_extras *extras = &matrix->extras;
    if (matrix->type == FFK_TYPE_NONE)
        return MIX(hash, FFK_TYPE_NONE);
    hash = MIX(hash, matrix->type, matrix->layout, matrix->cols, matrix->row_bytes,
               alignment(matrix->data, 16));
    if (ffk_has_extras(matrix))
        hash = MIX(hash, extras->has_zeros, extras->zero_form, extras->zero_row_offset,
                   extras->zero_row_bytes, extras->zero_col_bytes, alignment(extras->zeros, 16),
                   extras->global_power != 0, extras->groups);
    if (grid->type == FFK_TYPE_NONE)
        return hash;
    return MIX(hash, grid->type, grid->block_rows, grid->block_cols, grid->row_offset,
               grid->col_offset, grid->row_stride, grid->col_stride, alignment(grid->data, 16));
}

static uint64_t mix_bank(uint64_t hash, const ffk_bank *bank) {
    return MIX(hash, bank->scattered, bank->stride.weights);
}

static uint64_t mix_projection(uint64_t hash, const ffk_projection *projection) {
    const ffk_matrix *up = &projection->weights[FFK_UP], *gate = &projection->weights[FFK_GATE];
    const ffk_input *input = &projection->input;
    const ffk_epilogue *epilogue = &projection->epilogue;
    const bool stacked =
        epilogue->gated && up->data == ffk_advance(gate->data, gate->rows * gate->row_bytes);
    if (projection->experts > 0)
        hash =
            MIX(mix_bank(mix_bank(hash, &projection->banks[FFK_UP]), &projection->banks[FFK_GATE]),
                projection->experts);
    return MIX(mix_matrix(mix_matrix(hash, up), gate), up->rows, stacked,
               projection->orders[FFK_UP].type, projection->orders[FFK_GATE].type,
               ffk_orders_are_alike(projection), alignment(up->data, FFK_SECTOR_BYTES),
               alignment(gate->data, FFK_SECTOR_BYTES), projection->constant_weights,
               vector_kind(input->norm), input->norm_offset == 0, input->norm_offset == 1,
               vector_kind(input->smoothing), input->quant_type, input->quant_scale > 0,
               input->quant_group, epilogue->activation, vector_kind(epilogue->bias[FFK_UP]),
               vector_kind(epilogue->bias[FFK_GATE]));
}

uint64_t ffk_layer_key(const ffk_layer *layer) {
    uint64_t hash = MIX(0, layer->projection_count, layer->batch_invariant);
    for (int i = 0; i < layer->projection_count; i++)
        hash = mix_projection(hash, &layer->projections[i]);
    return hash;
}

uint64_t ffk_subject_key(const ffk_subject *subject) {
    const ffk_call *call = subject->call;
    uint64_t hash = MIX(subject->layer_key, subject->planner->exact, subject->facts.cublaslt);
    if (subject->layer->top_k > 0)
        hash =
            MIX(hash, call->ids.cols, ffk_call_sums(call), call->x.rows == ffk_call_tokens(call));
    return mix_matrix(mix_matrix(mix_matrix(hash, &call->x), &call->residual), &call->y);
}

bool ffk_same_config(const ffk_config *a, const ffk_config *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

bool ffk_subject_lists(const ffk_subject *subject, int64_t tokens, const ffk_choice *choice) {
    ffk_choice choices[FFK_MAX_CHOICES];
    const ffk_call call = ffk_slice_call(subject->call, 0, tokens);
    const int count =
        subject->planner->list(&subject->facts, subject->layer, &call, choices, FFK_MAX_CHOICES);
    for (int product = 0; product < FFK_MAX_PRODUCTS; product++) {
        int i = 0;
        while (i < count &&
               !ffk_same_config(&choices[i].configs[product], &choice->configs[product]))
            i++;
        if (i == count)
            return false;
    }
    return true;
}
